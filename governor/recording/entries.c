/* What each kind of entry does to the core. A recording is input like any other, and may be wrong.
 */
#include "policy/policy.h"
#include "recording/playback.h"

#define DEPTH_MAX 64

static Node *node_named(const Playback *p, const json_t *entry, const char *key)
{
	return map_get(&p->g->nodes, entry_number(entry, key));
}

static Limit *limit_named(const Playback *p, const json_t *entry)
{
	const Node *node = node_named(p, entry, "id");

	return node ? node->limit : map_get(&p->heaps, entry_number(entry, "id"));
}

static int on_policy(Playback *p, const json_t *entry)
{
	_cleanup_(policy_files_freep) PolicyFiles *files = NULL;
	_cleanup_(policy_freep) Policy *policy = NULL;
	int r;

	if (p->g && p->other)
		return 0;
	if (policy_files_from_json(json_object_get(entry, "files"), &files) < 0 ||
	    (p->g && !p->g->root))
		return -EBADMSG;
	r = policy_build(p->other ? p->other : files,
			 p->other ? NULL : json_object_get(entry, "overrides"),
			 (unsigned)entry_number(entry, "cpus"), p->problems, &policy);
	if (r >= 0)
		r = p->g ? governor_set_rules(p->g, policy_rules(policy), p->now)
			 : governor_new(policy_rules(policy), playback_on_event, p, &p->g);
	if (r < 0)
		return r;
	policy_free(p->policy);
	p->policy = TAKE_PTR(policy);
	return 0;
}

static int on_cgroup(Playback *p, const json_t *entry)
{
	Node *parent = node_named(p, entry, "parent"), *node;
	const char *path = entry_text(entry, "path");
	unsigned depth = 0;
	int r;

	for (node = parent; node; node = node->parent)
		depth++;
	if (!path || *path != '/' || depth > DEPTH_MAX ||
	    (p->g->root ? !parent : !streq(path, "/")))
		return -EBADMSG;
	r = governor_add_node(p->g, parent, entry_number(entry, "id"), path, p->now, &node);
	return r == -EEXIST ? -EBADMSG : r;
}

static int on_remove(Playback *p, const json_t *entry)
{
	Node *node = node_named(p, entry, "id");

	if (!node || !node->parent)
		return -EBADMSG;
	governor_remove_node(p->g, node, p->now);
	return 0;
}

static int show_usage(const Playback *p, const Limit *limit)
{
	return limit ? p->audience->usage(p->audience->userdata, limit, p->now) : 0;
}

static int on_sample(Playback *p, const json_t *entry)
{
	Node *node = node_named(p, entry, "id");
	Sample sample;

	if (!node)
		return -EBADMSG;
	sample = sample_read(entry);
	if (!p->started || !entry_flag(entry, "failed"))
		governor_sample(p->g, node, &sample, p->now);
	if (entry_flag(entry, "failed"))
		governor_sample(p->g, node, NULL, p->now);
	return show_usage(p, node->limit);
}

static int on_heap(Playback *p, const json_t *entry)
{
	uint64_t id = entry_number(entry, "id");
	Node *node = node_named(p, entry, "cgroup");
	Limit *heap = map_get(&p->heaps, id);
	int r;

	if (!node)
		return -EBADMSG;
	r = governor_report_heap(p->g, node, id, entry_number(entry, "owner"),
				 entry_number(entry, "used_bytes"),
				 entry_number(entry, "limit_bytes"), p->now, &heap);
	return r == -EMFILE ? 0 : r < 0 ? r : show_usage(p, heap);
}

static int on_heap_end(Playback *p, const json_t *entry)
{
	Limit *heap = map_get(&p->heaps, entry_number(entry, "id"));

	if (heap)
		governor_remove_heap(p->g, heap, p->now);
	return 0;
}

static int read_job(Playback *p, const json_t *entry, JobSpec *spec, Part **ret)
{
	const Part *outer = map_get(&p->parts, entry_number(entry, "outer"));
	Part *part;
	int r;

	*spec = (JobSpec){
		.id = entry_number(entry, "id"),
		.node = node_named(p, entry, "cgroup"),
		.pool = entry_text(entry, "pool"),
		.lane = entry_text(entry, "lane"),
		.name = entry_text(entry, "name"),
		.sizing = (Sizing)min_u64(entry_number(entry, "sizing"), SIZING_LEARNED),
		.bytes = entry_number(entry, "bytes"),
		.catch_up = entry_flag(entry, "catch_up"),
		.kind = (JobKind)min_u64(entry_number(entry, "kind"), JOB_CGROUP),
		.digest = entry_text(entry, "digest"),
		.scope = entry_text(entry, "scope"),
		.first_bytes = entry_number(entry, "first_bytes"),
		.owner = entry_number(entry, "owner"),
		.user = (uint32_t)entry_number(entry, "user"),
		.pausable = entry_flag(entry, "pausable"),
		.repeatable = entry_flag(entry, "repeatable"),
		.place = entry_number(entry, "place"),
		.outer = outer ? outer->job : NULL,
	};
	r = part_ensure(p, spec->id, &part);
	if (r < 0)
		return r;
	if (!spec->node || !spec->pool || part->job)
		return -EBADMSG;
	/* A service asks under the same number at each of its starts. */
	free(TAKE_PTR(part->names));
	if (asprintf(&part->names, "%s%c%s", spec->node->path, '\0', spec->pool) < 0) {
		part->names = NULL;
		return -ENOMEM;
	}
	part->fate.cgroup = part->names;
	part->fate.pool = strchr(part->names, '\0') + 1;
	part->fate.arrived_at = p->now;
	spec->userdata = *ret = part;
	return 0;
}

static int ask(Playback *p, const json_t *entry, Part **ret)
{
	JobSpec spec;
	int r = read_job(p, entry, &spec, ret);

	if (r < 0)
		return r;
	r = governor_add_job(p->g, &spec, p->now, &(*ret)->job);
	(*ret)->fate.refused = r < 0;
	return r == -ENOMEM ? r : 0;
}

static int on_request(Playback *p, const json_t *entry)
{
	Part *part;

	return ask(p, entry, &part);
}

static int on_waiter(Playback *p, const json_t *entry)
{
	Part *part;
	int r = ask(p, entry, &part);

	if (r >= 0 && part->job)
		governor_load_job(p->g, part->job, figures_in(entry), p->now);
	return r;
}

static int on_holder(Playback *p, const json_t *entry)
{
	JobSpec spec;
	Part *part;
	int r = read_job(p, entry, &spec, &part);

	if (r >= 0)
		r = governor_restore_job(p->g, &spec, entry_flag(entry, "borrowed"), p->now, p->now,
					 &part->job);
	if (r < 0)
		return r == -EEXIST ? -EBADMSG : r;
	governor_load_job(p->g, part->job, figures_in(entry), p->now);
	/* It never waited, so there is nothing to compare. */
	part->fate.arrived_at = 0;
	return 0;
}

static int on_populated(Playback *p, const json_t *entry)
{
	Node *node = node_named(p, entry, "id");

	if (node)
		governor_set_populated(p->g, node, entry_flag(entry, "on"), p->now);
	return 0;
}

/* NULL if it does not run in the replay just now. */
static Job *job_named(const Playback *p, const json_t *entry)
{
	const Node *node = node_named(p, entry, "cgroup");
	Job *job = node ? node_find_job(node, entry_number(entry, "id")) : NULL;

	return job && job->granted ? job : NULL;
}

static int on_traits(Playback *p, const json_t *entry)
{
	Job *job = job_named(p, entry);
	Traits traits = {
		.forbidden = (unsigned)entry_number(entry, "forbidden"),
		.nature = (Nature)min_u64(entry_number(entry, "nature"), NATURE_SERVICE),
		.started_at = entry_number(entry, "started_at"),
		.deadline = entry_number(entry, "deadline"),
	};

	if (job)
		governor_set_traits(p->g, job, &traits, p->now);
	return 0;
}

static int on_report(Playback *p, const json_t *entry)
{
	Job *job = job_named(p, entry);

	if (job && entry_number(entry, "report") <= REPORT_STALLED)
		governor_report_job(p->g, job, (Report)entry_number(entry, "report"),
				    entry_number(entry, "number"), p->now);
	return 0;
}

static int on_result(Playback *p, const json_t *entry)
{
	int result = result_from_name(entry_text(entry, "result") ?: "");

	if (result >= 0)
		governor_report_result(p->g, entry_number(entry, "cgroup"), result, p->now);
	return 0;
}

static int on_stop(Playback *p, const json_t *entry)
{
	return p->audience->stopped(p->audience->userdata, SIDE_RECORDED, entry_number(entry, "id"),
				    node_named(p, entry, "cgroup"), entry_text(entry, "name"),
				    p->now);
}

static int on_paused(Playback *p, const json_t *entry)
{
	return p->audience->paused(p->audience->userdata, SIDE_RECORDED, entry_number(entry, "id"),
				   node_named(p, entry, "cgroup"), entry_flag(entry, "on"), p->now);
}

static int on_use(Playback *p, const json_t *entry)
{
	const Part *part = map_get(&p->parts, entry_number(entry, "id"));

	if (part && part->job && part->job->granted)
		governor_report_use(p->g, part->job, entry_number(entry, "bytes"), p->now);
	return 0;
}

/* One that ran then, and has not run for as long yet, ends by way of p->releases. */
static int on_end(Playback *p, const json_t *entry)
{
	Part *part = map_get(&p->parts, entry_number(entry, "id"));

	if (part && part->job && !list_is_linked(&part->in_releases) &&
	    (part->job->granted || !part->fate.granted_at[SIDE_RECORDED]))
		governor_end_job(p->g, part->job, part->has_outcome ? &part->outcome : NULL,
				 p->now);
	return 0;
}

static int on_cordon(Playback *p, const json_t *entry)
{
	const Node *node = node_named(p, entry, "id");

	if (node && entry_flag(entry, "on"))
		governor_drain(p->g, node->group, true, p->now);
	else if (node)
		governor_resume(p->g, node->group, p->now);
	return 0;
}

static int on_bypass(Playback *p, const json_t *entry)
{
	governor_set_bypass(p->g, entry_flag(entry, "on"), p->now);
	return 0;
}

static int on_dispatch(Playback *p, const json_t *entry)
{
	p->wants_sample = governor_dispatch(p->g, p->now);
	return 0;
}

static int on_gate(Playback *p, const json_t *entry)
{
	const Node *node = node_named(p, entry, "id");
	const Limit *limit = limit_named(p, entry);
	/* It may be gone already, or be no limit under the other policy. */
	Limit stand_in = { .id = entry_number(entry, "id"),
			   .kind = LIMIT_CGROUP,
			   .node = (Node *)node };

	return p->audience->gate(p->audience->userdata, SIDE_RECORDED, limit ? limit : &stand_in,
				 entry_flag(entry, "closed"), p->now);
}

static int on_held(Playback *p, const json_t *entry)
{
	const Node *node = node_named(p, entry, "id");
	Node gone = { .id = entry_number(entry, "id") };

	return p->audience->held(p->audience->userdata, SIDE_RECORDED, node ? node : &gone,
				 entry_flag(entry, "on"), p->now);
}

static int on_size(Playback *p, const json_t *entry)
{
	LearnedSize size = {
		entry_text(entry, "group"),        entry_text(entry, "name"),
		entry_number(entry, "peak_bytes"), (uint32_t)entry_number(entry, "runs"),
		entry_text(entry, "digest"),       entry_number(entry, "typical_bytes")
	};

	return size.group && size.name ? governor_sizes_load(p->g, &size) : -EBADMSG;
}

static int on_workings(Playback *p, const json_t *entry)
{
	Limit *heap = map_get(&p->heaps, entry_number(entry, "id"));
	const char *kind = entry_text(entry, "e");
	int r = workings_load(p->g, kind, entry, p->now);

	if (heap && streq(kind, "limit"))
		governor_load_limit(p->g, heap, figures_in(entry), p->now);
	return r < 0 ? r : 0;
}

static int on_start(Playback *p, const json_t *entry)
{
	const Audience *a = p->audience;
	Governor *g = p->g;
	int r = 0;

	governor_find_jobs(g, p->now);
	governor_loaded(g, 0, p->now);
	LIST_FOREACH(Limit, limit, &g->limits, in_governor)
		if (r >= 0 && limit->gate.closed)
			r = a->gate(a->userdata, SIDE_REPLAYED, limit, true, p->now);
	LIST_FOREACH(Group, group, &g->groups, in_governor)
		if (r >= 0 && group->node->held)
			r = a->held(a->userdata, SIDE_REPLAYED, group->node, true, p->now);
	RUNNING_FOREACH(job, g->root)
		if (r >= 0 && job_is_paused(job))
			r = a->paused(a->userdata, SIDE_REPLAYED, job->id, job->node, true, p->now);
	p->started = true;
	return r;
}

int playback_apply(Playback *p, const char *kind, const json_t *entry)
{
	static const struct {
		const char *kind;
		int (*apply)(Playback *p, const json_t *entry);
		bool state_only;
	} kinds[] = {
		{ "sample", on_sample, false },
		{ "dispatch", on_dispatch, false },
		{ "use", on_use, false },
		{ "request", on_request, false },
		{ "end", on_end, false },
		{ "heap", on_heap, false },
		{ "heap-end", on_heap_end, false },
		{ "gate", on_gate, false },
		{ "held", on_held, false },
		{ "cgroup", on_cgroup, false },
		{ "remove", on_remove, false },
		{ "policy", on_policy, false },
		{ "bypass", on_bypass, false },
		{ "cordon", on_cordon, false },
		{ "size", on_size, true },
		{ "share", on_workings, true },
		{ "holder", on_holder, false },
		{ "waiter", on_waiter, true },
		{ "ceiling", on_workings, true },
		{ "limit", on_workings, true },
		{ "start", on_start, true },
		{ "job", on_workings, true },
		{ "populated", on_populated, false },
		{ "traits", on_traits, false },
		{ "report", on_report, false },
		{ "result", on_result, false },
		{ "paused", on_paused, false },
		{ "stop", on_stop, false },
	};

	FOREACH_ARRAY(known, kinds, ELEMENTSOF(kinds)) {
		if (!streq(known->kind, kind))
			continue;
		if ((known->state_only && p->started) ||
		    (known->apply != on_policy &&
		     (!p->g || (!p->g->root && known->apply != on_cgroup))))
			return -EBADMSG;
		return known->apply(p, entry);
	}
	return 0;
}

/* From the core's state and events to entries. */
#include "recording/writer.h"

#include "recording/workings.h"

static json_t *about(uint64_t id, const char *flag, bool value)
{
	return json_pack("{s:I s:b}", "id", NUMBER(id), flag, value);
}

int recording_add_time(json_t *entries, usec_t now)
{
	return entry_add(entries, "time", now, json_object());
}

static int add_policy(json_t *entries, PolicySources sources, usec_t now)
{
	return entry_add(entries, "policy", now,
			 json_pack("{s:o s:O* s:I}", "files", policy_files_to_json(sources.files),
				   "overrides", sources.overrides, "cpus", NUMBER(sources.n_cpus)));
}

static int add_node(json_t *entries, const Node *node, usec_t now)
{
	return entry_add(entries, "cgroup", now,
			 json_pack("{s:I s:I s:s}", "id", NUMBER(node->id), "parent",
				   NUMBER(node->parent ? node->parent->id : 0), "path",
				   node->path));
}

static int add_sample(json_t *entries, const Node *node)
{
	return entry_add(
		entries, "sample", node->sampled_at,
		sample_write(about(node->id, "failed", node->sample_failed), &node->sample));
}

static int add_heap(json_t *entries, const Limit *heap, uint64_t used_bytes, uint64_t limit_bytes)
{
	return entry_add(entries, "heap", heap->reported_at,
			 json_pack("{s:I s:I s:I s:I s:I}", "id", NUMBER(heap->id), "owner",
				   NUMBER(heap->owner), "cgroup", NUMBER(heap->node->id),
				   "used_bytes", NUMBER(used_bytes), "limit_bytes",
				   NUMBER(limit_bytes)));
}

static json_t *describe_job(const Job *job)
{
	return json_pack(
		"{s:I s:I s:s s:s* s:s* s:i s:I s:b s:I s:i s:s* s:s* s:I s:I s:b s:b s:I "
		"s:I}",
		"id", NUMBER(job->id), "cgroup", NUMBER(job->node->id), "pool", job->pool->name,
		"lane", job->lane, "name", job->name, "sizing", (int)job->sizing, "bytes",
		NUMBER(job->granted ? job->bytes : job->asked_bytes), "catch_up", job->catch_up,
		"outer", NUMBER(job->outer ? job->outer->id : 0), "kind", (int)job->kind, "digest",
		job->digest, "scope", job->scope, "first_bytes", NUMBER(job->first_bytes), "owner",
		NUMBER(job->owner), "pausable", job->pausable, "repeatable", job->repeatable,
		"place", NUMBER(job->arrived_at), "user", NUMBER(job->user));
}

static int add_job_state(json_t *entries, const Job *job, usec_t now)
{
	json_t *entry = describe_job(job);
	int r = json_object_set_new(entry, "borrowed", json_boolean(job->borrowed));

	return entry_add(entries, job->granted ? "holder" : "waiter", now,
			 entry_unless_failed(entry, r < 0 ? r : job_save(job, figures_in(entry))));
}

/* Takes over more. */
static int add_about_job(json_t *entries, const char *kind, const Job *job, usec_t now,
			 json_t *more)
{
	int r = json_object_update_new(more, json_pack("{s:I s:I}", "id", NUMBER(job->id), "cgroup",
						       NUMBER(job->node->id)));

	return entry_add(entries, kind, now, entry_unless_failed(more, r));
}

static int add_traits(json_t *entries, const Job *job, usec_t now)
{
	const Traits *t = &job->traits;

	return add_about_job(entries, "traits", job, now,
			     json_pack("{s:I s:i s:I s:I}", "forbidden", NUMBER(t->forbidden),
				       "nature", (int)t->nature, "started_at",
				       NUMBER(t->started_at), "deadline", NUMBER(t->deadline)));
}

static int add_paused(json_t *entries, const Job *job, bool on, usec_t now)
{
	return add_about_job(entries, "paused", job, now, json_pack("{s:b}", "on", on));
}

static int add_use(json_t *entries, const Job *r, usec_t now)
{
	return entry_add(
		entries, "use", now,
		json_pack("{s:I s:I}", "id", NUMBER(r->id), "bytes", NUMBER(r->used_bytes)));
}

static int add_end(json_t *entries, const Event *event)
{
	const Outcome *outcome = event->outcome;
	const Job *job = event->job;
	int r = job_is_paused(job) ? add_paused(entries, job, false, event->time) : 0;

	/* One that never asked ends with its cgroup's processes. */
	if (r < 0 || !job->pool)
		return r;
	return entry_add(entries, "end", event->time,
			 json_pack("{s:I s:o* s:s*}", "id", NUMBER(job->id), "peak_bytes",
				   outcome ? json_integer(NUMBER(outcome->peak_bytes)) : NULL,
				   "result", outcome ? result_name(outcome->result) : NULL));
}

static int add_gate(json_t *entries, const Limit *limit, usec_t now)
{
	return entry_add(entries, "gate", now, about(limit->id, "closed", limit->gate.closed));
}

int recording_add_event(json_t *entries, const Governor *g, PolicySources sources,
			const Event *event)
{
	const Node *node = event->node;
	usec_t now = event->time;

	switch (event->kind) {
	case EVENT_RULES_SET:
		return add_policy(entries, sources, now);
	case EVENT_BYPASS_SET:
		return entry_add(entries, "bypass", now, json_pack("{s:b}", "on", g->bypass));
	case EVENT_NODE_ADDED:
		return add_node(entries, node, now);
	case EVENT_NODE_REMOVING:
		return entry_add(entries, "remove", now,
				 json_pack("{s:I}", "id", NUMBER(node->id)));
	case EVENT_SAMPLED:
		return add_sample(entries, node);
	case EVENT_HEAP_REPORTED:
		return event->report
			       ? add_heap(entries, event->limit, event->report->usage_bytes,
					  event->report->limit_bytes)
			       : entry_add(entries, "heap-end", now,
					   json_pack("{s:I}", "id", NUMBER(event->limit->id)));
	case EVENT_REQUESTED:
		return entry_add(entries, "request", now, describe_job(event->job));
	case EVENT_RESTORED:
		return add_job_state(entries, event->job, now);
	case EVENT_NODE_POPULATED:
		return entry_add(entries, "populated", now, about(node->id, "on", node->populated));
	case EVENT_TRAITS_SET:
		return add_traits(entries, event->job, now);
	case EVENT_JOB_REPORTED:
		return add_about_job(entries, "report", event->job, now,
				     json_pack("{s:i s:I}", "report", (int)event->job_report,
					       "number", NUMBER(event->number)));
	case EVENT_RESULT_REPORTED:
		return entry_add(entries, "result", now,
				 json_pack("{s:I s:s}", "cgroup", NUMBER(event->number), "result",
					   result_name(event->outcome->result)));
	case EVENT_STOP:
		return add_about_job(entries, "stop", event->job, now,
				     json_pack("{s:s*}", "name", event->job->name));
	case EVENT_PAUSE:
	case EVENT_RESUME:
		return add_paused(entries, event->job, event->kind == EVENT_PAUSE, now);
	case EVENT_USE_REPORTED:
		return add_use(entries, event->job, now);
	case EVENT_JOB_ENDED:
		return add_end(entries, event);
	case EVENT_DRAIN_BEGUN:
	case EVENT_RESUMED:
		return entry_add(entries, "cordon", now,
				 about(node->id, "on", event->group->cordoned));
	case EVENT_DISPATCHING:
		return entry_add(entries, "dispatch", now, json_object());
	case EVENT_GATE_CHANGED:
		return add_gate(entries, event->limit, now);
	case EVENT_HELD_CHANGED:
		return node_is_group(node)
			       ? entry_add(entries, "held", now, about(node->id, "on", node->held))
			       : 0;
	case EVENT_GRANTED:
		return entry_add(entries, "grant", now,
				 about(event->job->id, "observed", event->job->observed));
	default:
		return 0;
	}
}

static int add_size(const LearnedSize *size, void *userdata)
{
	return entry_add(userdata, "size", 0,
			 json_pack("{s:s* s:I s:s s:s s:I s:I}", "digest", size->digest,
				   "typical_bytes", NUMBER(size->typical_bytes), "group",
				   size->group, "name", size->name, "peak_bytes",
				   NUMBER(size->peak_bytes), "runs", NUMBER(size->n_runs)));
}

static int add_cgroup_state(json_t *entries, const Node *node, usec_t now)
{
	int r = add_node(entries, node, now);

	if (node->populated)
		r |= entry_add(entries, "populated", now, about(node->id, "on", true));
	if (node->sampled_at)
		r |= add_sample(entries, node);
	LIST_FOREACH(Limit, heap, &node->heaps, in_node)
		r |= add_heap(entries, heap, heap->usage_bytes, heap->limit_bytes);
	if (node_is_group(node) && node->group->cordoned)
		r |= entry_add(entries, "cordon", now, about(node->id, "on", true));
	return r;
}

int recording_begin(json_t *entries, const Governor *g, PolicySources sources, usec_t now)
{
	int r = entry_add(entries, RECORDING_KIND, now,
			  json_pack("{s:i}", "version", RECORDING_VERSION));

	r |= add_policy(entries, sources, now);
	NODE_FOREACH(node, g->root)
		r |= add_cgroup_state(entries, node, now);
	r |= entry_add(entries, "bypass", now, json_pack("{s:b}", "on", g->bypass));
	r |= governor_sizes_each(g, add_size, entries);
	r |= workings_add_turns(entries, g, now);
	LIST_FOREACH(Job, job, &g->jobs, in_governor)
		r |= job->pool ? add_job_state(entries, job, now) : 0;
	r |= workings_add_rest(entries, g, true, now);
	r |= entry_add(entries, "start", now, json_object());
	LIST_FOREACH(Limit, limit, &g->limits, in_governor)
		r |= limit->gate.closed ? add_gate(entries, limit, now) : 0;
	LIST_FOREACH(Group, group, &g->groups, in_governor)
		r |= group->node->held
			     ? entry_add(entries, "held", now, about(group->node->id, "on", true))
			     : 0;
	LIST_FOREACH(Job, job, &g->jobs, in_governor)
		r |= job_is_paused(job) ? add_paused(entries, job, true, now) : 0;
	return r < 0 ? -ENOMEM : 0;
}

/* Stands in for the daemon and the kernel. */
#include "tests/sim/world.h"

#define BASE_POLICY "[Group each]\nMatch=*\n[Pool parser]\nMax=1\n"
#define STEP_USEC (50 * USEC_PER_MSEC)

void world_on_event(const Event *event, void *userdata)
{
	World *w = userdata;
	size_t length = strlen(w->grants);

	w->events[event->kind]++;
	if (event->kind == EVENT_GRANTED && event->job->name)
		snprintf(w->grants + length, sizeof(w->grants) - length, "%s%s", length ? " " : "",
			 event->job->name);
	if (w->also)
		w->also(event, w->userdata);
	if (event->kind == EVENT_NODE_REMOVED)
		free(event->node->userdata);
}

static int build(const char *text, Policy **ret)
{
	_cleanup_(policy_files_freep) PolicyFiles *files = NULL;
	_cleanup_(problems_clear) Problems problems = { 0 };

	require(policy_files_add(&files, "base.conf", BASE_POLICY, strlen(BASE_POLICY)) >= 0);
	require(policy_files_add(&files, "test.conf", text, strlen(text)) >= 0);
	return policy_build(files, NULL, 4, &problems, ret);
}

static Node *add(World *w, Node *parent, const char *path)
{
	SimCgroup *cgroup = calloc(1, sizeof(SimCgroup));
	Node *node;

	require(cgroup && governor_add_node(w->g, parent, ++w->last_id, path, w->now, &node) >= 0);
	cgroup->limit_bytes = parent ? BYTES_UNLIMITED : HOST_BYTES;
	node->userdata = cgroup;
	governor_set_populated(w->g, node, true, w->now);
	return node;
}

World *world_new(const char *policy)
{
	World *w = calloc(1, sizeof(World));

	require(w && build(policy, &w->policy) >= 0);
	require(governor_new(policy_rules(w->policy), world_on_event, w, &w->g) >= 0);
	w->now = SECONDS(1000);
	world_sample(w, add(w, NULL, "/"));
	return w;
}

void world_free(World *w)
{
	NODE_FOREACH(node, w->g->root)
		free(node->userdata);
	governor_free(w->g);
	policy_free(w->policy);
	free(w);
}

int world_set_policy(World *w, const char *text)
{
	Policy *policy;
	int r = build(text, &policy);

	if (r < 0)
		return r;
	require(governor_set_rules(w->g, policy_rules(policy), w->now) >= 0);
	policy_free(w->policy);
	w->policy = policy;
	world_dispatch(w);
	return 0;
}

Node *world_cgroup(World *w, const char *path)
{
	char above[256];
	Node *parent;

	if (!path[0] || !path[1])
		return w->g->root;
	snprintf(above, sizeof(above), "%.*s", (int)(strrchr(path, '/') - path), path);
	parent = world_cgroup(w, above);
	LIST_FOREACH(Node, child, &parent->children, in_parent)
		if (streq(child->path, path))
			return child;
	return add(w, parent, path);
}

Node *world_limit(World *w, const char *path, uint64_t limit_bytes)
{
	Node *node = world_cgroup(w, path);

	sim(node)->limit_bytes = limit_bytes;
	world_sample(w, node);
	world_dispatch(w);
	return node;
}

uint64_t world_usage(const Node *node)
{
	uint64_t bytes = sim(node)->own_bytes;

	LIST_FOREACH(Node, child, &node->children, in_parent)
		bytes += world_usage(child);
	return bytes;
}

void world_sample(World *w, Node *node)
{
	const SimCgroup *cgroup = sim(node);
	Sample sample = {
		.limit_bytes = cgroup->limit_bytes,
		.usage_bytes = world_usage(node),
		.current_bytes = world_usage(node),
		.swappable_bytes = cgroup->swappable_bytes,
		.parkable_bytes = cgroup->swappable_bytes + cgroup->zram_bytes,
		.protected_bytes = cgroup->protected_bytes,
		.soft = cgroup->soft,
		.stall_usec = cgroup->stall_usec,
		.oom_kills = cgroup->oom_kills,
	};

	sample.usage_bytes = sub_sat(sample.usage_bytes, cgroup->swapped_out_bytes);
	sample.current_bytes = sample.usage_bytes + cgroup->cache_bytes;
	governor_sample(w->g, node, cgroup->unreadable ? NULL : &sample, w->now);
}

void world_dispatch(World *w)
{
	for (Node *node; (node = governor_dispatch(w->g, w->now));)
		world_sample(w, node);
}

void world_use(World *w, Node *node, uint64_t bytes)
{
	sim(node)->own_bytes = bytes;
	for (; node; node = node->parent)
		world_sample(w, node);
	world_dispatch(w);
}

void world_advance(World *w, usec_t duration)
{
	for (usec_t step; (step = min_u64(duration, STEP_USEC)) > 0; duration -= step) {
		w->now += step;
		NODE_FOREACH(node, w->g->root) {
			sim(node)->stall_usec += step * sim(node)->stall_ppm / PPM_WHOLE;
			if (w->now - node->sampled_at >=
			    (node->limit || node->sample_failed
				     ? min_u64(node_sample_interval(node), USEC_PER_SEC)
				     : node_sample_interval(node)))
				world_sample(w, node);
		}
		world_dispatch(w);
	}
}

Job *world_job(World *w, JobSpec spec)
{
	Job *job;

	spec.id = ++w->last_id;
	spec.pool = spec.pool ? spec.pool : "parser";
	require(governor_add_job(w->g, &spec, w->now, &job) >= 0);
	world_dispatch(w);
	return job;
}

void world_ask(World *w, const char *names)
{
	for (size_t length; (length = strcspn(names, " ")) > 0;
	     names += length + (names[length] == ' ')) {
		char name[8], path[] = { '/', names[0], '\0' }, lane[] = { names[1], '\0' };

		snprintf(name, sizeof(name), "%.*s", (int)length, names);
		REQUEST(w, .node = world_cgroup(w, path), .name = name,
			.lane = length > 1 ? lane : NULL);
	}
}

Job *world_find(const World *w, const char *name)
{
	LIST_FOREACH(Job, job, &w->g->jobs, in_governor)
		if (job->name && streq(job->name, name))
			return job;
	fail_msg("there is no request %s", name);
	abort();
}

Job *world_find_id(const World *w, uint64_t id)
{
	LIST_FOREACH(Job, job, &w->g->jobs, in_governor)
		if (job->id == id)
			return job;
	return NULL;
}

void world_end(World *w, Job *job)
{
	governor_end_job(w->g, job, NULL, w->now);
	world_dispatch(w);
}

void world_run_out(World *w)
{
	for (;;) {
		Job *first = NULL;

		LIST_FOREACH(Job, job, &w->g->jobs, in_governor)
			if (job->granted && (!first || job->granted_at < first->granted_at))
				first = job;
		if (!first)
			return;
		w->now += USEC_PER_MSEC;
		world_end(w, first);
	}
}

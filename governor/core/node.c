/* The tree of cgroups: adding, sampling and removing nodes. */
#include "core/internal.h"

int governor_add_node(Governor *g, Node *parent, uint64_t id, const char *path, usec_t now,
		      Node **ret)
{
	size_t path_size = strlen(path) + 1;
	_cleanup_free_ Node *node = calloc(1, sizeof(Node) + path_size);
	const Group *above = parent ? parent->group : NULL;
	GroupRules rules;
	int r = node ? map_put(&g->nodes, id, node) : -ENOMEM;

	if (r < 0)
		return r;
	g->now = now;
	node->id = id;
	node->path = memcpy(node + 1, path, path_size);
	node->parent = parent;
	node->sample.limit_bytes = BYTES_UNLIMITED;
	node->own_group.node = node;
	node->group = group_for(g->rules, node, above, above && above->rules.builtin, &rules);
	if (node_is_group(node))
		node->group->rules = rules;
	else
		node->cordon_kept = parent && parent->cordon_kept;
	if (parent)
		list_append(&parent->children, &node->in_parent);
	else
		g->root = node;

	EMIT(g, .kind = EVENT_NODE_ADDED, .node = node);
	if (node_is_group(node))
		group_activate(g, node, &rules);
	limit_sync(g, node);
	hold_review(g, node);
	if (parent)
		node_place_later(g, parent);
	*ret = TAKE_PTR(node);
	return 0;
}

static void move_holder_up(Governor *g, Job *job)
{
	Node *parent = job->node->parent;
	bool changes_group = parent->group != job->node->group;

	job_release(g, job, NULL);
	job_detach(g, job);
	job->node = parent;
	list_append(&parent->jobs, &job->in_node);
	if (changes_group)
		job->own_lane = NULL;
	job_attach(g, job);
	if (changes_group)
		barrier_note_grant(g, job);
}

static void remove_leaf(Governor *g, Node *node)
{
	Group *group = node->group;

	workload_end(g, node);
	LIST_FOREACH(Job, job, &node->jobs, in_node)
		if (!job->granted)
			governor_end_job(g, job, NULL, g->now);
	LIST_FOREACH(Job, job, &node->jobs, in_node)
		move_holder_up(g, job);
	LIST_FOREACH(Participant, participant, &group->participants, in_group)
		if (participant->node == node)
			governor_leave(g, participant, false, g->now);
	LIST_FOREACH(Limit, heap, &node->heaps, in_node)
		governor_remove_heap(g, heap, g->now);
	if (node->limit)
		limit_remove(g, node->limit);
	if (node_is_group(node))
		group_deactivate(g, group);

	EMIT(g, .kind = EVENT_NODE_REMOVED, .node = node);
	list_remove(&node->in_unplaced);
	list_remove(&node->in_parent);
	map_remove(&g->nodes, node->id);
	free(node);
}

void governor_remove_node(Governor *g, Node *top, usec_t now)
{
	Node *node = top;

	g->now = now;
	EMIT(g, .kind = EVENT_NODE_REMOVING, .node = top);
	for (bool last = false; !last;) {
		Node *parent;

		while (!list_is_empty(&node->children))
			node = LIST_FIRST_ITEM(&node->children, Node, in_parent);
		parent = node->parent;
		last = node == top;
		remove_leaf(g, node);
		node = parent;
	}
}

void governor_set_populated(Governor *g, Node *node, bool populated, usec_t now)
{
	g->now = now;
	node->populated = populated;
	node_place_later(g, node);
	node->just_started = populated && g->started && list_is_linked(&node->in_unplaced);
	EMIT(g, .kind = EVENT_NODE_POPULATED, .node = node);
	barrier_review(g, node->group);
}

void governor_sample(Governor *g, Node *node, const Sample *sample, usec_t now)
{
	bool protects = node->sample.protected_bytes > 0 || (sample && sample->protected_bytes > 0);
	bool failure_changed = node->sample_failed != !sample;

	g->now = now;
	node->sampled_at = now;
	node->sample_failed = !sample;
	if (sample)
		node->sample = *sample;
	EMIT(g, .kind = EVENT_SAMPLED, .node = node);

	limit_sync(g, node);
	if (sample) {
		workload_note_sample(g, node);
		room_note_sample(g, node);
	}
	if (protects)
		hold_review_subtree(g, node);
	if (failure_changed) {
		limit_changed(g, g->root->limit);
		barrier_review(g, node->group);
	}
}

usec_t node_sample_interval(const Node *node)
{
	const Limit *own = node->limit;
	bool protects = node_is_group(node) && node->sample.protected_bytes > 0;
	usec_t slow = node->group->rules.gate.check_interval, fast = min_u64(FRESH_USEC, slow);

	if (own && own->wanted_until > node->sampled_at)
		return fast;
	if (node->silent_bytes > 0 || protects)
		LIMIT_FOREACH_ABOVE(limit, node)
			if (limit->wanted_until > node->sampled_at ||
			    (protects && limit->gate.closed))
				return fast;
	if (own && own->gate.closed)
		return own->gate.stuck || !node->populated ? slow : fast;
	return own && own->stall_ppm > 0 ? slow : USEC_INFINITY;
}

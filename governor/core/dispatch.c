/* The core's life cycle, and the dispatch that turns what has changed into grants and actions. */
#include "core/internal.h"

int governor_new(const Rules *rules, EventHandler handler, void *userdata, Governor **ret)
{
	_cleanup_(governor_freep) Governor *g = calloc(1, sizeof(Governor));
	int r;

	if (!g)
		return -ENOMEM;
	g->rules = rules;
	g->handler = handler;
	g->userdata = userdata;
	r = pools_prepare(g, rules);
	if (r < 0)
		return r;
	pools_apply(g);
	*ret = TAKE_PTR(g);
	return 0;
}

void governor_free(Governor *g)
{
	if (!g)
		return;
	LIST_FOREACH(Job, job, &g->jobs, in_governor)
		free(job);
	LIST_FOREACH(Pool, pool, &g->pools, in_governor) {
		LIST_FOREACH(Queue, queue, &pool->line, in_line)
			queue_free(queue);
		free(pool);
	}
	LIST_FOREACH(Group, group, &g->groups, in_governor)
		LIST_FOREACH(Participant, participant, &group->participants, in_group)
			free(participant);
	MAP_FOREACH(Node, node, &g->nodes) {
		LIST_FOREACH(Limit, heap, &node->heaps, in_node)
			free(heap);
		free(node);
	}
	map_clear(&g->nodes);
	results_done(g);
	sizes_done(&g->sizes);
	free(g);
}

void governor_set_bypass(Governor *g, bool bypass, usec_t now)
{
	g->now = now;
	if (g->bypass == bypass)
		return;
	g->bypass = bypass;
	EMIT(g, .kind = EVENT_BYPASS_SET);
	hold_review_subtree(g, g->root);
	LIST_FOREACH(Group, group, &g->groups, in_governor)
		group_review(g, group);
	LIST_FOREACH(Limit, limit, &g->limits, in_governor)
		limit_review_later(g, limit);
}

usec_t governor_deadline(const Governor *g)
{
	return min_u64(heaps_deadline(g), g->n_expected > 0 ? g->expected_until : USEC_INFINITY);
}

/* Whether a job has ended under it, and no sample has yet shown what that freed. */
static bool needs_sample(const Governor *g, Limit *limit)
{
	limit->needs_sample &= limit->node->sampled_at != g->now;
	return limit->needs_sample;
}

/* Jobs that run come first, since whether any is paused decides whether more may start. */
static Node *review_limits(Governor *g)
{
	Limit *limit;

	while ((limit = LIST_FIRST_ITEM(&g->reviews, Limit, in_reviews))) {
		if (needs_sample(g, limit))
			return limit->node;
		list_remove(&limit->in_reviews);
		limit_review(g, limit);
	}
	while ((limit = LIST_FIRST_ITEM(&g->changed, Limit, in_changed))) {
		if (needs_sample(g, limit))
			return limit->node;
		list_remove(&limit->in_changed);
		limit_review_queues(g, limit);
	}
	return NULL;
}

static Node *grant_out_of_turn(Governor *g)
{
	LIST_FOREACH(Job, job, &g->out_of_turn, in_out_of_turn) {
		Node *stale = job_stale_node(g, job);

		if (stale)
			return stale;
		job_grant_out_of_turn(g, job);
	}
	return NULL;
}

/* Pools take turns, since they compete for the same room. */
static Job *next_in_turn(Governor *g)
{
	for (Pool *pool; (pool = LIST_FIRST_ITEM(&g->turns, Pool, in_turn));) {
		Job *job = pool_select(g, pool);

		if (job)
			return job;
		list_remove(&pool->in_turn);
	}
	return NULL;
}

static Node *grant_in_turn(Governor *g)
{
	for (;;) {
		Node *stale = review_limits(g);
		Job *job = stale ? NULL : next_in_turn(g);

		if (job)
			stale = job_stale_node(g, job);
		if (stale || !job)
			return stale;
		list_append(&g->turns, &job->pool->in_turn);
		queue_charge_grant(g, job);
		job_grant(g, job);
	}
}

static bool is_idle(const Governor *g)
{
	if (!list_is_empty(&g->turns) || !list_is_empty(&g->out_of_turn))
		return false;
	if (!list_is_empty(&g->changed) || !list_is_empty(&g->reviews))
		return false;
	return list_is_empty(&g->unplaced) && governor_deadline(g) > g->now &&
	       g->dispatched_order == g->counter;
}

Node *governor_dispatch(Governor *g, usec_t now)
{
	Node *stale;

	g->now = now;
	g->started = true;
	if (is_idle(g))
		return NULL;
	EMIT(g, .kind = EVENT_DISPATCHING);
	heaps_expire(g);
	if (now >= g->expected_until)
		g->n_expected = 0;

	stale = workloads_place(g);
	if (!stale)
		stale = review_limits(g);
	if (!stale)
		stale = grant_out_of_turn(g);
	if (!stale && g->n_expected == 0)
		stale = grant_in_turn(g);
	if (!stale)
		g->dispatched_order = g->counter;
	return stale;
}

/* The core's life cycle, and the dispatch that turns what has changed into grants. */
#include "core/internal.h"

void governor_emit(Governor *g, Event event)
{
	event.time = g->now;
	if (event.limit)
		event.node = event.limit->node;
	else if (event.group)
		event.node = event.group->node;
	else if (event.job)
		event.node = event.job->node;
	else if (event.participant)
		event.node = event.participant->node;
	g->handler(&event, g->userdata);
}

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
			share_free(queue);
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
	sizes_free(g);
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
}

usec_t governor_deadline(const Governor *g)
{
	const Limit *heap = LIST_FIRST_ITEM(&g->fresh_heaps, Limit, in_fresh_heaps);

	return heap ? heap->reported_at + HEAP_STALE_USEC : USEC_INFINITY;
}

static Node *review_changed_limits(Governor *g)
{
	for (Limit *limit; (limit = LIST_FIRST_ITEM(&g->changed, Limit, in_changed));) {
		List parked = { 0 };

		if (limit->needs_sample && limit->node->sampled_at != g->now)
			return limit->node;
		limit->needs_sample = false;
		list_remove(&limit->in_changed);
		/* Set aside first, since most of them are parked here again. */
		LIST_FOREACH(Queue, queue, &limit->parked, in_parked)
			list_append(&parked, &queue->in_parked);
		LIST_FOREACH(Queue, queue, &parked, in_parked)
			share_review(g, queue);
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

Node *governor_dispatch(Governor *g, usec_t now)
{
	g->now = now;
	if (list_is_empty(&g->turns) && list_is_empty(&g->express) && list_is_empty(&g->changed) &&
	    governor_deadline(g) > now && g->dispatched_order == g->counter)
		return NULL;
	EMIT(g, .kind = EVENT_DISPATCHING);
	heaps_expire(g);

	for (;;) {
		Job *express = LIST_FIRST_ITEM(&g->express, Job, in_express), *job;
		Node *stale = review_changed_limits(g);

		if (stale)
			return stale;
		job = express ? express : next_in_turn(g);
		if (!job)
			break;
		stale = job_stale_node(g, job);
		if (stale)
			return stale;
		if (express) {
			job_grant_express(g, job);
		} else {
			list_append(&g->turns, &job->pool->in_turn);
			share_charge_grant(g, job);
			job_grant(g, job);
		}
	}
	g->dispatched_order = g->counter;
	return NULL;
}

/* Whether one request may be granted: quotas, gates, room, and keeping large ones from starving. */
#include "core/internal.h"

/* After this many later requests have passed one that is short of room, it blocks the rest. */
#define PASSES_MAX 8

static bool memory_applies(const Governor *g, const Request *request)
{
	return !request->catch_up && group_is_throttled(g, request->node->group);
}

bool request_is_cordoned(const Governor *g, const Request *request)
{
	const Group *group = request->node->group;

	return group->cordoned && !g->bypass && !request->catch_up &&
	       request->order > group->barrier_order;
}

static bool fits(const Limit *limit, const Request *request, uint64_t bytes)
{
	uint64_t committed = limit_committed_bytes(limit), total = add_sat(committed, bytes);

	if (total <= limit->resume_bytes ||
	    (total < limit->throttle_bytes && request->node->group->n_granted == 0))
		return true;
	/* A size that nobody stated must not block for good: that job runs alone. */
	return request->sizing != SIZING_STATED && limit->node->below.count == 0 &&
	       committed < limit->throttle_bytes &&
	       (request->sizing == SIZING_LEARNED || bytes >= limit->resume_bytes);
}

static bool is_blocking(const Governor *g, const Limit *limit)
{
	const Request *large = limit->starved;
	const Holdings *held = &limit->node->below;
	uint64_t after_releases;

	if (!large || large->n_passed < PASSES_MAX ||
	    g->now - large->blocking_since >= limit->node->group->rules.gate.stuck_after)
		return false;
	after_releases = sub_sat(limit_committed_bytes(limit), held->claimed_bytes);
	return large->sizing == SIZING_LEARNED ||
	       add_sat(after_releases, large->bytes) < limit->throttle_bytes;
}

static Verdict judge_memory(const Governor *g, const Request *request, uint64_t bytes)
{
	const Group *group = request->node->group;
	uint64_t growth = group->node->below.unused_bytes + bytes;
	Verdict verdict = { OBSTACLE_NONE, NULL };

	for (const Node *node = request->node; node; node = node->parent)
		if (node->sample_failed)
			return (Verdict){ OBSTACLE_UNMEASURED, g->root->limit };
	LIMIT_FOREACH_ABOVE(limit, request->node) {
		if (group_is_protected(group, limit, growth))
			continue;
		if (limit->gate.closed)
			return (Verdict){ OBSTACLE_GATE, limit };
		if (verdict.limit)
			continue;
		if (!fits(limit, request, bytes))
			verdict = (Verdict){ OBSTACLE_ROOM, limit };
		else if (is_blocking(g, limit) && limit->starved->order < request->order)
			verdict = (Verdict){ OBSTACLE_QUEUE, limit };
	}
	return verdict;
}

Verdict request_judge(const Governor *g, const Request *request, uint64_t bytes)
{
	const Group *group = request->node->group;
	Obstacle obstacle = OBSTACLE_NONE;

	if (request_is_cordoned(g, request))
		obstacle = OBSTACLE_CORDON;
	else if (request->lane && request->queue->n_granted >= request->pool->per_lane)
		obstacle = OBSTACLE_PER_LANE;
	else if (group->n_granted >= group->rules.max_permits)
		obstacle = OBSTACLE_MAX_PERMITS;
	else if (group->n_granted > 0 &&
		 group->reserved_bytes + bytes > group->rules.max_reserved_bytes)
		obstacle = OBSTACLE_MAX_RESERVED;
	else if (memory_applies(g, request))
		return judge_memory(g, request, bytes);
	return (Verdict){ obstacle, NULL };
}

bool size_is_too_large(const Governor *g, const Node *node, uint64_t bytes, Limit **ret_limit)
{
	*ret_limit = NULL;
	if (g->bypass || node->group->rules.gate.observe)
		return false;
	if (group_is_throttled(g, node->group))
		LIMIT_FOREACH_ABOVE(limit, node)
			if (bytes > 0 && bytes >= limit->throttle_bytes) {
				*ret_limit = limit;
				return true;
			}
	return bytes > node->group->rules.max_reserved_bytes;
}

Node *request_stale_node(const Governor *g, const Request *request)
{
	if (g->bypass || !memory_applies(g, request))
		return NULL;
	/* The caller's own first: a limit's sample must not be older than what is taken from it. */
	for (Node *node = request->node; node; node = node->parent) {
		bool matters =
			node->limit || (node == request->node && request->bytes > 0) ||
			(node == request->node->group->node && node->sample.protected_bytes > 0);

		if (matters &&
		    (!node->sampled_at || sub_sat(g->now, node->sampled_at) > FRESH_USEC))
			return node;
	}
	return NULL;
}

void starvation_note_shortage(Governor *g, Request *request, Limit *limit)
{
	if (limit->starved && limit->starved->order <= request->order)
		return;
	if (limit->starved)
		limit_changed(g, limit);
	limit->starved = request;
}

void starvation_note_grant(Governor *g, const Request *request)
{
	LIMIT_FOREACH_ABOVE(limit, request->node) {
		Request *large = limit->starved;

		if (!large || large->order >= request->order || is_blocking(g, limit))
			continue;
		/* One that blocked in vain has to be passed all over again. */
		large->n_passed = large->n_passed % PASSES_MAX + 1;
		large->blocking_since = g->now;
	}
}

static void forget_at(Governor *g, Limit *limit, const Request *request)
{
	if (!limit || limit->starved != request)
		return;
	limit->starved = NULL;
	if (request->n_passed >= PASSES_MAX)
		limit_changed(g, limit);
}

void starvation_forget(Governor *g, const Request *request)
{
	LIST_FOREACH(Limit, heap, &request->node->heaps, in_node)
		forget_at(g, heap, request);
	for (const Node *node = request->node; node; node = node->parent)
		forget_at(g, node->limit, request);
}

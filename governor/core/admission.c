/* Whether one request may be granted: quotas, gates, room, and keeping large ones from starving. */
#include "core/internal.h"

/* After this many later requests have passed one that is short of room, it blocks the rest. */
#define PASSES_MAX 8

static bool memory_applies(const Governor *g, const Job *job)
{
	return !job->catch_up && group_is_throttled(g, job->node->group);
}

bool job_is_cordoned(const Governor *g, const Job *job)
{
	const Group *group = job->node->group;

	return group->cordoned && !g->bypass && !job->catch_up && job->order > group->barrier_order;
}

static bool fits(const Limit *limit, const Job *job, uint64_t bytes)
{
	uint64_t committed = limit_committed_bytes(limit), total = add_sat(committed, bytes);

	if (total <= limit->resume_bytes ||
	    (total < limit->throttle_bytes && job->node->group->n_granted == 0))
		return true;
	/* A size that nobody stated must not block for good: that job runs alone. */
	return job->sizing != SIZING_STATED && limit->node->below.count == 0 &&
	       committed < limit->throttle_bytes &&
	       (job->sizing == SIZING_LEARNED || bytes >= limit->resume_bytes);
}

static bool is_blocking(const Governor *g, const Limit *limit)
{
	const Job *large = limit->starved;
	const Holdings *held = &limit->node->below;
	uint64_t after_releases;

	if (!large || large->n_passed < PASSES_MAX ||
	    g->now - large->blocking_since >= limit->node->group->rules.gate.stuck_after)
		return false;
	after_releases = sub_sat(limit_committed_bytes(limit), held->claimed_bytes);
	return large->sizing == SIZING_LEARNED ||
	       add_sat(after_releases, large->bytes) < limit->throttle_bytes;
}

static Verdict judge_memory(const Governor *g, const Job *job, uint64_t bytes)
{
	const Group *group = job->node->group;
	uint64_t growth = group->node->below.unused_bytes + bytes;
	Verdict verdict = { OBSTACLE_NONE, NULL };

	for (const Node *node = job->node; node; node = node->parent)
		if (node->sample_failed)
			return (Verdict){ OBSTACLE_UNMEASURED, g->root->limit };
	LIMIT_FOREACH_ABOVE(limit, job->node) {
		if (group_is_protected(group, limit, growth))
			continue;
		if (limit->gate.closed)
			return (Verdict){ OBSTACLE_GATE, limit };
		if (verdict.limit)
			continue;
		if (!fits(limit, job, bytes))
			verdict = (Verdict){ OBSTACLE_ROOM, limit };
		else if (is_blocking(g, limit) && limit->starved->order < job->order)
			verdict = (Verdict){ OBSTACLE_QUEUE, limit };
	}
	return verdict;
}

Verdict job_judge(const Governor *g, const Job *job, uint64_t bytes)
{
	const Group *group = job->node->group;
	Obstacle obstacle = OBSTACLE_NONE;

	if (job_is_cordoned(g, job))
		obstacle = OBSTACLE_CORDON;
	else if (job->lane && job->own_lane->n_granted >= job->pool->per_lane)
		obstacle = OBSTACLE_PER_LANE;
	else if (group->n_granted >= group->rules.max_permits)
		obstacle = OBSTACLE_MAX_PERMITS;
	else if (group->n_granted > 0 &&
		 group->reserved_bytes + bytes > group->rules.max_reserved_bytes)
		obstacle = OBSTACLE_MAX_RESERVED;
	else if (memory_applies(g, job))
		return judge_memory(g, job, bytes);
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

Node *job_stale_node(const Governor *g, const Job *job)
{
	if (g->bypass || !memory_applies(g, job))
		return NULL;
	/* The caller's own first: a limit's sample must not be older than what is taken from it. */
	for (Node *node = job->node; node; node = node->parent) {
		bool matters = node->limit || (node == job->node && job->bytes > 0) ||
			       (node == job->node->group->node && node->sample.protected_bytes > 0);

		if (matters &&
		    (!node->sampled_at || sub_sat(g->now, node->sampled_at) > FRESH_USEC))
			return node;
	}
	return NULL;
}

void starvation_note_shortage(Governor *g, Job *job, Limit *limit)
{
	if (limit->starved && limit->starved->order <= job->order)
		return;
	if (limit->starved)
		limit_changed(g, limit);
	limit->starved = job;
}

void starvation_note_grant(Governor *g, const Job *job)
{
	LIMIT_FOREACH_ABOVE(limit, job->node) {
		Job *large = limit->starved;

		if (!large || large->order >= job->order || is_blocking(g, limit))
			continue;
		/* One that blocked in vain has to be passed all over again. */
		large->n_passed = large->n_passed % PASSES_MAX + 1;
		large->blocking_since = g->now;
	}
}

static void forget_at(Governor *g, Limit *limit, const Job *job)
{
	if (!limit || limit->starved != job)
		return;
	limit->starved = NULL;
	if (job->n_passed >= PASSES_MAX)
		limit_changed(g, limit);
}

void starvation_forget(Governor *g, const Job *job)
{
	LIST_FOREACH(Limit, heap, &job->node->heaps, in_node)
		forget_at(g, heap, job);
	for (const Node *node = job->node; node; node = node->parent)
		forget_at(g, node->limit, job);
}

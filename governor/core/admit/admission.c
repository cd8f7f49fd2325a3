/* Whether one job may start: quotas, gates, and room. */
#include "core/internal.h"

/* How long a nested job waits before it counts on room that other such jobs' lenders do not use. */
#define NESTED_WAIT_USEC (2 * USEC_PER_SEC)

static bool memory_applies(const Governor *g, const Job *job)
{
	return !job->catch_up && group_is_throttled(g, job->node->group);
}

bool job_is_cordoned(const Governor *g, const Job *job)
{
	const Group *group = job->node->group;

	if (g->bypass || job->catch_up)
		return false;
	return job->node->cordon_kept || (group->cordoned && job->order > group->barrier_order);
}

Job *job_enclosing(const Job *job)
{
	for (const Node *node = job->node; node; node = node->parent)
		if (node->job && node->job != job && job_is_counted(node->job))
			return node->job;
	return NULL;
}

/*
 * Lenders that each wait for their nested job would wait for one another. So in time one such job
 * gets the room that they do not use, and if even that is too little, it runs as the only one.
 */
static bool breaks_deadlock(const Governor *g, const Limit *limit, const Job *job, uint64_t bytes)
{
	const Holdings *held = &limit->node->below;
	uint64_t committed = sub_sat(limit_committed_bytes(limit), held->awaited_unused_bytes);
	uint64_t lent = sub_sat(job_reserved_bytes(job->outer), job->outer->used_bytes);
	usec_t waited = sub_sat(g->now, job->arrived_at);

	if (held->n_awaited > 1 && waited >= NESTED_WAIT_USEC &&
	    committed + lent + bytes < limit->throttle_bytes)
		return true;
	return held->n_awaited == held->count &&
	       (job->sizing != SIZING_STATED || held->count > 1) &&
	       (held->count == 1 || waited >= limit->node->group->rules.gate.stuck_after);
}

static bool fits(const Limit *limit, const Job *job, uint64_t bytes, bool nested)
{
	uint64_t committed = limit_committed_bytes(limit), total = add_sat(committed, bytes);

	if (total > limit_fill_bytes(limit, job))
		total = sub_sat(total, tenants_surplus_bytes(limit, job->user));
	if (total <= limit_fill_bytes(limit, job))
		return true;
	if (total < limit->throttle_bytes && job->node->group->n_granted <= nested)
		return true;
	/* A heap's size is no reason to refuse a job, which need not live in it. */
	if (limit->kind == LIMIT_HEAP && bytes >= limit->throttle_bytes)
		return true;
	/* A size that nobody stated must not block for good: that job runs alone. */
	if (job->sizing == SIZING_STATED || limit->node->below.count > 0)
		return false;
	return committed < limit->throttle_bytes &&
	       (job->sizing == SIZING_LEARNED || bytes >= limit->resume_bytes);
}

/* Nothing could take the room back, if all that start together understate or are too fast. */
static bool may_join_untried(const Limit *limit, uint64_t stated_bytes)
{
	return limit->untried_bytes == 0 ||
	       limit->untried_bytes + max_u64(stated_bytes, NEWCOMER_BYTES) <=
		       percent_of(limit->limit_bytes, 100 - GROWING_CLAIM_PERCENT);
}

/*
 * Whether the limit stays safe. A job that the free room is enough for can go first in the order.
 * Any other goes last, and what it begins with comes out of the room of the rest.
 */
static bool keeps_safe(const Governor *g, const Limit *limit, const Job *job, uint64_t bytes)
{
	uint64_t size;

	if (limit->node->below.count == 0 || !job->pausable)
		return true;
	if (job->sizing == SIZING_STATED)
		return (limit_lately(g, limit).kept_to_size && !limit->understated) ||
		       (may_join_untried(limit, bytes) && bytes <= limit->slack_bytes);
	size = job_estimate(g, job).size_bytes;
	if (size == 0 && !may_join_untried(limit, 0))
		return false;
	return limit->slack_bytes >= limit->limit_bytes / LOOK_DIVISOR ||
	       (size > 0 && size <= limit->free_bytes);
}

/* Jobs that have started come first. But no group is kept from running anything for their sake. */
static Obstacle judge_beside_others(const Governor *g, const Limit *limit, const Job *job,
				    uint64_t bytes)
{
	const Group *group = job->node->group;

	if (group->n_granted == 0 && g->now - limit->started_at >= group->rules.max_pause)
		return OBSTACLE_NONE;
	if (limit->n_paused > 0)
		return group->n_granted == 0 && bytes <= limit->slack_bytes ? OBSTACLE_NONE
									    : OBSTACLE_PAUSED;
	return keeps_safe(g, limit, job, bytes) ? OBSTACLE_NONE : OBSTACLE_UNSAFE;
}

static Obstacle judge_room(const Governor *g, const Limit *limit, const Job *job, uint64_t bytes,
			   bool nested)
{
	Obstacle obstacle;

	if (!limit_holds_job(limit, job))
		return OBSTACLE_NONE;
	if (!fits(limit, job, bytes, nested))
		return nested && breaks_deadlock(g, limit, job, bytes) ? OBSTACLE_NONE
								       : OBSTACLE_ROOM;
	if (nested)
		return OBSTACLE_NONE;
	obstacle = judge_beside_others(g, limit, job, bytes);
	if (obstacle != OBSTACLE_NONE)
		return obstacle;
	return line_keeps_room_from(g, limit, job, bytes) ? OBSTACLE_QUEUE : OBSTACLE_NONE;
}

static Verdict judge_memory(const Governor *g, const Job *job, uint64_t bytes, bool nested)
{
	const Group *group = job->node->group;
	const Job *enclosing = nested ? NULL : job_enclosing(job);
	uint64_t growth = group->node->below.unused_bytes + bytes;
	Verdict verdict = { OBSTACLE_NONE, NULL };
	uint64_t held;

	for (const Node *node = job->node; node; node = node->parent)
		if (node->sample_failed)
			return (Verdict){ OBSTACLE_UNMEASURED, g->root->limit };
	/* What was reserved for a whole service is there for the tasks in it. */
	if (enclosing)
		bytes = sub_sat(bytes,
				sub_sat(enclosing->bytes,
					enclosing->used_bytes + job->node->silent_unused_bytes));
	/* What a cgroup took before it was held is a part of its size, and only running frees it.
	 */
	held = job->kind == JOB_CGROUP && !job->granted ? node_held_bytes(job->node) : 0;
	bytes = sub_sat(bytes, held);
	LIMIT_FOREACH_ABOVE(limit, job->node) {
		Obstacle obstacle = OBSTACLE_NONE;

		if (group_is_protected(group, limit, growth) ||
		    (held >= limit->limit_bytes / LOOK_DIVISOR && limit->node->below.count == 0 &&
		     limit->kind != LIMIT_HEAP))
			continue;
		if (limit->gate.closed && (!nested || limit->kind != LIMIT_HEAP))
			return (Verdict){ OBSTACLE_GATE, limit };
		if (!verdict.limit && (!enclosing || bytes > 0))
			obstacle = judge_room(g, limit, job, bytes, nested);
		if (obstacle != OBSTACLE_NONE)
			verdict = (Verdict){ obstacle, limit };
	}
	return verdict;
}

/* What its jobs use beyond their reservations counts too. */
static bool is_past_quota(const Group *group, uint64_t bytes)
{
	return group->claimed_bytes + bytes > group->rules.max_reserved_bytes;
}

Verdict job_judge_excess(const Governor *g, const Job *job, uint64_t bytes)
{
	const Group *group = job->node->group;

	if (group->n_granted > group->node->below.n_awaited && is_past_quota(group, bytes))
		return (Verdict){ OBSTACLE_MAX_RESERVED, NULL };
	if (memory_applies(g, job))
		return judge_memory(g, job, bytes, true);
	return (Verdict){ OBSTACLE_NONE, NULL };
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
	else if (group->n_granted > 0 && is_past_quota(group, bytes))
		obstacle = OBSTACLE_MAX_RESERVED;
	else if (memory_applies(g, job))
		return judge_memory(g, job, bytes, false);
	return (Verdict){ obstacle, NULL };
}

bool size_is_too_large(const Governor *g, const Node *node, uint64_t bytes, Limit **ret_limit)
{
	*ret_limit = NULL;
	if (g->bypass || node->group->rules.gate.observe)
		return false;
	if (group_is_throttled(g, node->group))
		LIMIT_FOREACH_ABOVE(limit, node)
			if (limit->kind != LIMIT_HEAP && bytes > 0 &&
			    bytes >= limit->throttle_bytes) {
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
		bool matters = node->limit ||
			       (node == job->node && (job->bytes > 0 || job->kind == JOB_CGROUP)) ||
			       (node == job->node->group->node && node->sample.protected_bytes > 0);

		if (matters &&
		    (!node->sampled_at || sub_sat(g->now, node->sampled_at) > FRESH_USEC))
			return node;
	}
	return NULL;
}

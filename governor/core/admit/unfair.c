/* Signs that turns are not coming round: a holder that should let go, and a waiter that starves. */
#include "core/internal.h"

/* Within a group, a holder and a waiter each have this long before they are to change places. */
#define TURN_USEC (5 * USEC_PER_SEC)

static const Job *first_waiter(const Queue *queue)
{
	const Job *first = NULL;

	if (queue->n_waiting == 0)
		return NULL;
	LIST_FOREACH(Lane, lane, &queue->lanes, in_queue) {
		const Job *job = LIST_FIRST_ITEM(&lane->waiters, Job, in_queue);

		if (job && (!first || job_is_older(job, first)))
			first = job;
	}
	return first;
}

static bool is_wanted_by_own_group(const Governor *g, const Job *job)
{
	if (sub_sat(g->now, job->granted_at) < TURN_USEC)
		return false;
	LIST_FOREACH(Queue, queue, &job->node->group->queues, in_group) {
		const Job *first = first_waiter(queue);
		Verdict verdict;

		if (!first || first->owner == job->owner ||
		    sub_sat(g->now, first->arrived_at) < TURN_USEC)
			continue;
		verdict = job_judge(g, first, first->bytes);
		if (verdict.limit && verdict.obstacle != OBSTACLE_ROOM)
			continue;
		if (verdict.limit ? node_is_within(job->node, verdict.limit->node)
				  : verdict.obstacle != OBSTACLE_CORDON)
			return true;
	}
	return false;
}

static bool is_wanted_by_pool(const Job *job)
{
	const Queue *own = job->own_lane->queue;

	if (job->pool->n_granted < job->pool->max)
		return false;
	LIST_FOREACH(Queue, other, &job->pool->ready, in_ready)
		if (other != own && (uint64_t)other->n_granted * own->weight <
					    (uint64_t)own->n_granted * other->weight)
			return true;
	return false;
}

bool job_is_wanted(const Governor *g, const Job *job)
{
	if (!job_is_counted(job) || !job->own_lane || g->bypass)
		return false;
	LIMIT_FOREACH_ABOVE(limit, job->node)
		LIST_FOREACH(Queue, queue, &limit->blocked, in_blocked)
			if (!limit->gate.closed &&
			    line_compare_groups(g, limit, queue->group, job->node->group) < 0)
				return true;
	return is_wanted_by_pool(job) || is_wanted_by_own_group(g, job);
}

const Job *group_starved_job(const Governor *g, const Group *group)
{
	if (group->n_granted > 0 || group->cordoned)
		return NULL;
	LIST_FOREACH(Queue, queue, &group->queues, in_group) {
		const Job *first = first_waiter(queue);
		const Limit *closed = first ? node_closed_limit(g, first->node) : NULL;
		usec_t usual = 0;

		/* A stuck gate is reported by itself. */
		if (!first || (closed && closed->gate.stuck))
			continue;
		LIMIT_FOREACH_ABOVE(limit, first->node)
			if (limit == queue->blocked_on || !limit->node->parent)
				usual = usual ?: limit_lately(g, limit).longest_usec;
		if (sub_sat(g->now, first->arrived_at) >
		    max_u64(group->rules.gate.stuck_after, 4 * usual))
			return first;
	}
	return NULL;
}

/*
 * Whose turn it is: deficit round-robin between groups, by the time that permits are held, then
 * round-robin between lanes, then first come, first served.
 *
 * A share with a grantable request is in its pool's ready list, and choosing looks only at the
 * front of that. The others cost nothing until something changes for them: one that is short of
 * memory is parked on that limit, and the rest are reviewed when their own group releases.
 */
#include "core/internal.h"

#define GRANT_COST_USEC ((int64_t)USEC_PER_SEC)
#define SAVED_ROUNDS_MAX 64

static int64_t quantum(const Queue *queue)
{
	return queue->weight * GRANT_COST_USEC;
}

void pool_wake(Governor *g, Pool *pool)
{
	if (pool->n_ready > 0 && pool->n_granted < pool->max && !list_is_linked(&pool->in_turn))
		list_append(&g->turns, &pool->in_turn);
}

/* From both ends at once, since a share comes back either from long ago or from just now. */
static void insert_ready(Pool *pool, Queue *queue)
{
	List *head = &pool->ready, *front = head->next, *back = head->prev;

	for (; front && front != head; front = front->next, back = back->prev) {
		if (CONTAINER_OF(front, Queue, in_ready)->place > queue->place)
			break;
		if (CONTAINER_OF(back, Queue, in_ready)->place < queue->place) {
			front = back->next;
			break;
		}
	}
	list_append(front ? front : head, &queue->in_ready);
}

void share_set_ready(Queue *queue, bool ready)
{
	uint64_t sign = ready ? 1 : UINT64_MAX;
	Pool *pool = queue->pool;

	if (ready != list_is_linked(&queue->in_ready)) {
		if (ready)
			insert_ready(pool, queue);
		else
			list_remove(&queue->in_ready);
		queue->round = pool->round;
		pool->n_ready += sign;
		pool->ready_weight += sign * queue->weight;
		pool->ready_granted += sign * queue->n_granted;
	}
}

static void unpark(Queue *queue)
{
	list_remove(&queue->in_parked);
	queue->parked_on = NULL;
}

/* A share that waits on several limits goes to the host's, which is then looked at as often. */
static void park(Governor *g, Queue *queue, Limit *limit)
{
	limit_want(g, limit);
	if (queue->parked_on && queue->parked_on != limit) {
		limit = g->root->limit;
		limit_want(g, limit);
	}
	queue->parked_on = limit;
	list_append(&limit->parked, &queue->in_parked);
}

static Obstacle consider(Governor *g, Job *job)
{
	Verdict verdict = job_judge(g, job, job->bytes);

	if (verdict.limit)
		park(g, job->own_lane->queue, verdict.limit);
	if (verdict.obstacle == OBSTACLE_ROOM)
		starvation_note_shortage(g, job, verdict.limit);
	else if (verdict.obstacle != OBSTACLE_NONE && !verdict.limit)
		starvation_forget(g, job);
	return verdict.obstacle;
}

static bool is_no_easier(const Job *job, const Job *earlier)
{
	return job->node == earlier->node && job->bytes >= earlier->bytes &&
	       job->sizing == earlier->sizing && job->catch_up == earlier->catch_up;
}

static Job *lane_pick(Governor *g, Lane *lane)
{
	const Job *refused = NULL;

	LIST_FOREACH(Job, job, &lane->waiters, in_queue) {
		Obstacle obstacle;

		job->bytes = job_size(g, job);
		if (refused && is_no_easier(job, refused))
			continue;
		obstacle = consider(g, job);
		if (obstacle == OBSTACLE_NONE)
			return job;
		if (obstacle == OBSTACLE_PER_LANE || obstacle == OBSTACLE_MAX_PERMITS)
			break;
		refused = job;
	}
	return NULL;
}

/* Also files the share as ready, parked or neither. */
static Job *share_pick(Governor *g, Queue *queue)
{
	Job *job = NULL;

	unpark(queue);
	if (queue->n_waiting > 0)
		LIST_FOREACH(Lane, lane, &queue->lanes, in_share) {
			job = lane_pick(g, lane);
			if (job)
				break;
		}
	if (job)
		unpark(queue);
	share_set_ready(queue, job != NULL);
	pool_wake(g, queue->pool);
	return job;
}

void share_review(Governor *g, Queue *queue)
{
	share_pick(g, queue);
}

void share_review_arrival(Governor *g, Job *job)
{
	Queue *queue = job->own_lane->queue;

	if (list_is_linked(&queue->in_ready) || consider(g, job) != OBSTACLE_NONE)
		return;
	unpark(queue);
	share_set_ready(queue, true);
	pool_wake(g, queue->pool);
}

void group_review(Governor *g, Group *group)
{
	LIST_FOREACH(Queue, queue, &group->queues, in_group) {
		if (g->bypass || group->rules.gate.observe)
			LIST_FOREACH(Lane, lane, &queue->lanes, in_share)
				LIST_FOREACH(Job, job, &lane->waiters, in_queue)
					job_consider_express(g, job);
		share_review(g, queue);
	}
}

/* Whether one more permit would leave it within its weight's part of those granted. */
static bool is_candidate(const Queue *queue)
{
	const Pool *pool = queue->pool;

	return queue->n_granted * pool->ready_weight < (pool->ready_granted + 1) * queue->weight;
}

static void top_up(Queue *queue, uint64_t rounds)
{
	queue->credit_usec += (int64_t)rounds * quantum(queue);
	queue->round += rounds;
	queue->pool->round = max_u64(queue->pool->round, queue->round);
}

/*
 * Rounds go by while a share holds too many permits to be a candidate. Without their credit, the
 * permit that is left over after an even split would mostly go to whoever holds it longest.
 */
static void catch_up(Queue *queue)
{
	uint64_t missed = sub_sat(queue->pool->round, queue->round + 1);
	int64_t room = SAVED_ROUNDS_MAX - queue->credit_usec / quantum(queue);

	queue->credit_usec +=
		(int64_t)min_u64(missed, room > 0 ? (uint64_t)room : 0) * quantum(queue);
	queue->round += missed;
}

static void send_to_back(Governor *g, Queue *queue)
{
	top_up(queue, 1);
	queue->place = ++g->counter;
	list_append(&queue->pool->line, &queue->in_line);
	if (list_is_linked(&queue->in_ready))
		list_append(&queue->pool->ready, &queue->in_ready);
}

/* After a job of hours, goes straight to the round in which someone is out of debt. */
static void skip_rounds(Pool *pool)
{
	int64_t rounds = INT64_MAX;

	LIST_FOREACH(Queue, queue, &pool->ready, in_ready)
		if (is_candidate(queue) && -queue->credit_usec / quantum(queue) < rounds)
			rounds = -queue->credit_usec / quantum(queue);
	if (rounds > 0)
		LIST_FOREACH(Queue, queue, &pool->ready, in_ready)
			if (is_candidate(queue))
				top_up(queue, (uint64_t)rounds);
}

static Queue *first_candidate(const Pool *pool)
{
	LIST_FOREACH(Queue, queue, &pool->ready, in_ready)
		if (is_candidate(queue))
			return queue;
	return NULL;
}

static bool is_granted_on_arrival(const Governor *g, const Job *job)
{
	return job->unopposed && job->order > g->dispatched_order;
}

Job *pool_select(Governor *g, Pool *pool)
{
	uint64_t n_in_debt = 0;

	for (Queue *queue; pool->n_granted < pool->max && (queue = first_candidate(pool));) {
		/* Room may have gone since it became ready. */
		Job *job = share_pick(g, queue);

		if (!job)
			continue;
		catch_up(queue);
		if (queue->credit_usec > 0 || is_granted_on_arrival(g, job))
			return job;
		send_to_back(g, queue);
		if (++n_in_debt % pool->n_ready == 0)
			skip_rounds(pool);
	}
	return NULL;
}

void share_charge_grant(Governor *g, Job *job)
{
	Queue *queue = job->own_lane->queue;

	if (is_granted_on_arrival(g, job))
		return;
	job->charged = true;
	list_append(&queue->lanes, &job->own_lane->in_share);
	queue->credit_usec -= GRANT_COST_USEC;
	if (queue->credit_usec <= 0)
		send_to_back(g, queue);
}

void share_charge_release(const Governor *g, const Job *job)
{
	if (job->charged && job->own_lane)
		job->own_lane->queue->credit_usec -=
			(int64_t)sub_sat(g->now - job->granted_at, GRANT_COST_USEC);
}

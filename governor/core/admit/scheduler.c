/*
 * Whose turn it is: deficit round-robin between groups, by the time that permits are held, then
 * round-robin between lanes, then first come, first served.
 *
 * A queue with a job that can be granted is in its pool's ready list (see pick.c), and choosing
 * looks only at the front of that.
 */
#include "core/internal.h"

#define GRANT_COST_USEC ((int64_t)USEC_PER_SEC)
#define SAVED_ROUNDS_MAX 64
/* Below this, how long a permit is held says more about the CPU's scheduler than about the job. */
#define BRIEF_MIN_USEC (20 * USEC_PER_MSEC)

static int64_t quantum(const Queue *queue)
{
	return queue->weight * GRANT_COST_USEC;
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
 * Rounds go by while a queue holds too many permits to be a candidate. Without their credit, the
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
		Job *job = queue_review(g, queue);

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

void queue_charge_grant(Governor *g, Job *job)
{
	Queue *queue = job->own_lane->queue;

	if (is_granted_on_arrival(g, job))
		return;
	job->charged = true;
	list_append(&queue->lanes, &job->own_lane->in_queue);
	queue->credit_usec -= GRANT_COST_USEC;
	if (queue->credit_usec <= 0)
		send_to_back(g, queue);
}

/*
 * A grant pays for a second. Where jobs take a tenth of that, it pays for a tenth, and all longer
 * jobs cost ten times as much. This falls quickly and rises slowly, to stay with the short ones.
 */
static void note_length(Pool *pool, usec_t held)
{
	usec_t brief = pool->brief_usec ?: USEC_PER_SEC;

	if (held < brief)
		brief -= (brief - held) / 8;
	else
		brief += min_u64(held - brief, brief) / 32;
	brief = clamp_u64(brief, BRIEF_MIN_USEC, USEC_PER_SEC);
	pool->brief_usec = brief < USEC_PER_SEC ? brief : 0;
}

void queue_charge_release(const Governor *g, const Job *job)
{
	usec_t held = g->now - job->granted_at, brief;

	if (!job->charged || !job->own_lane)
		return;
	brief = job->pool->brief_usec ?: USEC_PER_SEC;
	job->own_lane->queue->credit_usec -= (int64_t)min_u64(
		mul_div(sub_sat(held, brief), USEC_PER_SEC, brief), CREDIT_MAX_USEC);
	note_length(job->pool, held);
}

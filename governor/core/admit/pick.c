/*
 * Which of a queue's jobs could start now. A queue that has one is ready. One that is short of
 * memory is blocked on that limit, and costs nothing until the limit changes. The rest are looked
 * at again when their own group releases.
 *
 * A queue can hold thousands, and there is a look after every grant and release. So a look takes in
 * only the first few, and as many from where the last job was found. Ten times a second it takes in
 * all, so that a small job behind any number of large ones is found in time.
 */
#include "core/internal.h"

#define LOOK_MAX 8
/* A whole queue of up to this many is looked at each time. */
#define SHORT_QUEUE 32
#define SWEEP_INTERVAL_USEC FRESH_USEC

typedef struct Look {
	Queue *queue;
	size_t n_left;
	const Job *refused;
} Look;

static void unblock(Queue *queue)
{
	list_remove(&queue->in_blocked);
	queue->blocked_on = NULL;
	queue->least_bytes = BYTES_UNLIMITED;
}

/* A queue that waits on several limits goes to the host's, which is then looked at as often. */
static void block(Governor *g, Queue *queue, Limit *limit, uint64_t bytes)
{
	limit_want(g, limit);
	if (!queue->blocked_on)
		queue->least_bytes = BYTES_UNLIMITED;
	if (queue->blocked_on && queue->blocked_on != limit) {
		limit = g->root->limit;
		limit_want(g, limit);
		bytes = 0;
	}
	queue->blocked_on = limit;
	queue->least_bytes = min_u64(queue->least_bytes, bytes);
	list_append(&limit->blocked, &queue->in_blocked);
}

static Obstacle consider(Governor *g, Job *job)
{
	Verdict verdict = job_judge(g, job, job->bytes);
	/* Only a stated size is sure to stay as it is, and to need all its room. */
	bool fixed = job->sizing == SIZING_STATED && job->kind != JOB_CGROUP && !job_enclosing(job);

	if (verdict.limit)
		block(g, job->own_lane->queue, verdict.limit, fixed ? job->bytes : 0);
	if (verdict.limit && verdict.obstacle != OBSTACLE_UNMEASURED &&
	    limit_holds_job(verdict.limit, job))
		line_note_shortage(g, verdict.limit, job, job->bytes);
	else if (verdict.obstacle != OBSTACLE_NONE && !verdict.limit)
		line_forget(g, job);
	return verdict.obstacle;
}

static bool is_no_easier(const Job *job, const Job *earlier)
{
	if (job->node != earlier->node || !list_is_empty(&job->node->heaps) ||
	    job->kind != earlier->kind || job->user != earlier->user)
		return false;
	return job->bytes >= earlier->bytes && job->sizing == earlier->sizing &&
	       job->catch_up == earlier->catch_up && job_is_older(earlier, job);
}

static Job *look_from(Governor *g, Look *look, Job *job)
{
	for (; job && look->n_left > 0;
	     job = LIST_NEXT_ITEM(&job->own_lane->waiters, job, Job, in_queue)) {
		Obstacle obstacle;

		job->bytes = job_estimate(g, job).bytes;
		if (look->refused && is_no_easier(job, look->refused)) {
			look->n_left--;
			continue;
		}
		obstacle = consider(g, job);
		if (obstacle == OBSTACLE_NONE)
			return job;
		if (obstacle == OBSTACLE_PER_LANE || obstacle == OBSTACLE_MAX_PERMITS)
			break;
		look->n_left--;
		/* Room that is being kept may be kept for a later one. */
		if (obstacle != OBSTACLE_QUEUE)
			look->refused = job;
	}
	return NULL;
}

static Job *look_at_lanes(Governor *g, Look *look)
{
	LIST_FOREACH(Lane, lane, &look->queue->lanes, in_queue) {
		Job *job = look_from(g, look, LIST_FIRST_ITEM(&lane->waiters, Job, in_queue));

		if (job || look->n_left == 0)
			return job;
	}
	return NULL;
}

static Job *look_further(Governor *g, Queue *queue)
{
	Job *job = look_from(g, &(Look){ queue, LOOK_MAX, NULL }, queue->resume_at);

	if (!job && sub_sat(g->now, queue->swept_at) >= SWEEP_INTERVAL_USEC) {
		queue->swept_at = g->now;
		job = look_at_lanes(g, &(Look){ queue, SIZE_MAX, NULL });
	} else if (!job) {
		/* That limit's next sample brings the sweep. */
		block(g, queue, queue->blocked_on ?: g->root->limit, BYTES_UNLIMITED);
	}
	queue->resume_at = job;
	return job;
}

Job *queue_review(Governor *g, Queue *queue)
{
	Look look = { queue, queue->n_waiting <= SHORT_QUEUE ? SIZE_MAX : LOOK_MAX, NULL };
	Job *job = NULL;

	unblock(queue);
	if (queue->n_waiting > 0)
		job = look_at_lanes(g, &look);
	if (!job && look.n_left == 0)
		job = look_further(g, queue);
	if (job)
		unblock(queue);
	if (job && tenants_owe_permit(job))
		job_consider_out_of_turn(g, job);
	queue_set_ready(queue, job != NULL);
	pool_wake(g, queue->pool);
	return job;
}

void queue_review_arrival(Governor *g, Job *job)
{
	Queue *queue = job->own_lane->queue;

	if (list_is_linked(&queue->in_ready) || consider(g, job) != OBSTACLE_NONE)
		return;
	queue->resume_at = job;
	unblock(queue);
	queue_set_ready(queue, true);
	pool_wake(g, queue->pool);
}

void group_review(Governor *g, Group *group)
{
	LIST_FOREACH(Queue, queue, &group->queues, in_group) {
		if (g->bypass || group->rules.gate.observe)
			LIST_FOREACH(Lane, lane, &queue->lanes, in_queue)
				LIST_FOREACH(Job, job, &lane->waiters, in_queue)
					job_consider_out_of_turn(g, job);
		queue_review(g, queue);
	}
}

void limit_review_queues(Governor *g, Limit *limit)
{
	uint64_t room = sub_sat(limit->throttle_bytes, limit_committed_bytes(limit));
	List blocked = { 0 };
	bool sweep;

	line_review(g, limit);
	sweep = sub_sat(g->now, limit->swept_at) >= SWEEP_INTERVAL_USEC;
	/* Set aside first, since most of them are blocked here again. */
	LIST_FOREACH(Queue, queue, &limit->blocked, in_blocked)
		if (sweep || queue->least_bytes <= room)
			list_append(&blocked, &queue->in_blocked);
	LIST_FOREACH(Queue, queue, &blocked, in_blocked)
		queue_review(g, queue);
	if (sweep)
		limit->swept_at = g->now;
}

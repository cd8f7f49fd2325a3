/* Where jobs wait: each group has a queue in a pool, and each queue has its lanes. */
#include "core/internal.h"

/* From both ends at once, since a queue comes back either from long ago or from just now. */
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

void queue_set_ready(Queue *queue, bool ready)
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

static void lane_free(Lane *lane)
{
	lane->queue->group->n_lanes--;
	map_remove_string(&lane->queue->lanes_by_name, lane->name);
	list_remove(&lane->in_queue);
	free(lane);
}

void queue_free(Queue *queue)
{
	queue_set_ready(queue, false);
	LIST_FOREACH(Lane, lane, &queue->lanes, in_queue)
		lane_free(lane);
	map_clear(&queue->lanes_by_name);
	list_remove(&queue->in_group);
	list_remove(&queue->in_line);
	list_remove(&queue->in_blocked);
	free(queue);
}

static Queue *queue_ensure(Governor *g, Group *group, Pool *pool)
{
	Queue *queue;

	LIST_FOREACH(Queue, known, &group->queues, in_group)
		if (known->pool == pool)
			return known;
	queue = calloc(1, sizeof(Queue));
	if (!queue)
		return NULL;
	queue->group = group;
	queue->pool = pool;
	/* A group that a change of rules is about to make has no weight yet. */
	queue->weight = (uint32_t)max_u64(group->rules.weight, 1);
	queue->credit_usec = (int64_t)(queue->weight * USEC_PER_SEC);
	queue->place = ++g->counter;
	list_append(&group->queues, &queue->in_group);
	list_append(&pool->line, &queue->in_line);
	return queue;
}

/* An idle lane keeps its place only for as long as there is room to remember it. */
static bool forget_an_idle_lane(Group *group)
{
	LIST_FOREACH(Queue, queue, &group->queues, in_group)
		LIST_FOREACH(Lane, lane, &queue->lanes, in_queue)
			if (lane->n_jobs == 0) {
				lane_free(lane);
				return true;
			}
	return false;
}

int lane_ensure(Governor *g, Group *group, Pool *pool, const char *name, bool capped, Lane **ret)
{
	Queue *queue = queue_ensure(g, group, pool);
	const char *key = name ? name : "";
	size_t size = strlen(key) + 1;
	Lane *lane;

	if (!queue)
		return -ENOMEM;
	lane = map_get_string(&queue->lanes_by_name, key);
	if (!lane) {
		if (capped && group->n_lanes >= GROUP_LANES_MAX && !forget_an_idle_lane(group))
			return -EMFILE;
		lane = calloc(1, sizeof(Lane) + size);
		if (!lane || map_put_string(&queue->lanes_by_name, memcpy(lane->name, key, size),
					    lane) < 0) {
			free(lane);
			return -ENOMEM;
		}
		lane->queue = queue;
		list_append(&queue->lanes, &lane->in_queue);
		group->n_lanes++;
	}
	*ret = lane;
	return 0;
}

static void count_waiter(const Job *job, int delta)
{
	Group *group = job->node->group;

	job->own_lane->queue->n_waiting += delta;
	for (Node *node = job->node; node; node = node->parent)
		node->n_waiting_below += delta;
	job->pool->n_waiting += delta;
	group->n_waiting += delta;
	if (job->order <= group->barrier_order)
		group->n_earlier += delta;
}

void queue_add(Job *job)
{
	List *head = &job->own_lane->waiters, *next = head;
	const Job *first = LIST_FIRST_ITEM(head, Job, in_queue);

	/* Only a restart, a requeue or a change of rules brings a job older than the last here. */
	if (first && job_is_older(job, first))
		next = head->next;
	while (next->prev && next->prev != head &&
	       job_is_older(job, CONTAINER_OF(next->prev, Job, in_queue)))
		next = next->prev;
	list_append(next, &job->in_queue);
	count_waiter(job, 1);
}

void queue_remove(Job *job)
{
	Lane *lane = job->own_lane;

	if (lane->queue->resume_at == job)
		lane->queue->resume_at = LIST_NEXT_ITEM(&lane->waiters, job, Job, in_queue);
	list_remove(&job->in_queue);
	list_remove(&job->in_out_of_turn);
	count_waiter(job, -1);
}

void queue_count_holder(Job *job, int delta)
{
	Lane *lane = job->own_lane;

	job->pool->n_granted += delta;
	job->node->group->n_granted += delta;
	if (!lane)
		return;
	lane->n_granted += delta;
	lane->queue->n_granted += delta;
	if (list_is_linked(&lane->queue->in_ready))
		job->pool->ready_granted += delta;
}

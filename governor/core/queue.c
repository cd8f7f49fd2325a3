/* Where requests wait: each group has a share in a pool, and each share has its lanes. */
#include "core/internal.h"

static void lane_free(Lane *lane)
{
	lane->share->group->n_lanes--;
	map_remove_string(&lane->share->lanes_by_name, lane->name);
	list_remove(&lane->in_share);
	free(lane);
}

void share_free(Share *share)
{
	share_set_ready(share, false);
	LIST_FOREACH(Lane, lane, &share->lanes, in_share)
		lane_free(lane);
	map_clear(&share->lanes_by_name);
	list_remove(&share->in_group);
	list_remove(&share->in_line);
	list_remove(&share->in_parked);
	free(share);
}

void pool_reset_if_idle(Pool *pool)
{
	if (pool->n_requests == 0)
		LIST_FOREACH(Share, share, &pool->line, in_line)
			share_free(share);
}

static Share *share_ensure(Governor *g, Group *group, Pool *pool)
{
	Share *share;

	LIST_FOREACH(Share, known, &group->shares, in_group)
		if (known->pool == pool)
			return known;
	share = calloc(1, sizeof(Share));
	if (!share)
		return NULL;
	share->group = group;
	share->pool = pool;
	/* A group that a change of rules is about to make has no weight yet. */
	share->weight = (uint32_t)max_u64(group->rules.weight, 1);
	share->credit_usec = (int64_t)(share->weight * USEC_PER_SEC);
	share->place = ++g->counter;
	list_append(&group->shares, &share->in_group);
	list_append(&pool->line, &share->in_line);
	return share;
}

/* An idle lane keeps its place only for as long as there is room to remember it. */
static bool forget_an_idle_lane(Group *group)
{
	LIST_FOREACH(Share, share, &group->shares, in_group)
		LIST_FOREACH(Lane, lane, &share->lanes, in_share)
			if (lane->n_requests == 0) {
				lane_free(lane);
				return true;
			}
	return false;
}

int lane_ensure(Governor *g, Group *group, Pool *pool, const char *name, bool capped, Lane **ret)
{
	Share *share = share_ensure(g, group, pool);
	const char *key = name ? name : "";
	size_t size = strlen(key) + 1;
	Lane *lane;

	if (!share)
		return -ENOMEM;
	lane = map_get_string(&share->lanes_by_name, key);
	if (!lane) {
		if (capped && group->n_lanes >= GROUP_LANES_MAX && !forget_an_idle_lane(group))
			return -EMFILE;
		lane = calloc(1, sizeof(Lane) + size);
		if (!lane || map_put_string(&share->lanes_by_name, memcpy(lane->name, key, size),
					    lane) < 0) {
			free(lane);
			return -ENOMEM;
		}
		lane->share = share;
		list_append(&share->lanes, &lane->in_share);
		group->n_lanes++;
	}
	*ret = lane;
	return 0;
}

static void count_waiter(const Request *request, int delta)
{
	Group *group = request->node->group;

	request->queue->share->n_waiting += delta;
	for (Node *node = request->node; node; node = node->parent)
		node->n_waiting_below += delta;
	request->pool->n_waiting += delta;
	group->n_waiting += delta;
	if (request->order <= group->barrier_order)
		group->n_earlier += delta;
}

void queue_add(Request *request)
{
	List *head = &request->queue->waiters, *next = head;

	/* Only a change of rules brings a request that is older than the last one here. */
	while (next->prev && next->prev != head &&
	       CONTAINER_OF(next->prev, Request, in_queue)->order > request->order)
		next = next->prev;
	list_append(next, &request->in_queue);
	count_waiter(request, 1);
}

void queue_remove(Request *request)
{
	list_remove(&request->in_queue);
	list_remove(&request->in_express);
	count_waiter(request, -1);
}

void queue_count_holder(Request *request, int delta)
{
	Lane *lane = request->queue;

	request->pool->n_granted += delta;
	request->node->group->n_granted += delta;
	if (!lane)
		return;
	lane->n_granted += delta;
	lane->share->n_granted += delta;
	if (list_is_linked(&lane->share->in_ready))
		request->pool->ready_granted += delta;
}

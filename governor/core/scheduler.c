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

static int64_t quantum(const Share *share)
{
	return share->weight * GRANT_COST_USEC;
}

void pool_wake(Governor *g, Pool *pool)
{
	if (pool->n_ready > 0 && pool->n_granted < pool->max && !list_is_linked(&pool->in_turn))
		list_append(&g->turns, &pool->in_turn);
}

/* From both ends at once, since a share comes back either from long ago or from just now. */
static void insert_ready(Pool *pool, Share *share)
{
	List *head = &pool->ready, *front = head->next, *back = head->prev;

	for (; front && front != head; front = front->next, back = back->prev) {
		if (CONTAINER_OF(front, Share, in_ready)->place > share->place)
			break;
		if (CONTAINER_OF(back, Share, in_ready)->place < share->place) {
			front = back->next;
			break;
		}
	}
	list_append(front ? front : head, &share->in_ready);
}

void share_set_ready(Share *share, bool ready)
{
	uint64_t sign = ready ? 1 : UINT64_MAX;
	Pool *pool = share->pool;

	if (ready != list_is_linked(&share->in_ready)) {
		if (ready)
			insert_ready(pool, share);
		else
			list_remove(&share->in_ready);
		share->round = pool->round;
		pool->n_ready += sign;
		pool->ready_weight += sign * share->weight;
		pool->ready_granted += sign * share->n_granted;
	}
}

static void unpark(Share *share)
{
	list_remove(&share->in_parked);
	share->parked_on = NULL;
}

/* A share that waits on several limits goes to the host's, which is then looked at as often. */
static void park(Governor *g, Share *share, Limit *limit)
{
	limit_want(g, limit);
	if (share->parked_on && share->parked_on != limit) {
		limit = g->root->limit;
		limit_want(g, limit);
	}
	share->parked_on = limit;
	list_append(&limit->parked, &share->in_parked);
}

static Obstacle consider(Governor *g, Request *request)
{
	Verdict verdict = request_judge(g, request, request->bytes);

	if (verdict.limit)
		park(g, request->queue->share, verdict.limit);
	if (verdict.obstacle == OBSTACLE_ROOM)
		starvation_note_shortage(g, request, verdict.limit);
	else if (verdict.obstacle != OBSTACLE_NONE && !verdict.limit)
		starvation_forget(g, request);
	return verdict.obstacle;
}

static bool is_no_easier(const Request *request, const Request *earlier)
{
	return request->node == earlier->node && request->bytes >= earlier->bytes &&
	       request->sizing == earlier->sizing && request->catch_up == earlier->catch_up;
}

static Request *lane_pick(Governor *g, Lane *lane)
{
	const Request *refused = NULL;

	LIST_FOREACH(Request, request, &lane->waiters, in_queue) {
		Obstacle obstacle;

		request->bytes = request_size(g, request);
		if (refused && is_no_easier(request, refused))
			continue;
		obstacle = consider(g, request);
		if (obstacle == OBSTACLE_NONE)
			return request;
		if (obstacle == OBSTACLE_PER_LANE || obstacle == OBSTACLE_MAX_PERMITS)
			break;
		refused = request;
	}
	return NULL;
}

/* Also files the share as ready, parked or neither. */
static Request *share_pick(Governor *g, Share *share)
{
	Request *request = NULL;

	unpark(share);
	if (share->n_waiting > 0)
		LIST_FOREACH(Lane, lane, &share->lanes, in_share) {
			request = lane_pick(g, lane);
			if (request)
				break;
		}
	if (request)
		unpark(share);
	share_set_ready(share, request != NULL);
	pool_wake(g, share->pool);
	return request;
}

void share_review(Governor *g, Share *share)
{
	share_pick(g, share);
}

void share_review_arrival(Governor *g, Request *request)
{
	Share *share = request->queue->share;

	if (list_is_linked(&share->in_ready) || consider(g, request) != OBSTACLE_NONE)
		return;
	unpark(share);
	share_set_ready(share, true);
	pool_wake(g, share->pool);
}

void group_review(Governor *g, Group *group)
{
	LIST_FOREACH(Share, share, &group->shares, in_group) {
		if (g->bypass || group->rules.gate.observe)
			LIST_FOREACH(Lane, lane, &share->lanes, in_share)
				LIST_FOREACH(Request, request, &lane->waiters, in_queue)
					request_consider_express(g, request);
		share_review(g, share);
	}
}

/* Whether one more permit would leave it within its weight's part of those granted. */
static bool is_candidate(const Share *share)
{
	const Pool *pool = share->pool;

	return share->n_granted * pool->ready_weight < (pool->ready_granted + 1) * share->weight;
}

static void top_up(Share *share, uint64_t rounds)
{
	share->credit_usec += (int64_t)rounds * quantum(share);
	share->round += rounds;
	share->pool->round = max_u64(share->pool->round, share->round);
}

/*
 * Rounds go by while a share holds too many permits to be a candidate. Without their credit, the
 * permit that is left over after an even split would mostly go to whoever holds it longest.
 */
static void catch_up(Share *share)
{
	uint64_t missed = sub_sat(share->pool->round, share->round + 1);
	int64_t room = SAVED_ROUNDS_MAX - share->credit_usec / quantum(share);

	share->credit_usec +=
		(int64_t)min_u64(missed, room > 0 ? (uint64_t)room : 0) * quantum(share);
	share->round += missed;
}

static void send_to_back(Governor *g, Share *share)
{
	top_up(share, 1);
	share->place = ++g->counter;
	list_append(&share->pool->line, &share->in_line);
	if (list_is_linked(&share->in_ready))
		list_append(&share->pool->ready, &share->in_ready);
}

/* After a job of hours, goes straight to the round in which someone is out of debt. */
static void skip_rounds(Pool *pool)
{
	int64_t rounds = INT64_MAX;

	LIST_FOREACH(Share, share, &pool->ready, in_ready)
		if (is_candidate(share) && -share->credit_usec / quantum(share) < rounds)
			rounds = -share->credit_usec / quantum(share);
	if (rounds > 0)
		LIST_FOREACH(Share, share, &pool->ready, in_ready)
			if (is_candidate(share))
				top_up(share, (uint64_t)rounds);
}

static Share *first_candidate(const Pool *pool)
{
	LIST_FOREACH(Share, share, &pool->ready, in_ready)
		if (is_candidate(share))
			return share;
	return NULL;
}

static bool is_granted_on_arrival(const Governor *g, const Request *request)
{
	return request->unopposed && request->order > g->dispatched_order;
}

Request *pool_select(Governor *g, Pool *pool)
{
	uint64_t n_in_debt = 0;

	for (Share *share; pool->n_granted < pool->max && (share = first_candidate(pool));) {
		/* Room may have gone since it became ready. */
		Request *request = share_pick(g, share);

		if (!request)
			continue;
		catch_up(share);
		if (share->credit_usec > 0 || is_granted_on_arrival(g, request))
			return request;
		send_to_back(g, share);
		if (++n_in_debt % pool->n_ready == 0)
			skip_rounds(pool);
	}
	return NULL;
}

void share_charge_grant(Governor *g, Request *request)
{
	Share *share = request->queue->share;

	if (is_granted_on_arrival(g, request))
		return;
	request->charged = true;
	list_append(&share->lanes, &request->queue->in_share);
	share->credit_usec -= GRANT_COST_USEC;
	if (share->credit_usec <= 0)
		send_to_back(g, share);
}

void share_charge_release(const Governor *g, const Request *request)
{
	if (request->charged && request->queue)
		request->queue->share->credit_usec -=
			(int64_t)sub_sat(g->now - request->granted_at, GRANT_COST_USEC);
}

/* A request's life: arrival, grant, borrowing, reports of use, and its end. */
#include "core/internal.h"

static bool is_waiting(const Request *request)
{
	return !request->granted && !request->refused;
}

static bool is_counted(const Request *request)
{
	return request->granted && !request->borrowed && !request->observed;
}

void request_attach(Governor *g, Request *request)
{
	Group *group = request->node->group;

	if (request->queue)
		request->queue->n_requests++;
	if (is_waiting(request))
		queue_add(request);
	if (request->granted) {
		group->n_working++;
		group->took_part = true;
	}
	if (is_counted(request)) {
		queue_count_holder(request, 1);
		room_take(g, request);
	}
}

void request_detach(Governor *g, Request *request)
{
	if (request->queue)
		request->queue->n_requests--;
	if (is_waiting(request)) {
		queue_remove(request);
		starvation_forget(g, request);
	}
	if (request->granted)
		request->node->group->n_working--;
	if (is_counted(request)) {
		queue_count_holder(request, -1);
		room_give_back(g, request);
	}
}

static const char *copy_label(char **storage, const char *label)
{
	char *copy = *storage;

	if (!label || !*label)
		return NULL;
	*storage = stpcpy(copy, label) + 1;
	return copy;
}

static size_t label_size(const char *label)
{
	return label ? strlen(label) + 1 : 0;
}

static int request_new(Governor *g, const RequestSpec *spec, Pool *pool, bool capped, Request **ret)
{
	Request *request =
		calloc(1, sizeof(Request) + label_size(spec->lane) + label_size(spec->name));
	char *storage;
	int r = -ENOMEM;

	if (request) {
		storage = (char *)(request + 1);
		request->node = spec->node;
		request->sizing = spec->sizing;
		request->lane = copy_label(&storage, spec->lane);
		request->name = copy_label(&storage, spec->name);
		r = lane_ensure(g, spec->node->group, pool, request->lane, capped, &request->queue);
	}
	if (r >= 0)
		r = job_attach(g, request);
	if (r < 0) {
		free(request);
		pool_free_if_unused(pool);
		return r;
	}
	request->id = spec->id;
	request->order = ++g->counter;
	request->pool = pool;
	request->bytes = request->asked_bytes = min_u64(spec->bytes, BYTES_MAX);
	request->catch_up = spec->catch_up;
	request->arrived_at = g->now;
	request->userdata = spec->userdata;
	if (spec->outer && spec->outer->granted) {
		request->outer = spec->outer;
		list_append(&spec->outer->inners, &request->in_outer);
	}
	pool->n_requests++;
	list_append(&g->requests, &request->in_governor);
	list_append(&spec->node->requests, &request->in_node);
	*ret = request;
	return 0;
}

static bool can_borrow(const Request *request)
{
	return request->outer && !request->outer->borrower;
}

void request_consider_express(Governor *g, Request *request)
{
	if (is_waiting(request) && !list_is_linked(&request->in_express) &&
	    (can_borrow(request) || g->bypass ||
	     (request->node->group->rules.gate.observe && !request_is_cordoned(g, request))))
		list_append(&g->express, &request->in_express);
}

static bool can_never_fit(const Governor *g, const Node *node, Sizing sizing, uint64_t bytes)
{
	Limit *limit;

	return sizing == SIZING_STATED && size_is_too_large(g, node, bytes, &limit);
}

int governor_request(Governor *g, const RequestSpec *spec, usec_t now, Request **ret)
{
	const Group *group = spec->node->group;
	Pool *pool = pool_find_active(g, spec->pool);
	Request *request;
	int r;

	if (!pool)
		return -ENOENT;
	if (can_never_fit(g, spec->node, spec->sizing, spec->bytes))
		return -EFBIG;
	if (group->n_waiting + group->n_working >= GROUP_REQUESTS_MAX)
		return -EMFILE;
	g->now = now;
	r = request_new(g, spec, pool, true, &request);
	if (r < 0)
		return r;
	request->bytes = request_size(g, request);
	request->unopposed =
		pool->n_ready == 0 && pool->n_granted < pool->max && list_is_empty(&g->changed);
	request_attach(g, request);
	EMIT(g, .kind = EVENT_REQUESTED, .request = request);
	request_consider_express(g, request);
	share_review_arrival(g, request);
	barrier_review(g, spec->node->group);
	*ret = request;
	return 0;
}

/* Out of turn, so the reservation can only be raised for the sake of later requests. */
static void lend(Governor *g, Request *request)
{
	Request *outer = request->outer;

	request->borrowed = true;
	outer->borrower = request;
	if (request->sizing == SIZING_STATED && is_counted(outer) &&
	    request->bytes > outer->bytes) {
		outer->asked_bytes = request->bytes;
		room_update(g, outer, request->bytes, outer->used_bytes);
	}
}

static void become_holder(Governor *g, Request *request, usec_t granted_at)
{
	request->granted = true;
	request->granted_at = request->grew_at = granted_at;
	request_attach(g, request);
	barrier_note_grant(g, request);
}

int governor_restore(Governor *g, const RequestSpec *spec, bool borrowed, usec_t granted_at,
		     usec_t now, Request **ret)
{
	Request *request;
	Pool *pool;
	int r;

	g->now = now;
	r = pool_ensure(g, spec->pool, &pool);
	if (r >= 0)
		r = request_new(g, spec, pool, false, &request);
	if (r < 0)
		return r;
	request->arrived_at = min_u64(granted_at, now);
	if (borrowed && can_borrow(request))
		lend(g, request);
	become_holder(g, request, request->arrived_at);
	EMIT(g, .kind = EVENT_RESTORED, .request = request);
	*ret = request;
	return 0;
}

void request_grant(Governor *g, Request *request)
{
	request->guessed = request_size_is_guess(g, request);
	request_detach(g, request);
	if (!request->borrowed && !request->observed)
		starvation_note_grant(g, request);
	become_holder(g, request, g->now);
	EMIT(g, .kind = EVENT_GRANTED, .request = request);
	share_review(g, request->queue->share);
}

void request_grant_express(Governor *g, Request *request)
{
	const Pool *pool = request->pool;

	list_remove(&request->in_express);
	request->bytes = request_size(g, request);
	if (can_borrow(request)) {
		lend(g, request);
	} else if (!g->bypass) {
		if (!request->node->group->rules.gate.observe || request_is_cordoned(g, request))
			return;
		/* Uncounted, or a group that is only observed could fill the pool for the others.
		 */
		request->observed =
			pool->n_granted >= pool->max ||
			request_judge(g, request, request->bytes).obstacle != OBSTACLE_NONE;
		if (request->observed)
			EMIT(g, .kind = EVENT_WOULD_HOLD, .request = request);
	}
	request_grant(g, request);
}

void request_refuse_if_hopeless(Governor *g, Request *request)
{
	if (!is_waiting(request) ||
	    !(request->pool->retired ||
	      can_never_fit(g, request->node, request->sizing, request->asked_bytes)))
		return;
	request_detach(g, request);
	request->refused = true;
	request_attach(g, request);
	EMIT(g, .kind = EVENT_REFUSED, .request = request,
	     .error = request->pool->retired ? -ENOENT : -EFBIG);
}

void governor_report_use(Governor *g, Request *request, uint64_t used_bytes, usec_t now)
{
	uint64_t bytes, before = request->bytes;

	g->now = now;
	used_bytes = min_u64(used_bytes, BYTES_MAX);
	bytes = job_note_use(g, request, used_bytes);
	if (is_counted(request))
		room_update(g, request, bytes, used_bytes);
	request->used_bytes = used_bytes;
	EMIT(g, .kind = EVENT_USE_REPORTED, .request = request);
	if (request->bytes < before)
		group_review(g, request->node->group);
}

/* A borrower that outlives the permit takes it over. */
static void release_inners(Governor *g, Request *request)
{
	Request *borrower = request->borrower;

	LIST_FOREACH(Request, inner, &request->inners, in_outer) {
		inner->outer = NULL;
		list_remove(&inner->in_outer);
	}
	if (!borrower)
		return;
	request_detach(g, borrower);
	borrower->borrowed = false;
	request_attach(g, borrower);
}

/* The others may be waiting for a permit that only the outer one's end would free. */
static void leave_outer(Governor *g, Request *request)
{
	Request *outer = request->outer;

	list_remove(&request->in_outer);
	if (outer->borrower == request)
		outer->borrower = NULL;
	LIST_FOREACH(Request, inner, &outer->inners, in_outer)
		if (is_waiting(inner)) {
			request_consider_express(g, inner);
			break;
		}
}

void governor_end_request(Governor *g, Request *request, const Outcome *outcome, usec_t now)
{
	Group *group = request->node->group;
	Share *share = request->queue ? request->queue->share : NULL;
	Pool *pool = request->pool;

	g->now = now;
	EMIT(g, .kind = EVENT_REQUEST_ENDED, .request = request, .outcome = outcome);
	share_charge_release(g, request);
	request_detach(g, request);
	job_detach(g, request, request->granted ? outcome : NULL);
	release_inners(g, request);
	if (request->outer)
		leave_outer(g, request);
	list_remove(&request->in_governor);
	list_remove(&request->in_node);
	pool->n_requests--;

	/* A waiter's going frees nothing, and a ready share is checked before its turn anyway. */
	if (request->granted)
		group_review(g, group);
	else if (share && share->n_waiting == 0)
		share_review(g, share);
	free(request);
	pool_wake(g, pool);
	pool_free_if_unused(pool);
	barrier_review(g, group);
}

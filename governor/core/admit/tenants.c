/*
 * Owning makes others wait, so an ordinary user may do only so much of it. Against any other user,
 * what ordinary users have reserved and do not use counts for at most half of the room, and the
 * permits of a built-in pool that they hold keep nobody from having one.
 */
#include "core/internal.h"

static uint64_t unused_bytes(const Job *job, uint32_t user)
{
	if (job->user == 0 || job->user == user || !job_is_counted(job))
		return 0;
	return sub_sat(job->bytes, job->used_bytes);
}

static uint64_t half_the_room(const Limit *limit)
{
	return sub_sat(limit->throttle_bytes + limit->node->below.used_bytes, limit->usage_bytes) /
	       2;
}

uint64_t tenants_surplus_bytes(const Limit *limit, uint32_t user)
{
	const Holdings *held = &limit->node->below;
	uint64_t bytes = 0;

	if (limit->kind == LIMIT_HEAP || held->users_unused_bytes <= half_the_room(limit))
		return 0;
	RUNNING_FOREACH(job, limit->node)
		bytes += unused_bytes(job, user);
	return sub_sat(min_u64(bytes, held->unused_bytes), half_the_room(limit));
}

bool tenants_make_room(Governor *g, Limit *limit, uint32_t user)
{
	uint64_t surplus = tenants_surplus_bytes(limit, user), half = half_the_room(limit);

	if (surplus < STEP_MIN_BYTES)
		return false;
	RUNNING_FOREACH(job, limit->node) {
		uint64_t cut = mul_div(unused_bytes(job, user), surplus, surplus + half);

		if (cut == 0)
			continue;
		room_account(g, job, false);
		job->first_reserved_bytes = job->bytes -= cut;
		job->owned_bytes = min_u64(job->owned_bytes, job->bytes);
		job->size_bytes = min_u64(job->size_bytes, job->bytes);
		room_account(g, job, true);
	}
	limit_review_later(g, limit);
	return true;
}

bool tenants_owe_permit(const Job *job)
{
	const Pool *pool = job->pool;

	if (!pool->elastic || pool->n_granted < pool->max)
		return false;
	LIST_FOREACH(Job, holder, &pool->holders, in_pool)
		if (holder->user == job->user)
			return false;
	return true;
}

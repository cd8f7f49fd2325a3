/*
 * The account of each limit: what is in use, and what jobs have reserved and not yet used. Adding
 * whole reservations to usage would count bytes twice.
 *
 * A holder that reports its use has the rest of its reservation unused. The silent holders of a
 * cgroup share a ceiling: a grant sets it to max(ceiling, usage) + size, a release takes the size
 * off, and unused is the ceiling less usage, between 0 and the sizes held.
 */
#include "core/internal.h"

static uint64_t seen_bytes(const Limit *limit)
{
	const Node *node = limit->node;

	if (limit->kind == LIMIT_HEAP)
		return limit->usage_bytes;
	/* Swap makes room by taking idle memory. It would only make running jobs thrash. */
	return min_u64(node->sample.usage_bytes,
		       add_sat(limit->usage_bytes,
			       sub_sat(node->below.claimed_bytes, node->below.unused_bytes)));
}

static uint64_t others_level(const Limit *limit)
{
	return sub_sat(BYTES_MAX + min_u64(seen_bytes(limit), BYTES_MAX),
		       limit->node->below.used_bytes);
}

/*
 * A fall in usage that no report explains may be a holder's, between two stages of its work. That
 * room is still its own. A small one is noise, which the room above ThrottleAt= takes up.
 */
uint64_t limit_unexplained_fall_bytes(const Limit *limit)
{
	uint64_t fall = sub_sat(limit->others.steady, others_level(limit));

	if (fall <= sub_sat(limit->limit_bytes, limit->throttle_bytes) / 2)
		return 0;
	return min_u64(fall, limit->node->below.used_bytes);
}

static void note_others(const Governor *g, Limit *limit)
{
	uint64_t level = others_level(limit);
	Baseline *o = &limit->others;

	o->low = min_u64(o->low, level);
	o->high = max_u64(o->high, level);
	if (limit->node->below.count == 0)
		*o = (Baseline){ level, level, level, g->now };
	else if (sub_sat(g->now, o->since) >= SETTLE_USEC)
		*o = (Baseline){ clamp_u64(o->steady, o->low, o->high), level, level, g->now };
}

/* This much of what passed for the others' may have been the job's. */
static void discount_others(const Job *job, uint64_t bytes)
{
	LIMIT_FOREACH_ABOVE(limit, job->node) {
		limit->others.steady = sub_sat(limit->others.steady, bytes);
		limit->others.low = sub_sat(limit->others.low, bytes);
	}
}

uint64_t job_lent_bytes(const Job *job)
{
	uint64_t owned = 0;

	if (!job_is_counted(job) || !(job->reports || job->pausable))
		return 0;
	for (const Job *each = job; each; each = each->borrower)
		owned = max_u64(owned, each->owned_bytes);
	return sub_sat(job_reserved_bytes(job), max_u64(owned, job->used_bytes));
}

uint64_t limit_committed_bytes(const Limit *limit)
{
	return add_sat(seen_bytes(limit),
		       max_u64(limit->unseen_bytes, limit_unexplained_fall_bytes(limit)) +
			       limit->node->below.unused_bytes);
}

/* The room above ResumeAt= is for jobs that outgrow their sizes, and a pause answers those too. */
uint64_t limit_fill_bytes(const Limit *limit, const Job *job)
{
	const Holdings *held = &limit->node->below;

	if (job->pausable && held->n_pausable == held->count)
		return sub_sat(limit->throttle_bytes, 1);
	return limit->resume_bytes;
}

bool limit_holds_job(const Limit *limit, const Job *job)
{
	if (limit->kind == LIMIT_HEAP)
		return limit->owner == job->owner;
	return job->kind != JOB_CGROUP || limit->node != job->node;
}

uint64_t group_served(const Governor *g, const Group *group)
{
	return group->served + mul_div(group->claimed_bytes / KIB,
				       sub_sat(g->now, group->served_at),
				       max_u64(group->rules.weight, 1) * USEC_PER_MSEC);
}

/* Differences are added modulo 2^64, so a decrease is a very large number. */
static void add_up(Node *node, Holdings delta)
{
	for (; node; node = node->parent) {
		uint64_t passed;

		node->below.count += delta.count;
		node->below.n_pausable += delta.n_pausable;
		node->below.claimed_bytes += delta.claimed_bytes;
		node->below.used_bytes += delta.used_bytes;
		node->below.unused_bytes += delta.unused_bytes;
		node->below.users_unused_bytes += delta.users_unused_bytes;
		node->below.n_awaited += delta.n_awaited;
		node->below.awaited_unused_bytes += delta.awaited_unused_bytes;
		/* Whatever a cgroup's holders claim, they cannot take more than its limit. */
		passed = min_u64(node->below.unused_bytes, node->sample.limit_bytes);
		delta.unused_bytes = passed - node->unused_passed_up;
		node->unused_passed_up = passed;
	}
}

static void update_silent(Governor *g, Node *node)
{
	uint64_t unused =
		min_u64(sub_sat(node->ceiling_bytes, node->silent_usage_bytes), node->silent_bytes);

	add_up(node, (Holdings){ .unused_bytes = unused - node->silent_unused_bytes });
	node->silent_unused_bytes = unused;
	if (node->silent_bytes == 0) {
		node->ceiling_bytes = 0;
		list_remove(&node->in_silent);
	} else if (!list_is_linked(&node->in_silent)) {
		list_append(&g->silent, &node->in_silent);
	}
}

void room_account(Governor *g, const Job *job, bool add)
{
	uint64_t sign = add ? 1 : UINT64_MAX, bytes = job_reserved_bytes(job);
	uint64_t claimed = max_u64(bytes, job->used_bytes), unused = claimed - job->used_bytes;
	Node *node = job->node;
	Group *group = node->group;

	/* A cgroup that never asked holds no permit, but what it owns is kept for it. */
	if (!job->pool)
		add_up(node, (Holdings){ .unused_bytes = sign * unused });
	if (!job_is_counted(job))
		return;
	group->served = group_served(g, group);
	group->served_at = g->now;
	group->claimed_bytes += sign * claimed;
	group->reserved_bytes += sign * bytes;
	add_up(node, (Holdings){
			     .count = sign,
			     .n_pausable = sign * job->pausable,
			     .claimed_bytes = sign * claimed,
			     .used_bytes = sign * job->used_bytes,
			     .unused_bytes = sign * job->reports * unused,
			     .users_unused_bytes = sign * (job->user != 0) * unused,
			     .n_awaited = sign * job->awaited,
			     .awaited_unused_bytes = sign * job->awaited * unused,
		     });
	if (job->reports)
		return;
	node->silent_bytes += sign * bytes;
	if (add)
		node->ceiling_bytes =
			max_u64(node->ceiling_bytes, node->silent_usage_bytes) + bytes;
	else
		node->ceiling_bytes = sub_sat(node->ceiling_bytes, bytes);
	update_silent(g, node);
}

static void count_running(const Job *job, int delta)
{
	bool restrainable = job->kind == JOB_CGROUP || job->pausable;

	for (Node *node = job->node; node; node = node->parent) {
		node->n_running_below += delta;
		node->n_restrainable_below += restrainable * delta;
		node->n_guarded_below += job->guarded_only * delta;
		node->n_commands_below += (job->pausable && job->kind != JOB_CGROUP) * delta;
	}
}

void room_take(Governor *g, Job *job)
{
	list_append(&job->node->running, &job->in_running);
	count_running(job, 1);
	room_account(g, job, true);
}

void room_give_back(Governor *g, Job *job)
{
	list_remove(&job->in_running);
	count_running(job, -1);
	room_account(g, job, false);
	if (!job->reports)
		discount_others(job, job->bytes);
	LIMIT_FOREACH_ABOVE(limit, job->node) {
		limit->lasting_bytes = limit->sure_bytes = 0;
		limit->needs_sample = limit->kind != LIMIT_HEAP &&
				      (!list_is_empty(&limit->blocked) || limit->n_restrained > 0);
		limit_changed(g, limit);
		if (limit->n_restrained > 0 || limit->brake_bytes > 0 ||
		    limit->slack_bytes < BYTES_MAX)
			limit_review_later(g, limit);
	}
}

/* Bytes that have left a reservation stay counted until a sample can have seen them. */
static void note_growth(const Node *node, uint64_t bytes)
{
	if (bytes > 0)
		LIMIT_FOREACH_ABOVE(limit, node)
			limit->unseen_bytes = min_u64(limit->unseen_bytes + bytes, BYTES_MAX);
}

void room_update(Governor *g, Job *job, uint64_t bytes, uint64_t used_bytes)
{
	uint64_t grown = sub_sat(min_u64(used_bytes, job_reserved_bytes(job)), job->used_bytes);
	bool counted = job_is_counted(job);

	/* What it has used so far may already have been taken for the silent ones' growth. */
	if (counted && !job->reports) {
		job->node->ceiling_bytes += grown;
		if (sub_sat(g->now, job->granted_at) >= SETTLE_USEC)
			discount_others(job, used_bytes);
	}
	room_account(g, job, false);
	job->reports = true;
	job->bytes = bytes;
	job->used_bytes = used_bytes;
	room_account(g, job, true);
	if (counted || !job->pool)
		note_growth(job->node, grown);
}

void room_note_sample(Governor *g, Node *node)
{
	uint64_t before = node->silent_unused_bytes;

	/* Growth that reporting holders account for must not use up the silent ones' ceiling. */
	node->silent_usage_bytes = sub_sat(node->sample.usage_bytes, node->below.used_bytes);
	if (node->below.count > 0) {
		update_silent(g, node);
		note_growth(node, sub_sat(before, node->silent_unused_bytes));
	}
	if (node->limit) {
		node->limit->unseen_bytes = 0;
		note_others(g, node->limit);
	}
}

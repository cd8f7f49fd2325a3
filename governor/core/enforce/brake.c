/*
 * Between two reviews of a limit: when the next one comes, and what holds if it is late.
 *
 * The brake is a memory.high on the limit itself, as far ahead of its usage as jobs may safely get.
 * While reviews keep up, nothing reaches it. If jobs allocate faster than that, or in one system
 * call that no pause can interrupt, the kernel slows them down there, more the further they go.
 */
#include "core/enforce/rule.h"

/* With swap, a brake would only start the swapping sooner. */
bool limit_has_brake(const Governor *g, const Limit *limit)
{
	const Node *node = limit->node;
	const GroupRules *rules = &node->group->rules;

	if (g->bypass || rules->gate.observe || !node->parent || node->sample_failed ||
	    node->sample.brakeless || limit_can_swap(limit))
		return false;
	if (node->n_commands_below > 0)
		return group_is_throttled(g, node->group);
	return (rules->enforce & ENFORCE_ALL_PAUSES) && !node->job && !node_could_be_workload(node);
}

void brake_note_usage(Review *r)
{
	Limit *limit = r->limit;
	uint64_t brake = limit->brake_bytes, excess = sub_sat(r->usage_bytes, brake);
	usec_t now = r->g->now, sleep = 0;

	if (brake > 0 && excess > percent_of(brake, KERNEL_FREE_PERCENT))
		sleep = min_u64(mul_div(mul_div(KERNEL_SLEEP_USEC, excess, brake), excess, brake),
				KERNEL_SLEEP_MAX_USEC);
	/* Neither a pause nor the brake stops a system call that is filling huge pages. */
	if (sleep == KERNEL_SLEEP_MAX_USEC && excess > 2 * limit_look_bytes(limit)) {
		limit->leap_bytes = clamp_u64(excess, limit->leap_bytes, limit->limit_bytes / 2);
		limit->leapt_at = now;
	} else if (now - limit->leapt_at >= STALLED_USEC) {
		limit->leap_bytes = 0;
	}
	/* Nor has a job stopped growing that only waits for the disk. */
	if (limit_is_stalling(limit))
		sleep = max_u64(sleep, SETTLE_USEC);
	if (sleep > 0)
		RUNNING_FOREACH(job, limit->node)
			if (job_steps_freely(r->g, job))
				growth_excuse(&job->growth,
					      sub_sat(now + sleep, job->growth.stepped_at));
}

/* How much may be charged before some job might have to be stopped. */
static uint64_t allowance_bytes(const Review *r)
{
	uint64_t bytes = review_left_bytes(r);
	bool expects_newcomers = r->limit->node->group->rules.enforce & ENFORCE_ALL_PAUSES;

	if (expects_newcomers)
		bytes = min_u64(bytes, r->limit->slack_bytes);
	ORDER_FOREACH(job, r)
		if (!job->restraint && !job->spared && !job_is_within_size(job, r->limit))
			bytes = min_u64(bytes, job->slack_bytes);
	return bytes;
}

static bool any_steps_freely(const Review *r)
{
	ORDER_FOREACH(job, r)
		if (job_steps_freely(r->g, job))
			return true;
	return false;
}

static uint64_t wanted_brake(const Review *r, uint64_t allowance)
{
	const Limit *limit = r->limit;
	uint64_t look = limit_look_bytes(limit), current = limit->node->sample.current_bytes;
	uint64_t top = limit->limit_bytes - limit_headroom_bytes(limit);
	uint64_t bytes = current + clamp_u64(allowance, look, BRAKE_LOOKS * look);

	if (!limit_has_brake(r->g, limit))
		return 0;
	/* A job that nothing may hold back is let come to the end, or to the kernel's decision. */
	if (r->usage_bytes >= top && any_steps_freely(r)) {
		if (!r->victim_matters || !(job_means(r->g, r->victim, limit) & ENFORCE_KILL))
			return 0;
		top = r->usage_bytes;
	}
	bytes = max_u64(bytes, percent_of(limit->limit_bytes, 100 - GROWING_CLAIM_PERCENT));
	return min_u64(bytes, top - percent_of(limit->limit_bytes, KERNEL_FREE_PERCENT));
}

static void move_brake(Review *r, uint64_t wanted)
{
	Limit *limit = r->limit;
	uint64_t set = limit->brake_bytes, distance = max_u64(wanted, set) - min_u64(wanted, set);
	uint64_t ahead = sub_sat(min_u64(wanted, set), r->usage_bytes);

	/* Growth that no job answers for may be a command's, which its wrapper is about to report.
	 */
	if (wanted > set && set > 0 && limit->node->n_commands_below > 0 &&
	    r->other_bytes >= limit->other_bytes + limit_look_bytes(limit) &&
	    r->g->now - limit->braked_at < FRESH_USEC)
		return;
	/* A job that has only just been paused may not have stopped yet. */
	if (wanted > set && set > 0)
		ORDER_FOREACH(job, r)
			if (job_is_paused(job) && job->restrained_at == r->g->now)
				return;
	/* Each move is a record and a write, so it stays while it is about right. */
	if (distance == 0 ||
	    (wanted > 0 && set > 0 &&
	     distance < clamp_u64(ahead / 3, limit_step_bytes(limit) / 2, limit_look_bytes(limit))))
		return;
	limit->brake_bytes = wanted;
	limit->braked_at = r->g->now;
	limit->other_bytes = r->other_bytes;
	EMIT(r->g, .kind = EVENT_BRAKE, .limit = limit);
}

static usec_t next_interval(const Review *r)
{
	usec_t usec = r->victim ? SETTLE_USEC : USEC_INFINITY;

	/* Nothing signals a free, or that a job has stopped growing. */
	if (r->limit->n_restrained > 0 || r->pending ||
	    r->g->now - r->limit->braked_at < FRESH_USEC ||
	    (r->limit->brake_bytes > 0 && r->usage_bytes >= r->limit->brake_bytes))
		return FRESH_USEC;
	ORDER_FOREACH(job, r)
		if (job_is_stepping(r->g, job) && !job->guarded_only)
			return FRESH_USEC;
	return usec;
}

void brake_plan(Review *r)
{
	Limit *limit = r->limit;
	uint64_t allowance = allowance_bytes(r);

	move_brake(r, wanted_brake(r, allowance));
	limit->budget_bytes = BYTES_UNLIMITED;
	if (limit->node->n_restrainable_below > 0 || limit->brake_bytes > 0 ||
	    limit_is_guarded(r->g, limit))
		limit->budget_bytes =
			clamp_u64(allowance / 4, limit_step_bytes(limit), limit_look_bytes(limit));
	limit->interval = next_interval(r);
	EMIT(r->g, .kind = EVENT_REVIEWED, .limit = limit);
}

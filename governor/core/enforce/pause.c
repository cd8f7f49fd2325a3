/* The verdict on each job that wants more: let it run, clamp it, or pause it. */
#include "core/enforce/rule.h"

/* What the job may have taken by the time that it can be stopped. */
static uint64_t next_step_bytes(const Review *r, const Job *job)
{
	const Limit *limit = r->limit;
	uint64_t bytes = limit_step_bytes(limit);

	if (job->growth.high_bytes < limit_look_bytes(limit))
		bytes = max_u64(bytes, limit->leap_bytes);
	/* Without a brake, only the room that is left buys time to act. */
	if (!limit_has_brake(r->g, limit))
		bytes = max_u64(bytes,
				min_u64(job->growth.step_bytes, 2 * limit_look_bytes(limit)));
	return bytes + (job->restraint == RESTRAINT_PARK ? job->used_bytes : 0);
}

static Shortage shortage_of(const Review *r, const Job *job)
{
	uint64_t bytes = next_step_bytes(r, job), left = review_left_bytes(r);
	/* It is not resumed for less than it would take before it was looked at again. */
	uint64_t margin = job->restraint ? limit_look_bytes(r->limit) : 0;

	if (left < bytes + margin / 4)
		return SHORTAGE_FULL;
	/* Less than a step is kept for nobody. */
	if (job->slack_bytes <
	    min_u64(bytes + margin / 2, sub_sat(left, limit_step_bytes(r->limit))))
		return SHORTAGE_KEPT;
	return SHORTAGE_NONE;
}

/* It keeps at least half of the time that it was given for its own work. */
static bool is_out_of_time(const Governor *g, const Job *job)
{
	usec_t allowed = sub_sat(job->traits.deadline, job->traits.started_at ?: job->granted_at);
	usec_t lost = job->paused_usec + (job->restraint ? g->now - job->restrained_at : 0);

	return job->traits.deadline > 0 && lost >= allowed / 2;
}

/* To the room that the others leave it. Where it can swap, that follows them up and down. */
static void clamp(Review *r, Job *job, bool at_once)
{
	Limit *limit = r->limit;
	uint64_t others = sub_sat(node_held_bytes(limit->node), job->used_bytes);
	uint64_t bytes = max_u64(sub_sat(limit->throttle_bytes, others), limit_look_bytes(limit));

	if (!limit_can_swap(limit) && job->restraint)
		return;
	if (!limit_can_swap(limit))
		bytes = at_once ? job->used_bytes : max_u64(bytes, job->used_bytes);
	if (job->restraint && max_u64(bytes, job->clamp_bytes) - min_u64(bytes, job->clamp_bytes) <
				      limit_look_bytes(limit) / 2)
		return;
	job->clamp_bytes = bytes;
	if (job->restraint)
		EMIT(r->g, .kind = EVENT_CLAMP, .job = job, .limit = limit);
	else
		job_restrain(r->g, job, limit, RESTRAINT_CLAMP);
}

/* A clamp only slows a job down, so the one to blame gets one before there is any shortage. */
static bool needs_clamp(const Review *r, const Job *job)
{
	/* Only with swap is it worth setting one for a job that may yet stop short. */
	uint64_t rise = limit_can_swap(r->limit) ? r->limit->rise_bytes : 0;

	return (job == r->blamed || job->restraint == RESTRAINT_CLAMP) &&
	       job->spared < SHORTAGE_FULL &&
	       node_held_bytes(r->limit->node) + rise >= r->limit->resume_bytes;
}

/* Whether the job has been let through this shortage, or is to be now. */
static bool is_spared(Review *r, Job *job, Shortage shortage)
{
	Governor *g = r->g;

	if (shortage == SHORTAGE_NONE) {
		/* Not sooner, or a clamp that has had its time would come straight back. */
		if (node_held_bytes(r->limit->node) < r->limit->resume_bytes)
			job->spared = SHORTAGE_NONE;
	} else if (is_out_of_time(g, job)) {
		job->spared = SHORTAGE_FULL;
		job_lift(g, job, "since it would otherwise run into its timeout");
	} else if (shortage == SHORTAGE_KEPT && tenants_make_room(g, r->limit, job->user)) {
		return true;
	} else if (shortage == SHORTAGE_FULL && !job->restraint && !job->guarded_only &&
		   !loss_can_be_waited_out(r, job)) {
		job->spared = SHORTAGE_FULL;
	}
	/* A visit may use the room that is kept. At a full limit, the next step ends it. */
	if (g->now < job->visited_until &&
	    (shortage == SHORTAGE_KEPT || job->growth.rose_at + VISIT_USEC < job->visited_until))
		return true;
	return shortage <= job->spared;
}

void pause_judge(Review *r, Job *job)
{
	Governor *g = r->g;
	unsigned means = job_means(g, job, r->limit);
	Shortage shortage;
	bool held;

	if (job->stopped || (job->restraint && job->held_for != r->limit))
		return;
	if (job->restraint && job->rehearsed != job->node->group->rules.gate.observe)
		job_lift(g, job, NULL);
	if (!(means & (ENFORCE_CLAMP | ENFORCE_PAUSE)) || job_is_within_size(job, r->limit)) {
		job_lift(g, job, NULL);
		return;
	}
	if (!job->restraint && (!(job_is_stepping(g, job) || job->must_wait) || job->moving))
		return;
	/* Its first process has yet to arrive, and would have to be let through as a visitor. */
	if (!job->restraint && !job->pool && job->used_bytes == 0)
		return;

	shortage = shortage_of(r, job);
	held = !is_spared(r, job, shortage) && !job->guarded_only;
	job->shortage = shortage;
	if (held && (means & ENFORCE_PAUSE)) {
		if (!job_is_paused(job))
			job_restrain(g, job, r->limit, RESTRAINT_PAUSE);
	} else if ((means & ENFORCE_CLAMP) && !job_is_paused(job) &&
		   (held || needs_clamp(r, job))) {
		clamp(r, job, held);
	} else {
		job_lift(g, job, NULL);
	}
}

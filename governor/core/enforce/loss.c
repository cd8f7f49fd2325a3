/*
 * When nobody can go on. In this order: give out the room that was kept, park the paused jobs in
 * swap, requeue one that is safe to repeat, and only then end one. That one is the victim. It is
 * chosen early and ended late: when the limit is all but gone, and something is still growing.
 */
#include "core/enforce/rule.h"

/* Ending a job that answers for less than the headroom would free nothing to speak of. */
static bool is_significant(const Review *r, uint64_t bytes)
{
	return bytes >= limit_headroom_bytes(r->limit);
}

/*
 * Growth is blamed, and not size. First come the jobs that took some of the last of the room, since
 * one that did not may have only just come to rest. A job that has is blamed only if it asked for
 * less, and then only for the sake of one that keeps to its size. A learned size is no promise, so
 * it excuses a job only while another has passed its own.
 */
static uint64_t blame_of(const Review *r, const Job *job, bool owner_grows)
{
	bool wants = job_wants_more(r->g, job);
	bool took_last = job->restraint || job->growth.rose_at > r->limit->roomy_at;
	uint64_t grown = wants ? sub_sat(job->used_bytes, job_usual_bytes(job)) : 0;

	if (job->stopped == RESULT_KILLED)
		return 3 * BYTES_MAX;
	if (job->kind == JOB_PERMIT || job->borrower || job->restraint == RESTRAINT_PARK ||
	    job_is_within_size(job, r->limit))
		return 0;
	if (is_significant(r, grown) && job->used_bytes > job->size_bytes)
		return (took_last ? 2 : 1) * BYTES_MAX + grown;
	return job->pool && (wants || owner_grows) ? sub_sat(job->used_bytes, job->owned_bytes)
						   : grown;
}

static bool is_owner_growing(const Review *r)
{
	ORDER_FOREACH(job, r)
		if (job_is_within_size(job, r->limit) && job_wants_more(r->g, job))
			return true;
	return false;
}

void loss_choose_victim(Review *r)
{
	Limit *limit = r->limit;
	uint64_t bytes = node_held_bytes(limit->node) + r->kept_bytes + limit->rise_bytes;
	bool near = bytes >= limit->resume_bytes, owner_grows = near && is_owner_growing(r);
	uint64_t most = limit_step_bytes(limit) - 1;

	if (!near && !limit->has_victim)
		return;
	RUNNING_FOREACH(job, limit->node) {
		uint64_t blame = near ? blame_of(r, job, owner_grows) : 0;

		/* Each change is a write to every process of two jobs. */
		if (blame > 0 && job->victim_of == limit)
			blame += limit_look_bytes(limit);
		if (blame > most) {
			most = blame;
			r->blamed = job;
		}
	}
	/* If the job to blame is exempt, nobody takes its place. */
	if (r->blamed && job_can_be_victim(r->g, r->blamed, limit))
		r->victim = r->blamed;
	r->victim_matters = r->victim && is_significant(r, blame_of(r, r->victim, owner_grows));
	RUNNING_FOREACH(job, limit->node)
		if (job->victim_of == limit && job != r->victim)
			job_set_victim(r->g, job, NULL);
	/* Of two limits, the one that is nearer to full. */
	if (r->victim && (!r->victim->victim_of ||
			  limit_left_bytes(limit) < limit_left_bytes(r->victim->victim_of)))
		job_set_victim(r->g, r->victim, limit);
	limit->has_victim = r->victim;
}

static void stop(Review *r, Job *job, Result result, const char *ending)
{
	job->stopped = result;
	job->stopped_at = r->g->now;
	job->rehearsed = job->node->group->rules.gate.observe;
	job_announce(r->g,
		     (Event){ .kind = EVENT_STOP,
			      .job = job,
			      .limit = r->limit,
			      .word = result == RESULT_REQUEUED ? "requeue" : NULL },
		     ending);
}

static bool end_victim(Review *r, const char *ending)
{
	bool ends = r->victim_matters && (job_means(r->g, r->victim, r->limit) & ENFORCE_KILL);

	if (ends)
		stop(r, r->victim, RESULT_KILLED, ending);
	return ends;
}

static bool can_make_way(const Review *r, const Job *job, Enforce how)
{
	return job->restraint == RESTRAINT_PAUSE && job->held_for == r->limit &&
	       (job_means(r->g, job, r->limit) & how) &&
	       job->used_bytes >= 2 * limit_step_bytes(r->limit);
}

static uint64_t work_per_byte(const Job *job)
{
	usec_t work = sub_sat(job->restrained_at, job->granted_at + job->paused_usec);

	return mul_div(work, GIB, job->used_bytes);
}

/* Parks the last in order, or else requeues the one that loses least work for what it frees. */
static bool make_way_for(Review *r, const Job *first)
{
	Job *parked = NULL, *requeued = NULL;

	ORDER_FOREACH(job, r) {
		/* The first needs others to make way for, and with swap it need not. */
		if (job == first && (r->limit->n_restrained == 1 || limit_can_swap(r->limit)))
			continue;
		if (job != first && can_make_way(r, job, ENFORCE_PARK) &&
		    r->limit->node->sample.parkable_bytes >= job->used_bytes / 2)
			parked = job;
		if (can_make_way(r, job, ENFORCE_REQUEUE) &&
		    (!requeued || work_per_byte(job) <= work_per_byte(requeued)))
			requeued = job;
	}
	if (parked)
		job_restrain(r->g, parked, r->limit, RESTRAINT_PARK);
	else if (requeued)
		stop(r, requeued, RESULT_REQUEUED, ", and nothing else has freed any");
	return parked || requeued;
}

/* What memgov does not govern may end too, and that is worth a wait if a job would be lost. */
static bool may_others_end(const Review *r)
{
	return !limit_can_swap(r->limit) &&
	       r->other_bytes >= BRAKE_LOOKS * limit_look_bytes(r->limit);
}

bool loss_can_be_waited_out(const Review *r, const Job *job)
{
	return r->n_may_end > job_is_worth_waiting_for(job, r->limit, r->g->now) ||
	       may_others_end(r);
}

/* When a running job that may end last worked, or 0 if there is none. */
static usec_t last_work(const Review *r, usec_t since)
{
	/* One that sleeps is not overdue until it has taken twice as long as others lately have. */
	usec_t at = 0, usual = 2 * limit_lately(r->g, r->limit).longest_usec;

	RUNNING_FOREACH(job, r->limit->node) {
		usec_t due = min_u64(job->granted_at + job->paused_usec + usual, r->g->now);

		if (!job_is_paused(job) && job_is_worth_waiting_for(job, r->limit, since))
			at = max_u64(max_u64(at, due), max_u64(job->busy_at, job->growth.grew_at));
	}
	/* One that waits for the disk uses little of the CPU. */
	return at > 0 && limit_is_stalling(r->limit) ? r->g->now : at;
}

/* However hard the others work. A service has clients, and a clamp leaves a job running badly. */
static usec_t longest_wait(const Review *r, const Job *job)
{
	usec_t most = job->node->group->rules.max_pause;

	if (job->traits.nature == NATURE_SERVICE || job->restraint == RESTRAINT_CLAMP)
		return most;
	return max_u64(PAUSES_MAX * most, 2 * limit_lately(r->g, r->limit).longest_usec);
}

static void let_go(Review *r, Job *job)
{
	bool swaps = limit_can_swap(r->limit);

	job->spared = job->shortage;
	/* In swap its clamp comes again, and gives way a little each time. */
	if (job->restraint == RESTRAINT_CLAMP)
		job->spared = swaps ? SHORTAGE_NONE : SHORTAGE_FULL;
	job_lift(r->g, job, swaps ? NULL : "since nothing has finished or freed memory");
}

/* A job that was paused at rest, as a precaution, may end without taking any more. */
static Job *find_resting(const Review *r)
{
	ORDER_FOREACH(job, r)
		if (job->restraint == RESTRAINT_PAUSE && job->held_for == r->limit &&
		    sub_sat(job->restrained_at, job->growth.stepped_at) > REST_USEC)
			return job;
	return NULL;
}

static void note_stuck(Review *r, Job *job)
{
	if (job->stuck)
		return;
	job->stuck = true;
	job_announce(r->g,
		     (Event){ .kind = EVENT_JOB_STUCK,
			      .job = job,
			      .limit = r->limit,
			      .word = "stuck",
			      .alarming = true },
		     ", and nothing is freeing any");
}

/* For the first of the paused jobs. Returns whether anything was done. */
static bool end_wait_in_vain(Review *r, Job *job)
{
	const GroupRules *rules = &job->node->group->rules;
	usec_t worked_at = last_work(r, job->restrained_at);
	usec_t waited = sub_sat(r->g->now, max_u64(job->restrained_at, worked_at));
	bool full = job->shortage == SHORTAGE_FULL;

	if (waited >= min_u64(rules->max_pause, worked_at ? USEC_INFINITY : SETTLE_USEC)) {
		if (full && make_way_for(r, job))
			return true;
		if (!full || !may_others_end(r) || waited >= rules->max_pause) {
			let_go(r, (full ? find_resting(r) : NULL) ?: job);
			return true;
		}
	}
	if (!full || waited < rules->gate.stuck_after)
		return false;
	note_stuck(r, job);
	return r->victim && (r->victim->node->group->rules.enforce & ENFORCE_KILL) &&
	       !limit_can_swap(r->limit) && end_victim(r, ", and nothing else has freed any");
}

/* A pause does not interrupt a system call, such as mlock(). But it may only be slow to hold. */
static bool outruns_pause(const Review *r, const Job *job)
{
	return job_is_paused(job) &&
	       limit_left_bytes(r->limit) <= limit_headroom_bytes(r->limit) / 4 &&
	       job->growth.rose_at >
		       max_u64(r->limit->reviewed_at, job->restrained_at + FRESH_USEC);
}

static bool is_overrun(const Review *r)
{
	const Limit *limit = r->limit;
	/* With a brake, there is time to wait until even the headroom is half gone. */
	uint64_t last = limit_has_brake(r->g, limit)
				? limit_headroom_bytes(limit) / 2
				: percent_of(limit->limit_bytes, HEADROOM_PERCENT);

	if (r->usage_bytes + last < limit->limit_bytes)
		return false;
	ORDER_FOREACH(job, r)
		if (outruns_pause(r, job) ||
		    (job_steps_freely(r->g, job) &&
		     (job == r->victim ||
		      (job->growth.stepped_at > limit->reviewed_at && !job_holds_others(job)))))
			return true;
	return false;
}

/* A host can thrash for hours without ever running out. */
static bool is_stalled(const Review *r)
{
	const Gate *gate = &r->limit->gate;

	return r->limit->kind == LIMIT_HOST && gate->stalled_since > 0 &&
	       r->g->now - gate->stalled_since >= STALLED_USEC;
}

void loss_resolve(Review *r)
{
	bool is_first = true;

	if (r->pending)
		return;
	if (is_overrun(r) &&
	    (make_way_for(r, NULL) || (!limit_can_swap(r->limit) && end_victim(r, ""))))
		return;
	if (is_stalled(r) && end_victim(r, ", and has been stalled on memory ever since")) {
		r->limit->gate.stalled_since = r->g->now;
		return;
	}
	ORDER_FOREACH(job, r) {
		if (job->held_for != r->limit)
			continue;
		if (r->g->now - job->restrained_at >= longest_wait(r, job)) {
			if (job->shortage != SHORTAGE_FULL || !make_way_for(r, job))
				let_go(r, job);
			return;
		}
		if (job_is_paused(job) && is_first && end_wait_in_vain(r, job))
			return;
		is_first &= !job_is_paused(job);
	}
}

/* The verdict on each job that wants more: let it run, clamp it, or pause it. */
#include "core/enforce/survey.h"

/* Waiting is no use to a service against a shortage that lies much further off than MaxPause=. */
static bool is_shortage_near(const Survey *s, const Job *job)
{
	uint64_t bytes = s->usage_bytes + s->promised_bytes;

	if (bytes < s->limit->limit_bytes / (survey_is_crowded(s) ? 3 : 2))
		return false;
	/* How a program starts says little of how it goes on, and a few such take little. */
	if (job->used_bytes < s->limit->limit_bytes / 24 && !survey_is_crowded(s))
		return false;
	return job->traits.nature == NATURE_FINITE ||
	       mul_div(s->rate, job->node->group->rules.max_pause, USEC_PER_SEC / 2) >=
		       sub_sat(s->stop_bytes, bytes);
}

static uint64_t line_for(const Survey *s, const Job *job)
{
	return job == survey_leader(s) && !survey_has_rivals(s) ? s->brink_bytes : s->stop_bytes;
}

/*
 * Neither a pause nor the brake stops a system call that fills huge pages. Once one has been seen
 * to leap the brake, a job that has yet to begin needs room for as much.
 */
static bool has_no_room_to_leap(const Survey *s, const Job *job, uint64_t line)
{
	uint64_t leap = s->limit->leap_bytes;

	if (leap == 0 || !job->young || job->used_bytes >= s->limit->limit_bytes / 16)
		return false;
	return job->slack_bytes <= (int64_t)leap ||
	       s->usage_bytes + s->promised_bytes + leap >= line;
}

static Denial denial_of(const Survey *s, const Job *job)
{
	bool waits = job->restraint != RESTRAINT_NONE;
	uint64_t margin = waits ? limit_hysteresis_bytes(s->limit) : 0, line = line_for(s, job);
	uint64_t bytes = s->usage_bytes + margin;

	if (job->restraint == RESTRAINT_PARK)
		bytes += job->used_bytes;
	if (s->g->now >= job->visited_until && has_no_room_to_leap(s, job, line))
		return DENIAL_ROOM;
	/* A small job that is on its own did not fill the limit, and stopping it would not help. */
	if (job->used_bytes < s->limit->limit_bytes / 64 && s->n_wanting == 1)
		return DENIAL_NONE;
	if (bytes >= line)
		return DENIAL_FULL;
	if (s->g->now < job->visited_until)
		return DENIAL_NONE;
	/* No brake guards room that is promised, so what a job takes while it is being paused must
	 * fit. */
	if (s->promised_bytes >= limit_hysteresis_bytes(s->limit))
		line = s->stop_bytes;
	if (bytes + s->promised_bytes >= line)
		return DENIAL_ROOM;
	/* It is not resumed for less than it would take before it could be paused again. */
	if (waits)
		margin += min_u64(overshoot_bytes(job->growth.rate), s->limit->limit_bytes / 8);
	if (job->slack_bytes <= (int64_t)margin && (waits || is_shortage_near(s, job)))
		return DENIAL_ROOM;
	return DENIAL_NONE;
}

/* Whether holding it at a full limit could save anybody: itself, by waiting, or others. */
static bool makes_a_difference(const Survey *s, const Job *job, unsigned means)
{
	if (s->n_wanting > 1 || s->hope > HOPE_UNKNOWN)
		return true;
	/* The kernel can swap, and there is nobody to thrash. */
	if ((means & ENFORCE_PARK) && s->limit->node->sample.swappable_bytes > 0)
		return false;
	return s->hope == HOPE_UNKNOWN || s->n_jobs > 1;
}

/* A clamp only slows a job down, so it has to start sooner than a pause. */
static bool is_past_clamp_line(const Survey *s, const Job *job)
{
	const Limit *limit = s->limit;
	uint64_t line = clamp_u64(limit->resume_bytes, limit->limit_bytes / 2, s->stop_bytes);

	return s->usage_bytes + (job->restraint ? limit_hysteresis_bytes(limit) : 0) >= line;
}

/* The mildest restraint that answers the denial, or the next one if that has not sufficed. */
static Restraint choose_restraint(const Survey *s, const Job *job, Denial denial, bool stepped)
{
	unsigned means = job_means(s->g, job);
	bool may_clamp = means & ENFORCE_CLAMP;

	if (job_is_within_size(job) || job_is_protected(job, s->limit) ||
	    !makes_a_difference(s, job, means))
		return RESTRAINT_NONE;
	if (denial <= job->spared) {
		/* Never the one that others are waiting for. */
		bool awaited = job == survey_leader(s) &&
			       s->limit->n_restrained > (job->restraint != RESTRAINT_NONE);

		if (may_clamp && job->spared == DENIAL_NONE && !awaited && !job_is_paused(job) &&
		    is_past_clamp_line(s, job))
			return RESTRAINT_CLAMP;
		return RESTRAINT_NONE;
	}
	if (!(means & ENFORCE_PAUSE))
		return may_clamp ? RESTRAINT_CLAMP : RESTRAINT_NONE;
	if (job_is_paused(job))
		return job->restraint;
	if (may_clamp && job->restraint == RESTRAINT_NONE && denial != DENIAL_FULL)
		return RESTRAINT_CLAMP;
	return stepped ? RESTRAINT_PAUSE : job->restraint;
}

/* It keeps at least half of the time that it was given for its own work. */
static bool is_out_of_time(const Governor *g, const Job *job)
{
	usec_t allowed = sub_sat(job->traits.deadline, job->traits.started_at ?: job->granted_at);
	usec_t lost = job->paused_usec;

	if (job->restraint != RESTRAINT_NONE)
		lost += g->now - job->restrained_at;
	return job->traits.deadline > 0 && lost >= allowed / 2;
}

static void judge(Survey *s, Job *job)
{
	bool stepped =
		job->step_number > s->limit->reviewed_step || limit_is_braked(s->g, s->limit);
	Governor *g = s->g;
	Restraint restraint;
	Denial denial;

	if (job->restraint != RESTRAINT_NONE &&
	    job->rehearsed != job->node->group->rules.gate.observe)
		job_lift(g, job, NULL);
	if (job->spared_at < s->limit->progress_at) {
		job->spared = DENIAL_NONE;
		job->stuck = false;
	}
	if (is_out_of_time(g, job)) {
		/* The brake would cost it time too. */
		if (s->usage_bytes >= s->brink_bytes) {
			job->spared = DENIAL_FULL;
			job->spared_at = g->now;
		}
		job_lift(g, job, "since it would otherwise run into its timeout");
		return;
	}
	if (job->restraint == RESTRAINT_NONE && (!stepped || job->moving))
		return;
	denial = denial_of(s, job);
	/* One that waited in vain for others' sake may still be stopped once more, at the limit. */
	if (job->restraint != RESTRAINT_NONE && job_has_waited_enough(s, job) &&
	    (denial != DENIAL_FULL || job->restraint == RESTRAINT_CLAMP)) {
		job->spared = job_means(g, job) & ENFORCE_PAUSE ? DENIAL_ROOM : DENIAL_FULL;
		job->spared_at = g->now;
		job_lift(g, job, "since nothing has finished or freed memory");
		return;
	}
	restraint = choose_restraint(s, job, denial, stepped);
	/* A second job goes on only once the brake has followed a fall in usage. */
	if (restraint == RESTRAINT_NONE && job_is_paused(job) && job != survey_leader(s) &&
	    watch_brake_is_far(s))
		return;
	job->denial = denial == DENIAL_NONE ? DENIAL_ROOM : denial;
	if (restraint == RESTRAINT_NONE)
		job_lift(g, job, NULL);
	else
		job_restrain(g, job, s->limit, restraint);
}

/* Only a new low is progress, or a neighbour that breathes would prolong every pause. */
static void note_signs_of_life(Survey *s)
{
	Limit *limit = s->limit;

	if (limit->node->sample.usage_bytes + limit_hysteresis_bytes(limit) <= limit->low_bytes &&
	    s->hope >= HOPE_UNKNOWN)
		limit_note_progress(s->g, limit);
	limit->busy_at = max_u64(limit->busy_at, s->busy_at);
	limit->stirred_at = max_u64(limit->stirred_at, s->busy_at);
	WANTING_FOREACH(job, s) {
		if (job->restraint != RESTRAINT_NONE)
			continue;
		if (job != survey_leader(s))
			limit->stirred_at = s->g->now;
		if (job_means(s->g, job) & ENFORCE_PAUSE)
			limit->busy_at = s->g->now;
	}
}

void ledger_review(Governor *g, Limit *limit)
{
	Survey s = { .g = g, .limit = limit, .slack_bytes = INT64_MAX };

	if (limit->node->n_restrainable_below > 0 && limit_is_watched(limit)) {
		survey_take(&s);
		order_allot(&s);
		note_signs_of_life(&s);
		WANTING_FOREACH(job, &s) {
			if (!job_is_held_elsewhere(job, limit))
				judge(&s, job);
			s.advancing |= job->restraint == RESTRAINT_NONE &&
				       (job_means(g, job) & ENFORCE_PAUSE);
		}
		loss_resolve(&s);
		watch_reclaim(&s);
	} else {
		limit->full_since = 0;
	}
	loss_choose_victim(&s);
	watch_plan(&s);
	survey_done(&s);
	limit->reviewed_step = g->n_steps;
}

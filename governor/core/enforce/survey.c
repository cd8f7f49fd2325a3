/* What a review of a limit starts from: who wants more, what is promised, and who may finish. */
#include "core/enforce/survey.h"

/* Room for the process that stops or reloads a paused job. */
#define HELPER_BYTES (4 * MIB)
#define STARTING_USEC (3 * USEC_PER_SEC)
/* The longest that the kernel has a task sleep at memory.high, and a little more. */
#define SLEEP_MAX_USEC (2200 * USEC_PER_MSEC)
#define BUSY_LASTS_USEC (2 * USEC_PER_SEC)
#define BREATH_LASTS_USEC (60 * USEC_PER_SEC)
/* What had run for this long when the wait began, and is not known to end, is a service. */
#define SERVICE_AGE_USEC (600 * USEC_PER_SEC)
/* A job that was stopped has this long to give its memory back. */
#define DYING_USEC (5 * USEC_PER_SEC)
#define LEAP_LASTS_USEC (5 * USEC_PER_SEC)
#define SURVIVED_USEC (30 * USEC_PER_SEC)

bool limit_is_watched(const Limit *limit)
{
	const Node *node = limit->node;
	uint64_t bytes = add_sat(node->sample.usage_bytes, node->below.unused_bytes);

	return limit->n_restrained > 0 || bytes >= limit->limit_bytes / 4;
}

/* With swap, a brake would only start the swapping sooner. */
bool limit_has_brake(const Governor *g, const Limit *limit)
{
	const Node *node = limit->node;
	const GroupRules *rules = &node->group->rules;

	if (g->bypass || rules->gate.observe || !(rules->enforce & ENFORCE_ALL_PAUSES))
		return false;
	return node->parent && !node->job && !node_could_be_workload(node) &&
	       !node->sample_failed && node->sample.parkable_bytes == 0;
}

bool job_is_protected(const Job *job, const Limit *limit)
{
	const Node *node = job->node;

	if (node == limit->node)
		return false;
	for (; node != limit->node; node = node->parent)
		if (job->node->sample.usage_bytes > node->sample.protected_bytes ||
		    node->sample.protected_bytes == 0)
			return false;
	return true;
}

static Hope hope_of(const Survey *s, const Job *job)
{
	bool busy = job->busy_at > 0 && sub_sat(s->g->now, job->busy_at) <= BUSY_LASTS_USEC;
	usec_t age = sub_sat(s->limit->progress_at ?: s->g->now,
			     job->traits.started_at ?: job->granted_at);

	if (max_u64(job->used_bytes, job_reserved_bytes(job)) < limit_step_bytes(s->limit))
		return HOPE_NONE;
	if (job->traits.nature == NATURE_SERVICE || job_breathes(job))
		return HOPE_NONE;
	if (job->traits.nature == NATURE_UNKNOWN && age > SERVICE_AGE_USEC)
		return busy ? HOPE_IDLE : HOPE_NONE;
	return busy ? HOPE_BUSY : HOPE_IDLE;
}

static void note_hope(Survey *s, const Job *job)
{
	Hope hope = hope_of(s, job);

	if (hope > s->hope)
		s->hope = hope;
	if (hope == HOPE_BUSY)
		s->busy_at = max_u64(s->busy_at, job->busy_at);
}

/* The part of its unused reservation that rests on a guess, and so binds only those who wait. */
static uint64_t unpromised_bytes(const Job *job)
{
	uint64_t promised = job->pool ? max_u64(job->promised_bytes, job->lent_bytes) : 0;

	if (job->pool && (!job_is_counted(job) || !(job->reports || job->pausable)))
		return 0;
	return sub_sat(job_reserved_bytes(job), max_u64(promised, job->used_bytes));
}

static uint64_t breath_bytes(const Survey *s, const Job *job)
{
	if (!job_breathes(job) || sub_sat(s->g->now, job->growth.breathed_at) > BREATH_LASTS_USEC)
		return 0;
	return sub_sat(growth_usual_bytes(&job->growth), job->used_bytes);
}

static bool is_starting(const Survey *s, const Job *job)
{
	if (!job->young || job->pool || job->node->n_running_below > 1)
		return false;
	return job->used_bytes < s->limit->limit_bytes / 16 &&
	       s->g->now - job->granted_at < STARTING_USEC;
}

static bool wants_more(const Survey *s, const Job *job)
{
	if (job->restraint != RESTRAINT_NONE)
		return !job->stopped;
	if (job->stopped || job_is_within_size(job) || job->borrower)
		return false;
	if (s->limit->leap_bytes > 0 && is_starting(s, job))
		return true;
	/* One that had come to rest before the brake was reached cannot be asleep there. */
	if (limit_is_braked(s->g, s->limit) &&
	    growth_is_under_way(&job->growth, s->limit->braked_at) &&
	    sub_sat(s->g->now, job->growth.grew_at) < 2 * SLEEP_MAX_USEC)
		return true;
	return job->moving || growth_is_under_way(&job->growth, s->g->now);
}

static void note_wanting(Survey *s, Job *job)
{
	list_append(&s->order, &job->in_order);
	s->n_wanting++;
	s->rate = add_sat(s->rate, job->growth.rate);
	s->fastest_rate = max_u64(s->fastest_rate, job->growth.rate);
	if (job_is_paused(job))
		s->paused_bytes += job->used_bytes;
	if (job->wanting_since == 0)
		job->wanting_since = s->g->now;
}

static void draw_lines(Survey *s)
{
	const Limit *limit = s->limit;
	uint64_t overshoot = overshoot_bytes(s->fastest_rate);
	uint64_t safe = sub_sat(limit->limit_bytes, overshoot);

	s->stop_bytes = max_u64(clamp_u64(safe, limit->resume_bytes, limit->throttle_bytes),
				limit->limit_bytes / 2);
	s->brink_bytes = limit->limit_bytes -
			 clamp_u64(HELPER_BYTES, limit->limit_bytes / 50, limit->limit_bytes / 16);
	/* Without a brake, only the room that is left buys time to act. One that rests may wake. */
	if (!limit_has_brake(s->g, limit)) {
		uint64_t waking = s->n_jobs > s->n_wanting ? overshoot : 0;

		s->brink_bytes = min_u64(s->brink_bytes, sub_sat(safe, waking));
	}
	s->brink_bytes = max_u64(s->brink_bytes, s->stop_bytes);
}

/* The further past the brake, the longer the kernel has each task sleep. */
static void note_braking(const Survey *s)
{
	Limit *limit = s->limit;
	uint64_t brake = limit->brake_bytes;
	uint64_t excess = sub_sat(limit->node->sample.usage_bytes, brake);
	usec_t sleep = excess > brake / 10 ? SLEEP_MAX_USEC : SLEEP_MAX_USEC / 3;

	if (sub_sat(s->g->now, limit->braked_until) >= LEAP_LASTS_USEC)
		limit->leap_bytes = 0;
	/* Only at the top is it meant to be passed a little. */
	if (brake == 0 || excess <= (brake >= limit->resume_bytes ? brake / 50 : 0))
		return;
	if (excess > brake / 10)
		limit->leap_bytes = clamp_u64(excess, limit->leap_bytes, limit->limit_bytes / 2);
	if (!limit_is_braked(s->g, limit))
		limit->braked_at = s->g->now;
	limit->braked_until = max_u64(limit->braked_until, s->g->now + sleep);
}

/* A container that waits for its turn keeps what it took before it was held, and frees none. */
static bool has_unknown_memory(const Survey *s, uint64_t known_bytes)
{
	uint64_t bytes = sub_sat(s->usage_bytes, known_bytes), much = s->limit->limit_bytes / 8;

	if (bytes > much && s->limit->n_paused > 0)
		NODE_FOREACH(node, s->limit->node)
			if (node->job && job_is_waiting(node->job))
				bytes = sub_sat(bytes, node_held_bytes(node));
	return bytes > much;
}

void survey_take(Survey *s)
{
	const Node *node = s->limit->node;
	uint64_t unpromised = 0, known = 0, parked = 0;
	bool parks = false;

	note_braking(s);
	RUNNING_FOREACH(job, node) {
		s->n_jobs++;
		/* One that has outlived that is a job like any other again. */
		if (job->stopped && s->g->now - job->stopped_at >= SURVIVED_USEC)
			job->stopped = RESULT_UNKNOWN;
		unpromised += unpromised_bytes(job);
		s->promised_bytes += breath_bytes(s, job);
		s->pending |=
			job->moving || (job->stopped && s->g->now - job->stopped_at < DYING_USEC);
		if (job->restraint == RESTRAINT_PARK)
			parked += job->used_bytes;
		else if (!job->borrowed)
			known += job->reports ? job->used_bytes : job->bytes;
		if (wants_more(s, job)) {
			note_wanting(s, job);
			parks |= job_means(s->g, job) & ENFORCE_PARK;
		} else {
			job->wanting_since = 0;
			s->n_starting += is_starting(s, job);
			job->stuck &= job->stopped != RESULT_UNKNOWN;
			if (!job->stopped)
				note_hope(s, job);
		}
	}
	s->promised_bytes += sub_sat(node->below.unused_bytes, unpromised);
	s->usage_bytes = sub_sat(s->limit->usage_bytes, node->sample.reread_bytes);
	/* What was parked stays charged, as clean copies of swap, until something needs the room.
	 */
	if (parks)
		s->usage_bytes =
			sub_sat(node_held_bytes(node), min_u64(node->sample.swapped_bytes, parked));
	if (s->hope == HOPE_NONE && has_unknown_memory(s, known))
		s->hope = HOPE_UNKNOWN;
	draw_lines(s);
}

void survey_done(Survey *s)
{
	WANTING_FOREACH(job, s)
		list_remove(&job->in_order);
}

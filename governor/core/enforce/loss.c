/*
 * When a limit is full and nobody can go on. In this order: wait while another job may finish, park
 * the paused jobs in swap, requeue one that is safe to repeat, and only then lose one: the job
 * furthest over its size. It is killed if the policy says so, and otherwise left to the kernel.
 */
#include "core/enforce/survey.h"

/* How long it takes to be sure that nothing is about to come free. */
#define GRACE_USEC USEC_PER_SEC
/* A job that spins on a paused one's lock looks busy too, so even work has a limit. */
#define BUSY_PAUSES_MAX 120

static usec_t waited_in_vain(const Survey *s, const Job *job)
{
	const Limit *limit = s->limit;
	usec_t since = job->restraint ? job->restrained_at : job->wanting_since;
	usec_t longest = max_u64(BUSY_PAUSES_MAX * job->node->group->rules.max_pause,
				 2 * limit_lately(s->g, limit).longest_usec);

	/* A clamp leaves the job running, badly, so nothing that happens elsewhere extends it. */
	if (job->restraint == RESTRAINT_CLAMP)
		return s->g->now - since;
	since = max_u64(since, limit->progress_at);
	/* A service has clients, who cannot wait for as long as a batch job takes. */
	if (job->traits.nature != NATURE_SERVICE)
		since = max_u64(since, min_u64(limit->busy_at, add_sat(since, longest)));
	return sub_sat(s->g->now, since);
}

static usec_t patience(const Survey *s, const Job *job)
{
	usec_t most = job->node->group->rules.max_pause;

	if (s->hope > HOPE_NONE || !job_is_paused(job))
		return most;
	/* Whoever is ahead is still on its way. */
	if (job != survey_leader(s) && survey_leader(s)->restraint == RESTRAINT_NONE)
		return most;
	return job == survey_leader(s) || job->denial == DENIAL_FULL ? min_u64(most, 2 * GRACE_USEC)
								     : most;
}

bool job_has_waited_enough(const Survey *s, const Job *job)
{
	return waited_in_vain(s, job) >= patience(s, job);
}

static uint64_t excess_bytes(const Job *job)
{
	return sub_sat(job->used_bytes, max_u64(job->promised_bytes, job->growth.base_bytes));
}

/* Of those that want more, the one furthest over its size. */
static Job *find_culprit(const Survey *s)
{
	Job *culprit = NULL;

	WANTING_FOREACH(job, s)
		if (!job_is_held_elsewhere(job, s->limit) && !job_is_protected(job, s->limit) &&
		    (!culprit || excess_bytes(job) > excess_bytes(culprit)))
			culprit = job;
	return culprit;
}

static void let_go(Survey *s, Job *job, const char *why)
{
	job->spared = DENIAL_FULL;
	job->spared_at = s->g->now;
	job_lift(s->g, job, why);
}

static bool has_parkable(const Survey *s, uint64_t bytes)
{
	return s->limit->node->sample.parkable_bytes >= bytes;
}

/* The last in line goes first, since it will be needed last. */
static bool park_one(Survey *s)
{
	Job *chosen = NULL;

	WANTING_FOREACH(job, s)
		if (job != survey_leader(s) && job->restraint == RESTRAINT_PAUSE &&
		    job->held_for == s->limit && (job_means(s->g, job) & ENFORCE_PARK) &&
		    job->used_bytes >= limit_hysteresis_bytes(s->limit) &&
		    has_parkable(s, job->used_bytes / 2))
			chosen = job;
	if (chosen)
		job_restrain(s->g, chosen, s->limit, RESTRAINT_PARK);
	return chosen;
}

static void stop(Survey *s, Job *job, Result result)
{
	job->stopped = result;
	job->stopped_at = s->g->now;
	job->rehearsed = job->node->group->rules.gate.observe;
	job_announce(s->g,
		     (Event){ .kind = EVENT_STOP,
			      .job = job,
			      .limit = s->limit,
			      .word = result == RESULT_KILLED ? "kill" : "requeue",
			      .alarming = result == RESULT_KILLED },
		     ", and nothing else has freed any");
}

static usec_t work_of(const Job *job)
{
	return sub_sat(sub_sat(job->restrained_at, job->granted_at), job->paused_usec);
}

/* The one that loses least work for each byte that it frees. Never the only one that wants any. */
static bool requeue_one(Survey *s)
{
	Job *chosen = NULL;

	WANTING_FOREACH(job, s) {
		if (job->restraint != RESTRAINT_PAUSE ||
		    !(job_means(s->g, job) & ENFORCE_REQUEUE) ||
		    job->used_bytes < limit_step_bytes(s->limit) || s->n_wanting == 1)
			continue;
		if (!chosen || chosen == survey_leader(s) ||
		    mul_div(work_of(job), GIB, job->used_bytes) <=
			    mul_div(work_of(chosen), GIB, chosen->used_bytes))
			chosen = job;
	}
	if (chosen)
		stop(s, chosen, RESULT_REQUEUED);
	return chosen;
}

/* Returns whether that has made room, or will. */
static bool make_room(Survey *s, Job *leader)
{
	usec_t waited = waited_in_vain(s, leader);
	bool hopeless = s->hope <= HOPE_UNKNOWN || job_has_waited_enough(s, leader);

	if (!hopeless && waited < GRACE_USEC)
		return false;
	if (park_one(s))
		return true;
	/* With the others out of the way, the kernel may as well swap out what is idle. */
	if ((job_means(s->g, leader) & ENFORCE_PARK) &&
	    has_parkable(s, s->limit->limit_bytes / 16) &&
	    (hopeless || leader->restraint != RESTRAINT_PARK)) {
		let_go(s, leader, NULL);
		return true;
	}
	return hopeless && requeue_one(s);
}

static bool is_full(Survey *s)
{
	Limit *limit = s->limit;
	bool full = s->usage_bytes + limit_hysteresis_bytes(limit) >= s->stop_bytes;

	WANTING_FOREACH(job, s)
		full |= job->held_for == limit && job->denial == DENIAL_FULL;
	if (!full || s->n_wanting == 0) {
		limit->full_since = 0;
	} else if (limit->full_since == 0) {
		limit->full_since = s->g->now;
		limit->low_bytes = limit->node->sample.usage_bytes;
	}
	return limit->full_since != 0;
}

/* Killing a small job beside a large neighbour would lose it and gain nothing. */
static bool is_worth_killing(const Survey *s, const Job *job)
{
	return (job_means(s->g, job) & ENFORCE_KILL) &&
	       max_u64(job->used_bytes, s->paused_bytes) >= s->limit->limit_bytes / 16;
}

void loss_resolve(Survey *s)
{
	Job *leader = survey_leader(s), *culprit;
	Limit *limit = s->limit;
	usec_t waited;

	/* With the first in line paused only now, the order has yet to be made anew. */
	if (!is_full(s) || s->pending ||
	    (job_is_paused(leader) && leader->restrained_at == s->g->now))
		return;
	if (job_is_paused(leader) && leader->held_for == limit && leader->denial == DENIAL_FULL &&
	    !s->advancing && make_room(s, leader))
		return;
	culprit = find_culprit(s);
	if (!culprit || (s->advancing && !culprit->stuck && !job_is_paused(culprit)))
		return;
	waited = min_u64(waited_in_vain(s, culprit), s->g->now - limit->full_since);
	if (!culprit->stuck &&
	    waited >= min_u64(limit->node->group->rules.gate.stuck_after, patience(s, culprit))) {
		culprit->stuck = true;
		culprit->spared_at = s->g->now;
		job_announce(s->g,
			     (Event){ .kind = EVENT_JOB_STUCK,
				      .job = culprit,
				      .limit = limit,
				      .word = "stuck",
				      .alarming = true },
			     ", and nothing is freeing any");
	}
	if (culprit->stuck && is_worth_killing(s, culprit)) {
		stop(s, culprit, RESULT_KILLED);
		return;
	}
	/* The culprit first, and any other only if it is past the time that it may be held. */
	if (job_is_paused(culprit) && job_has_waited_enough(s, culprit)) {
		let_go(s, culprit, "since nothing else can finish");
		return;
	}
	WANTING_FOREACH(job, s)
		if (job_is_paused(job) && job->held_for == limit && !job_is_paused(culprit) &&
		    waited_in_vain(s, job) >= job->node->group->rules.max_pause)
			let_go(s, job, "which is all that MaxPause= allows");
}

static bool can_be_victim(const Survey *s, const Job *job)
{
	/* One that has been let go to be stopped or reloaded may well go on growing. */
	if (job->victim_of == s->limit && s->g->now < job->left_alone_until && !s->g->bypass)
		return true;
	if (!(job_means(s->g, job) & ENFORCE_PAUSE) || job->restraint == RESTRAINT_PARK)
		return false;
	if (job_is_within_size(job) || job_is_protected(job, s->limit))
		return false;
	if (job->victim_of)
		return job->victim_of == s->limit;
	return list_is_linked(&job->in_order) && excess_bytes(job) >= limit_step_bytes(s->limit);
}

/* Chosen ahead of time, since the kernel may be faster than the next review. */
void loss_choose_victim(Survey *s)
{
	Limit *limit = s->limit;
	bool near = s->n_jobs > 1 || s->hope == HOPE_UNKNOWN;
	uint64_t most = 0;
	Job *victim = NULL;

	near &= sub_sat(limit->usage_bytes, limit->node->sample.reread_bytes) + s->promised_bytes >=
		limit->resume_bytes;
	if (!near && !limit->has_victim)
		return;
	RUNNING_FOREACH(job, limit->node) {
		/* Each change is a write to every process of two jobs. */
		uint64_t bytes = excess_bytes(job) + (job->victim_of ? excess_bytes(job) / 4 : 0);

		/* With no size to be over, only its growth counted against it. */
		if (job->promised_bytes == 0 && !list_is_linked(&job->in_order))
			bytes = min_u64(bytes, 1);
		/* One that has been let go is the one that takes the risk. */
		if (job->spared == DENIAL_FULL && list_is_linked(&job->in_order))
			bytes += BYTES_MAX;
		if (near && bytes > most && can_be_victim(s, job)) {
			most = bytes;
			victim = job;
		}
	}
	RUNNING_FOREACH(job, limit->node)
		if (job == victim || job->victim_of == limit)
			job_set_victim(s->g, job, job == victim ? limit : NULL);
	limit->has_victim = victim;
}

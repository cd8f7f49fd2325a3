/*
 * Keeping the jobs that run under a limit within it.
 *
 * Each step of a job's growth is a request for memory, judged like a start: may it take this much
 * more, and still leave those ahead of it room to finish? A job is restrained only when the answer
 * is no, so one that does not grow is never touched. Nor is one within the size it was granted,
 * whose room is promised to it, or a service that breathes within its usual range.
 *
 * A review of a limit goes through these files in turn:
 *
 *   survey.c  finds the jobs that want more, the room that is promised, and who may yet finish
 *   order.c   puts those that want more in the order in which they are to finish
 *   ledger.c  clamps, pauses or resumes each of them
 *   loss.c    when nobody can go on: parks, requeues, kills, or leaves one to the kernel
 *   watch.c   sets the brake, and says when to look again
 *
 * restraint.c is under them all, and is where a job's state changes.
 */
#pragma once

#include "core/internal.h"

#define ENFORCE_ALL_PAUSES (ENFORCE_PAUSE | ENFORCE_PARK | ENFORCE_REQUEUE)

/* This many that grow at once are held back sooner, since together they leave the first no room. */
#define CROWD 5

/* Whether any memory is going to come free. */
typedef enum Hope {
	HOPE_NONE,    /* only services run */
	HOPE_UNKNOWN, /* something that is no job holds much of it */
	HOPE_IDLE,    /* a job may end, but it could also be waiting for one that is paused */
	HOPE_BUSY,    /* a job is working towards its end */
} Hope;

typedef struct Survey {
	Governor *g;
	Limit *limit;
	List order; /* of Job: those that are growing, or restrained for this limit */
	size_t n_wanting, n_jobs;
	size_t n_starting;       /* those that have only just begun, and are still small */
	uint64_t usage_bytes;    /* swap makes no room here if jobs can be parked */
	uint64_t promised_bytes; /* what others have been granted, or usually take, and may yet use
				  */
	uint64_t paused_bytes;
	uint64_t rate, fastest_rate;
	uint64_t stop_bytes;  /* jobs are stopped here, with room to spare for being late */
	uint64_t brink_bytes; /* but one that is the only one to grow may come this far */
	int64_t slack_bytes;  /* what a newcomer could take */
	Hope hope;
	usec_t busy_at; /* when a job that may finish last worked */
	bool advancing; /* a job that could be paused is growing, and is not */
	bool pending;   /* one is being parked, fetched or stopped */
} Survey;

#define WANTING_FOREACH(job, survey) LIST_FOREACH(Job, job, &(survey)->order, in_order)

static inline Job *survey_leader(const Survey *s)
{
	return LIST_FIRST_ITEM(&s->order, Job, in_order);
}

static inline bool survey_is_crowded(const Survey *s)
{
	return s->n_wanting + s->n_starting >= CROWD;
}

/* Once all others have been still for a second, the first gets the room that is really left. */
static inline bool survey_has_rivals(const Survey *s)
{
	return s->n_wanting > 1 && s->g->now - s->limit->stirred_at < USEC_PER_SEC;
}

static inline bool limit_is_braked(const Governor *g, const Limit *limit)
{
	return g->now < limit->braked_until;
}

/* The least growth that counts. The floor is above the kernel's per-CPU batches of 256 KiB. */
static inline uint64_t limit_step_bytes(const Limit *limit)
{
	return max_u64(MIB, limit->limit_bytes / 1024);
}

/* How far below a line usage must fall before what was stopped at that line goes on. */
static inline uint64_t limit_hysteresis_bytes(const Limit *limit)
{
	return max_u64(2 * limit_step_bytes(limit), limit->limit_bytes / 128);
}

/* What is taken at this rate between a charge and the pause that answers it, on a busy host. */
static inline uint64_t overshoot_bytes(uint64_t rate)
{
	return rate / 10;
}

static inline bool job_is_held_elsewhere(const Job *job, const Limit *limit)
{
	return job->restraint != RESTRAINT_NONE && job->held_for != limit;
}

/* restraint.c */
/* A mask of Enforce: what may be done to it now. */
unsigned job_means(const Governor *g, const Job *job);
/* Whether it is within a size that was granted to it, or the range in which it breathes. */
bool job_is_within_size(const Job *job);
bool job_breathes(const Job *job);
void job_restrain(Governor *g, Job *job, Limit *limit, Restraint restraint);
/* why is added to what the operator is told, who should look if there is one. */
void job_lift(Governor *g, Job *job, const char *why);
/* Tells of something done for the limit's sake, with the figures and then the ending. */
void job_announce(Governor *g, Event event, const char *ending);
void job_set_victim(Governor *g, Job *job, Limit *limit);
void limit_note_progress(Governor *g, Limit *limit);

/* survey.c */
bool limit_has_brake(const Governor *g, const Limit *limit);
void survey_take(Survey *s);
void survey_done(Survey *s);
/* Whether what it holds is within its memory.min or memory.low, as seen from this limit. */
bool job_is_protected(const Job *job, const Limit *limit);

/* order.c */
/* Sorts s->order, and sets each job's slack_bytes and the survey's own. */
void order_allot(Survey *s);

/* loss.c */
/* Whether the job has been restrained for as long as there is any point in. */
bool job_has_waited_enough(const Survey *s, const Job *job);
void loss_resolve(Survey *s);
void loss_choose_victim(Survey *s);

/* watch.c */
void watch_reclaim(Survey *s);
bool watch_brake_is_far(const Survey *s);
void watch_plan(Survey *s);

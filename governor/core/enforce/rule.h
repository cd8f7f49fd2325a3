/*
 * Keeping the jobs that run under a limit within it.
 *
 * A job *owns* what is kept free for it, and *claims* the most that it is expected to need. A limit
 * is *safe* while there is an order in which each job can reach its claim, with the free room and
 * what those before it give back. That is the banker's algorithm, and the rule is:
 *
 *   a job is paused when its next step would make the limit unsafe, or take what another owns.
 *
 * A review of a limit, in review.c, goes through these files in turn:
 *
 *   order.c   takes stock, puts the jobs in order, and works out how much each may take
 *   pause.c   pauses, clamps or resumes each of them
 *   loss.c    when nobody can go on: gives out the room that was kept, parks, requeues or ends
 *   brake.c   sets the brake, and says when to look again
 *
 * restraint.c is under them all, and is where a job's state changes.
 */
#pragma once

#include "core/internal.h"

/*
 * From calculate_high_delay() in the kernel: at a share s over memory.high, a task sleeps for
 * 64 s² seconds for each 256K, and so eight times that for a huge page, but never for more than 2.
 * Up to 1% over, it does not sleep at all.
 */
#define KERNEL_SLEEP_USEC (512 * USEC_PER_SEC)
#define KERNEL_SLEEP_MAX_USEC (2 * USEC_PER_SEC)
#define KERNEL_FREE_PERCENT 1

typedef struct Review {
	Governor *g;
	Limit *limit;
	List order; /* of Job: those that want more, and those that will give theirs back */
	uint64_t usage_bytes; /* swap makes no room here if jobs can be parked */
	uint64_t kept_bytes;  /* what jobs own and do not use */
	uint64_t other_bytes; /* the usage of whatever memgov does not govern */
	uint32_t n_may_end;   /* jobs that are paused, or are worth waiting for */
	bool promised;        /* some of what is kept was asked for */
	bool pending;         /* a job is being parked, fetched back or stopped */
	Job *blamed;
	Job *victim;         /* the same, unless it is exempt */
	bool victim_matters; /* ending it would free enough to be worth it */
} Review;

#define ORDER_FOREACH(job, review) LIST_FOREACH(Job, job, &(review)->order, in_order)

static inline uint64_t limit_step_bytes(const Limit *limit)
{
	return max_u64(STEP_MIN_BYTES, limit->limit_bytes / STEP_DIVISOR);
}

static inline uint64_t limit_look_bytes(const Limit *limit)
{
	return max_u64(limit_step_bytes(limit), limit->limit_bytes / LOOK_DIVISOR);
}

static inline uint64_t limit_left_bytes(const Limit *limit)
{
	return sub_sat(limit->limit_bytes, node_held_bytes(limit->node));
}

/* What is left below the headroom. */
static inline uint64_t review_left_bytes(const Review *r)
{
	return sub_sat(r->limit->limit_bytes, r->usage_bytes + limit_headroom_bytes(r->limit));
}

static inline bool limit_can_swap(const Limit *limit)
{
	return limit->node->sample.parkable_bytes >= limit_headroom_bytes(limit);
}

static inline bool limit_is_stalling(const Limit *limit)
{
	return limit->stall_ppm > limit->node->group->rules.gate.stall_resume_ppm;
}

/* restraint.c */
/* A mask of Enforce: what may be done to it now, for this limit's sake. */
unsigned job_means(const Governor *g, const Job *job, const Limit *limit);
bool job_can_be_victim(const Governor *g, const Job *job, const Limit *limit);
/* Whether there are other jobs inside it, whose memory and promises are their own. */
bool job_holds_others(const Job *job);
/* Whether it is within what it owns, or within its memory.min or memory.low. */
bool job_is_within_size(const Job *job, const Limit *limit);
/* Whether another step is to be expected of it at any moment. */
bool job_is_stepping(const Governor *g, const Job *job);

static inline bool job_steps_freely(const Governor *g, const Job *job)
{
	return !job->restraint && job_is_stepping(g, job);
}

/* Whether it is stepping, growing, or held back from that. */
bool job_wants_more(const Governor *g, const Job *job);
/* Whether it can be expected to end, for a wait that begins at that time. */
bool job_may_end(const Job *job, usec_t when);
/* The same, if that would free anything. */
bool job_is_worth_waiting_for(const Job *job, const Limit *limit, usec_t when);
void job_restrain(Governor *g, Job *job, Limit *limit, Restraint restraint);
/* why is added to what the operator is told, who should look if there is one. */
void job_lift(Governor *g, Job *job, const char *why);
/* Tells of something done for the limit's sake, with the figures and then the ending. */
void job_announce(Governor *g, Event event, const char *ending);
void job_set_victim(Governor *g, Job *job, Limit *limit);

/* order.c */
/* However much room there is, since it decides how many jobs may start together. */
void order_note_untried(Review *r);
/* Fills in the review, each job's claim and slack, and the limit's slack. */
void order_make(Review *r);

/* pause.c */
void pause_judge(Review *r, Job *job);

/* loss.c */
void loss_choose_victim(Review *r);
void loss_resolve(Review *r);
/* Whether anybody else could come to free memory, if this job waited. */
bool loss_can_be_waited_out(const Review *r, const Job *job);

/* brake.c */
bool limit_has_brake(const Governor *g, const Limit *limit);
/* Before the order is made, since a job that sleeps at the brake has not stopped growing. */
void brake_note_usage(Review *r);
void brake_plan(Review *r);

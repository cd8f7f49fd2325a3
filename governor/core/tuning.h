/*
 * Every number that the rule for running jobs depends on. tests/prove shows what a change does.
 * Those of gates and of taking turns are beside their own code, and belong to no guess.
 */
#pragma once

#include "base/macro.h"
#include "base/units.h"

/* A job has reached its size, give or take this part of it: runs of one name differ that much. */
#define MARGIN_DIVISOR 16

/* A job of unknown size claims this much of the room while it grows. Any that needs less is safe.
 */
#define GROWING_CLAIM_PERCENT 66
/* It claims this much of what it has held when it has just stopped, since it may be between stages.
 */
#define STOPPED_CLAIM_PERCENT 150
/* After this many rests it claims no more, or a load that fits would run one at a time. */
#define STOPPED_RESTS 8
/*
 * Typical uses may add up to this much of a limit, and a guarded limit is filling from here on.
 * Fuller than that, jobs spend their time paused behind one another.
 */
#define FILL_PERCENT 80

/* With nothing to go by, this many jobs start at once if they can be paused, and two if not. */
#define STRANGERS 8
/* Nor is more than this kept for one, so that a large host does not begin with four. */
#define GUESS_MAX_BYTES (4 * GIB)

/* A job has stopped growing after this long, which a busy host can keep it off the CPU for. */
#define REST_USEC (250 * USEC_PER_MSEC)
/* Each time that it grows again after all, it has to rest this many times longer. */
#define REST_FACTOR 4

/* The least growth that counts. The floor is above the kernel's per-CPU batches of 256 KiB. */
#define STEP_DIVISOR 1024
#define STEP_MIN_BYTES MIB
/* A limit is looked at each time that this part of it is charged. Closer would cost CPU. */
#define LOOK_DIVISOR 32
/* The brake is at most this many looks ahead: as far as a crowd may get before it is noticed. */
#define BRAKE_LOOKS 4

/* A pause takes this long, most of it for the kernel to move a process into a frozen cgroup. */
#define OVERSHOOT_USEC (30 * USEC_PER_MSEC)
/* What one process takes in that time on small pages, as any may begin to at any moment. */
#define OVERSHOOT_BYTES (16 * MIB)
/* Huge pages come four times as fast, so a job may have this much before it has been looked at. */
#define NEWCOMER_BYTES (4 * OVERSHOOT_BYTES)

/* Jobs are paused this far from the limit. The rest is for the process that would stop one. */
#define HEADROOM_PERCENT 2
#define HEADROOM_MIN_BYTES (4 * STEP_MIN_BYTES)

/* How long it takes for memory that has been freed to show in every figure. */
#define SETTLE_USEC USEC_PER_SEC
/* A paused job is thawed for this long to answer a signal. */
#define VISIT_USEC (2 * SETTLE_USEC)
/* A service that has run for this many times StuckAfter= is not waited for. */
#define AGE_STUCK_AFTERS 10
/* A job that spins on a paused one's lock looks busy too, so no pause outlasts this many MaxPause=.
 */
#define PAUSES_MAX 120
/* A job that may yet have lived is ended for stalling the host only after this long. No suspicion
 * of a job lasts longer either. */
#define STALLED_USEC (10 * USEC_PER_SEC)

static inline uint64_t percent_of(uint64_t bytes, uint64_t percent)
{
	return mul_div(bytes, percent, 100);
}

/* Sizes may add up to 95% of a limit, so this makes typical uses add up to FILL_PERCENT. */
static inline uint64_t typical_to_bytes(uint64_t typical_bytes)
{
	return mul_div(typical_bytes, 95, FILL_PERCENT);
}

static inline uint64_t with_margin(uint64_t bytes)
{
	return bytes + bytes / MARGIN_DIVISOR;
}

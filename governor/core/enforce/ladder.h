/*
 * The ladder of one limit: which of the workloads under it to reclaim from, clamp, pause or kill.
 *
 * Each step of a workload's growth is a request for memory, and a workload is restrained only when
 * such a request is denied. So one that does not grow is never touched. A request is denied when
 * the limit is full, or when granting it would leave those ahead too little room to finish
 * (banker.h).
 *
 * The caller fills in the facts, calls ladder_decide(), and makes the world match the verdicts.
 */
#pragma once

#include "base/list.h"
#include "core/enforce/growth.h"
#include "core/rules.h"

/* How many finished workloads' peaks are kept, to judge their siblings by. */
#define LADDER_PEAKS 32

typedef enum Restraint {
	RESTRAINT_NONE,
	RESTRAINT_CLAMP,
	RESTRAINT_PAUSE,
} Restraint;

typedef enum Denial {
	DENIAL_NONE,
	DENIAL_ROOM, /* the room that is left is kept for others */
	DENIAL_FULL, /* there is none left */
} Denial;

typedef struct ContenderFacts {
	uint64_t usage_bytes;       /* what it cannot give back, swapped out or not */
	uint64_t reclaimable_bytes; /* its cache, and what swap has room for */
	uint64_t ceiling_bytes;     /* the least limit between it and this one */
	uint64_t protected_bytes;   /* up to here it is left alone */
	uint64_t history_bytes;     /* its peak when it last ran, or 0 */
	unsigned allowed;           /* a mask of Enforce: what may be done to it now */
	uint32_t weight;
	usec_t max_pause;
	bool paused_elsewhere; /* for another limit's sake */
} ContenderFacts;

/* A workload, as one limit sees it. */
typedef struct Contender {
	ContenderFacts facts;

	/* Verdicts that stand until they change */
	Restraint restraint;
	Denial denial; /* the one that the restraint answers */
	usec_t restrained_at;
	bool stuck;
	/* Verdicts of the latest decision only */
	uint64_t reclaim_bytes;
	uint64_t clamp_floor_bytes; /* a new clamp is set no lower than this */
	bool kill;
	bool expired; /* let go because of MaxPause= */

	/* The ladder's own */
	uint64_t serial; /* lower is older */
	usec_t added_at;
	usec_t wanting_since; /* its own wait; the limit may have been full for longer */
	Growth growth;
	bool young;   /* it has not come to rest since it started */
	bool counted; /* among the siblings whose size is known */
	bool stepped, growing, active, overdue;
	Denial spared; /* denials up to this one have run out their MaxPause= */
	uint64_t need_bytes, rank;
	int64_t slack_bytes; /* how much it may grow before those ahead run short */
	List in_ladder;
} Contender;

typedef struct LadderFacts {
	uint64_t limit_bytes, throttle_bytes, resume_bytes;
	uint64_t usage_bytes;
	uint64_t current_bytes; /* cache included */
	usec_t stuck_after;
	bool has_bystanders; /* something runs under the limit that is no contender */
} LadderFacts;

/* All zeros is an empty ladder. */
typedef struct Ladder {
	LadderFacts facts;

	/* Decide again once this much has been charged, or this much time has passed. */
	uint64_t budget_bytes;
	usec_t interval;

	/* The ladder's own */
	List contenders;
	Contender **order; /* the active ones, in the order in which they are to finish */
	size_t n_contenders, n_active, n_restrained, capacity;
	uint64_t n_added;
	uint64_t peaks[LADDER_PEAKS];
	size_t n_peaks, n_counted;
	uint64_t stop_bytes, full_bytes, rate, low_bytes;
	int64_t slack_bytes; /* what a newcomer would have */
	bool watching;
	usec_t engaged_at, progress_at, full_since, reclaimed_at;
} Ladder;

/* started: it is new, rather than just new to this ladder. Fails only with -ENOMEM. */
int ladder_add(Ladder *ladder, Contender *contender, bool started, usec_t now);
/* finished: its processes have ended. Returns its peak if that is worth remembering, or 0. */
uint64_t ladder_remove(Ladder *ladder, Contender *contender, bool finished, usec_t now);
/* Every contender must have been removed. */
void ladder_done(Ladder *ladder);

/* False while the limit is so far off that the contenders' facts need not be fresh. */
bool ladder_needs_contenders(const Ladder *ladder);
/* Never allocates. */
void ladder_decide(Ladder *ladder, usec_t now);

/* The least growth that counts. The floor is above the kernel's per-CPU batches of 256 KiB. */
static inline uint64_t ladder_step_bytes(const Ladder *ladder)
{
	return max_u64(MIB, ladder->facts.limit_bytes / 1024);
}

/* From the peaks of a job's runs to the limit that it should have. No I/O. */
#pragma once

#include "base/macro.h"

/* What a run says about the size of its job. */
typedef enum Evidence {
	EVIDENCE_COMPLETE, /* it succeeded */
	EVIDENCE_ONGOING,  /* a day of a service that went on running */
	EVIDENCE_UNKNOWN,  /* nobody could tell how it ended */
	/* The rest were cut short. */
	EVIDENCE_STOPPED, /* after so long that it may be a service that someone stopped */
	EVIDENCE_FAILED,
	EVIDENCE_OOM_KILLED,
	EVIDENCE_LEAKED,
} Evidence;

typedef struct Peak {
	uint64_t bytes;
	Evidence evidence;
} Peak;

/* All zeros is empty. */
typedef struct Peaks {
	Peak *latest; /* newest first */
	size_t count, n_complete;
	uint64_t needed_bytes; /* the largest of any run that was not cut short, however old */
} Peaks;

/* Add the newest first. */
int peaks_add(Peaks *peaks, Peak peak);
void peaks_clear(Peaks *peaks);

typedef struct Advice {
	uint64_t median_bytes;
	uint64_t top_bytes;    /* of the latest runs, however they ended */
	uint64_t needed_bytes; /* the peak that the advice rests on */
	uint64_t growth_bytes; /* from one run to the next, or 0 if there is no clear trend */
	uint64_t limit_bytes;  /* 0: no run has shown the job's size */
	uint64_t heap_bytes;   /* for a runtime that would size its heap from the limit; or 0 */
	bool starved;          /* a run was killed a little above what any other has needed */
	bool ran_away;         /* one was cut short far above that */
	bool leaks;
	const char *confidence; /* "low", "medium" or "high"; NULL with no limit */
} Advice;

/* room_bytes is the most that the job could be given. */
Advice advise(const Peaks *peaks, uint64_t room_bytes, bool sizes_its_heap);

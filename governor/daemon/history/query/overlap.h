/*
 * What holding jobs back has spared a limit, as an estimate: every job is taken to start when it
 * asked, never to pause, and to use its peak from start to end. No I/O.
 */
#pragma once

#include "base/macro.h"
#include "base/units.h"

/* Only this many of the latest runs are looked at. */
#define OVERLAP_RUNS_MAX 50000

typedef struct Edge Edge;

/* One limit's. All zeros is empty. */
typedef struct Overlap {
	Edge *edges;
	size_t n_edges, capacity;
	uint64_t n_held;
} Overlap;

typedef struct UnheldRun {
	usec_t start, duration;
	uint64_t peak_bytes;
	uint64_t limit_bytes; /* as it was then */
	bool held;
} UnheldRun;

typedef struct Overruns {
	uint64_t n_overruns; /* separate times over the limit, with a job that was held */
	uint64_t peak_bytes; /* the most that would have been wanted at such a time */
} Overruns;

int overlap_add(Overlap *overlap, const UnheldRun *run);
Overruns overlap_estimate(Overlap *overlap);
void overlap_clear(Overlap *overlap);

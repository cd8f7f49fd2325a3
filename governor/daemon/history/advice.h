/* From the peaks of a job's runs to the limit that it should have. No I/O. */
#pragma once

#include "base/macro.h"

/* Only this many of the latest runs are looked at. */
#define ADVICE_RUNS_MAX 150

typedef struct Peak {
	uint64_t bytes;
	bool killed; /* for want of memory, so it would have gone higher */
} Peak;

typedef struct Advice {
	uint64_t median_bytes, top_bytes;
	uint64_t growth_bytes; /* from one run to the next, or 0 if there is no clear trend */
	uint64_t limit_bytes;
	bool starved;           /* no run has yet got past the point at which one was killed */
	const char *confidence; /* "low", "medium" or "high" */
} Advice;

/* peaks are newest first, and there is at least one. */
Advice advise(const Peak *peaks, size_t count);

/*
 * One job's net growth, counted in steps. A step is a rise of some size above the job's own
 * high-water mark, so slow and fast growth look alike, and jitter looks like none. A breath is a
 * fall from that mark: a service takes one for each request, and a leak never does.
 */
#pragma once

#include <stdbool.h>

#include "base/units.h"

/* A shorter sleep may be a part of growing. */
#define GROWTH_NAP_USEC (80 * USEC_PER_MSEC)

/* All zeros: the first reading is where it starts from. */
typedef struct Growth {
	uint64_t mark_bytes; /* where the next step is measured from */
	uint64_t base_bytes; /* the least it has held */
	uint64_t rate;       /* bytes a second over the latest step */
	usec_t pace;         /* about how long a step takes */
	usec_t grew_at;      /* 0: not since it was first seen */
	usec_t marked_at;
	uint64_t top_bytes; /* the most that it has lately come back down from */
	usec_t top_at, breathed_at;
	uint32_t n_breaths;
	bool asleep; /* it has been seen so since its latest step */
} Growth;

/* For a job that starts now, from nothing. */
void growth_start(Growth *growth, usec_t now);
/* Returns whether this reading is a step. */
bool growth_observe(Growth *growth, uint64_t bytes, uint64_t step_bytes, usec_t now);
/* Time spent restrained says nothing of its pace. */
void growth_resume(Growth *growth, usec_t now);

/* Whether the next step is not yet overdue. */
bool growth_is_under_way(const Growth *growth, usec_t now);
/* The top of the range in which it breathes, or 0 if it does not. */
uint64_t growth_usual_bytes(const Growth *growth);

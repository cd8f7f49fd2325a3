/*
 * One workload's net growth, counted in steps. A step is a rise of some size above the workload's
 * own high-water mark, so slow and fast growth look alike, and jitter looks like none.
 */
#pragma once

#include <stdbool.h>

#include "base/units.h"

typedef struct Growth {
	uint64_t mark_bytes; /* where the next step is measured from */
	uint64_t base_bytes; /* the least it has held */
	uint64_t peak_bytes;
	uint64_t rate;  /* bytes a second over the latest step */
	usec_t pace;    /* how long that step took */
	usec_t grew_at; /* 0: not since it was first seen */
	usec_t marked_at;
} Growth;

/* Measures from here on, and forgets the rate. */
void growth_rebase(Growth *growth, uint64_t bytes, usec_t now);
/* Returns whether this reading is a step. The mark follows a fall of at least fall_bytes. */
bool growth_observe(Growth *growth, uint64_t bytes, uint64_t step_bytes, uint64_t fall_bytes,
		    usec_t now);
/* Time spent restrained says nothing of its pace. */
void growth_resume(Growth *growth, usec_t now);

bool growth_is_within(const Growth *growth, usec_t span, usec_t now);
/* Whether the next step is not yet overdue. */
bool growth_is_under_way(const Growth *growth, usec_t now);

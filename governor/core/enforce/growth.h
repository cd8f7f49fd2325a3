/*
 * One job's growth. It takes a step when it rises by some amount, and it grows when a step takes it
 * past the most that it has lately held. What it frees in between says nothing about it.
 */
#pragma once

#include <stdbool.h>

#include "base/units.h"

typedef struct Growth {
	uint64_t low_bytes;         /* where its next step is measured from */
	uint64_t step_bytes;        /* the size of its latest */
	uint64_t overshoot_bytes;   /* in OVERSHOOT_USEC, at its best pace since it last rested */
	uint64_t high_bytes;        /* the most that it has lately held, to within a step */
	uint64_t base_bytes;        /* the same, before it began to grow */
	usec_t stepped_at, grew_at; /* less the time for which it was held back */
	usec_t rose_at;             /* when it really last grew */
	usec_t rest_usec;           /* after this long it has stopped growing */
	bool rested;                /* and has grown again since */
	/* The most in this span of time, and in the one before. */
	uint64_t span_bytes, earlier_span_bytes;
	usec_t span_at;
} Growth;

/* A job that starts with nothing is growing. One that is found with some is not. */
void growth_start(Growth *growth, uint64_t bytes, usec_t rest_usec, usec_t now);
/* "Lately" is between one and two spans. */
void growth_observe(Growth *growth, uint64_t bytes, uint64_t step_bytes, usec_t span, usec_t now);
/* Part of the job has been ended. It goes on from what it holds now, of which this much is new. */
void growth_rebase(Growth *growth, uint64_t bytes, uint64_t grown_bytes);
/* The job was kept from growing for this long, which therefore is no rest. */
void growth_excuse(Growth *growth, usec_t duration);
bool growth_is_under_way(const Growth *growth, usec_t now);

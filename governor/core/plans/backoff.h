/* How long one cgroup is left alone after an action on it has failed. */
#pragma once

#include <stdbool.h>

#include "base/units.h"

#define BACKOFF_FIRST_USEC USEC_PER_SEC
#define BACKOFF_MAX_USEC (300 * USEC_PER_SEC)

/* The most failed actions that are tried again in one cycle. */
#define RETRY_BATCH_MAX 64

/* All zeros: nothing has failed. */
typedef struct Backoff {
	usec_t delay, until;
} Backoff;

/* Doubles the delay, or makes it the longest for -ENOMEM. Jitter takes up to a quarter off. */
void backoff_fail(Backoff *backoff, int error, uint64_t *random_state, usec_t now);

static inline bool backoff_allows(const Backoff *backoff, usec_t now)
{
	return now >= backoff->until;
}

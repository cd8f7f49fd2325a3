/* The one clock. The core never reads it: callers pass the time in. */
#pragma once

#include <time.h>

#include "base/units.h"

static inline usec_t clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (usec_t)now.tv_sec * USEC_PER_SEC + (usec_t)now.tv_nsec / 1000;
}

static inline struct timespec timespec_from_usec(usec_t usec)
{
	return (struct timespec){ (time_t)(usec / USEC_PER_SEC),
				  (long)(usec % USEC_PER_SEC * 1000) };
}

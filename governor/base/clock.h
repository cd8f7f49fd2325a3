/* The clocks. The core never reads them: callers pass the time in. */
#pragma once

#include <poll.h>
#include <time.h>

#include "base/macro.h"
#include "base/units.h"

static inline usec_t usec_from_timespec(struct timespec time)
{
	return (usec_t)time.tv_sec * USEC_PER_SEC + (usec_t)time.tv_nsec / 1000;
}

static inline usec_t clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return usec_from_timespec(now);
}

/* For what outlives the boot, or is shown as a date. */
static inline usec_t wall_clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return usec_from_timespec(now);
}

/* The calling thread's own, which stands still while it is preempted. */
static inline usec_t cpu_clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return usec_from_timespec(now);
}

/* Of a point in the past on the monotonic clock. */
static inline usec_t wall_clock_at(usec_t time)
{
	return sub_sat(wall_clock_now(), sub_sat(clock_now(), time));
}

static inline struct timespec timespec_from_usec(usec_t usec)
{
	return (struct timespec){ (time_t)(usec / USEC_PER_SEC),
				  (long)(usec % USEC_PER_SEC * 1000) };
}

/* poll(), up to a point in time or USEC_INFINITY. */
static inline int poll_until(struct pollfd *fds, nfds_t count, usec_t deadline)
{
	struct timespec left = timespec_from_usec(sub_sat(deadline, clock_now()));

	return ppoll(fds, count, deadline == USEC_INFINITY ? NULL : &left, NULL);
}

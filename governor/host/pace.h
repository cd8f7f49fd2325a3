/*
 * Slows down one thread that is inside a system call, where the freezer cannot reach it.
 *
 * It is for the threads of a frozen cgroup, which stop as they leave the kernel. So no program runs
 * an instruction of its own at such a pace, or can see that it had one. A thread is never stopped
 * altogether, since it may hold a lock that others need.
 */
#pragma once

#include <sys/types.h>

typedef enum Pace {
	PACE_OWN,
	PACE_SLOW,  /* a millisecond in every hundred */
	PACE_CRAWL, /* a millisecond in two seconds */
} Pace;

/*
 * Needs no record to be undone. It leaves alone a thread that has a real-time policy of its own,
 * and one that may not use every CPU, for which the kernel refuses.
 */
void thread_set_pace(pid_t thread, Pace pace);

/*
 * Slows down one thread that is inside a system call, where the freezer cannot reach it.
 *
 * It is for the threads of a frozen cgroup, which stop as they leave the kernel. So no program runs
 * an instruction of its own at such a pace, or can see that it had one. A thread is never stopped
 * altogether, since it may hold a lock that others need.
 */
#pragma once

#include <sys/types.h>

/*
 * To a millisecond in two seconds. A fork() that it has begun would fail, so the caller must know
 * that it is in some other call. It leaves alone a thread that has a real-time policy of its own,
 * and one that may not use every CPU, for which the kernel refuses.
 */
void thread_slow_down(pid_t thread);
/* Needs no record, and does nothing to a thread that was not slowed. */
void thread_restore_pace(pid_t thread);

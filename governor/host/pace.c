/*
 * SCHED_DEADLINE is the kernel's only cap on the CPU time of one thread. cpu.max would need a
 * controller that is not ours to enable, and memory.high would slow the whole cgroup.
 *
 * A thread that has used its time runs on to the next tick, and then waits until it has earned
 * that.
 */
#include "host/pace.h"

#include <linux/sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The thread's own policy is added to this, so that any later daemon can give it back. */
#define RUNTIME_NSEC UINT64_C(1000000)
#define OWN_POLICY UINT64_C(7)
#define OWN_RESET_ON_FORK UINT64_C(8)

/* A little short of round, which tells it from a program's own. */
#define PERIOD_NSEC UINT64_C(1999999993)

/* The first version of struct sched_attr, whose header clashes with the C library's. */
typedef struct Scheduling {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t runtime_nsec, deadline_nsec, period_nsec;
} Scheduling;

static bool read_scheduling(pid_t thread, Scheduling *ret)
{
	return syscall(__NR_sched_getattr, thread, ret, sizeof(*ret), 0) == 0;
}

static bool is_time_sharing(uint32_t policy)
{
	return policy == SCHED_NORMAL || policy == SCHED_BATCH || policy == SCHED_IDLE;
}

void thread_slow_down(pid_t thread)
{
	/* With the flag, no child inherits this. */
	Scheduling now = { 0 }, wanted = { .size = sizeof(wanted),
					   .policy = SCHED_DEADLINE,
					   .flags = SCHED_FLAG_RESET_ON_FORK,
					   .deadline_nsec = PERIOD_NSEC,
					   .period_nsec = PERIOD_NSEC };

	if (!read_scheduling(thread, &now) || !is_time_sharing(now.policy))
		return;
	wanted.runtime_nsec = RUNTIME_NSEC + now.policy +
			      (now.flags & SCHED_FLAG_RESET_ON_FORK ? OWN_RESET_ON_FORK : 0);
	syscall(__NR_sched_setattr, thread, &wanted, 0);
}

void thread_restore_pace(pid_t thread)
{
	Scheduling now = { 0 };
	uint64_t own;

	if (!read_scheduling(thread, &now) || now.policy != SCHED_DEADLINE ||
	    now.period_nsec != PERIOD_NSEC)
		return;
	own = now.runtime_nsec - RUNTIME_NSEC;
	if (!is_time_sharing(own & OWN_POLICY))
		return;
	/* Unlike sched_setattr(), this call keeps the thread's nice value. */
	syscall(__NR_sched_setscheduler, thread,
		(int)(own & OWN_POLICY) | (own & OWN_RESET_ON_FORK ? SCHED_RESET_ON_FORK : 0),
		&(int){ 0 });
}

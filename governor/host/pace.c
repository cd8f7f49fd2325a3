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

/* A little short of round, which tells them from a program's own. */
static const uint64_t periods_nsec[] = { [PACE_SLOW] = 99999993, [PACE_CRAWL] = 1999999993 };

/* The first version of struct sched_attr, whose header clashes with the C library's. */
typedef struct Scheduling {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t runtime_nsec, deadline_nsec, period_nsec;
} Scheduling;

static Pace pace_of(const Scheduling *now)
{
	for (Pace pace = PACE_SLOW; pace <= PACE_CRAWL; pace++)
		if (now->policy == SCHED_DEADLINE && now->period_nsec == periods_nsec[pace])
			return pace;
	return PACE_OWN;
}

static uint64_t own_policy(const Scheduling *now)
{
	if (pace_of(now) != PACE_OWN)
		return now->runtime_nsec - RUNTIME_NSEC;
	return now->policy | (now->flags & SCHED_FLAG_RESET_ON_FORK ? OWN_RESET_ON_FORK : 0);
}

static bool is_time_sharing(uint64_t own)
{
	uint64_t policy = own & ~OWN_RESET_ON_FORK;

	return policy == SCHED_NORMAL || policy == SCHED_BATCH || policy == SCHED_IDLE;
}

/* Unlike sched_setattr(), this call keeps the thread's nice value. */
static void give_back(pid_t thread, uint64_t own)
{
	int policy = (int)(own & OWN_POLICY) | (own & OWN_RESET_ON_FORK ? SCHED_RESET_ON_FORK : 0);

	syscall(__NR_sched_setscheduler, thread, policy, &(int){ 0 });
}

static void slow_down(pid_t thread, uint64_t own, Pace pace)
{
	/* Without the flag, a fork() that it is in would fail. */
	Scheduling wanted = { .size = sizeof(wanted),
			      .policy = SCHED_DEADLINE,
			      .flags = SCHED_FLAG_RESET_ON_FORK,
			      .runtime_nsec = RUNTIME_NSEC + own,
			      .deadline_nsec = periods_nsec[pace],
			      .period_nsec = periods_nsec[pace] };

	syscall(__NR_sched_setattr, thread, &wanted, 0);
}

void thread_set_pace(pid_t thread, Pace pace)
{
	Scheduling now = { 0 };

	if (syscall(__NR_sched_getattr, thread, &now, sizeof(now), 0) < 0 ||
	    pace_of(&now) == pace || !is_time_sharing(own_policy(&now)))
		return;
	if (pace == PACE_OWN)
		give_back(thread, own_policy(&now));
	else
		slow_down(thread, own_policy(&now), pace);
}

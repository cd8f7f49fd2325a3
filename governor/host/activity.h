/* What a job's processes are doing, from files that can be read without waiting for them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/units.h"

typedef struct Activity {
	uint64_t least_bytes; /* anonymous memory that they surely hold, however much they share */
	usec_t cpu_usec;      /* theirs, and that of the children they have collected */
} Activity;

/* Of a process and its descendants. */
Activity family_read_activity(pid_t top);
int cgroup_read_cpu(int dir_fd, usec_t *ret);

/*
 * Whether all its threads wait for something other than the CPU, a disk or memory. Each thread that
 * is looked at takes one from *budget, and the answer is no once that is spent.
 */
bool process_is_asleep(pid_t pid, unsigned *budget);

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))
/* A mask of SIGNAL_BIT. */
uint64_t process_pending_signals(pid_t pid);

/* Our number for the caller's descendant that the caller knows as pid, or -ESRCH. */
pid_t process_find_descendant(pid_t caller, pid_t pid);
/* The same, for a process of this very cgroup. */
pid_t process_find_in_cgroup(pid_t caller, int dir_fd, pid_t pid);

/* Its oom_score_adj, which is from -1000 to 1000. */
int process_read_oom_score(pid_t pid, int *ret);
int process_write_oom_score(pid_t pid, int score);

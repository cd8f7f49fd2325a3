/* What a job's processes are doing, from files that can be read without waiting for them. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/units.h"

typedef struct Activity {
	uint64_t least_bytes;  /* what they surely hold, however much they share */
	uint64_t shared_bytes; /* the part of that which is shared memory */
	usec_t cpu_usec;       /* theirs, and that of the children they have collected */
	bool stalled;          /* one of them waits for a disk, a lock or memory.high */
} Activity;

/* Of a process and its descendants. */
Activity family_read_activity(pid_t top);
int cgroup_read_cpu(int dir_fd, usec_t *ret);
/* What it has in tmpfs that no process has mapped, or somewhat less. */
uint64_t cgroup_read_tmpfs_files(int dir_fd);

/*
 * Whether all its threads wait for something other than the CPU, a disk or memory. Each thread that
 * is looked at takes one from *budget, and the answer is no once that is spent.
 */
bool process_is_asleep(pid_t pid, unsigned *budget);
/*
 * Whether a thread of it waits for a disk, a lock or memory.high. It may then keep its mmap lock
 * for seconds, and whoever reads its cmdline or smaps waits as long.
 */
bool process_is_stalled(pid_t pid);
/* Whether no thread of it can be in fallocate(). One that is running shows no call, so it can. */
bool process_is_outside_fallocate(pid_t pid, unsigned *budget);

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))
/* The last two are how LXC and podman stop a container that runs an init system. */
#define STOP_SIGNALS                                                                               \
	(SIGNAL_BIT(SIGTERM) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGABRT) |    \
	 SIGNAL_BIT(SIGPWR) | SIGNAL_BIT(SIGRTMIN + 3))

/* Pending signals, as masks of SIGNAL_BIT. */
typedef struct PendingSignals {
	uint64_t ready;   /* it gets these as soon as it runs */
	uint64_t blocked; /* it may read these, as from a signalfd, or leave them for ever */
} PendingSignals;

void process_add_pending_signals(pid_t pid, PendingSignals *signals);

/* Whether the user could signal it: it is theirs, or in a user namespace where they are root. */
bool process_belongs_to(pid_t pid, uid_t user);
/* In how many PID namespaces it has a number, from ours inwards. */
size_t process_namespace_depth(pid_t pid);

/* Our number for the caller's descendant that the caller knows as pid, or -ESRCH. */
pid_t process_find_descendant(pid_t caller, pid_t pid);
/* The same, for a process of this very cgroup. */
pid_t process_find_in_cgroup(pid_t caller, int dir_fd, pid_t pid);

/* Its oom_score_adj, which is from -1000 to 1000. */
int process_read_oom_score(pid_t pid, int *ret);
int process_write_oom_score(pid_t pid, int score);

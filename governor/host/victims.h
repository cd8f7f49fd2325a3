/*
 * OOM kills: each victim through BPF, which can also choose one and reports containers' exits too,
 * and without it a cgroup's counters.
 */
#pragma once

#include <sys/types.h>

#include "base/macro.h"
#include "bpf/victims.h"

typedef struct Target Target;
typedef struct Victim Victim;
typedef struct VictimWatch VictimWatch;

typedef void (*VictimHandler)(const Victim *victim, void *userdata);

/* root_id is the cgroup whose id stands for the host's memory. */
int victim_watch_new(uint64_t root_id, VictimHandler handler, void *userdata, VictimWatch **ret);
void victim_watch_free(VictimWatch *watch);
DEFINE_CLEANUP(VictimWatch *, victim_watch_free)

/* Readable when victim_watch_process() has something to hand over. */
int victim_watch_fd(const VictimWatch *watch);
void victim_watch_process(VictimWatch *watch);

/*
 * From now on, ends a process of the target that asks for memory when this limit has none. A limit
 * has one target. -EOPNOTSUPP in a PID namespace, whose numbers BPF would take for the host's.
 */
int victim_watch_arm(VictimWatch *watch, uint64_t limit_id, const Target *target);
/* Leaves alone a target that is another job's. */
void victim_watch_disarm(VictimWatch *watch, uint64_t limit_id, uint64_t job_id);
/* The anonymous memory within which a process is spared. With 0 it is ended whatever it holds. */
int victim_watch_allow(VictimWatch *watch, uint64_t job_id, pid_t pid, uint64_t bytes);
void victim_watch_forget(VictimWatch *watch, uint64_t job_id, pid_t pid);

typedef struct OomCounts {
	uint64_t kills;    /* in the cgroup and below it, removed cgroups included */
	uint64_t ooms;     /* times that a limit there ran out, likewise */
	uint64_t own_ooms; /* times that its own did */
} OomCounts;

int oom_counts_read(int dir_fd, OomCounts *ret);

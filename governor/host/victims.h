/* The kernel's OOM kills: each victim through BPF (which reports containers' exits too), and
 * without it a cgroup's counters. */
#pragma once

#include "base/macro.h"
#include "bpf/victims.h"

typedef struct Victim Victim;
typedef struct VictimWatch VictimWatch;

typedef void (*VictimHandler)(const Victim *victim, void *userdata);

int victim_watch_new(VictimHandler handler, void *userdata, VictimWatch **ret);
void victim_watch_free(VictimWatch *watch);
DEFINE_CLEANUP(VictimWatch *, victim_watch_free)

/* Readable when victim_watch_process() has something to hand over. */
int victim_watch_fd(const VictimWatch *watch);
void victim_watch_process(VictimWatch *watch);

typedef struct OomCounts {
	uint64_t kills;    /* in the cgroup and below it, removed cgroups included */
	uint64_t ooms;     /* times that a limit there ran out, likewise */
	uint64_t own_ooms; /* times that its own did */
} OomCounts;

int oom_counts_read(int dir_fd, OomCounts *ret);

/* What a tree of processes really uses: anonymous and shared memory, each page counted once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct Footprint {
	uint64_t bytes;
	uint64_t largest_bytes; /* of one process */
	uint64_t mapped_bytes;  /* the most file pages that one process has in its resident set */
	unsigned n_processes;
} Footprint;

/* Processes that go while it looks are left out. */
Footprint footprint_measure(pid_t root, bool count_root);

/* How many processes of the caller's cgroup, or else of the host, the OOM killer has ended. */
uint64_t own_oom_kills(void);

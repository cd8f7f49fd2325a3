/* Finds OOM kills from the cgroups' counters, for a daemon without BPF. */
#pragma once

#include "daemon/sense/tree.h"

/* What counters can tell of a kill. They do not name the process. */
typedef struct CountedKill {
	const Node *node;      /* the victim's cgroup, or the parent of that if it is gone */
	const char *gone_path; /* then its path, if that is known; or NULL */
	const Node *limit;     /* whose limit was hit; NULL if that of the cgroup that is gone */
	uint64_t gone_max_bytes;
	uint64_t count;
} CountedKill;

typedef struct KillCounts {
	Manager *manager;
	void (*handler)(const CountedKill *kill, void *userdata);
	void *userdata;

	Map by_cgroup; /* only those that have had a kill, or have run out of memory */
	bool silent;

	/* The latest cgroups to go, since a victim's may go before it is read. */
	struct Gone {
		char *path;
		uint64_t parent_id, max_bytes;
		usec_t time;
	} gone[8];
	size_t n_gone;
} KillCounts;

/* Takes the kills so far as told. */
void kill_counts_start(KillCounts *counts);
/* Calls the handler for each kill that is new. Reads no cgroup if the host has had none. */
void kill_counts_check(KillCounts *counts);
void kill_counts_event(KillCounts *counts, const Event *event);
void kill_counts_clear(KillCounts *counts);

/* Running totals of what the daemon decided and did, which the model itself does not keep. */
#pragma once

#include "daemon/feature.h"

/* Kinds of action past this many are not counted. */
#define ACTION_KINDS_MAX 24
#define WAIT_BUCKETS 10

extern const usec_t wait_bucket_bounds[WAIT_BUCKETS];

typedef struct ActionCount {
	uint64_t done, observed;
} ActionCount;

/* Made when there is first something to count, and freed with the cgroup. */
typedef struct CgroupCounters {
	uint64_t closings, heap_closings;
	uint64_t grants;
	usec_t waited;
	ActionCount *actions; /* NULL, or one for each of Counters.kinds */
} CgroupCounters;

typedef struct PoolCounters {
	char name[RULES_NAME_MAX + 1];
	uint64_t buckets[WAIT_BUCKETS]; /* not cumulative */
	uint64_t grants, abandoned;
	usec_t waited;
	List in_counters;
} PoolCounters;

typedef struct Counters {
	Map cgroups; /* of CgroupCounters, by id */
	List pools;
	const char *kinds[ACTION_KINDS_MAX];
	ActionCount actions[ACTION_KINDS_MAX];
	size_t n_kinds;
} Counters;

void counters_init(Counters *counters);
void counters_clear(Counters *counters);

void counters_event(Counters *counters, const Event *event);
void counters_action(Counters *counters, const char *kind, const Node *node, bool observed);
/* Forgets the pools that the model no longer has. */
void counters_prune(Counters *counters, const Governor *g);

/* Never NULL: all zeros if nothing has been counted. */
const CgroupCounters *counters_of_cgroup(const Counters *counters, const Node *node);
const PoolCounters *counters_of_pool(const Counters *counters, const Pool *pool);

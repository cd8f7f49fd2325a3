/* The core in simulated time, with cgroups whose memory the test sets. */
#pragma once

#include "core/explain.h"
#include "core/governor.h"
#include "policy/policy.h"
#include "tests/unit/testing.h"

#define SECONDS(n) ((usec_t)((n)*USEC_PER_SEC))
#define HOST_BYTES (64 * GIB)

#define assert_mib(bytes, mib) assert_int_equal((int64_t)(bytes) / (int64_t)MIB, mib)
/* Runs the body once for each of count variants. */
#define WAYS(way, count) for (int(way) = 0; (way) < (count); (way)++)

/* A node's userdata. */
typedef struct SimCgroup {
	uint64_t own_bytes, limit_bytes, swappable_bytes, protected_bytes;
	uint64_t cache_bytes, zram_bytes, swapped_out_bytes, oom_kills;
	usec_t stall_usec;
	uint32_t stall_ppm;
	bool unreadable, soft;
} SimCgroup;

typedef struct World {
	Governor *g;
	Policy *policy;
	usec_t now;
	uint64_t last_id;
	unsigned events[EVENT_NODE_REMOVED + 1];
	char grants[1024]; /* the names of the requests granted, for as many as fit */
	EventHandler also;
	void *userdata;
} World;

/* Every child of the root is a group, besides what the policy says. */
World *world_new(const char *policy);
void world_free(World *w);
void world_on_event(const Event *event, void *userdata);
DEFINE_CLEANUP(World *, world_free)
#define WORLD(w, policy) _cleanup_(world_freep) World *(w) = world_new(policy)

/* -EINVAL if the policy is not valid. */
int world_set_policy(World *w, const char *text);

/*
 * Puts a new core in place of the old, by way of what a daemon leaves to the next. Waiters ask
 * again in the order that the seed gives. Every Node and Job is a new one, with the same id and
 * userdata.
 */
void world_restart(World *w, uint64_t seed);

/* Finds the cgroup, or makes it and its ancestors. */
Node *world_cgroup(World *w, const char *path);
Node *world_limit(World *w, const char *path, uint64_t limit_bytes);
static inline SimCgroup *sim(const Node *node)
{
	return node->userdata;
}
uint64_t world_usage(const Node *node);
/* Sets what the cgroup itself uses, and samples it and what is above it. */
void world_use(World *w, Node *node, uint64_t bytes);
void world_sample(World *w, Node *node);
void world_dispatch(World *w);
/* Lets time pass, taking the samples that the core asks for. */
void world_advance(World *w, usec_t duration);

/* The pool is parser unless the spec names one. */
Job *world_job(World *w, JobSpec spec);
#define REQUEST(w, ...) world_job(w, (JobSpec){ __VA_ARGS__ })
#define STATED(size) .sizing = SIZING_STATED, .bytes = (size)
/* "Ax1 Bx1": group, lane and number. */
void world_ask(World *w, const char *names);
Job *world_find_id(const World *w, uint64_t id);
Job *world_find(const World *w, const char *name);
void world_end(World *w, Job *job);
/* Releases holders in the order granted, until none is left. */
void world_run_out(World *w);

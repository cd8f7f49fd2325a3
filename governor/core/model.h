/*
 * What the core knows. Everyone may read these structures; only the core writes them, except for
 * each userdata, which belongs to the caller.
 */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "core/rules.h"

typedef struct Governor Governor;
typedef struct Node Node;
typedef struct Limit Limit;
typedef struct Group Group;
typedef struct Pool Pool;
typedef struct Request Request;
typedef struct Participant Participant;

/* One reading of a cgroup, or of the host for the root. */
typedef struct Sample {
	uint64_t limit_bytes;     /* BYTES_UNLIMITED if it has none */
	uint64_t usage_bytes;     /* what reclaim cannot take back */
	uint64_t current_bytes;   /* everything charged, cache included */
	uint64_t swappable_bytes; /* the part of usage that swap has room for */
	uint64_t protected_bytes; /* the larger of its own memory.min and memory.low */
	usec_t stall_usec;        /* running total of time with some task stalled on memory */
	uint64_t oom_kills;       /* running total */
} Sample;

typedef enum LimitKind {
	LIMIT_HOST,
	LIMIT_CGROUP,
	LIMIT_HEAP,
} LimitKind;

typedef enum GateCause {
	GATE_CAUSE_USAGE,
	GATE_CAUSE_STALL,
} GateCause;

typedef struct Gate {
	bool closed;
	bool stuck;
	GateCause cause; /* while closed */
	usec_t changed_at;
} Gate;

struct Limit {
	uint64_t id; /* the cgroup's id; for a heap, a number of the caller's choosing */
	LimitKind kind;
	Node *node;
	uint64_t limit_bytes;
	uint64_t usage_bytes; /* after CountSwap= */
	uint64_t throttle_bytes, resume_bytes;
	uint64_t unused_bytes; /* reserved below this limit and not yet used */
	uint32_t stall_ppm;
	Gate gate;
	List in_governor;
	List in_node; /* heaps only */
	void *userdata;
};

/* A cgroup. Every cgroup on the host has one. */
struct Node {
	uint64_t id;
	char *path; /* absolute, and printable (see base/text.h) */
	Node *parent;
	List children, in_parent;

	Group *group; /* the group it belongs to; never NULL. group->node is this or an ancestor. */
	Limit *limit; /* NULL unless it has a limit that is judged */
	List heaps;   /* of Limit: reported from this very cgroup, and holding only it */

	Sample sample;
	usec_t sampled_at; /* 0: never */
	bool sample_failed;
	bool populated;
	bool held; /* workloads here see a closed gate */
	void *userdata;
};

struct Group {
	Node *node;
	GroupRules rules;
	uint32_t n_granted, n_waiting;
	uint64_t reserved_bytes;
	bool cordoned;
	uint64_t barrier; /* the newest, or 0 */
	List participants;
	List in_governor;
};

struct Pool {
	char name[RULES_NAME_MAX + 1];
	uint32_t max, per_lane;
	uint64_t reserve_bytes;
	uint32_t n_granted, n_waiting;
	List in_governor;
};

typedef enum Sizing {
	SIZING_POOL,    /* the pool's Reserve= */
	SIZING_STATED,  /* the caller gave it */
	SIZING_LEARNED, /* from earlier runs of this job, or a cautious guess if there are none */
} Sizing;

/* A request for a permit and, once granted, the permit. */
struct Request {
	uint64_t id;
	Node *node;
	Pool *pool;
	const char *lane; /* NULL: none */
	const char *name; /* NULL: none */
	Sizing sizing;
	uint64_t bytes;                  /* what it reserves */
	uint64_t used_bytes, peak_bytes; /* as its holder reports */
	bool catch_up;
	bool granted;
	Request *outer; /* the permit it runs inside, or NULL */
	bool borrowed;  /* granted on the strength of outer, and counted nowhere */
	usec_t arrived_at, granted_at;
	List in_governor;
	void *userdata;
};

/* A workload that buffers work, and so has a say in whether its group is drained. */
struct Participant {
	uint64_t id;
	Node *node;
	const char *name;
	List in_group;
	void *userdata;
};

struct Governor {
	const Rules *rules;
	bool bypass;
	usec_t now; /* of the latest call */
	Node *root;
	Map nodes;     /* by id */
	List limits;   /* of Limit */
	List groups;   /* of Group */
	List pools;    /* of Pool */
	List requests; /* of Request, oldest first */
};

/*
 * What the core knows. Everyone may read these structures; only the core writes them, except for
 * each userdata, which belongs to the caller. Members after a line of "Private" are its workings.
 */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "core/enforce/growth.h"
#include "core/plans/backoff.h"
#include "core/rules.h"

typedef struct Governor Governor;
typedef struct Node Node;
typedef struct Limit Limit;
typedef struct Group Group;
typedef struct Pool Pool;
typedef struct Job Job;
typedef struct Participant Participant;
typedef struct Event Event;

/* One reading of a cgroup, or of the host for the root. */
typedef struct Sample {
	uint64_t limit_bytes;     /* BYTES_UNLIMITED if it has none */
	uint64_t usage_bytes;     /* what reclaim cannot take back */
	uint64_t current_bytes;   /* everything charged, cache included */
	uint64_t swappable_bytes; /* the part of usage that swap has room for */
	uint64_t reread_bytes;    /* the part of usage that is cache, read again and again */
	uint64_t parkable_bytes;  /* the same, with swap that is itself in memory, as zram is */
	uint64_t swapped_bytes;   /* the part of usage that has been written to swap already */
	uint64_t protected_bytes; /* the larger of its own memory.min and memory.low */
	usec_t stall_usec;        /* running total of the stall that this limit causes */
	uint64_t oom_kills;       /* running total */
	bool soft;                /* the limit is a memory.high, at which the kernel kills nobody */
	bool brakeless;           /* a brake that is asked for here will not be applied */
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

	/* Private */
	uint64_t lowest_bytes; /* usage when it last made progress */
	usec_t progress_at;
	usec_t trimmed_at;    /* 0: never */
	usec_t stalled_since; /* 0 unless stall is past StallThrottleAt= */
} Gate;

/* A waiter that this many younger jobs have passed is passed no more. */
#define PASSES_MAX 8

/* What the jobs that have lately ended under a limit were like. See estimate.c. */
typedef struct Lately {
	uint64_t typical_bytes;
	usec_t longest_usec;
	uint32_t count;
	usec_t ended_at;
	bool kept_to_size; /* the last that stated one */
} Lately;

/*
 * What a limit has in use besides what its holders report. Their reports can add up to more than
 * its usage, so these are offset by BYTES_MAX, and only their differences mean anything.
 */
typedef struct Baseline {
	uint64_t steady;    /* it follows only a change that has lasted */
	uint64_t low, high; /* in the samples since then */
	usec_t since;
} Baseline;

struct Limit {
	uint64_t id; /* the cgroup's id; for a heap, a number of the caller's choosing */
	LimitKind kind;
	Node *node;
	uint64_t owner; /* of a heap: the process that reports it */
	uint64_t limit_bytes;
	uint64_t usage_bytes; /* after CountSwap= */
	uint64_t throttle_bytes, resume_bytes;
	uint32_t stall_ppm;
	Gate gate;
	bool stale;            /* a heap whose reports have stopped */
	uint32_t n_restrained; /* jobs that are clamped, paused or parked for its sake */
	uint64_t brake_bytes;  /* where its memory.high is to be; 0: where the operator put it */
	/* For the sake of its jobs, sample it once this much is charged or this much time is up. */
	uint64_t budget_bytes;
	usec_t interval;
	usec_t fell_at; /* when its usage last fell, so that a job may have freed memory */
	List in_governor;
	List in_node;    /* heaps only */
	List in_reviews; /* see Governor.reviews */
	void *userdata;

	/* Private */
	usec_t stall_total, stall_at; /* the reading that stall_ppm is up to date with */
	usec_t reported_at;
	uint64_t unseen_bytes; /* reservations that have turned into use since the sample */
	usec_t wanted_until;   /* someone waits for room here */
	Baseline others;
	bool needs_sample;
	Lately lately;
	Job *next;                          /* the waiter that the next free room is for */
	uint64_t level;                     /* what that waiter's group has been served */
	uint64_t lasting_bytes, sure_bytes; /* see line.c */
	usec_t passers[PASSES_MAX]; /* when the youngest jobs to be granted here had arrived */
	List blocked;               /* of Queue */
	usec_t swept_at;
	uint32_t n_paused; /* and not just under Observe= */
	usec_t started_at; /* when a job was last granted */
	/* At the latest review: what nobody owned, and how much of that nobody needed to finish. */
	uint64_t free_bytes, slack_bytes;
	uint64_t room_bytes;    /* the most that one job could have, if all that can end did */
	uint64_t untried_bytes; /* what jobs count for that have yet to show how they are */
	usec_t rest_usec;       /* the longest after which a job of unknown size has grown again */
	uint64_t leap_bytes;    /* how far past the brake a job has lately got */
	usec_t leapt_at, reclaimed_at, reviewed_at;
	usec_t roomy_at;      /* the review before the last that found it under FILL_PERCENT */
	usec_t braked_at;     /* when the brake was last moved */
	uint64_t other_bytes; /* what no job answered for then */
	uint64_t held_bytes, rise_bytes; /* its usage, and about what that rose by in REST_USEC */
	usec_t held_at, filling_at;
	bool filling; /* the guard has made jobs of the cgroups under it */
	bool has_victim;
	bool understated; /* a job is growing past the size that it stated */
	List in_changed, in_fresh_heaps;
};

struct Group {
	Node *node;
	GroupRules rules;
	uint32_t n_granted, n_waiting;
	uint64_t reserved_bytes;
	bool cordoned;
	bool drained;
	uint64_t barrier; /* the newest, or 0 */
	List participants;
	uint32_t n_participants, n_lost;
	uint32_t n_expected; /* participants of an earlier daemon that have not come back */
	List in_governor;

	/* Private */
	List queues;
	uint64_t claimed_bytes; /* as in Holdings */
	uint64_t served;        /* KiB times ms, over its weight, until served_at. It may wrap. */
	usec_t served_at;
	uint32_t n_lanes, n_heaps;
	uint32_t n_working;     /* permits of every kind, the borrowed and observed ones too */
	uint64_t barrier_order; /* requests up to this one came before the barrier */
	uint32_t n_earlier;     /* and this many of them still wait */
	uint32_t n_acknowledged, n_failed, n_unasked;
	const char *voided; /* why the barrier no longer counts, or NULL */
	bool took_part;     /* it has had a participant or a permit */
};

/* Totals over permits. */
typedef struct Holdings {
	uint64_t count, n_pausable;
	uint64_t claimed_bytes;      /* for each, the larger of its reservation and its use */
	uint64_t used_bytes;         /* as holders report */
	uint64_t unused_bytes;       /* reserved and not yet used */
	uint64_t users_unused_bytes; /* the part of that which is for ordinary users */
	/* Of those whose nested job waits for more room than they can lend. */
	uint64_t n_awaited, awaited_unused_bytes;
} Holdings;

/* A cgroup. Every cgroup on the host has one. */
struct Node {
	uint64_t id;
	char *path; /* absolute, and printable (see base/text.h) */
	const char
		*label; /* the caller's: what people call it, such as a container's name, or NULL */
	Node *parent;
	List children, in_parent;

	Group *group; /* the group it belongs to; never NULL. group->node is this or an ancestor. */
	Limit *limit; /* NULL unless it has a limit that is judged */
	List heaps;   /* of Limit: reported from this very cgroup, and holding only it */
	List jobs;
	Job *job; /* the one of JOB_CGROUP that is this very cgroup, or NULL */
	uint32_t n_waiting_below;
	Holdings below; /* here and in every descendant */

	Sample sample;
	usec_t sampled_at; /* 0: never */
	bool sample_failed;
	bool populated;
	bool cordon_kept; /* it was cordoned with a group that a change of rules has taken it out of
			   */
	bool held;        /* workloads here see a closed gate */
	void *userdata;

	/* Private. The limit and the group are built in, so that gaining one cannot fail. */
	Limit own_limit;
	Group own_group;
	Group *next_group; /* during a change of rules */
	bool would_hold;
	uint64_t silent_bytes, ceiling_bytes; /* reserved by holders here that do not; see room.c */
	uint64_t silent_usage_bytes, silent_unused_bytes, unused_passed_up;
	List in_silent;
	List running; /* of Job: those that have been granted */
	uint32_t n_running_below, n_restrainable_below, n_guarded_below;
	uint32_t n_commands_below; /* and steps, of those that can be paused */
	bool is_workload, just_started;
	List in_unplaced;
};

struct Pool {
	char name[RULES_NAME_MAX + 1];
	uint32_t max, per_lane;
	uint64_t reserve_bytes;
	uint32_t n_granted, n_waiting;
	List in_governor;

	/* Private */
	bool elastic;     /* its Max= is the built-in one */
	List holders;     /* of Job */
	bool retired;     /* the rules no longer name it */
	uint32_t n_jobs;  /* of every kind */
	List line, ready; /* of Share, in order: all, and those with a grantable request */
	uint64_t n_ready, ready_weight, ready_granted, round;
	usec_t brief_usec; /* how long its short jobs take, if under a second; or 0 */
	List in_turn;
};

typedef enum Sizing {
	SIZING_POOL,    /* the pool's Reserve= */
	SIZING_STATED,  /* the caller gave it */
	SIZING_LEARNED, /* from earlier runs of this job, or a cautious guess if there are none */
} Sizing;

typedef enum JobKind {
	JOB_PERMIT,  /* a task inside a program that uses the library */
	JOB_COMMAND, /* a process and its descendants */
	JOB_STEP,    /* the same, as one step of a build */
	JOB_CGROUP,  /* a service, a container or a pod: everything in its cgroup */
} JobKind;

typedef enum Restraint {
	RESTRAINT_NONE,
	RESTRAINT_CLAMP,
	RESTRAINT_PAUSE,
	RESTRAINT_PARK, /* paused, and in swap or on its way there */
} Restraint;

/* Why a job may not grow. */
typedef enum Shortage {
	SHORTAGE_NONE,
	SHORTAGE_KEPT, /* the room that is left is kept for others */
	SHORTAGE_FULL, /* there is none left */
} Shortage;

typedef enum Nature {
	NATURE_UNKNOWN,
	NATURE_FINITE,  /* it ends when its work is done */
	NATURE_SERVICE, /* it is meant to run for ever */
} Nature;

/* What only the job's manager can tell. */
typedef struct Traits {
	unsigned forbidden; /* a mask of Enforce: what cannot safely be done to it */
	Nature nature;
	usec_t started_at; /* 0: when it was granted */
	usec_t deadline;   /* when it fails for taking too long; 0: never */
} Traits;

typedef enum Result {
	RESULT_UNKNOWN,
	RESULT_SUCCESS,
	RESULT_FAILED,
	RESULT_OOM_KILLED,
	RESULT_KILLED,
	RESULT_REQUEUED,
} Result;

/*
 * Anything that holds or wants memory. It waits until it is granted, and then runs, but for the
 * times that it is restrained, until it ends.
 */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): members go with those they explain. */
struct Job {
	uint64_t id;
	JobKind kind;
	Node *node;
	Pool *pool; /* NULL for a cgroup that never asked, and is a job because of Enforce= or the
		       guard */
	/* As in its JobSpec. NULL: none. */
	const char *lane, *name, *digest, *scope;
	uint64_t asked_bytes, first_bytes, owner;
	uint32_t user;
	Sizing sizing;
	bool catch_up, pausable, repeatable;
	Traits traits;

	uint64_t bytes;       /* what it reserves, which holds back jobs that have not started */
	uint64_t owned_bytes; /* within this it is never touched for another's sake */
	uint64_t used_bytes, peak_bytes;
	bool granted;
	Job *outer;        /* the permit it runs inside, or NULL */
	bool borrowed;     /* granted on the strength of outer, and counted there */
	bool observed;     /* granted only because of Observe=, and counted nowhere */
	bool guarded_only; /* a job only for as long as a guarded limit above it is filling */
	usec_t arrived_at, granted_at;

	Restraint restraint;
	Limit *held_for;      /* while it is restrained */
	usec_t restrained_at; /* likewise */
	Shortage shortage;    /* likewise */
	Job *waits_for;       /* likewise: the one whose room it would take, or NULL */
	uint64_t clamp_bytes; /* while it is clamped, the most that it is to hold */
	bool rehearsed;       /* under Observe=, it only would be restrained or stopped */
	bool stuck;           /* it wants more at a full limit, and nothing frees any */
	Limit *victim_of;     /* if the kernel has to kill for this limit, it should be this job */
	Result stopped;       /* RESULT_KILLED or RESULT_REQUEUED, once that is decided */
	Growth growth;
	usec_t paused_usec; /* in all, over the pauses that have ended */

	List in_governor, in_node;
	void *userdata;

	/* Private */
	uint64_t order; /* of arrival at this core */
	struct Lane *own_lane;
	bool refused, reports;
	bool size_unproven; /* as in Estimate */
	bool unopposed;     /* nothing else could have been granted when it arrived */
	bool charged;       /* its group pays for the time that it is held */
	uint64_t size_bytes, sizes_generation; /* as in Estimate, and as of when */
	uint64_t first_reserved_bytes;
	uint64_t mean_bytes; /* its use, over this much of its running time: */
	usec_t mean_usec;
	Job *borrower;
	uint64_t nested_bytes; /* what its borrower reserves */
	bool awaited;          /* a nested job waits for more room than it can lend */
	List inners;
	uint64_t oom_kills;
	bool young, moving; /* it was seen to start; its memory is on its way to or from swap */
	Shortage spared;    /* it has waited as long as it may, and is let through this much */
	usec_t busy_at, left_alone_until, visited_until, stopped_at;
	Backoff backoff;
	/* Of the latest review: what it has yet to take, and may take before others run short. */
	uint64_t need_bytes, slack_bytes;
	bool gives_back;
	bool overbooked; /* the claims of the running jobs do not all fit at once */
	bool must_wait;  /* even at rest, since those before it could not spare its next step */
	List in_queue, in_outer, in_out_of_turn, in_running, in_order, in_pool;
};

/* How a job that has run came out. */
typedef struct Outcome {
	uint64_t peak_bytes;
	Result result;
} Outcome;

/* What has been learned of jobs' sizes. See sizes.c. */
typedef struct Sizes {
	Map scopes;
	List by_use;
	size_t count;
	uint64_t generation;
} Sizes;

typedef enum FlushState {
	FLUSH_UNASKED,
	FLUSH_ASKED,
	FLUSH_ACKNOWLEDGED,
	FLUSH_FAILED,
} FlushState;

/* A workload that buffers work, and so has a say in whether its group is drained. */
struct Participant {
	uint64_t id;
	Node *node;
	const char *name; /* NULL: none */
	FlushState state;
	List in_group;
	void *userdata;

	/* Private */
	uint64_t flush;
};

struct Governor {
	const Rules *rules;
	bool bypass;
	usec_t now; /* of the latest call */
	Node *root;
	Map nodes;   /* by id */
	List limits; /* of Limit */
	List groups; /* of Group */
	List pools;  /* of Pool */
	List jobs;   /* of Job, oldest first */
	/* Of Limit: the next dispatch judges their jobs, so tell it first what those use. */
	List reviews;

	/* Private */
	void (*handler)(const Event *event, void *userdata);
	void *userdata;
	uint64_t counter;          /* numbers arrivals, places in line, barriers and flushes */
	uint64_t dispatched_order; /* the counter when the last dispatch ended */
	bool started;              /* the cgroups that were there before it are all known */
	List turns;                /* of Pool: those that may have something to grant */
	List out_of_turn;          /* of Job: those that can borrow, or that nothing may hold */
	List changed;              /* of Limit: those whose blocked queues need another look */
	List fresh_heaps;          /* of Limit, by the time of their last report */
	List silent;               /* of Node: those with silent_bytes */
	List unplaced;             /* of Node: whether it is a job may have changed */
	uint32_t n_expected;       /* waiters of an earlier daemon that have not asked again */
	usec_t expected_until;
	Sizes sizes;
	List awaited; /* runs of cgroups whose result is yet to come, oldest first */
	Map awaited_by_cgroup;
};

/* The node after this one in a walk of top's subtree, parents first; NULL at the end. */
Node *node_walk_next(const Node *top, const Node *node);
bool node_is_within(const Node *node, const Node *top);
/* Whether Enforce= would take it for one job, once it had processes. */
bool node_could_be_workload(const Node *node);

/* Declares item. The body must not remove nodes. */
#define NODE_FOREACH(item, top)                                                                    \
	for (Node * (item) = (top); item; (item) = node_walk_next(top, item))

/* The limits that apply to a node, nearest first: its heaps, then each on its path. */
Limit *limit_next_above(const Node *node, const Limit *previous);

#define LIMIT_FOREACH_ABOVE(item, node)                                                            \
	for (Limit * (item) = limit_next_above(node, NULL); item;                                  \
	     (item) = limit_next_above(node, item))

/* The job after this one, or with NULL the first, among those granted at or below top. */
Job *job_walk_next(const Node *top, const Job *job);

/* Declares item. The body must not end jobs. */
#define RUNNING_FOREACH(item, top)                                                                 \
	for (Job * (item) = job_walk_next(top, NULL); item; (item) = job_walk_next(top, item))

static inline bool job_is_waiting(const Job *job)
{
	return !job->granted && !job->refused;
}

static inline bool job_is_paused(const Job *job)
{
	return job->restraint >= RESTRAINT_PAUSE;
}

/* What it owns or usually holds. It answers for what it has taken beyond that. */
static inline uint64_t job_usual_bytes(const Job *job)
{
	uint64_t bytes = max_u64(job->pool ? job->owned_bytes : 0, job->growth.base_bytes);

	/* If it is to blame within its learned size, it answers for all that it has taken. */
	return job->used_bytes > job->size_bytes ? max_u64(bytes, job->size_bytes) : bytes;
}

static inline bool node_is_group(const Node *node)
{
	return node->group->node == node;
}

typedef struct LimitName {
	char text[320];
} LimitName;

/* "the host", a cgroup's path, or "the heap reported in" one. */
LimitName limit_name(const Limit *limit);
/* "running", "clamped", "paused" or "parked" */
const char *restraint_name(Restraint restraint);
const char *job_kind_name(JobKind kind);
const char *result_name(Result result);
/* -EINVAL if there is no such result. */
int result_from_name(const char *name);
const char *limit_kind_name(LimitKind kind);

/* What the files of the core share, and nobody else uses. */
#pragma once

#include "core/explain.h"
#include "core/governor.h"

/* A grant rests on samples no older than this, and whoever waits for room gets them this often. */
#define FRESH_USEC (100 * USEC_PER_MSEC)
/* Sizes are cut to this, so that no sum of them overflows. */
#define BYTES_MAX (UINT64_C(1) << 46)

/* One group's standing in one pool. */
typedef struct Queue {
	Group *group;
	Pool *pool;
	int64_t credit_usec;
	uint64_t place, round; /* round: how many it has had credit for */
	uint32_t weight, n_granted, n_waiting;
	List lanes; /* in the order of their turns */
	Map lanes_by_name;
	Limit *parked_on;
	List in_group, in_line, in_ready, in_parked;
} Queue;

typedef struct Lane {
	Queue *queue;
	uint32_t n_granted, n_jobs;
	List waiters;
	List in_share;
	char name[]; /* empty for the queue of requests without a lane */
} Lane;

/* What stands between a request and its grant, apart from its pool's Max= and its turn. */
typedef struct Verdict {
	Obstacle obstacle;
	Limit *limit;
} Verdict;

/* governor.c */
void governor_emit(Governor *g, Event event);
#define EMIT(g, ...) governor_emit(g, (Event){ __VA_ARGS__ })

/* gate.c */
void gate_note_stall(Limit *limit, usec_t total, usec_t now);
/* Works out the thresholds, and moves the gate if the figures say so. */
void gate_judge(Governor *g, Limit *limit);
void gate_open(Governor *g, Limit *limit);

/* hold.c */
bool group_is_throttled(const Governor *g, const Group *group);
/* Whether the group stays within its protection from this limit, with extra_bytes more. */
bool group_is_protected(const Group *group, const Limit *limit, uint64_t extra_bytes);
/* The nearest closed gate that would hold the node, or NULL. */
Limit *node_closed_limit(const Governor *g, const Node *node);
void hold_review(Governor *g, Node *node);
void hold_review_subtree(Governor *g, Node *top);

/* limit.c */
/* Gives the node a limit or takes it away, as its sample and its rules say, and judges it. */
void limit_sync(Governor *g, Node *node);
void limit_remove(Governor *g, Limit *limit);
/* Has the next dispatch look again at whoever waits for room here. */
void limit_changed(Governor *g, Limit *limit);
void limit_want(Governor *g, Limit *limit);
void heaps_expire(Governor *g);

/* regroup.c */
/* The group that the node belongs to, given its parent's. Fills in ret if that is its own. */
Group *group_for(const Rules *rules, Node *node, const Group *above, bool above_builtin,
		 GroupRules *ret);
void group_activate(Governor *g, Node *node, const GroupRules *rules);
void group_deactivate(Governor *g, Group *group);
/* A pool that the rules do not name is retired. */
int pool_ensure(Governor *g, const char *name, Pool **ret);
Pool *pool_find_active(const Governor *g, const char *name);
int pools_prepare(Governor *g, const Rules *rules);
void pools_apply(Governor *g);
void pool_free_if_unused(Pool *pool);

/* room.c */
void room_take(Governor *g, Job *job);
void room_give_back(Governor *g, Job *job);
/* Changes what a holder reserves and uses. Afterwards it counts as one that reports. */
void room_update(Governor *g, Job *job, uint64_t bytes, uint64_t used_bytes);
void room_note_sample(Governor *g, Node *node);
uint64_t limit_committed_bytes(const Limit *limit);

/* admission.c */
bool job_is_cordoned(const Governor *g, const Job *job);
Verdict job_judge(const Governor *g, const Job *job, uint64_t bytes);
/* Whether the size can never be granted. *ret_limit is NULL if MaxReserved= is the cause. */
bool size_is_too_large(const Governor *g, const Node *node, uint64_t bytes, Limit **ret_limit);
/* A node whose sample is too old to grant this on, or NULL. */
Node *job_stale_node(const Governor *g, const Job *job);
void starvation_note_shortage(Governor *g, Job *job, Limit *limit);
void starvation_note_grant(Governor *g, const Job *job);
void starvation_forget(Governor *g, const Job *job);

/* queue.c */
int lane_ensure(Governor *g, Group *group, Pool *pool, const char *name, bool capped, Lane **ret);
void share_free(Queue *queue);
/* Forgets the line if the pool has no holder or waiter. */
void pool_reset_if_idle(Pool *pool);
void queue_add(Job *job);
void queue_remove(Job *job);
void queue_count_holder(Job *job, int delta);

/* scheduler.c */
void share_set_ready(Queue *queue, bool ready);
void share_review(Governor *g, Queue *queue);
void share_review_arrival(Governor *g, Job *job);
void group_review(Governor *g, Group *group);
void pool_wake(Governor *g, Pool *pool);
/* Whose turn it is, or NULL. */
Job *pool_select(Governor *g, Pool *pool);
void share_charge_grant(Governor *g, Job *job);
void share_charge_release(const Governor *g, const Job *job);

/* request.c */
void job_grant(Governor *g, Job *job);
/* Grants a request of g->express, if what put it there still holds. */
void job_grant_express(Governor *g, Job *job);
void job_consider_express(Governor *g, Job *job);
void job_refuse_if_hopeless(Governor *g, Job *job);
/* Takes it out of, and puts it into, the totals of its node's group. */
void job_detach(Governor *g, Job *job);
void job_attach(Governor *g, Job *job);

/* sizes.c */
int size_attach(Governor *g, Job *job);
void size_detach(Governor *g, Job *job, const Outcome *outcome);
void sizes_free(Governor *g);
/* What the request would reserve if it were granted now. */
uint64_t job_size(const Governor *g, const Job *job);
bool job_size_is_guess(const Governor *g, const Job *job);
/* What a holder should reserve after a report of its use. */
uint64_t job_note_use(Governor *g, Job *job, uint64_t used_bytes);

/* barrier.c */
void barrier_note_grant(Governor *g, const Job *job);
void barrier_void(Group *group, const char *why);
/* Asks for flushes if it is time to, and works out whether the group is drained. */
void barrier_review(Governor *g, Group *group);
void participant_move(Participant *participant, Group *from, Group *to);

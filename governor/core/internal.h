/*
 * What the files of the core share, and nobody else uses. They are listed from the bottom up: each
 * calls only those before it.
 */
#pragma once

#include "core/explain.h"
#include "core/governor.h"
#include "core/tuning.h"

/* A grant rests on samples no older than this, and whoever waits for room gets them this often. */
#define FRESH_USEC (100 * USEC_PER_MSEC)
/* Sizes are cut to this, so that no sum of them overflows. */
#define BYTES_MAX (UINT64_C(1) << 46)
#define CREDIT_MAX_USEC (INT64_C(1) << 56)

/* One group's jobs in one pool, and its standing there. */
typedef struct Queue {
	Group *group;
	Pool *pool;
	int64_t credit_usec;
	uint64_t place, round; /* round: how many it has had credit for */
	uint32_t weight, n_granted, n_waiting;
	List lanes; /* in the order of their turns */
	Map lanes_by_name;
	Limit *blocked_on;
	uint64_t least_bytes; /* while blocked: with less room than this, none of its jobs fits */
	Job *resume_at;       /* where to go on looking, once the first few have been looked at */
	usec_t swept_at;
	List in_group, in_line, in_ready, in_blocked;
} Queue;

typedef struct Lane {
	Queue *queue;
	uint32_t n_granted, n_jobs;
	List waiters;
	List in_queue;
	char name[]; /* empty for the queue of requests without a lane */
} Lane;

/* What stands between a request and its grant, apart from its pool's Max= and its turn. */
typedef struct Verdict {
	Obstacle obstacle;
	Limit *limit;
} Verdict;

#define ENFORCE_ALL_PAUSES (ENFORCE_PAUSE | ENFORCE_PARK | ENFORCE_REQUEUE)

/* Jobs are paused this far from the limit, and one is ended at half of it. */
static inline uint64_t limit_headroom_bytes(const Limit *limit)
{
	return clamp_u64(HEADROOM_MIN_BYTES, percent_of(limit->limit_bytes, HEADROOM_PERCENT),
			 3 * percent_of(limit->limit_bytes, HEADROOM_PERCENT));
}

/* Whether it holds a permit of its own, which counts against its pool, its group and its limits. */
static inline bool job_is_counted(const Job *job)
{
	return job->granted && job->pool && !job->borrowed && !job->observed;
}

/* Its own reservation, or what a job nested in it needs. */
static inline uint64_t job_reserved_bytes(const Job *job)
{
	return max_u64(job->bytes, job->nested_bytes);
}

/* Cache that is read again and again closes a gate, but nobody is killed for it. */
static inline uint64_t node_held_bytes(const Node *node)
{
	return sub_sat(node->sample.usage_bytes, node->sample.reread_bytes);
}

static inline bool job_is_older(const Job *a, const Job *b)
{
	return a->arrived_at != b->arrived_at ? a->arrived_at < b->arrived_at : a->order < b->order;
}

/* news.c */
void governor_emit(Governor *g, Event event);
#define EMIT(g, ...) governor_emit(g, (Event){ __VA_ARGS__ })
/* Has the next dispatch look again at whoever waits for room here. */
void limit_changed(Governor *g, Limit *limit);
/* Has the limit sampled often for a while. */
void limit_want(Governor *g, Limit *limit);
/* Has the next dispatch judge the jobs that run under the limit, or under each above the job. */
void limit_review_later(Governor *g, Limit *limit);
void job_review_later(Governor *g, const Job *job);
void node_place_later(Governor *g, Node *node);

/* hold.c */
bool group_is_throttled(const Governor *g, const Group *group);
/* Whether the group stays within its protection from this limit, with extra_bytes more. */
bool group_is_protected(const Group *group, const Limit *limit, uint64_t extra_bytes);
/* The nearest closed gate that would hold the node, or NULL. */
Limit *node_closed_limit(const Governor *g, const Node *node);
void hold_review(Governor *g, Node *node);
void hold_review_subtree(Governor *g, Node *top);
bool node_is_cordoned(const Node *node);

/* guarded.c */
bool limit_is_guarded(const Governor *g, const Limit *limit);
/* Has the cgroups under a guarded limit become jobs as it fills, and cease to be afterwards. */
void guard_note_sample(Governor *g, Limit *limit);
/* Whether the guard would make a job of the cgroup now, if there were none above it. */
bool guard_covers(const Node *node);

/* gate.c */
void gate_note_stall(Limit *limit, usec_t total, usec_t now);
/* Works out the thresholds, and moves the gate if the figures say so. */
void gate_judge(Governor *g, Limit *limit);
void gate_open(Governor *g, Limit *limit);

/* room.c */
/* Puts a granted job into the accounts of its group and its limits, or takes it out. */
void room_take(Governor *g, Job *job);
void room_give_back(Governor *g, Job *job);
/* Around any change to the bytes, nested_bytes or awaited of a job that has been granted. */
void room_account(Governor *g, const Job *job, bool add);
/* Changes what it reserves and uses. Afterwards it counts as one that reports. */
void room_update(Governor *g, Job *job, uint64_t bytes, uint64_t used_bytes);
void room_note_sample(Governor *g, Node *node);
/* The part of its unused reservation that it does not own, and that running jobs may take. */
uint64_t job_lent_bytes(const Job *job);
uint64_t limit_unexplained_fall_bytes(const Limit *limit);
uint64_t limit_committed_bytes(const Limit *limit);
/* How much may be committed once this job has started beside others of its group. */
uint64_t limit_fill_bytes(const Limit *limit, const Job *job);
/* Whether the job needs room there: not in another process's heap, nor under its own limit. */
bool limit_holds_job(const Limit *limit, const Job *job);
/* Group.served as of now. */
uint64_t group_served(const Governor *g, const Group *group);

/* admit/tenants.c */
/* How much of other ordinary users' unused reservations does not count against this user. */
uint64_t tenants_surplus_bytes(const Limit *limit, uint32_t user);
/* Takes that surplus from them. Returns whether there was any. */
bool tenants_make_room(Governor *g, Limit *limit, uint32_t user);
/* Whether the job may have a permit though its pool is full, since other users have them all. */
bool tenants_owe_permit(const Job *job);

/* sizes/sizes.c */
/* A peak is remembered for between one and two spans of this many runs. */
#define SIZES_SPAN_RUNS 16

typedef struct Size {
	uint64_t peak_bytes, typical_bytes;
	uint32_t n_runs; /* whole ones. Any other shows only that the peak is no lower. */
} Size;

/* The mean of count values and one more, in which the older ones fade. */
static inline uint64_t average_in(uint64_t mean, uint64_t count, uint64_t value)
{
	uint64_t weight = min_u64(count, SIZES_SPAN_RUNS);

	return (mean * weight + value) / (weight + 1);
}

/* All zeros if nothing is known. digest may be NULL. */
Size sizes_find(const Sizes *sizes, const char *path, const char *name, const char *digest);
void sizes_note(Sizes *sizes, const char *path, const char *name, const char *digest, Size size);
void sizes_done(Sizes *sizes);

/* sizes/result.c */
/* The job is a cgroup's and has ended. It counts as a run if governor_report_result() says so. */
void result_await(Governor *g, const Job *job, const char *scope, Size size);
void results_done(Governor *g);

/* sizes/estimate.c */
/* If the job were granted now. */
typedef struct Estimate {
	uint64_t bytes; /* what it would reserve, which holds back jobs that have not started */
	uint64_t owned_bytes; /* the part of that which would be kept from running jobs too */
	uint64_t size_bytes;  /* the most that it is known to need, or 0 */
	bool unproven;        /* that is only what a few others of its name needed */
} Estimate;

Estimate job_estimate(const Governor *g, const Job *job);
void job_take_size(Job *job, Estimate e);
/* The most that a running job is expected to need, where this much room can be had. */
uint64_t job_claim_bytes(const Governor *g, const Job *job, uint64_t room_bytes);
/* Brings what a running job owns and reserves up to date. */
void job_refresh(Governor *g, Job *job);
void estimate_note_use(Governor *g, Job *job, uint64_t used_bytes);
void estimate_note_end(Governor *g, Job *job, const Outcome *outcome);
/* All zeros once it is too long ago to say anything of the jobs of now. */
Lately limit_lately(const Governor *g, const Limit *limit);

/* admit/line.c */
/* Negative if a's claim to the limit's next room is the better, positive if b's is, or else 0. */
int line_compare_groups(const Governor *g, const Limit *limit, const Group *a, const Group *b);
/* Whether this job has to leave the room for limit->next. */
bool line_keeps_room_from(const Governor *g, const Limit *limit, const Job *job, uint64_t bytes);
void line_note_shortage(Governor *g, Limit *limit, Job *job, uint64_t bytes);
void line_note_grant(const Job *job);
void line_forget(Governor *g, const Job *job);
/* Whether it has run so much longer than others that its end is not waited for. */
bool job_is_lasting(const Governor *g, const Limit *limit, const Job *job);
void line_review(Governor *g, Limit *limit);

/* admit/admission.c */
bool job_is_cordoned(const Governor *g, const Job *job);
Verdict job_judge(const Governor *g, const Job *job, uint64_t bytes);
/* The same for a nested job, which needs only this much more than it can borrow. */
Verdict job_judge_excess(const Governor *g, const Job *job, uint64_t bytes);
/* Whether the size can never be granted. *ret_limit is NULL if MaxReserved= is the cause. */
bool size_is_too_large(const Governor *g, const Node *node, uint64_t bytes, Limit **ret_limit);
/* A node whose sample is too old to grant this on, or NULL. */
Node *job_stale_node(const Governor *g, const Job *job);
/* The cgroup above it that has been admitted as a job, or NULL. */
Job *job_enclosing(const Job *job);

/* admit/queue.c */
int lane_ensure(Governor *g, Group *group, Pool *pool, const char *name, bool capped, Lane **ret);
void queue_free(Queue *queue);
void queue_set_ready(Queue *queue, bool ready);
void queue_add(Job *job);
void queue_remove(Job *job);
void queue_count_holder(Job *job, int delta);

/* admit/pool.c */
/* A pool that the rules do not name is retired. */
int pool_ensure(Governor *g, const char *name, Pool **ret);
Pool *pool_find_active(const Governor *g, const char *name);
int pools_prepare(Governor *g, const Rules *rules);
void pools_apply(Governor *g);
/* One that has no holder or waiter also forgets whose turn it is. */
void pool_free_if_unused(Pool *pool);
void pool_wake(Governor *g, Pool *pool);

/* admit/nest.c */
/* How much more room than its lender holds a nested job needs. */
uint64_t job_excess_bytes(const Governor *g, const Job *job);
bool job_can_borrow(const Job *job);
void job_borrow(Governor *g, Job *job);
void job_set_awaited(Governor *g, Job *job, bool awaited);
void job_leave_outer(Governor *g, Job *job);
/* Has it granted out of turn if it can borrow, or if nothing may hold it. */
void job_consider_out_of_turn(Governor *g, Job *job);

/* admit/pick.c */
/* The queue's next job that can be granted, or NULL. Files the queue as ready or as blocked. */
Job *queue_review(Governor *g, Queue *queue);
void queue_review_arrival(Governor *g, Job *job);
void group_review(Governor *g, Group *group);
/* Looks again at the queues that are blocked on it. */
void limit_review_queues(Governor *g, Limit *limit);

/* admit/scheduler.c */
/* Whose turn it is, or NULL. */
Job *pool_select(Governor *g, Pool *pool);
void queue_charge_grant(Governor *g, Job *job);
void queue_charge_release(const Governor *g, const Job *job);

/* barrier.c */
void barrier_note_grant(Governor *g, const Job *job);
void barrier_void(Group *group, const char *why);
/* Asks for flushes if it is time to, and works out whether the group is drained. */
void barrier_review(Governor *g, Group *group);
void participant_move(Participant *participant, Group *from, Group *to);

/* enforce/restraint.c */
/* Takes in a new figure for the job's use. */
void job_note_growth(Governor *g, Job *job, uint64_t used_bytes);
void job_note_command_end(const Job *command);
/* Ends its restraint and its being a victim: for one limit, or with NULL for any. */
void job_release(Governor *g, Job *job, const Limit *limit);
/* Puts a restraint in force without a word. limit is NULL for RESTRAINT_NONE. */
void job_set_restraint(Job *job, Limit *limit, Restraint restraint);

/* enforce/review.c */
void limit_review(Governor *g, Limit *limit);

/* job.c */
/* With a NULL pool it is a cgroup that never asked. It starts as a waiter in no queue. */
int job_new(Governor *g, const JobSpec *spec, Pool *pool, bool capped, Job **ret);
void job_start(Governor *g, Job *job, usec_t granted_at);
void job_grant(Governor *g, Job *job);
/* Grants a job of g->out_of_turn, if what put it there still holds and there is room. */
void job_grant_out_of_turn(Governor *g, Job *job);
void job_refuse_if_hopeless(Governor *g, Job *job);
/* Takes it out of, and puts it into, the totals of its node and its group. */
void job_detach(Governor *g, Job *job);
void job_attach(Governor *g, Job *job);
void job_note_use(Governor *g, Job *job, uint64_t used_bytes);

/* workload.c */
/* Returns one that has just started, to be sampled before any review. Then call it again. */
Node *workloads_place(Governor *g);
void workload_note_sample(Governor *g, Node *node);
void workload_end(Governor *g, Node *node);

/* limit.c */
/* Gives the node a limit or takes it away, as its sample and its rules say, and judges it. */
void limit_sync(Governor *g, Node *node);
void limit_remove(Governor *g, Limit *limit);
/* When the next heap goes stale, or USEC_INFINITY. */
usec_t heaps_deadline(const Governor *g);
void heaps_expire(Governor *g);

/* regroup.c */
/* The group that the node belongs to, given its parent's. Fills in ret if that is its own. */
Group *group_for(const Rules *rules, Node *node, const Group *above, bool above_builtin,
		 GroupRules *ret);
void group_activate(Governor *g, Node *node, const GroupRules *rules);
void group_deactivate(Governor *g, Group *group);

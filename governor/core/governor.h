/*
 * The core's inputs. Facts and the time go in; decisions come out as events. There is no I/O and no
 * clock here, so the daemon, the simulator and replay all run this same code.
 *
 * A function that fails returns a negative errno and has changed nothing. Gates move during the
 * call that brings the sample. Jobs are granted and restrained only in governor_dispatch().
 */
#pragma once

#include "core/event.h"

/* Caps for each group, so that no tenant can use up the daemon. */
#define GROUP_JOBS_MAX 16384
#define GROUP_LANES_MAX 1024
#define GROUP_PARTICIPANTS_MAX 1024
#define GROUP_HEAPS_MAX 256
/* The longest name of a lane, a job or a participant, in bytes. */
#define LABEL_MAX 255

/* A heap that has not been reported for this long holds nobody until it is reported again. */
#define HEAP_STALE_USEC (10 * USEC_PER_SEC)

/* rules must live until they are replaced. The first node to be added is the root. */
int governor_new(const Rules *rules, EventHandler handler, void *userdata, Governor **ret);
/* Emits nothing. */
void governor_free(Governor *g);
DEFINE_CLEANUP(Governor *, governor_free)

/*
 * Regroups every node and judges every gate anew, on the samples it has: take fresh ones first.
 * Holders, waiters, cordons and participants carry over. Holders of a pool that is gone keep their
 * permits, and its waiters are refused.
 */
int governor_set_rules(Governor *g, const Rules *rules, usec_t now);
void governor_set_bypass(Governor *g, bool bypass, usec_t now);

/*
 * Does what is due by now and grants what can be granted. Call it after every input and at
 * governor_deadline(). If a decision needs a fresher sample it stops and returns that node: pass
 * governor_sample() a reading or a failure with the same now, and call again. NULL means done.
 */
Node *governor_dispatch(Governor *g, usec_t now);
/* When time alone will next change something, or USEC_INFINITY. */
usec_t governor_deadline(const Governor *g);

/* Cgroups */

int governor_add_node(Governor *g, Node *parent, uint64_t id, const char *path, usec_t now,
		      Node **ret);
/*
 * Removes the subtree, leaves first, ending its waiters, participants and heaps. A permit whose
 * holder has moved elsewhere and lives on stays counted, at the parent.
 */
void governor_remove_node(Governor *g, Node *top, usec_t now);
void governor_set_populated(Governor *g, Node *node, bool populated, usec_t now);
/* NULL reports a failed reading. Never allocates. */
void governor_sample(Governor *g, Node *node, const Sample *sample, usec_t now);

/*
 * How often the node must be sampled even if nothing is charged to it, because a decision awaits
 * memory being freed: a closed gate, stall, waiters short of room, a protected group that would
 * otherwise be held. USEC_INFINITY if only growth matters.
 */
usec_t node_sample_interval(const Node *node);

/* *heap is NULL on the first report. -EMFILE past GROUP_HEAPS_MAX. */
int governor_report_heap(Governor *g, Node *node, uint64_t id, uint64_t owner, uint64_t used_bytes,
			 uint64_t limit_bytes, usec_t now, Limit **heap);
void governor_remove_heap(Governor *g, Limit *heap, usec_t now);

/* Jobs */

typedef struct JobSpec {
	uint64_t id;
	Node *node;
	JobKind kind;
	const char *pool, *lane, *name; /* copied */
	/*
	 * Its size is learned under its name, and under its name and digest: whatever tells it from
	 * others of that name.
	 */
	const char *digest;
	const char *scope;    /* whose sizes it shares, if not its group's */
	uint64_t first_bytes; /* the most that it can come to hold, or 0 */
	uint64_t owner;       /* the process that asks */
	uint32_t user;        /* the uid of that process, or of the cgroup's owner; 0 is root */
	bool pausable, repeatable;
	usec_t place; /* when it first asked, if that was earlier; or 0 */
	Sizing sizing;
	uint64_t bytes; /* SIZING_STATED: the size. SIZING_LEARNED: the least to reserve. */
	bool catch_up;
	Job *outer;
	void *userdata;
} JobSpec;

/*
 * Queues a job. -ENOENT: no such pool. -EFBIG: the stated size can never fit. -EMFILE: the
 * group is at its cap of jobs or lanes. -EEXIST: the cgroup has asked already.
 */
int governor_add_job(Governor *g, const JobSpec *spec, usec_t now, Job **ret);
/* Counts a permit that an earlier daemon granted, with spec->bytes reserved, whatever the limits.
 */
int governor_restore_job(Governor *g, const JobSpec *spec, bool borrowed, usec_t granted_at,
			 usec_t now, Job **ret);
/* A cgroup's use comes from its samples. */
void governor_report_use(Governor *g, Job *job, uint64_t used_bytes, usec_t now);

/* The job of this id in this cgroup, or NULL. */
Job *node_find_job(const Node *node, uint64_t id);
/* A command cannot be restrained until this has been called for it. */
void governor_set_traits(Governor *g, Job *job, const Traits *traits, usec_t now);
void governor_report_job(Governor *g, Job *job, Report report, uint64_t number, usec_t now);
/* Whether the limit is near enough for the next review of its jobs to need fresh figures. */
bool limit_is_watched(const Limit *limit);

/* Cancels or releases. With an outcome, a job of SIZING_LEARNED teaches its size. */
void governor_end_job(Governor *g, Job *job, const Outcome *outcome, usec_t now);
/*
 * How the work of a cgroup came out, after its job has ended with no outcome. Only then does that
 * count as a run. The cgroup may have been removed. RESULT_UNKNOWN: nobody can tell.
 */
void governor_report_result(Governor *g, uint64_t cgroup_id, Result result, usec_t now);

/* Learned sizes, for the caller to store. group is the jobs' scope. */

typedef struct LearnedSize {
	const char *group, *name;
	uint64_t peak_bytes;
	uint32_t n_runs;
	const char *digest;     /* NULL: this is what is known of all jobs of the name */
	uint64_t typical_bytes; /* its mean use while it runs; 0: as the peak */
} LearnedSize;

/* Changes whenever there is something new to store. */
uint64_t governor_sizes_generation(const Governor *g);
/* Least recently used first. Stops at, and returns, the first negative result. */
int governor_sizes_each(const Governor *g, int (*visit)(const LearnedSize *size, void *userdata),
			void *userdata);
/* Forgets the jobs of this name, in one group or, with NULL, in all. Returns how many. */
size_t governor_sizes_forget(Governor *g, const char *group, const char *name);
int governor_sizes_load(Governor *g, const LearnedSize *size);

/* The drain barrier */

/* expected: an earlier daemon had this very participant. -EMFILE past GROUP_PARTICIPANTS_MAX. */
int governor_join(Governor *g, Node *node, uint64_t id, const char *name, bool expected, usec_t now,
		  Participant **ret);
/* clean: it said that it holds no work. Otherwise it is lost. */
void governor_leave(Governor *g, Participant *participant, bool clean, usec_t now);
/* The participant is about to take input. -EBUSY, and it must not, while its group is cordoned. */
int governor_begin_work(Governor *g, Participant *participant, usec_t now);
/* -ESTALE unless number is that of the participant's latest EVENT_FLUSH, and still stands. */
int governor_acknowledge(Governor *g, Participant *participant, uint64_t number, bool failed,
			 usec_t now);
void governor_drain(Governor *g, Group *group, bool cordon, usec_t now);
void governor_resume(Governor *g, Group *group, usec_t now);
/* A cordon from an earlier daemon. There is no barrier until the next drain. */
void governor_restore_cordon(Governor *g, Node *top, usec_t now);
/*
 * An earlier daemon had count participants in the group, and had lost others. Each of the count is
 * missing until it joins again or the group is resumed.
 */
void governor_restore_participants(Governor *g, Group *group, uint32_t count, uint32_t lost,
				   usec_t now);

/* A plan: slow steps on many cgroups, let out a few at a time and, if asked, in rounds. */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "core/plans/backoff.h"

#define STEP_ATTEMPTS_MAX 3

typedef enum StepState {
	STEP_PENDING,
	STEP_RUNNING,
	STEP_DONE,
	STEP_FAILED,
	STEP_TIMED_OUT,
	STEP_CANCELLED,
	STEP_STATE_COUNT,
} StepState;

/* "Reclaim down to target_bytes", so doing it twice does no more than doing it once. */
typedef struct Step {
	uint64_t cgroup_id;
	uint64_t target_bytes;
	uint64_t initial_bytes, current_bytes; /* the caller's, to show progress */
	StepState state;
	bool cancelled; /* while it was running */
	int error;      /* of the latest attempt */
	unsigned n_attempts;
	Backoff backoff;
	List in_queue;
	char path[];
} Step;

typedef struct Plan {
	Step **steps; /* by path, once sealed */
	size_t n_steps, capacity;
	size_t counts[STEP_STATE_COUNT];
	Map by_cgroup;
	/* A pending step is in one of these. */
	List waiting, round, failed;
	uint64_t n_rounds;
	uint64_t random_state;
} Plan;

/* NULL when out of memory. */
Plan *plan_new(uint64_t seed);
void plan_free(Plan *plan);
DEFINE_CLEANUP(Plan *, plan_free)

/* A stored step that was running comes back as pending. -EEXIST if the cgroup has a step. */
int plan_add(Plan *plan, uint64_t cgroup_id, const char *path, uint64_t target_bytes,
	     StepState state, Step **ret);
/* Call once, after the last plan_add(). */
void plan_seal(Plan *plan);

/* The step to start now, already counted as running, or NULL. max_per_round 0: no rounds. */
Step *plan_start_next(Plan *plan, uint32_t max_in_flight, uint32_t max_per_round);
/* result is 0, -ETIME, -ECANCELED or the reason for a failure. */
void plan_end_step(Plan *plan, Step *step, int result, usec_t now);
/* Call once a cycle: queues a batch of the failed steps whose delay is over. */
void plan_retry(Plan *plan, usec_t now);

/* A running step stays so until plan_end_step(). The caller interrupts it. */
void plan_cancel_step(Plan *plan, Step *step);
void plan_cancel(Plan *plan);

static inline Step *plan_find(const Plan *plan, uint64_t cgroup_id)
{
	return map_get(&plan->by_cgroup, cgroup_id);
}

static inline bool plan_is_finished(const Plan *plan)
{
	return plan->counts[STEP_PENDING] + plan->counts[STEP_RUNNING] == 0;
}

const char *step_state_to_string(StepState state);
/* -EINVAL if there is no such state. */
int step_state_from_string(const char *text);

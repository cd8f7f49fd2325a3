/* Which step of a plan goes next. */
#include "core/plans/plan.h"

static const char *const state_names[STEP_STATE_COUNT] = {
	[STEP_PENDING] = "pending", [STEP_RUNNING] = "running",     [STEP_DONE] = "done",
	[STEP_FAILED] = "failed",   [STEP_TIMED_OUT] = "timed_out", [STEP_CANCELLED] = "cancelled",
};

const char *step_state_to_string(StepState state)
{
	return state_names[state];
}

int step_state_from_string(const char *text)
{
	for (int state = 0; state < STEP_STATE_COUNT; state++)
		if (streq(text, state_names[state]))
			return state;
	return -EINVAL;
}

Plan *plan_new(uint64_t seed)
{
	Plan *plan = calloc(1, sizeof(*plan));

	if (plan)
		plan->random_state = seed;
	return plan;
}

void plan_free(Plan *plan)
{
	if (!plan)
		return;
	for (size_t i = 0; i < plan->n_steps; i++)
		free(plan->steps[i]);
	free(plan->steps);
	map_clear(&plan->by_cgroup);
	free(plan);
}

int plan_add(Plan *plan, uint64_t cgroup_id, const char *path, uint64_t target_bytes,
	     StepState state, Step **ret)
{
	size_t path_size = strlen(path) + 1;
	_cleanup_free_ Step *step = calloc(1, sizeof(*step) + path_size);
	int r;

	if (!step)
		return -ENOMEM;
	if (plan->n_steps == plan->capacity) {
		size_t capacity = 2 * plan->capacity + 8;
		Step **steps = reallocarray(plan->steps, capacity, sizeof(Step *));

		if (!steps)
			return -ENOMEM;
		plan->steps = steps;
		plan->capacity = capacity;
	}
	r = map_put(&plan->by_cgroup, cgroup_id, step);
	if (r < 0)
		return r;

	step->cgroup_id = cgroup_id;
	step->target_bytes = target_bytes;
	step->state = state == STEP_RUNNING ? STEP_PENDING : state;
	memcpy(step->path, path, path_size);
	plan->counts[step->state]++;
	*ret = plan->steps[plan->n_steps++] = TAKE_PTR(step);
	return 0;
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp((*(Step *const *)a)->path, (*(Step *const *)b)->path);
}

void plan_seal(Plan *plan)
{
	if (plan->n_steps > 0)
		qsort(plan->steps, plan->n_steps, sizeof(Step *), compare_paths);
	for (size_t i = 0; i < plan->n_steps; i++)
		if (plan->steps[i]->state == STEP_PENDING)
			list_append(&plan->waiting, &plan->steps[i]->in_queue);
}

static void set_state(Plan *plan, Step *step, StepState state)
{
	list_remove(&step->in_queue);
	plan->counts[step->state]--;
	plan->counts[state]++;
	step->state = state;
}

static void open_round(Plan *plan, uint32_t size)
{
	LIST_FOREACH(Step, step, &plan->waiting, in_queue) {
		if (size-- == 0)
			break;
		list_append(&plan->round, &step->in_queue);
	}
	if (!list_is_empty(&plan->round))
		plan->n_rounds++;
}

Step *plan_start_next(Plan *plan, uint32_t max_in_flight, uint32_t max_per_round)
{
	size_t n_running = plan->counts[STEP_RUNNING];
	Step *step;

	if (n_running >= max_in_flight)
		return NULL;
	if (max_per_round > 0 && n_running == 0 && list_is_empty(&plan->round))
		open_round(plan, max_per_round);

	step = LIST_FIRST_ITEM(&plan->round, Step, in_queue);
	if (!step && max_per_round == 0)
		step = LIST_FIRST_ITEM(&plan->waiting, Step, in_queue);
	if (!step)
		return NULL;
	set_state(plan, step, STEP_RUNNING);
	step->n_attempts++;
	return step;
}

void plan_end_step(Plan *plan, Step *step, int result, usec_t now)
{
	step->error = result;
	if (result >= 0) {
		set_state(plan, step, STEP_DONE);
	} else if (step->cancelled || result == -ECANCELED) {
		set_state(plan, step, STEP_CANCELLED);
	} else if (result == -ETIME) {
		set_state(plan, step, STEP_TIMED_OUT);
	} else if (step->n_attempts >= STEP_ATTEMPTS_MAX) {
		set_state(plan, step, STEP_FAILED);
	} else {
		/* It leaves its round, so that its delay is nobody else's. */
		set_state(plan, step, STEP_PENDING);
		backoff_fail(&step->backoff, result, &plan->random_state, now);
		list_append(&plan->failed, &step->in_queue);
	}
}

void plan_retry(Plan *plan, usec_t now)
{
	unsigned n_queued = 0;

	LIST_FOREACH(Step, step, &plan->failed, in_queue) {
		if (!backoff_allows(&step->backoff, now))
			continue;
		list_append(&plan->waiting, &step->in_queue);
		if (++n_queued == RETRY_BATCH_MAX)
			break;
	}
}

void plan_cancel_step(Plan *plan, Step *step)
{
	if (step->state == STEP_PENDING)
		set_state(plan, step, STEP_CANCELLED);
	else if (step->state == STEP_RUNNING)
		step->cancelled = true;
}

void plan_cancel(Plan *plan)
{
	for (size_t i = 0; i < plan->n_steps; i++)
		plan_cancel_step(plan, plan->steps[i]);
}

/* Starts and ends the steps of plans, and keeps the operator's through a restart. */
#include "daemon/enforce/reclaim.h"

#include "base/clock.h"
#include "base/file.h"
#include "daemon/enforce/worker.h"
#include "daemon/features.h"
#include "daemon/log.h"
#include "daemon/record.h"
#include "daemon/serve/connection.h"
#include "host/writes.h"

#define RECORD "plan"
#define STEP_DEADLINE_USEC (60 * USEC_PER_SEC)

typedef struct RunningStep {
	Reclaimer *reclaimer;
	Plan *plan;
	Step *step;
	Worker *worker;
	usec_t deadline;
	List in_reclaimer;
} RunningStep;

static int store(const Reclaimer *reclaimer, const Plan *plan)
{
	_cleanup_json_ json_t *steps = json_array();

	if (plan_is_finished(plan))
		return unlinkat(reclaimer->records_fd, RECORD, 0) < 0 && errno != ENOENT
			       ? negative_errno()
			       : 0;
	FOREACH_ARRAY(slot, plan->steps, plan->n_steps) {
		const Step *step = *slot;

		if (json_array_append_new(
			    steps,
			    json_pack("{s:I s:s s:I s:I s:I s:s}", "id",
				      json_count(step->cgroup_id), "cgroup", step->path,
				      "target_bytes", json_count(step->target_bytes),
				      "initial_bytes", json_count(step->initial_bytes),
				      "current_bytes", json_count(step->current_bytes), "state",
				      step_state_to_string(step->cancelled ? STEP_CANCELLED
									   : step->state))) < 0)
			return -ENOMEM;
	}
	return record_write(reclaimer->records_fd, RECORD, json_pack("{s:O}", "steps", steps));
}

static int restore_step(Plan *plan, json_t *entry)
{
	json_int_t id, target, initial, current;
	const char *path, *state;
	Step *step;
	int r;

	if (json_unpack(entry, "{s:I s:s s:I s:I s:I s:s}", "id", &id, "cgroup", &path,
			"target_bytes", &target, "initial_bytes", &initial, "current_bytes",
			&current, "state", &state) < 0 ||
	    step_state_from_string(state) < 0)
		return -EBADMSG;
	r = plan_add(plan, (uint64_t)id, path, (uint64_t)target, step_state_from_string(state),
		     &step);
	if (r < 0)
		return r;
	step->initial_bytes = (uint64_t)initial;
	step->current_bytes = (uint64_t)current;
	return 0;
}

static int restore(Manager *m, void *state)
{
	_cleanup_(plan_freep) Plan *plan = plan_new(clock_now());
	_cleanup_json_ json_t *record = NULL;
	Reclaimer *reclaimer = state;
	int r = plan ? record_read(reclaimer->records_fd, RECORD, &record) : -ENOMEM;
	const json_t *steps = json_object_get(record, "steps");

	for (size_t i = 0; r >= 0 && i < json_array_size(steps); i++)
		r = restore_step(plan, json_array_get(steps, i));
	if (r >= 0) {
		plan_seal(plan);
		reclaimer->asked = TAKE_PTR(plan);
	} else if (r != -ENOENT) {
		log_warning_errno(r, "Cannot resume the plan");
	}
	return 0;
}

int reclaimer_adopt(Reclaimer *reclaimer, Plan *plan)
{
	int r = store(reclaimer, plan);

	if (r < 0)
		return r;
	plan_free(reclaimer->asked);
	reclaimer->asked = plan;
	manager_decide_later(reclaimer->manager);
	return 0;
}

static void interrupt_due(Reclaimer *reclaimer)
{
	LIST_FOREACH(RunningStep, running, &reclaimer->running, in_reclaimer)
		if (running->step->cancelled || clock_now() >= running->deadline)
			worker_interrupt(running->worker);
}

int reclaimer_cancel(Reclaimer *reclaimer)
{
	int r = store(reclaimer, &(Plan){ 0 });

	if (r >= 0 && reclaimer->asked)
		plan_cancel(reclaimer->asked);
	interrupt_due(reclaimer);
	return r;
}

void reclaimer_read_progress(Reclaimer *reclaimer)
{
	LIST_FOREACH(RunningStep, running, &reclaimer->running, in_reclaimer)
		running->step->current_bytes =
			running->worker->progress ?: running->step->current_bytes;
}

static void announce(const Cgroup *cgroup, uint64_t from_bytes, uint64_t to_bytes, bool observed)
{
	char detail[96];

	snprintf(detail, sizeof(detail), "from %s to %s", format_size(from_bytes).text,
		 format_size(to_bytes).text);
	manager_announce(cgroup->manager, (Event){ .word = "reclaim",
						   .node = cgroup->node,
						   .detail = detail,
						   .observed = observed });
}

/* Dropped while an earlier round of such wishes is still being worked on. */
static void reclaim_for_limit(Cgroup *cgroup, uint64_t target_bytes)
{
	Reclaimer *reclaimer = cgroup->manager->reclaimer;
	uint64_t current = cgroup->node->sample.current_bytes;
	Step *step;

	if (cgroup->node->group->rules.gate.observe) {
		announce(cgroup, current, target_bytes, true);
		return;
	}
	if (reclaimer->automatic)
		return;
	if (!reclaimer->wishes)
		reclaimer->wishes = plan_new(clock_now());
	if (reclaimer->wishes && plan_add(reclaimer->wishes, cgroup->id, cgroup->node->path,
					  target_bytes, STEP_PENDING, &step) >= 0)
		step->initial_bytes = step->current_bytes = current;
	manager_decide_later(cgroup->manager);
}

static void end_step(Reclaimer *reclaimer, Plan *plan, Step *step, int result)
{
	const Cgroup *cgroup = tree_find_id(reclaimer->manager, step->cgroup_id);

	if (result == -EINTR)
		result = -ETIME;
	if (cgroup_is_gone(result) && (result != -ENOENT || !cgroup))
		result = -ECANCELED;
	/* The core asks again if it is still of use, and with a fresh target. */
	step->cancelled |= plan == reclaimer->automatic;
	plan_end_step(plan, step, result, clock_now());
	reclaimer->unstored |= plan == reclaimer->asked;
	if (cgroup && step->current_bytes < step->initial_bytes && step->state != STEP_PENDING)
		announce(cgroup, step->initial_bytes, step->current_bytes, false);
}

static int reclaim(Worker *worker)
{
	return cgroup_reclaim(worker->dir_fd, worker->task.arguments[0], &worker->stop,
			      &worker->progress);
}

static void on_reclaimed(Worker *worker, int result)
{
	_cleanup_free_ RunningStep *running = worker->task.userdata;

	if (result >= 0 || worker->progress > 0)
		running->step->current_bytes = worker->progress;
	list_remove(&running->in_reclaimer);
	end_step(running->reclaimer, running->plan, running->step, result);
	manager_decide_later(running->reclaimer->manager);
}

/* Checked again now, since a step can have waited a long time. */
static int start_step(Reclaimer *reclaimer, Plan *plan, Step *step)
{
	const Cgroup *cgroup = tree_find_id(reclaimer->manager, step->cgroup_id);
	const GroupRules *rules = cgroup ? &cgroup->node->group->rules : NULL;
	_cleanup_free_ RunningStep *running = NULL;
	int r;

	if (!rules || (plan == reclaimer->automatic &&
		       (!(rules->enforce & ENFORCE_RECLAIM) || rules->gate.observe)))
		return -ECANCELED;
	running = malloc(sizeof(RunningStep));
	if (!running)
		return -ENOMEM;
	*running = (RunningStep){ reclaimer, plan, step,
				  .deadline = clock_now() + STEP_DEADLINE_USEC };
	r = worker_start(cgroup, (Task){ reclaim, on_reclaimed, running, { step->target_bytes } },
			 &running->worker);
	if (r >= 0)
		list_append(&reclaimer->running, &TAKE_PTR(running)->in_reclaimer);
	return r;
}

static void start_steps(Reclaimer *reclaimer, Plan *plan, const Plan *other)
{
	const Rules *rules = reclaimer->manager->governor->rules;
	uint32_t in_flight =
		(uint32_t)sub_sat(rules->max_in_flight, other ? other->counts[STEP_RUNNING] : 0);

	for (Step *step; plan && (step = plan_start_next(plan, in_flight, rules->max_per_round));) {
		int r = start_step(reclaimer, plan, step);

		if (r < 0)
			end_step(reclaimer, plan, step, r);
	}
}

static void act(Manager *m, void *state)
{
	Reclaimer *reclaimer = state;

	if (reclaimer->wishes) {
		reclaimer->automatic = TAKE_PTR(reclaimer->wishes);
		plan_seal(reclaimer->automatic);
	}
	start_steps(reclaimer, reclaimer->automatic, reclaimer->asked);
	start_steps(reclaimer, reclaimer->asked, reclaimer->automatic);
	if (reclaimer->automatic && plan_is_finished(reclaimer->automatic))
		plan_free(TAKE_PTR(reclaimer->automatic));
	/* Steps are idempotent, so progress can wait for the tick. The end cannot. */
	if (reclaimer->unstored && plan_is_finished(reclaimer->asked))
		reclaimer->unstored = store(reclaimer, reclaimer->asked) < 0;
}

static void tick(Manager *m, void *state)
{
	Reclaimer *reclaimer = state;

	interrupt_due(reclaimer);
	if (reclaimer->asked)
		plan_retry(reclaimer->asked, clock_now());
	if (reclaimer->unstored)
		reclaimer->unstored = store(reclaimer, reclaimer->asked) < 0;
}

static void cancel_step_of(Reclaimer *reclaimer, Plan *plan, uint64_t cgroup_id)
{
	Step *step = plan ? plan_find(plan, cgroup_id) : NULL;

	if (!step)
		return;
	plan_cancel_step(plan, step);
	reclaimer->unstored |= plan == reclaimer->asked;
	interrupt_due(reclaimer);
}

static void on_event(Manager *m, void *state, const Event *event)
{
	Reclaimer *reclaimer = state;

	if (event->kind == EVENT_NODE_REMOVED) {
		cancel_step_of(reclaimer, reclaimer->asked, event->node->id);
		cancel_step_of(reclaimer, reclaimer->automatic, event->node->id);
	} else if (event->kind == EVENT_RECLAIM) {
		reclaim_for_limit(cgroup_of(event->node), event->number);
	} else if (event->kind == EVENT_BYPASS_SET && reclaimer->automatic) {
		plan_cancel(reclaimer->automatic);
		interrupt_due(reclaimer);
	}
}

static int start(Manager *m, void *state)
{
	Reclaimer *reclaimer = m->reclaimer = state;

	reclaimer->manager = m;
	reclaimer->records_fd = records_open(m->runtime_fd, "plans");
	return reclaimer->records_fd;
}

static void stop(Manager *m, void *state)
{
	Reclaimer *reclaimer = state;

	reclaimer_read_progress(reclaimer);
	LIST_FOREACH(RunningStep, running, &reclaimer->running, in_reclaimer) {
		worker_cancel(running->worker);
		free(running);
	}
	if (reclaimer->unstored)
		store(reclaimer, reclaimer->asked);
	plan_free(reclaimer->asked);
	plan_free(reclaimer->automatic);
	plan_free(reclaimer->wishes);
	closep(&reclaimer->records_fd);
}

const Feature feature_reclaim = {
	.name = "plans",
	.state_size = sizeof(Reclaimer),
	.start = start,
	.restore = restore,
	.stop = stop,
	.event = on_event,
	.act = act,
	.tick = tick,
};

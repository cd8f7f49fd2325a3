/* Finding steps, and taking each from its request to its end. */
#include "ctl/builds/steps.h"

#include <signal.h>

#include "base/clock.h"
#include "base/file.h"
#include "ctl/builds/build-tool.h"
#include "host/own.h"

/* A process may have forked as it was stopped, or have been continued with its group. */
#define STOP_AGAIN_USEC (250 * USEC_PER_MSEC)
/* Long enough for a driver to exit, if its last step has failed. */
#define VERDICT_USEC (30 * USEC_PER_MSEC)
/* Long enough for systemd to restart the daemon. */
#define AWAY_USEC (2 * USEC_PER_SEC)

typedef enum StepState {
	STEP_WAITING,
	STEP_RUNNING,
	STEP_UNGOVERNED, /* it runs with no permit, or waits for its own in a nested memgovctl */
	STEP_ENDED,      /* with a status that is not known, so the build's may stand for it */
} StepState;

typedef struct BuildStep {
	List in_steps;
	WrappedJob job;
	char shown[80]; /* with its pid, since many have one name */
	int pidfd;
	StepState state;
	bool stopped;
	usec_t due_at, ask_at;
} BuildStep;

typedef enum ChildKind {
	KIND_STEP,
	KIND_DRIVER, /* it leads to another driver, whose children are the steps */
	KIND_NESTED,
} ChildKind;

static bool is_nested_wrapper(const Process *process)
{
	_cleanup_free_ char **argv =
		streq(process->name, "memgovctl") ? proc_read_arguments(process->pid) : NULL;

	return argv && argv[1] &&
	       (streq(argv[1], "run") || streq(argv[1], "each") || streq(argv[1], "jobserver"));
}

static ChildKind kind_of(const Family *family, size_t top)
{
	for (size_t i = top; i < family->processes[top].end; i++) {
		if (build_tool_is_driver(family->processes[i].name))
			return KIND_DRIVER;
		if (is_nested_wrapper(&family->processes[i]))
			return KIND_NESTED;
	}
	return KIND_STEP;
}

static void step_resume(BuildStep *step, StepState state)
{
	if (step->stopped)
		family_signal(step->job.pid, SIGCONT);
	step->stopped = false;
	step->state = state;
}

static void step_free(Steps *steps, BuildStep *step)
{
	memgov_permit_free(step->job.permit);
	closep(&step->pidfd);
	list_remove(&step->in_steps);
	steps->count--;
	free(step);
}

static void step_run(Steps *steps, BuildStep *step)
{
	wrapped_begin(&step->job, step->job.pid);
	spares_note_step(steps->spares, step->job.size_bytes);
	step_resume(step, STEP_RUNNING);
}

static void step_go_ungoverned(BuildStep *step)
{
	memgov_permit_release(step->job.permit);
	step_resume(step, STEP_UNGOVERNED);
}

/*
 * Even a build's last permit goes back to the queue, except behind a closed gate: nobody could have
 * it then, and only by going on can the build free what it holds.
 */
static bool must_keep_going(const Steps *steps)
{
	return steps->spares->options->no_pause || memgov_gate_is_closed(steps->spares->client);
}

static void step_release(Steps *steps, BuildStep *step)
{
	bool is_last = steps->spares->n_held == 0 && steps_demand(steps).n_running == 1;

	/* Inside memgovctl run, the build can always borrow that permit. */
	if (memgov_permit_get_id(step->job.permit) && is_last && !getenv(PERMIT_VARIABLE) &&
	    must_keep_going(steps))
		spares_take_over(steps->spares, TAKE_PTR(step->job.permit));
	step_free(steps, step);
}

static void step_judge(Steps *steps, BuildStep *step, int status)
{
	/* With no status to go by, a kill is put down to the first step that ends after it. */
	if (status == STATUS_UNKNOWN)
		step->job.oom_kills_before = max_u64(step->job.oom_kills_before, steps->oom_kills);
	wrapped_end(&step->job, status, steps->interrupted);
	steps->oom_kills += step->job.result == JOB_OOM_KILLED;
	if (step->job.result == JOB_SUCCESS) {
		steps->n_finished++;
		steps->finished_bytes += step->job.peak_bytes;
	}
}

/* A build that goes on has not failed. */
static void presume_success(Steps *steps, usec_t due_by)
{
	LIST_FOREACH(BuildStep, step, &steps->all, in_steps)
		if (step->state == STEP_ENDED && step->due_at <= due_by) {
			step_judge(steps, step, STATUS_UNKNOWN);
			step_release(steps, step);
		}
}

static bool can_wait(const Steps *steps, const BuildStep *step)
{
	if (step->job.options->no_pause || !permit_is_queued(step->job.permit))
		return false;
	return steps_demand(steps).n_running > 0 || !must_keep_going(steps);
}

/* Returns whether it has a permit. By borrowing the spare, it gets one with no second wait. */
static bool step_ask(Steps *steps, BuildStep *step)
{
	_cleanup_(memgov_permit_freep) memgov_permit *spare = spares_take(steps->spares);
	WrappedJob *job = &step->job;
	/* A permit that the build itself has only borrowed cannot be handed on. */
	bool exchange = !(spare && memgov_permit_is_borrowed(spare) && getenv(PERMIT_VARIABLE));
	int r = 0;

	if (exchange)
		r = wrapped_describe(job, spare);
	if (exchange && r >= 0)
		r = permit_ask(job->permit, ANSWER_USEC);
	/* A step that cannot wait for its own makes do with the spare. */
	if (r <= 0 && spare && !can_wait(steps, step)) {
		memgov_permit_free(job->permit);
		job->permit = TAKE_PTR(spare);
		return true;
	}
	return r > 0;
}

static void step_stop(BuildStep *step)
{
	step->due_at = clock_now() + STOP_AGAIN_USEC;
	step->stopped = !step->job.options->no_pause;
	if (step->stopped)
		family_signal(step->job.pid, SIGSTOP);
}

static void step_add(Steps *steps, pid_t pid, ChildKind kind)
{
	Spares *spares = steps->spares;
	_cleanup_close_ int pidfd = proc_open_pidfd(pid);
	_cleanup_free_ char **argv = proc_read_arguments(pid);
	_cleanup_free_ BuildStep *owned = calloc(1, sizeof(BuildStep));
	memgov_permit *permit;
	BuildStep *step;

	if (pidfd < 0 || !argv || !owned)
		return;
	presume_success(steps, USEC_INFINITY);
	permit = spares->n_held == 0 ? spares_take_request(spares) : NULL;
	if (!permit && memgov_permit_new(spares->client, spares->options->pool, &permit) < 0)
		return;
	step = TAKE_PTR(owned);
	*step = (BuildStep){ .job = wrapped_init(spares->options, permit, argv),
			     .pidfd = TAKE_FD(pidfd) };
	step->job.is_step = true;
	step->job.pid = pid;
	snprintf(step->shown, sizeof(step->shown), "%s [%d]", step->job.name.label, pid);
	step->job.shown = step->shown;
	list_append(&steps->all, &step->in_steps);
	steps->count++;
	if (kind == KIND_NESTED || steps->interrupted)
		step->state = STEP_UNGOVERNED;
	else if (step_ask(steps, step))
		step_run(steps, step);
	else
		step_stop(step);
}

bool steps_have(const Steps *steps, pid_t pid)
{
	LIST_FOREACH(BuildStep, step, &steps->all, in_steps)
		if (step->job.pid == pid)
			return true;
	return false;
}

Drivers steps_find(Steps *steps, const Family *family, size_t first)
{
	Drivers drivers = { .count = 0 };

	for (size_t i = first; i < family->count; i++) {
		const Process *process = &family->processes[i];

		if (is_nested_wrapper(process))
			i = process->end - 1;
		/* Until it has started its program, a driver's child has the driver's name. */
		if (!build_tool_is_driver(process->name) || process->forked)
			continue;
		if (drivers.count < ELEMENTSOF(drivers.pids))
			drivers.pids[drivers.count++] = process->pid;
		drivers.look_seldom |= build_tool_looks_seldom(process->name);
		for (size_t child = i + 1; child < process->end;
		     child = family->processes[child].end) {
			ChildKind kind = kind_of(family, child);

			if (kind != KIND_DRIVER && steps->count < STEPS_MAX)
				step_add(steps, family->processes[child].pid, kind);
		}
	}
	return drivers;
}

Demand steps_demand(const Steps *steps)
{
	Demand demand = { .n_steps = steps->count };

	LIST_FOREACH(BuildStep, step, &steps->all, in_steps)
		demand.n_running += step->state != STEP_WAITING;
	return demand;
}

static void step_end(Steps *steps, BuildStep *step)
{
	int status = proc_read_exit_status(step->job.pid, step->pidfd);

	if (step->state == STEP_RUNNING && status < 0 && steps_demand(steps).n_running == 1) {
		step->state = STEP_ENDED;
		step->due_at = clock_now() + VERDICT_USEC;
		return;
	}
	if (step->state == STEP_RUNNING)
		step_judge(steps, step, status < 0 ? STATUS_UNKNOWN : status);
	step_release(steps, step);
}

static void step_measure(Steps *steps, BuildStep *step)
{
	_cleanup_(family_done) Family family = { 0 };
	usec_t began = cpu_clock_now();
	ChildKind kind;

	family_read(&family, step->job.pid, NULL, NULL);
	if (family.count == 0)
		return;
	step->job.meter.n_jobs = steps->count;
	kind = kind_of(&family, 0);
	/* What is below it now asks for permits itself, and must not wait for this one. */
	if (kind == KIND_DRIVER)
		step_release(steps, step);
	else if (kind == KIND_NESTED)
		step_go_ungoverned(step);
	else
		wrapped_measure_family(&step->job, &family, 0, cpu_clock_now() - began);
}

static void step_wait(Steps *steps, BuildStep *step)
{
	memgov_permit *permit = step->job.permit;
	usec_t now = clock_now();
	int r = now < step->ask_at ? 0 : memgov_permit_poll(permit, 0, NULL);

	/* The last step to run has left a spare, which gets past a closed gate. */
	if (r <= 0 && steps->spares->n_held > 0 && steps_demand(steps).n_running == 0) {
		memgov_permit_release(permit);
		permit_keep_place(permit);
		r = step_ask(steps, step);
		permit = step->job.permit;
	}
	if (r < 0)
		step->ask_at = now + RETRY_USEC;
	if (r > 0 || permit_is_queued(permit))
		steps->unanswered_at = 0;
	else if (!steps->unanswered_at)
		steps->unanswered_at = now;

	if (r > 0)
		step_run(steps, step);
	/* While the daemon is away, or will not have the request, the build runs one step at a
	 * time. */
	else if (steps->unanswered_at && now - steps->unanswered_at >= AWAY_USEC &&
		 steps_demand(steps).n_running == 0)
		step_go_ungoverned(step);
	else if (now >= step->due_at)
		step_stop(step);
}

static bool has_ended(const BuildStep *step)
{
	return poll(&(struct pollfd){ .fd = step->pidfd, .events = POLLIN }, 1, 0) > 0;
}

bool steps_update(Steps *steps)
{
	size_t count = steps->count;

	LIST_FOREACH(BuildStep, step, &steps->all, in_steps)
		if (step->state != STEP_ENDED && has_ended(step))
			step_end(steps, step);
	presume_success(steps, clock_now());
	LIST_FOREACH(BuildStep, step, &steps->all, in_steps)
		if (step->state == STEP_WAITING)
			step_wait(steps, step);
		else if (step->state == STEP_RUNNING && clock_now() >= wrapped_due_at(&step->job))
			step_measure(steps, step);
	return steps->count < count;
}

void steps_get_pollfds(const Steps *steps, struct pollfd *fds, usec_t *deadline)
{
	LIST_FOREACH(BuildStep, step, &steps->all, in_steps) {
		*fds++ = (struct pollfd){ .fd = step->state == STEP_ENDED ? -1 : step->pidfd,
					  .events = POLLIN };
		*fds++ = permit_get_pollfd(step->job.permit, deadline);
		if (step->state == STEP_RUNNING)
			*deadline = min_u64(*deadline, wrapped_due_at(&step->job));
		else if (step->state != STEP_UNGOVERNED)
			*deadline = min_u64(*deadline, step->due_at);
	}
}

const char *steps_waiting_reason(const Steps *steps)
{
	LIST_FOREACH(BuildStep, step, &steps->all, in_steps)
		if (step->state == STEP_WAITING)
			return memgov_permit_get_reason(step->job.permit);
	return NULL;
}

void steps_interrupt(Steps *steps)
{
	steps->interrupted = true;
	LIST_FOREACH(BuildStep, step, &steps->all, in_steps)
		if (step->state == STEP_WAITING)
			step_go_ungoverned(step);
}

void steps_done(Steps *steps, int status)
{
	LIST_FOREACH(BuildStep, step, &steps->all, in_steps) {
		bool ended = has_ended(step);
		int own = ended ? proc_read_exit_status(step->job.pid, step->pidfd) : -ENODATA;

		steps->interrupted |= !ended;
		if (step->state == STEP_RUNNING || step->state == STEP_ENDED)
			step_judge(steps, step, own < 0 ? status : own);
		step_resume(step, STEP_UNGOVERNED);
		step_free(steps, step);
	}
}

/* Hears what the core decides for jobs and limits, and takes pauses over from an earlier daemon. */
#include "daemon/enforce/enforcer.h"

#include <limits.h>

#include "base/clock.h"
#include "base/file.h"
#include "core/explain.h"
#include "daemon/enforce/hand-over.h"
#include "daemon/features.h"
#include "daemon/names.h"
#include "daemon/sense/sampler.h"
#include "recording/format.h"

/* A failure to act is reported for this long. */
#define FAILURE_USEC (60 * USEC_PER_SEC)
#define HELD_REPORTS_MAX 8

static void on_job_event(Enforcer *e, const Event *event)
{
	Job *job = event->job;
	Control *c = control_of(e, job);

	if (event->kind == EVENT_JOB_ENDED) {
		if (c)
			control_end(c);
		return;
	}
	if (!c && job->granted && (job->kind == JOB_CGROUP || event->limit))
		control_ensure(e, job, &c);
	if (!c || event->kind == EVENT_USE_REPORTED || event->kind == EVENT_JOB_REPORTED ||
	    event->kind == EVENT_TRAITS_SET)
		return;
	if (event->kind == EVENT_PAUSE && !event->observed)
		control_pause(c);
	control_mark_changed(c);
}

static void forget_cgroup(Enforcer *e, Cgroup *cgroup)
{
	high_forget(cgroup);
	LIST_FOREACH(Control, c, &e->in_force, in_force)
		if (c->cgroup == cgroup)
			control_forget_cgroup(c);
}

static void on_event(Manager *m, void *state, const Event *event)
{
	Cgroup *cgroup = event->node ? cgroup_of(event->node) : NULL;
	const Limit *limit = event->limit;
	Enforcer *e = state;

	if (!cgroup || (limit && limit->kind == LIMIT_HEAP))
		return;
	if (event->job) {
		on_job_event(e, event);
	} else if (event->kind == EVENT_NODE_ADDED && !e->restored) {
		/* Before the first sample, in which a brake would pass for a limit. */
		high_take_over(e, cgroup);
	} else if (event->kind == EVENT_NODE_REMOVED) {
		forget_cgroup(e, cgroup);
	} else if (limit && event->kind == EVENT_REVIEWED) {
		cgroup_set_extra_watch(cgroup, limit->budget_bytes, limit->interval);
	} else if (limit && event->kind == EVENT_BRAKE) {
		if (!cgroup_is_vital(e, cgroup))
			high_set(e, cgroup, limit->brake_bytes, false);
	} else if (limit && event->kind == EVENT_LIMIT_REMOVED) {
		cgroup_set_extra_watch(cgroup, BYTES_UNLIMITED, USEC_INFINITY);
		if (limit->brake_bytes > 0)
			high_set(e, cgroup, 0, false);
	}
}

static void act(Manager *m, void *state)
{
	Enforcer *e = state;

	for (Control *c; (c = LIST_FIRST_ITEM(&e->changed, Control, in_changed));) {
		if (c->job->kind == JOB_CGROUP && !c->has_traits)
			control_find_traits(c);
		if (c->unfrozen)
			control_report_unfrozen(c);
		control_apply(c);
	}
}

static void tick(Manager *m, void *state)
{
	Enforcer *e = state;
	unsigned n_retries = 0;

	if (e->leftovers)
		e->leftovers = undo_leftovers(m->runtime_fd, NULL, NULL) < 0;
	highs_tick(e);
	/* This tries again each undo that failed. */
	LIST_FOREACH(Control, c, &e->in_force, in_force)
		if (c->job)
			control_mark_changed(c);
		else
			control_end(c);
	if (e->controls.count == 0)
		return;
	tree_refresh(m->tree);
	RUNNING_FOREACH(job, m->governor->root) {
		Control *c = control_of(e, job);

		if (!c)
			continue;
		/* What is known of a container or a pod comes some time after its cgroup. */
		if (job->kind == JOB_CGROUP &&
		    c->probed != cgroup_may_be_probed(cgroup_of(job->node)))
			c->has_traits = false;
		if (!c->has_traits && job->kind == JOB_CGROUP && n_retries++ < RETRY_BATCH_MAX)
			control_mark_changed(c);
		control_tick(c, clock_now());
	}
}

static void adjust_sample(Manager *m, void *state, Cgroup *cgroup, Sample *sample)
{
	/* The daemon must not wait behind a brake that only it can move. */
	sample->brakeless = cgroup_is_vital(state, cgroup);
	high_hide(cgroup, sample);
}

static void file_changed(Manager *m, void *state, Cgroup *cgroup, const char *file)
{
	if (!file || streq(file, change_file(CHANGE_HIGH)))
		high_file_changed(cgroup);
}

static int start(Manager *m, void *state)
{
	Enforcer *e = m->enforcer = state;

	e->manager = m;
	e->records_fd = undo_records_open(m->runtime_fd);
	return e->records_fd;
}

static bool take_over(const UndoRecord *record, void *userdata)
{
	Enforcer *e = userdata;
	Manager *m = e->manager;
	Cgroup *cgroup =
		tree_find_id(m, (uint64_t)json_integer_value(json_array_get(record->ids, 0)));
	Job *job = cgroup ? node_find_job(cgroup->node, record->change.after) : NULL;
	Control *c;

	if (!job || !job->granted || control_ensure(e, job, &c) < 0)
		return false;
	if (!job_is_paused(job))
		governor_load_job(m->governor, job, figures_in(record->job), clock_now());
	return job_is_paused(job) && control_take_over(c) >= 0;
}

static uint64_t cgroup_id_of_pid(Manager *m, pid_t pid)
{
	char path[PATH_MAX];

	if (cgroup_path_of_pid(pid, path, sizeof(path)) < 0)
		return 0;
	return tree_find_nearest(m->tree, path)->id;
}

static int restore(Manager *m, void *state)
{
	Enforcer *e = state;

	e->own_cgroup_id = cgroup_id_of_pid(m, getpid());
	e->init_cgroup_id = cgroup_id_of_pid(m, 1);
	e->restored = true;
	hand_over_accept(m->runtime_fd);
	e->leftovers = undo_leftovers(m->runtime_fd, take_over, e) < 0;
	/* Any other restraint ended with the earlier daemon. */
	RUNNING_FOREACH(job, m->governor->root) {
		const Control *c = control_of(e, job);

		if (job->restraint != RESTRAINT_NONE && !(c && c->pause.recorded))
			governor_report_job(m->governor, job, REPORT_CLAIMED, 0, clock_now());
	}
	/* Once more, since only its undo record tells of a pause from just before a crash. */
	governor_loaded(m->governor, m->governor->n_expected, clock_now());
	return 0;
}

static void stop(Manager *m, void *state)
{
	Enforcer *e = state;

	LIST_FOREACH(Control, c, &e->in_force, in_force)
		control_free(c);
	LIST_FOREACH(Job, job, &m->governor->jobs, in_governor)
		if (control_of(e, job))
			control_free(control_of(e, job));
	map_clear(&e->controls);
	highs_free(e);
	closep(&e->records_fd);
}

static void report_jobs(const Manager *m, json_t *degraded)
{
	size_t count = 0;

	RUNNING_FOREACH(job, m->governor->root) {
		bool stuck = job->stuck && !job->rehearsed;
		Explanation why;

		if (job->restraint == RESTRAINT_NONE ||
		    !(stuck || job_is_held_long(m->governor, job)) || count++ >= HELD_REPORTS_MAX)
			continue;
		restraint_explain(m->governor, job, &why);
		report_add(degraded, "A job in %s has been %s for %s%s: %s.",
			   cgroup_name(cgroup_of(job->node)), restraint_name(job->restraint),
			   format_duration(clock_now() - job->restrained_at).text,
			   stuck ? ", and is stuck" : "", why.text);
	}
}

static void report(Manager *m, void *state, json_t *notes, json_t *degraded)
{
	const Enforcer *e = state;

	if (e->leftovers)
		report_add(
			degraded,
			"Something that an earlier daemon paused or clamped cannot be released.");
	if (e->bus_error < 0)
		report_add(degraded,
			   "Services cannot be paused, since systemd cannot be asked about their "
			   "watchdogs: %s.",
			   strerror(-e->bus_error));
	if (e->failure < 0 && clock_now() - e->failed_at < FAILURE_USEC)
		report_add(degraded, "A job that outgrows its room may not be held back: %s.",
			   strerror(-e->failure));
	report_jobs(m, degraded);
}

const Feature feature_enforce = {
	.name = "enforcement",
	.state_size = sizeof(Enforcer),
	.start = start,
	.restore = restore,
	.stop = stop,
	.event = on_event,
	.act = act,
	.tick = tick,
	.adjust_sample = adjust_sample,
	.file_changed = file_changed,
	.report = report,
};

/*
 * A command gets a row. What comes in thousands is summed: the steps of a build until the build
 * exits, and for a minute at a time a program's permits, unless they report a peak. So is whatever
 * a group ends past its allowance of rows, or it could push everyone else's out of the history.
 */
#include "daemon/history/collect/job-runs.h"

#include <signal.h>

#include "base/clock.h"
#include "daemon/history/store/writes.h"
#include "daemon/names.h"
#include "daemon/observe/viewer.h"
#include "daemon/workloads/holder.h"

#define SUM_USEC (60 * USEC_PER_SEC)
#define BUILD_USEC (86400 * USEC_PER_SEC)
#define TOKEN_SUFFIX " (step)"
#define SUMS_MAX 4096
#define GROUP_ROWS_PER_SUM_USEC 10000
/* One that gives up sooner only looked whether there was room. */
#define GIVING_UP_USEC (100 * USEC_PER_MSEC)

/* What has happened to a job that is still running. */
typedef struct Notes {
	Run run;
	usec_t paused_at; /* or 0 */
} Notes;

typedef struct Sum {
	Run run;
	pid_t pid;
	bool is_build;
	usec_t until;
	List in_complete;
	char key[];
} Sum;

static Notes *ensure_notes(JobRuns *jobs, const Job *job)
{
	Notes *notes = map_get(&jobs->notes, (uintptr_t)job);

	if (notes)
		return notes;
	notes = calloc(1, sizeof(Notes));
	if (notes && map_put(&jobs->notes, (uintptr_t)job, notes) >= 0)
		return notes;
	free(notes);
	return NULL;
}

void job_runs_note_kill(JobRuns *jobs, const Job *job, bool by_memgov)
{
	Notes *notes = ensure_notes(jobs, job);

	if (!notes)
		return;
	notes->run.oom_kills++;
	notes->run.by_memgov |= by_memgov;
}

/* For a cgroup's job: the container that it is a part of, or else its own cgroup. */
static const Node *unit_node(const Job *job)
{
	const Cgroup *container = cgroup_container(cgroup_of(job->node));

	return container ? container->node : job->node;
}

/* Where the job is a whole unit, the unit's row takes what happens to it. */
static Run *unit_run(JobRuns *jobs, const Job *job)
{
	return job->kind == JOB_CGROUP ? unit_runs_at(jobs->units, unit_node(job)) : NULL;
}

/* A build's tokens are permits too, which are no steps, and bear the build's name. */
static bool is_token(const Job *job)
{
	return job->kind == JOB_STEP && job->name && endswith(job->name, TOKEN_SUFFIX);
}

static void locate(JobRuns *jobs, Run *run, const Job *job)
{
	const Node *around = unit_runs_find_around(jobs->units, job->node);
	const char *kind = job->kind == JOB_STEP ? "build" : job_kind_name(job->kind);
	RunName unit = { "" }, build;
	const char *name = job->name;

	if (job->kind == JOB_CGROUP) {
		run_locate(run, job->node, kind, run_name_of(cgroup_of(job->node)).text, NULL,
			   job_owner(job));
		return;
	}
	if (name && is_token(job)) {
		snprintf(build.text, sizeof(build.text), "%.*s",
			 (int)(strlen(name) - strlen(TOKEN_SUFFIX)), name);
		name = build.text;
	}
	if (around) {
		unit = run_name_of(cgroup_of(around));
		unit_runs_at(jobs->units, around)->inside_another = true;
	}
	/* These have a new name each time. */
	if (endswith(unit.text, ".scope") || startswith(unit.text, "run-"))
		unit.text[0] = '\0';
	run_locate(run, job->node, kind, name ?: job->pool->name, unit.text, job_owner(job));
}

static Sum *ensure_sum(JobRuns *jobs, const Job *job)
{
	bool is_build = job->kind == JOB_STEP;
	pid_t pid = is_build ? job_pid(job) : 0;
	char key[2 * LABEL_MAX];
	int length = snprintf(key, sizeof(key), "%ju %u %d %d %s", (uintmax_t)job->node->id,
			      job_owner(job), job->kind, pid, is_build ? "" : job->name ?: "");
	Sum *sum = map_get_string(&jobs->sums, key);

	if (sum || jobs->sums.count == SUMS_MAX)
		return sum;
	sum = calloc(1, sizeof(Sum) + (size_t)length + 1);
	if (!sum || map_put_string(&jobs->sums, memcpy(sum->key, key, (size_t)length), sum) < 0) {
		free(sum);
		return NULL;
	}
	sum->pid = pid;
	sum->is_build = is_build;
	sum->run.since = sum->until = job->arrived_at;
	locate(jobs, &sum->run, job);
	return sum;
}

/* A build's size is that of the steps that run together. */
static void measure_build(Sum *build, const Job *step)
{
	uint64_t used = 0, reserved = 0;

	LIST_FOREACH(Job, job, &step->node->jobs, in_node)
		if (job->kind == JOB_STEP && job->granted && job_pid(job) == build->pid) {
			used = add_sat(used, job->used_bytes);
			reserved = add_sat(reserved, job->borrowed ? 0 : job->bytes);
		}
	build->run.peak_bytes = max_u64(build->run.peak_bytes, used);
	build->run.reserved_bytes = max_u64(build->run.reserved_bytes, reserved);
}

/* A build has waited for a token if it held nothing else meanwhile. */
static void note_token(Sum *build, const Job *token)
{
	LIST_FOREACH(Job, job, &token->node->jobs, in_node)
		if (job != token && job->kind == JOB_STEP && job->granted &&
		    job_pid(job) == build->pid)
			return;
	build->run.waited += sub_sat(token->granted_at, max_u64(token->arrived_at, build->until));
}

static void add_to_sum(Sum *sum, const Job *job, const Run *part, usec_t now)
{
	Run *run = &sum->run;

	run->result = result_worse(run->result, part->result);
	run->since = min_u64(run->since, part->since);
	run->count += !is_token(job);
	run->waited += is_token(job) ? 0 : part->waited;
	run->paused += part->paused;
	run->oom_kills += part->oom_kills;
	run->by_memgov |= part->by_memgov;
	run->peak_bytes = max_u64(run->peak_bytes, part->peak_bytes);
	run->reserved_bytes = max_u64(run->reserved_bytes, part->reserved_bytes);
	run->stated_bytes = sum->is_build ? 0 : max_u64(run->stated_bytes, part->stated_bytes);
	sum->until = now;
}

static bool take_allowance(JobRuns *jobs, const Job *job)
{
	uint64_t group = job->node->group->node->id;
	uintptr_t count = (uintptr_t)map_remove(&jobs->rows_by_group, group) + 1;

	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the table holds a count */
	map_put(&jobs->rows_by_group, group, (void *)count);
	return count <= GROUP_ROWS_PER_SUM_USEC;
}

static bool deserves_a_row(const Job *job, const Run *run)
{
	/* It comes and goes with the guard's watch, which is no run of anything. */
	if (job->guarded_only)
		return false;
	if (job->kind == JOB_STEP)
		return job->granted;
	return job->granted || (job->kind != JOB_PERMIT && run->waited >= GIVING_UP_USEC);
}

static void write_or_sum(JobRuns *jobs, const Job *job, Run *run, usec_t now)
{
	Sum *sum;

	if (job->kind != JOB_STEP && (job->kind != JOB_PERMIT || run->peak_bytes > 0) &&
	    take_allowance(jobs, job)) {
		locate(jobs, run, job);
		run_write(run, jobs->store, write_run, NULL, now);
		return;
	}
	sum = ensure_sum(jobs, job);
	if (sum)
		add_to_sum(sum, job, run, now);
	else
		store_write(jobs->store, write_run, NULL);
}

static void note_grant(Run *run, const Job *job, usec_t now)
{
	run->waited += sub_sat(job->granted ? job->granted_at : now, job->arrived_at);
	run->stated_bytes = job->sizing == SIZING_STATED ? job->asked_bytes : 0;
	run->reserved_bytes = job->granted && job->pool ? job->bytes : 0;
}

static void end_pause(JobRuns *jobs, const Job *job, usec_t now)
{
	Notes *notes = map_get(&jobs->notes, (uintptr_t)job);

	if (!notes || !notes->paused_at)
		return;
	run_add_pause(unit_run(jobs, job) ?: &notes->run, notes->paused_at, now);
	notes->paused_at = 0;
}

static Result result_of(const Job *job, const Outcome *outcome, const Run *run)
{
	Result result = outcome ? outcome->result : RESULT_UNKNOWN;

	if (!job->granted)
		return RESULT_FAILED;
	if (job->stopped == RESULT_REQUEUED && !job->rehearsed)
		return RESULT_REQUEUED;
	/* memgov ends a command whole, where the kernel takes one process that it may do without.
	 */
	if (run->by_memgov ||
	    (run->oom_kills > 0 && result != RESULT_SUCCESS && result != RESULT_REQUEUED))
		return RESULT_OOM_KILLED;
	return result;
}

static void end(JobRuns *jobs, const Job *job, const Outcome *outcome, usec_t now)
{
	_cleanup_free_ Notes *notes = map_remove(&jobs->notes, (uintptr_t)job);
	_cleanup_(run_clear) Run run = notes ? notes->run : (Run){ 0 };
	Run *unit = unit_run(jobs, job);

	if (job->kind == JOB_CGROUP && job->granted && !job->guarded_only)
		unit_runs_note_job_end(jobs->units, job, unit_node(job));
	if (unit) {
		if (!job->granted)
			note_grant(unit, job, now);
		return;
	}
	run.by_memgov |= job->stopped == RESULT_KILLED && !job->rehearsed;
	run.result = result_of(job, outcome, &run);
	note_grant(&run, job, now);
	run.since = job->arrived_at;
	run.count = job->granted;
	run.peak_bytes = max_u64(job->peak_bytes, outcome ? outcome->peak_bytes : 0);
	run.inside_another = job->borrowed;
	if (jobs->store && deserves_a_row(job, &run))
		write_or_sum(jobs, job, &run, now);
}

static void note_unit(JobRuns *jobs, const Event *event)
{
	const Job *job = event->job;
	Run *unit = NULL;

	if (event->kind == EVENT_GRANTED || event->kind == EVENT_RESTORED ||
	    event->kind == EVENT_STOP)
		unit = unit_run(jobs, job);
	if (!unit)
		return;
	if (event->kind == EVENT_GRANTED) {
		note_grant(unit, job, event->time);
	} else if (event->kind == EVENT_RESTORED) {
		unit->reserved_bytes = job->bytes;
	} else if (job->stopped == RESULT_REQUEUED) {
		unit->result = RESULT_REQUEUED;
		unit->stopped = true;
	}
}

static void search_for_runtime(JobRuns *jobs, const Job *job)
{
	Notes *notes = ensure_notes(jobs, job);

	if (!notes || !run_wants_search(&notes->run, job->used_bytes))
		return;
	locate(jobs, &notes->run, job);
	run_search_for_runtime(&notes->run, jobs->store, json_pack("{s:i}", "top", job_pid(job)));
}

void job_runs_event(JobRuns *jobs, const Event *event)
{
	const Job *job = event->job;
	Notes *notes;
	Sum *build;

	if (!job || event->observed)
		return;
	if (job->kind == JOB_CGROUP)
		note_unit(jobs, event);
	if (event->kind == EVENT_GRANTED && is_token(job)) {
		build = ensure_sum(jobs, job);
		if (build)
			note_token(build, job);
	} else if (event->kind == EVENT_USE_REPORTED && job->kind == JOB_STEP) {
		build = job->used_bytes > 0 ? ensure_sum(jobs, job) : NULL;
		if (build)
			measure_build(build, job);
	} else if (event->kind == EVENT_USE_REPORTED && job->kind == JOB_COMMAND) {
		search_for_runtime(jobs, job);
	} else if (event->kind == EVENT_PAUSE || event->kind == EVENT_PARK) {
		notes = ensure_notes(jobs, job);
		if (notes && !notes->paused_at)
			notes->paused_at = event->time;
	} else if (event->kind == EVENT_RESUME) {
		end_pause(jobs, job, event->time);
	} else if (event->kind == EVENT_JOB_ENDED) {
		end_pause(jobs, job, event->time);
		end(jobs, job, event->outcome, event->time);
	}
}

static bool is_complete(const Sum *sum, bool early, usec_t now)
{
	if (!sum->is_build)
		return early || now - sum->run.since >= SUM_USEC;
	/* A PID namespace may hide the build from the daemon. */
	if (sum->pid == 0)
		return now - sum->until >= SUM_USEC;
	return (kill(sum->pid, 0) < 0 && errno == ESRCH) || now - sum->run.since >= BUILD_USEC;
}

static void write_sum(JobRuns *jobs, Sum *sum)
{
	sum->run.count = max_u64(sum->run.count, 1);
	run_write(&sum->run, jobs->store, write_run, NULL, sum->until);
	run_clear(&sum->run);
	free(sum);
}

void job_runs_flush(JobRuns *jobs, bool early)
{
	usec_t now = clock_now();
	List complete = { 0 };

	MAP_FOREACH(Sum, sum, &jobs->sums)
		if (is_complete(sum, early, now))
			list_append(&complete, &sum->in_complete);
	LIST_FOREACH(Sum, sum, &complete, in_complete)
		write_sum(jobs, map_remove_string(&jobs->sums, sum->key));
	if (now - jobs->counted_since >= SUM_USEC) {
		map_clear(&jobs->rows_by_group);
		jobs->counted_since = now;
	}
}

void job_runs_stop(JobRuns *jobs)
{
	MAP_FOREACH(Sum, sum, &jobs->sums)
		write_sum(jobs, sum);
	MAP_FOREACH(Notes, notes, &jobs->notes) {
		run_clear(&notes->run);
		free(notes);
	}
	map_clear(&jobs->sums);
	map_clear(&jobs->notes);
	map_clear(&jobs->rows_by_group);
}

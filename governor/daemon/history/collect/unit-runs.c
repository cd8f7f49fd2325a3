/*
 * A run lasts from the making of its cgroup to its removal, or until it has been empty for a while:
 * a service is also empty for a moment between two of its commands.
 *
 * The kernel's memory.peak counts page cache and vanishes with the cgroup, so the peak is sampled.
 * The tripwire asks for a sample whenever enough has been charged to pass the peak by a sixteenth,
 * and another is taken shortly after it stops growing. A unit that allocates nothing costs no
 * reads.
 */
#include "daemon/history/collect/unit-runs.h"

#include <fnmatch.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "daemon/history/collect/ended-jobs.h"
#include "daemon/history/store/runtimes.h"
#include "daemon/history/store/writes.h"
#include "daemon/names.h"
#include "daemon/observe/viewer.h"
#include "daemon/sense/sampler.h"
#include "host/freezer.h"

#define EMPTY_USEC (5 * USEC_PER_SEC)
#define RESULT_PATIENCE_USEC (5 * USEC_PER_SEC)
#define HOUR_USEC (3600 * USEC_PER_SEC)
#define GROWING_USEC (100 * USEC_PER_MSEC)
#define PEAK_STEP_MIN_BYTES (4 * MIB)
#define PEAK_SLACK_MIN_BYTES (512 * KIB)
/* Without the tripwire, a unit is read less often as it gets older. */
#define POLL_MAX_USEC (120 * USEC_PER_SEC)
/* So that thousands of units are spread over many turns of the loop. */
#define READS_PER_ACT 4
#define READS_PER_TICK 64
#define WRITES_PER_TICK 64
#define WRITES_AT_STOP 1024

typedef struct UnitRun {
	Cgroup *cgroup; /* NULL once it has ended */
	uint64_t id;
	Run run; /* its totals are since they were last written, and its peak since run.since */
	uint64_t written_peak_bytes;
	bool changed;
	bool killed;    /* this hour it has had an OOM kill that is already written */
	bool has_run;   /* a process was seen in it */
	usec_t seen_at; /* when its cgroup was */
	usec_t grew_at;
	usec_t hour_ends_at;
	usec_t empty_at;  /* or 0 */
	usec_t result_at; /* of systemd's word on it, or 0 */
	List ended_jobs;
	List in_list;       /* unread, growing or ended */
	char system_name[]; /* what PID 1 calls it, or "" */
} UnitRun;

typedef struct RunKey {
	char text[SD_ID128_STRING_MAX + 24];
} RunKey;

static RunKey key_of(const UnitRuns *units, const UnitRun *unit)
{
	RunKey key;

	snprintf(key.text, sizeof(key.text), "%s:%ju", units->boot, (uintmax_t)unit->id);
	return key;
}

static bool is_unit(const Cgroup *cgroup)
{
	/* Managers and monitors of other jobs, and the ceiling of a command that has its own row.
	 */
	static const char *const others[] = { "init.scope", "user@*.service", "*-conmon-*.scope",
					      "memgov-limit-*.scope" };
	const char *name = strrchr(cgroup->path, '/') + 1;

	if (cgroup_container(cgroup))
		return cgroup_container(cgroup) == cgroup;
	FOREACH_ARRAY(pattern, others, ELEMENTSOF(others))
		if (fnmatch(*pattern, name, 0) == 0)
			return false;
	return endswith(name, ".service") || endswith(name, ".scope");
}

const Node *unit_runs_find_around(const UnitRuns *units, const Node *node)
{
	while (node && !map_get(&units->by_cgroup, node->id))
		node = node->parent;
	return node;
}

Run *unit_runs_at(UnitRuns *units, const Node *node)
{
	UnitRun *unit = map_get(&units->by_cgroup, node->id);

	if (!unit)
		return NULL;
	unit->changed = true;
	return &unit->run;
}

void unit_runs_note_exit(UnitRuns *units, const Node *node, int status)
{
	const Cgroup *container = cgroup_container(cgroup_of(node));
	Run *run = container ? unit_runs_at(units, container->node) : NULL;
	Result result = status == 0 ? RESULT_SUCCESS : RESULT_FAILED;

	if (!run || run->stopped)
		return;
	if (WIFSIGNALED(status))
		result = RESULT_KILLED;
	/* A container may hold namespaces of its own, but its first process is the last to end. */
	run->result = cgroup_is_pod(container) ? result_worse(run->result, result) : result;
}

typedef struct EndedPids {
	const pid_t *pids;
	size_t count;
} EndedPids;

static int stop_at_survivor(pid_t pid, void *userdata)
{
	const EndedPids *ended = userdata;

	for (size_t i = 0; i < ended->count; i++)
		if (ended->pids[i] == pid)
			return 0;
	return -EEXIST;
}

void unit_runs_note_kill(UnitRuns *units, const Node *node, bool by_memgov, const pid_t *pids,
			 size_t n_pids)
{
	const Node *top = unit_runs_find_around(units, node);
	Run *run = top ? unit_runs_at(units, top) : NULL;

	if (!run)
		return;
	run->oom_kills++;
	run->by_memgov |= by_memgov;
	/* To systemd, a service that SIGTERM ends is a success. */
	if (by_memgov && n_pids > 0 && !run->stopped &&
	    cgroup_each_process_below(cgroup_of(top)->fd, stop_at_survivor,
				      &(EndedPids){ pids, n_pids }) != -EEXIST) {
		run->result = RESULT_OOM_KILLED;
		run->stopped = true;
	}
}

void unit_runs_note_leak(UnitRuns *units, const Node *node, bool leaks)
{
	UnitRun *unit = map_get(&units->by_cgroup, node->id);

	if (!unit || unit->run.leaked == leaks)
		return;
	unit->run.leaked = leaks;
	unit->changed = true;
}

void unit_runs_note_job_end(UnitRuns *units, const Job *job, const Node *unit_node)
{
	UnitRun *unit = map_get(&units->by_cgroup, unit_node->id);

	ended_jobs_add(unit ? &unit->ended_jobs : &units->settled, job);
	manager_decide_later(units->manager);
}

static void begin(UnitRuns *units, Cgroup *cgroup, usec_t now)
{
	_cleanup_free_ UnitRun *unit = NULL;
	const char *name;

	if (!is_unit(cgroup) ||
	    (!container_at(cgroup) && unit_runs_find_around(units, cgroup->node->parent)))
		return;
	name = cgroup_system_unit(cgroup) ?: "";
	unit = calloc(1, sizeof(UnitRun) + strlen(name) + 1);
	if (!unit || map_put(&units->by_cgroup, cgroup->id, unit) < 0)
		return;
	*unit = (UnitRun){ .cgroup = cgroup,
			   .id = cgroup->id,
			   .run = { .since = now, .count = 1 },
			   .has_run = cgroup->node->populated,
			   .seen_at = now,
			   /* One from before a restart may have completed its day meanwhile. */
			   .hour_ends_at = units->scanned ? now + HOUR_USEC : now,
			   .empty_at = cgroup->node->populated ? 0 : now };
	memcpy(unit->system_name, name, strlen(name));
	if (units->scanned && units->store)
		list_append(&units->unread, &unit->in_list);
	unit = NULL;
}

static void unit_free(UnitRun *unit)
{
	list_remove(&unit->in_list);
	ended_jobs_clear(&unit->ended_jobs);
	run_clear(&unit->run);
	free(unit);
}

static void locate(UnitRun *unit)
{
	const Cgroup *cgroup = unit->cgroup;
	const char *kind = container_at(cgroup) ? "container" : "unit";

	run_locate(&unit->run, cgroup->node, cgroup_is_pod(cgroup) ? "pod" : kind,
		   run_name_of(cgroup).text, NULL, cgroup_owner(cgroup->node));
}

static void write_last(UnitRuns *units, UnitRun *unit)
{
	Run *run = &unit->run;

	/* With OOMPolicy=continue, systemd sees only that a process died. */
	if ((unit->killed || run->oom_kills > 0) && run->result != RESULT_SUCCESS &&
	    run->result != RESULT_REQUEUED)
		run->result = RESULT_OOM_KILLED;
	if (unit->has_run || unit->result_at)
		run_write(run, units->store, write_run, key_of(units, unit).text, unit->empty_at);
	if (ended_jobs_settle(&unit->ended_jobs, run->result, &units->settled))
		manager_decide_later(units->manager);
	unit_free(unit);
}

static void end(UnitRuns *units, UnitRun *unit, usec_t now)
{
	map_remove(&units->by_cgroup, unit->id);
	unit->cgroup->peak_mark_bytes = 0;
	unit->cgroup = NULL;
	if (!unit->empty_at || !unit->has_run)
		unit->empty_at = now;
	if (*unit->system_name && !unit->result_at && systemd_results_are_heard(&units->results))
		list_append(&units->ended, &unit->in_list);
	else
		write_last(units, unit);
}

/* The next run of a unit that restarts is seen after the end that the result is about. */
static bool take_result(UnitRun *unit, const char *name, Result result, usec_t time)
{
	if (time < unit->seen_at || !streq(unit->system_name, name))
		return false;
	unit->result_at = time;
	/* That memgov ended it says more than the signal that systemd saw. */
	if (result != RESULT_UNKNOWN && !unit->run.stopped)
		unit->run.result = result;
	return true;
}

static void on_result(const char *name, Result result, usec_t time, void *userdata)
{
	UnitRuns *units = userdata;

	LIST_FOREACH(UnitRun, unit, &units->ended, in_list)
		if (take_result(unit, name, result, time)) {
			write_last(units, unit);
			return;
		}
	MAP_FOREACH(UnitRun, unit, &units->by_cgroup)
		if (take_result(unit, name, result, time))
			return;
}

/* A file that is read over and over fills whatever limit it is given, and so is no size. */
static uint64_t own_bytes(const Sample *sample)
{
	return sub_sat(sample->usage_bytes, sample->reread_bytes);
}

static uint64_t peak_with_slack(const UnitRun *unit)
{
	return unit->run.peak_bytes + max_u64(unit->run.peak_bytes / 128, PEAK_SLACK_MIN_BYTES);
}

static void note_sample(UnitRun *unit)
{
	const Sample *sample = &unit->cgroup->node->sample;
	uint64_t peak = max_u64(unit->run.peak_bytes, own_bytes(sample));

	unit->run.peak_bytes = peak;
	unit->cgroup->peak_mark_bytes =
		sample->reread_bytes + peak + max_u64(peak / 16, PEAK_STEP_MIN_BYTES);
}

/* Of the cgroups that were there before the daemon, an empty one is no run. */
static bool begins_run(const UnitRuns *units, const Event *event)
{
	if (event->kind == EVENT_NODE_ADDED)
		return units->scanned;
	return event->kind == EVENT_NODE_POPULATED && event->node->populated;
}

void unit_runs_event(UnitRuns *units, const Event *event)
{
	UnitRun *unit;

	if (!event->node)
		return;
	unit = map_get(&units->by_cgroup, event->node->id);
	if (!unit) {
		if (begins_run(units, event))
			begin(units, cgroup_of(event->node), event->time);
	} else if (event->kind == EVENT_SAMPLED && units->store) {
		if (units->scanned && own_bytes(&event->node->sample) > peak_with_slack(unit)) {
			unit->grew_at = event->time;
			list_append(&units->growing, &unit->in_list);
		}
		note_sample(unit);
	} else if (event->kind == EVENT_NODE_POPULATED) {
		unit->has_run |= event->node->populated;
		unit->empty_at = event->node->populated ? 0 : event->time;
		/* Its limit reads as none once the cgroup is being removed. */
		if (!event->node->populated)
			locate(unit);
	} else if (event->kind == EVENT_NODE_REMOVING && (!unit->empty_at || !unit->run.place)) {
		locate(unit);
	} else if (event->kind == EVENT_NODE_REMOVED) {
		end(units, unit, event->time);
	}
}

static int append_pid(pid_t pid, void *pids)
{
	if (json_array_size(pids) == RUNTIME_PROCESSES_MAX)
		return -ENOSPC;
	return json_array_append_new(pids, json_integer(pid));
}

static void search_for_runtime(UnitRuns *units, UnitRun *unit)
{
	json_t *pids;

	if (unit->empty_at || !run_wants_search(&unit->run, unit->run.peak_bytes))
		return;
	pids = json_array();
	cgroup_each_process_below(unit->cgroup->fd, append_pid, pids);
	locate(unit);
	run_search_for_runtime(&unit->run, units->store, json_pack("{s:o}", "pids", pids));
}

static int on_timer(sd_event_source *source, uint64_t usec, void *userdata)
{
	UnitRuns *units = userdata;

	units->timer_is_set = false;
	/* One that has grown again goes back on the list. */
	list_append(&units->growing, &units->due);
	list_remove(&units->growing);
	for (unsigned n_reads = 0; !list_is_empty(&units->due);) {
		UnitRun *unit = LIST_FIRST_ITEM(&units->due, UnitRun, in_list);

		list_remove(&unit->in_list);
		if (unit->empty_at || n_reads++ >= READS_PER_TICK)
			continue;
		cgroup_sample(unit->cgroup, clock_now());
		search_for_runtime(units, unit);
		/* The timer may have been set for another, just before this one grew. */
		if (clock_now() - unit->grew_at < GROWING_USEC)
			list_append(&units->growing, &unit->in_list);
	}
	return 0;
}

void unit_runs_act(UnitRuns *units)
{
	/* Waiters of their names may now reserve something else. */
	if (ended_jobs_report(&units->settled, units->manager->governor))
		manager_decide_later(units->manager);
	for (unsigned i = 0; i < READS_PER_ACT && !list_is_empty(&units->unread); i++) {
		UnitRun *unit = LIST_FIRST_ITEM(&units->unread, UnitRun, in_list);

		list_remove(&unit->in_list);
		if (!unit->cgroup->node->sampled_at)
			cgroup_sample(unit->cgroup, clock_now());
	}
	if (!list_is_empty(&units->unread))
		manager_decide_later(units->manager);
	if (!units->timer_is_set && !list_is_empty(&units->growing))
		units->timer_is_set =
			manager_set_timer(units->manager, &units->timer, clock_now() + GROWING_USEC,
					  on_timer, units) >= 0;
}

static bool may_have_passed_its_peak(const UnitRun *unit, usec_t now)
{
	const Cgroup *cgroup = unit->cgroup;
	uint64_t charged;

	if (!cgroup->read_at)
		return true;
	if (!cgroup->wire)
		return cgroup->settings.present &&
		       sub_sat(now, cgroup->read_at) >=
			       min_u64((now - unit->seen_at) / 32, POLL_MAX_USEC);
	charged = wire_charged(cgroup->wire) - cgroup->charged_at_sample;
	return own_bytes(&cgroup->node->sample) + charged > peak_with_slack(unit);
}

static bool needs_writing(const UnitRun *unit, usec_t now)
{
	uint64_t written = unit->written_peak_bytes;

	return unit->changed || unit->run.peak_bytes > written + written / 32 ||
	       now >= unit->hour_ends_at;
}

static void write_progress_of(UnitRuns *units, UnitRun *unit, usec_t now)
{
	bool hourly = now >= unit->hour_ends_at;
	Run *run = &unit->run, progress;

	search_for_runtime(units, unit);
	locate(unit);
	progress = *run;
	progress.result = RESULT_UNKNOWN;
	run_write(&progress, units->store, hourly ? write_hourly_progress : write_progress,
		  key_of(units, unit).text, now);
	unit->killed = !hourly && (unit->killed || run->oom_kills > 0);
	run->waited = run->paused = run->oom_kills = 0;
	run->by_memgov &= unit->killed;
	json_decref(TAKE_PTR(run->pauses));
	if (hourly) {
		run->since = now;
		run->peak_bytes = 0;
		unit->hour_ends_at = now + HOUR_USEC;
		note_sample(unit);
	}
	unit->written_peak_bytes = run->peak_bytes;
	unit->changed = false;
}

static void end_those_long_empty(UnitRuns *units, usec_t now)
{
	List empty = { 0 };

	MAP_FOREACH(UnitRun, unit, &units->by_cgroup)
		if (unit->empty_at && now - unit->empty_at > EMPTY_USEC)
			list_append(&empty, &unit->in_list);
	LIST_FOREACH(UnitRun, unit, &empty, in_list) {
		locate(unit);
		end(units, unit, now);
	}
}

void unit_runs_tick(UnitRuns *units)
{
	unsigned n_reads = 0, n_writes = 0;
	usec_t now = clock_now();

	systemd_results_listen(&units->results);
	LIST_FOREACH(UnitRun, unit, &units->ended, in_list)
		if (now - unit->empty_at > RESULT_PATIENCE_USEC)
			write_last(units, unit);
	end_those_long_empty(units, now);
	MAP_FOREACH(UnitRun, unit, &units->by_cgroup) {
		if (unit->empty_at || !units->store)
			continue;
		if (may_have_passed_its_peak(unit, now) && n_reads++ < READS_PER_TICK)
			cgroup_sample(unit->cgroup, clock_now());
		if (unit->cgroup->read_at && needs_writing(unit, now) &&
		    n_writes++ < WRITES_PER_TICK)
			write_progress_of(units, unit, now);
	}
}

void unit_runs_start(UnitRuns *units, Manager *m, HistoryStore *store)
{
	sd_id128_t boot = SD_ID128_NULL;

	*units = (UnitRuns){
		.manager = m,
		.store = store,
		.results = { .manager = m, .handler = on_result, .userdata = units },
	};
	sd_id128_get_boot(&boot);
	sd_id128_to_string(boot, units->boot);
	systemd_results_listen(&units->results);
}

void unit_runs_restore(UnitRuns *units)
{
	_cleanup_json_ json_t *keys = json_array();

	units->scanned = true;
	MAP_FOREACH(UnitRun, unit, &units->by_cgroup)
		if (json_array_append_new(keys, json_string(key_of(units, unit).text)) < 0)
			return;
	store_write(units->store, write_orphans, json_pack("{s:o}", "keys", TAKE_PTR(keys)));
}

void unit_runs_stop(UnitRuns *units)
{
	unsigned n_writes = 0;

	LIST_FOREACH(UnitRun, unit, &units->ended, in_list)
		write_last(units, unit);
	MAP_FOREACH(UnitRun, unit, &units->by_cgroup) {
		if (unit->has_run && n_writes++ < WRITES_AT_STOP)
			write_progress_of(units, unit, clock_now());
		unit_free(unit);
	}
	ended_jobs_clear(&units->settled);
	map_clear(&units->by_cgroup);
	systemd_results_clear(&units->results);
	sd_event_source_disable_unref(units->timer);
}

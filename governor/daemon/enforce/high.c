/*
 * Our values of memory.high: a job's clamp, or a limit's brake. A write that is below the cgroup's
 * usage reclaims until it is not, and usage can rise at any moment, so a worker makes each one.
 */
#include <unistd.h>

#include "base/clock.h"
#include "daemon/enforce/enforcer.h"
#include "daemon/log.h"
#include "daemon/sense/sampler.h"
#include "host/writes.h"

/* A throttled task sleeps on after the cause has gone, for up to MEMCG_MAX_HIGH_DELAY_JIFFIES. */
#define LINGERS_USEC (2100 * USEC_PER_MSEC)
#define RETRY_USEC USEC_PER_SEC

typedef struct High {
	Enforcer *enforcer;
	Cgroup *cgroup;
	uint64_t clamp_bytes, brake_bytes; /* 0: none */
	bool inherited;
	Change change;
	uint64_t written_bytes; /* what the file should hold, while the change is recorded */
	Worker *worker;
	usec_t retry_at;
	usec_t own_stall_usec, own_stall_until;
	List in_enforcer;
} High;

/* Leaves alone a value that someone else has set. */
static int replace_value(Worker *worker)
{
	uint64_t value;
	int r = knob_read(worker->dir_fd, KNOB_HIGH, &value);

	if (r < 0 || value != worker->task.arguments[0])
		return r < 0 ? r : -EALREADY;
	return knob_write(worker->dir_fd, KNOB_HIGH, worker->task.arguments[1]);
}

static void note_failure(High *high, int error)
{
	Enforcer *e = high->enforcer;

	high->retry_at = clock_now() + RETRY_USEC;
	if (cgroup_is_gone(error))
		return;
	log_limited(error, "Cannot set memory.high of %s", high->cgroup->node->path);
	e->failure = error;
	e->failed_at = clock_now();
}

static void on_written(Worker *worker, int result);

static void advance(High *high)
{
	Change *change = &high->change;
	uint64_t before = change->recorded ? change->before : high->cgroup->settings.high_bytes;
	uint64_t now_bytes = change->recorded ? high->written_bytes : before;
	uint64_t bytes =
		min_u64(before, min_u64(high->clamp_bytes ?: before, high->brake_bytes ?: before));
	int r = 0;

	if (high->worker || clock_now() < high->retry_at)
		return;
	if (bytes == now_bytes) {
		if (bytes == before)
			change_forget(change, high->enforcer->records_fd, high->cgroup);
		return;
	}
	if (bytes != before)
		r = change_make(change, high->enforcer->records_fd, high->cgroup,
				(Change){ .kind = CHANGE_HIGH,
					  .before = before,
					  .after = bytes,
					  .earlier = now_bytes == before ? 0 : now_bytes });
	high->written_bytes = now_bytes;
	if (r >= 0)
		r = worker_start(high->cgroup,
				 (Task){ replace_value, on_written, high, { now_bytes, bytes } },
				 &high->worker);
	if (r < 0)
		note_failure(high, r);
}

/* Makes way for a value that is not the one last written. */
static void notice_others(High *high)
{
	Cgroup *cgroup = high->cgroup;
	Job *job = high->clamp_bytes > 0 ? cgroup->node->job : NULL;
	bool put_back = cgroup->settings.high_bytes == high->change.before;

	if (high->worker || !high->change.recorded ||
	    cgroup->settings.high_bytes == high->written_bytes)
		return;
	change_forget(&high->change, high->enforcer->records_fd, cgroup);
	if (!job)
		return;
	manager_announce(
		cgroup->manager,
		(Event){ .word = put_back ? "overwritten" : "yield",
			 .node = cgroup->node,
			 .detail = put_back ? "memory.high was put back, as by daemon-reload"
					    : "someone else has set memory.high" });
	if (put_back)
		return;
	high->clamp_bytes = 0;
	governor_report_job(cgroup->manager->governor, job, REPORT_CLAIMED,
			    cgroup->node->group->rules.max_pause, clock_now());
}

void high_file_changed(Cgroup *cgroup)
{
	if (!cgroup->high)
		return;
	notice_others(cgroup->high);
	advance(cgroup->high);
}

static void on_written(Worker *worker, int result)
{
	High *high = worker->task.userdata;

	high->worker = NULL;
	if (result >= 0)
		high->written_bytes = worker->task.arguments[1];
	else if (result != -EALREADY)
		note_failure(high, result);
	/* Now, or a sample before inotify's news would take a lifted value for a limit. */
	if (memory_read_settings(high->cgroup->fd, &high->cgroup->settings) >= 0)
		high_file_changed(high->cgroup);
}

static High *high_new(Enforcer *e, Cgroup *cgroup)
{
	High *high = cgroup->high = calloc(1, sizeof(High));

	if (!high)
		return NULL;
	high->enforcer = e;
	high->cgroup = cgroup;
	list_append(&e->highs, &high->in_enforcer);
	return high;
}

void high_take_over(Enforcer *e, Cgroup *cgroup)
{
	Change change = { .kind = CHANGE_HIGH };
	uint64_t value;

	if (!change_take_over(&change, e->records_fd, cgroup, change))
		return;
	if (knob_read(cgroup->fd, KNOB_HIGH, &value) < 0 || !change_has_set(&change, value) ||
	    !high_new(e, cgroup)) {
		change_undo(&change, e->records_fd, cgroup);
		return;
	}
	cgroup->high->change = change;
	cgroup->high->brake_bytes = cgroup->high->written_bytes = value;
	cgroup->high->inherited = true;
}

int high_set(Enforcer *e, Cgroup *cgroup, uint64_t bytes, bool is_clamp)
{
	uint64_t page = (uint64_t)getpagesize();
	High *high = cgroup->high;

	if (!high && bytes == 0)
		return 0;
	if (is_clamp && bytes >= (high && high->change.recorded ? high->change.before
								: cgroup->settings.high_bytes))
		return -EALREADY;
	high = high ?: high_new(e, cgroup);
	if (!high)
		return -ENOMEM;
	if (high->inherited)
		high->clamp_bytes = high->brake_bytes = 0;
	high->inherited = false;
	*(is_clamp ? &high->clamp_bytes : &high->brake_bytes) = bytes / page * page;
	advance(high);
	return 0;
}

void high_hide(Cgroup *cgroup, Sample *sample)
{
	uint64_t value = cgroup->settings.high_bytes;
	High *high = cgroup->high;

	if (!high)
		return;
	if (high->change.recorded &&
	    (value == high->change.after || value == high->written_bytes)) {
		sample->limit_bytes = min_u64(cgroup->settings.max_bytes, high->change.before);
		sample->soft = high->change.before < cgroup->settings.max_bytes;
		if (high->clamp_bytes > 0 || sample->current_bytes + MIB >= value)
			high->own_stall_until = clock_now() + LINGERS_USEC;
	}
	/* PSI cannot tell the stall that we cause from any other. */
	if (cgroup->read_at < high->own_stall_until)
		high->own_stall_usec = sub_sat(sample->stall_usec, cgroup->node->sample.stall_usec);
	sample->stall_usec = sub_sat(sample->stall_usec, high->own_stall_usec);
}

void highs_tick(Enforcer *e)
{
	LIST_FOREACH(High, high, &e->highs, in_enforcer) {
		if (high->inherited)
			high->brake_bytes = 0;
		advance(high);
	}
}

static void high_free(High *high)
{
	high->cgroup->high = NULL;
	worker_cancel(high->worker);
	list_remove(&high->in_enforcer);
	free(high);
}

void high_forget(Cgroup *cgroup)
{
	if (!cgroup->high)
		return;
	change_forget(&cgroup->high->change, cgroup->high->enforcer->records_fd, cgroup);
	high_free(cgroup->high);
}

void highs_free(Enforcer *e)
{
	LIST_FOREACH(High, high, &e->highs, in_enforcer)
		high_free(high);
}

/* One job's processes: clamping, pausing and parking them as its state in the core says. */
#include "base/clock.h"
#include "daemon/enforce/enforcer.h"
#include "daemon/log.h"
#include "host/activity.h"
#include "host/family.h"
#include "host/paging.h"
#include "host/writes.h"

/* So that a clamp is not passed the moment it is set. This covers one huge page. */
#define CLAMP_MARGIN_BYTES (2 * MIB)
/* A job that wakes and grows again within this time only naps between its steps. */
#define UNFROZEN_INTERVAL_USEC (60 * USEC_PER_SEC)
#define POLLED_THREADS_MAX 128

int control_ensure(Enforcer *e, Job *job, Control **ret)
{
	Control *c = control_of(e, job);

	if (!c) {
		c = calloc(1, sizeof(Control));
		if (!c || map_put(&e->controls, job->id, c) < 0) {
			free(c);
			return -ENOMEM;
		}
		c->enforcer = e;
		c->job = job;
	}
	*ret = c;
	return 0;
}

static int record(Control *c, Change *change, Change wanted)
{
	Enforcer *e = c->enforcer;

	c->cgroup = c->cgroup ?: cgroup_of(c->job->node);
	list_append(&e->in_force, &c->in_force);
	return change_make(change, e->records_fd, c->cgroup, wanted);
}

static int record_pause(Control *c)
{
	return record(c, &c->pause,
		      (Change){ .kind = CHANGE_PAUSE, .after = c->job->id, .job = c->job });
}

static void undo(Control *c, Change *change)
{
	int r = change_undo(change, c->enforcer->records_fd, c->cgroup);

	/* A process that is exiting keeps its cgroup busy for a moment. */
	if (r < 0 && r != -EBUSY)
		log_limited(r, "Cannot release %s, and will try again", c->cgroup->node->path);
	c->straggling = false;
	if (!c->pause.recorded) {
		list_remove(&c->in_force);
		c->cgroup = NULL;
	}
}

static int set_clamp(Control *c, uint64_t bytes)
{
	if (bytes == c->clamp_bytes)
		return 0;
	c->clamp_bytes = bytes;
	return high_set(c->enforcer, cgroup_of(c->job->node), bytes, true);
}

/* A tenth over its memory.high, a task sleeps for over half a second at each 256K. */
static void clamp_until_still(Control *c)
{
	const Node *node = c->job->node;
	uint64_t current;

	if (c->clamp_bytes > 0 || cgroup_read_current(cgroup_of(node)->fd, &current) < 0)
		return;
	/* The pause stands without it. */
	set_clamp(c, node->sample.swappable_bytes > 0 ? current + CLAMP_MARGIN_BYTES
						      : max_u64(current - current / 10, MIB));
}

static int find_awake(pid_t pid, void *userdata)
{
	return process_is_asleep(pid, userdata) ? 0 : -EBUSY;
}

bool control_is_asleep(const Control *c)
{
	_cleanup_(family_done) Family family = { 0 };
	unsigned budget = POLLED_THREADS_MAX;

	if (c->job->kind == JOB_CGROUP)
		return cgroup_each_process_below(cgroup_of(c->job->node)->fd, find_awake,
						 &budget) >= 0;
	if (c->top > 0)
		family_read(&family, c->top, NULL, NULL);
	FOREACH_ARRAY(process, family.processes, family.count)
		if (!process_is_asleep(process->pid, &budget))
			return false;
	return family.count > 0;
}

static int find_in_fallocate(pid_t pid, void *userdata)
{
	unsigned *budget = userdata;

	if (process_is_outside_fallocate(pid, budget))
		return 0;
	return *budget > 0 ? -EBUSY : -E2BIG;
}

/* On Linux 6.1 a freeze makes fallocate() on tmpfs fail, and few programs try again. */
static bool would_fail_if_frozen(const Control *c)
{
	const Job *job = c->job;

	return job->kind == JOB_CGROUP && job->restraint == RESTRAINT_PAUSE &&
	       cgroup_read_tmpfs_files(c->cgroup->fd) >
		       sub_sat(job->used_bytes, job->growth.base_bytes) / 2 &&
	       cgroup_each_process_below(c->cgroup->fd, find_in_fallocate,
					 &(unsigned){ POLLED_THREADS_MAX }) == -EBUSY;
}

/* Whether the pause only keeps room for others, with nothing about to overrun the limit. */
static bool is_precaution(const Control *c, usec_t now)
{
	const Job *job = c->job;

	if (c->unfrozen_at > 0 && now - c->unfrozen_at < UNFROZEN_INTERVAL_USEC)
		return false;
	return job->restraint == RESTRAINT_PAUSE && job->shortage == SHORTAGE_KEPT &&
	       !job->stopped && job->held_for->leap_bytes == 0 && !job->must_wait;
}

/*
 * A job often stops growing in the time that it takes to move it. Freezing it then would save no
 * memory, and would make the call in which it sleeps fail with EINTR.
 */
static int freeze_unless_asleep(Control *c)
{
	int r = freezer_gather(control_freezer(c), c->top);

	if (r < 0)
		return r;
	c->put_off = would_fail_if_frozen(c);
	if (c->put_off)
		return freezer_empty(control_freezer(c));
	c->unfrozen = control_is_asleep(c);
	if (!c->unfrozen)
		return freezer_freeze(control_freezer(c));
	c->unfrozen_at = clock_now();
	return 0;
}

/* A thread stops only as it leaves the kernel, and one call such as mlock() can fill the limit. */
void control_pace_stragglers(Control *c)
{
	Freezer freezer = control_freezer(c);
	bool is_held = job_is_paused(c->job) && !c->job->rehearsed && !c->job->stopped;
	bool straggled = c->straggling;

	if (is_held && c->put_off && !would_fail_if_frozen(c)) {
		int r = freezer_fill(freezer, c->top);

		c->put_off = false;
		c->error = r < 0 ? r : 0;
	}
	c->straggling = is_held && (c->put_off || !freezer_is_still(freezer));
	if (c->straggling)
		c->outran |= freezer_slow_stragglers(freezer, &c->stragglers);
	else if (straggled)
		freezer_restore_pace(freezer);
}

void control_pause(Control *c)
{
	const Limit *limit = c->job->held_for;
	int r = c->job->kind == JOB_CGROUP || c->top > 0 ? 0 : -ESRCH;

	if (r >= 0 && cgroup_is_vital(c->enforcer, cgroup_of(c->job->node)) && c->top == 0)
		r = -EPERM;
	c->worker = worker_cancel(c->worker);
	c->visited_since = 0;
	c->unfrozen = c->outran = false;
	map_clear(&c->stragglers);
	if (r >= 0)
		r = record_pause(c);
	/* Moving a process waits for an RCU grace period, and past the brake there is no time. */
	if (r >= 0 && c->job->kind == JOB_CGROUP && limit && limit->brake_bytes > 0 &&
	    limit->usage_bytes >= min_u64(limit->brake_bytes, limit->throttle_bytes))
		clamp_until_still(c);
	c->put_off = r >= 0 && would_fail_if_frozen(c);
	if (r >= 0 && !c->put_off)
		r = is_precaution(c, clock_now()) ? freeze_unless_asleep(c)
						  : freezer_fill(control_freezer(c), c->top);
	c->filled_at = clock_now();
	c->error = r < 0 ? r : 0;
	if (r >= 0 && !c->unfrozen)
		control_pace_stragglers(c);
}

int control_take_over(Control *c)
{
	int r;

	c->parked = c->job->restraint == RESTRAINT_PARK;
	control_mark_changed(c);
	r = record_pause(c);
	/* That daemon may have died between moving the job and freezing it. */
	if (r >= 0)
		c->error = freezer_freeze(control_freezer(c));
	/* Or it may have had some of its threads slowed. */
	c->straggling = true;
	return r;
}

static int page_process(pid_t pid, void *userdata)
{
	Worker *worker = userdata;

	return process_page(pid, worker->task.arguments[1], &worker->stop);
}

static int page_job(Worker *worker)
{
	return freezer_each_inside((Freezer){ worker->dir_fd, worker->task.arguments[0], 0 },
				   page_process, worker);
}

static void report_moved(Control *c, int result)
{
	if (result < 0 && result != -EINTR) {
		log_limited(result, "Cannot move %s to or from swap", c->job->node->path);
		c->enforcer->failure = result;
		c->enforcer->failed_at = clock_now();
	}
	governor_report_job(c->enforcer->manager->governor, c->job, REPORT_MOVED, 0, clock_now());
}

static void on_paged(Worker *worker, int result)
{
	Control *c = worker->task.userdata;

	c->worker = NULL;
	report_moved(c, result);
	control_mark_changed(c);
}

static void apply_park(Control *c, bool parked)
{
	int r = 0;

	if (parked == c->parked)
		return;
	c->parked = parked;
	c->worker = worker_cancel(c->worker);
	if (parked && c->pause.recorded)
		record_pause(c);
	if (c->pause.recorded)
		r = worker_start(c->cgroup,
				 (Task){ page_job, on_paged, c, { c->pause.after, parked } },
				 &c->worker);
	if (!c->worker)
		report_moved(c, r);
}

/* Any other stop ends processes, which is for daemon/guard to do. */
static int apply_stop(Control *c, Result stopped)
{
	bool news = stopped && !c->stopped;

	c->stopped = stopped;
	if (news && c->job->kind == JOB_CGROUP && stopped == RESULT_REQUEUED)
		return control_restart_unit(c);
	return 0;
}

static void report_failure(Control *c, int error)
{
	Enforcer *e = c->enforcer;
	char detail[128];

	c->error = 0;
	if (error != -EALREADY && error != -ESRCH && !cgroup_is_gone(error)) {
		snprintf(detail, sizeof(detail), "cannot restrain it: %s", strerror(-error));
		manager_announce(e->manager, (Event){ .word = "failure",
						      .node = c->job->node,
						      .detail = detail,
						      .alarming = true });
		e->failure = error;
		e->failed_at = clock_now();
	}
	governor_report_job(e->manager->governor, c->job, REPORT_FAILED, (uint64_t)-error,
			    clock_now());
}

/* A command's clamp is that of its whole cgroup, so it must not hold up one that is to go on. */
static bool can_be_clamped(const Control *c)
{
	if (c->job->kind == JOB_CGROUP)
		return true;
	RUNNING_FOREACH(job, c->job->node)
		if (job->pool && !job_is_paused(job) &&
		    growth_is_under_way(&job->growth, clock_now()))
			return false;
	return c->outran && !cgroup_is_vital(c->enforcer, cgroup_of(c->job->node));
}

/* Even at a crawl, a long pause would give a straggler time to fill the limit. */
static int apply_clamp(Control *c, Restraint restraint)
{
	if (restraint == RESTRAINT_CLAMP) {
		if (!c->job->guarded_only)
			control_warn_of_oomd(c);
		return set_clamp(c, c->job->clamp_bytes + CLAMP_MARGIN_BYTES);
	}
	if (restraint != RESTRAINT_PAUSE || !c->straggling || !can_be_clamped(c))
		return set_clamp(c, 0);
	clamp_until_still(c);
	return 0;
}

void control_apply(Control *c)
{
	const Job *job = c->job;
	Restraint restraint = job->rehearsed ? RESTRAINT_NONE : job->restraint;
	int r;

	list_remove(&c->in_changed);
	if (c->pause.recorded && c->straggling)
		control_pace_stragglers(c);
	r = c->error;
	if (r >= 0)
		r = apply_clamp(c, restraint);
	if (r >= 0)
		r = apply_stop(c, job->rehearsed ? RESULT_UNKNOWN : job->stopped);
	if (r < 0) {
		report_failure(c, r);
		return;
	}
	apply_park(c, restraint == RESTRAINT_PARK);
	/* One that was parked stays still until it has been fetched back. */
	if (restraint < RESTRAINT_PAUSE && c->pause.recorded && !c->worker)
		undo(c, &c->pause);
}

void control_free(Control *c)
{
	if (c->job)
		map_remove(&c->enforcer->controls, c->job->id);
	worker_cancel(c->worker);
	sd_bus_slot_unref(c->call);
	map_clear(&c->stragglers);
	list_remove(&c->in_changed);
	list_remove(&c->in_force);
	free(c);
}

void control_end(Control *c)
{
	c->worker = worker_cancel(c->worker);
	c->call = sd_bus_slot_unref(c->call);
	list_remove(&c->in_changed);
	if (c->job) {
		set_clamp(c, 0);
		map_remove(&c->enforcer->controls, TAKE_PTR(c->job)->id);
	}
	if (c->pause.recorded)
		undo(c, &c->pause);
	if (!c->pause.recorded)
		control_free(c);
}

void control_forget_cgroup(Control *c)
{
	c->worker = worker_cancel(c->worker);
	change_forget(&c->pause, c->enforcer->records_fd, c->cgroup);
	c->straggling = false;
	list_remove(&c->in_force);
	c->cgroup = NULL;
	if (!c->job)
		control_free(c);
}

/* What the core is told of jobs before it judges them. Little is read while there is much room. */
#include "base/clock.h"
#include "core/tuning.h"
#include "daemon/enforce/enforcer.h"
#include "daemon/guard/exemption.h"
#include "daemon/sense/sampler.h"
#include "host/activity.h"
#include "host/family.h"

/* Nothing signals a free, so even a cgroup that is charged nothing is read this often. */
#define WATCHED_READING_USEC USEC_PER_SEC
#define IDLE_READING_USEC (30 * USEC_PER_SEC)
/* A command's processes are read no more often than this, and the figure is good for the other. */
#define MEASURE_USEC (5 * USEC_PER_MSEC)
#define MEASURE_LASTS_USEC (200 * USEC_PER_MSEC)
#define CPU_READING_USEC (500 * USEC_PER_MSEC)
#define BUSY_PERCENT 2
#define POLLED_PROCESSES_MAX 64

static unsigned exemptions_of(const Job *job, pid_t top)
{
	int score = 0;

	process_read_oom_score(top, &score);
	if (process_is_exempt(top, score) || cgroup_asks_to_be_spared(cgroup_of(job->node), NULL))
		return ENFORCE_KILL | ENFORCE_REQUEUE;
	return 0;
}

void enforcer_report_use(Enforcer *e, Job *job, uint64_t bytes, pid_t caller, pid_t pid)
{
	Governor *g = e->manager->governor;
	usec_t now = clock_now();
	Control *c = control_of(e, job);

	if (pid > 0 && (c || control_ensure(e, job, &c) >= 0) && c->reported_pid != pid &&
	    (!c->pause.recorded || c->top == 0)) {
		pid_t top = process_find_descendant(caller, pid);

		c->reported_pid = pid;
		c->top = top > 0 ? top : 0;
		governor_set_traits(g, job,
				    &(Traits){ .forbidden = top > 0 ? exemptions_of(job, top) : ~0U,
					       .nature = NATURE_FINITE },
				    now);
	}
	if (c) {
		c->reported_bytes = bytes;
		/* The report was made a while ago. */
		if (now - c->measured_at < MEASURE_LASTS_USEC)
			bytes = max_u64(bytes, c->measured_bytes);
	}
	governor_report_use(g, job, bytes, now);
}

static void read_cgroup_if_due(Cgroup *cgroup, usec_t interval, usec_t now)
{
	bool charged = cgroup->wire && wire_charged(cgroup->wire) != cgroup->charged_at_sample;

	if (cgroup->read_at != now &&
	    (charged || !cgroup->read_at || sub_sat(now, cgroup->read_at) >= interval))
		cgroup_sample(cgroup, now);
}

static void note_cpu(Control *c, usec_t cpu_usec, usec_t now)
{
	if (c->cpu_at > 0 &&
	    sub_sat(cpu_usec, c->cpu_usec) * 100 >= (now - c->cpu_at) * BUSY_PERCENT)
		governor_report_job(c->enforcer->manager->governor, c->job, REPORT_BUSY, 0, now);
	c->cpu_usec = cpu_usec;
	c->cpu_at = now;
}

static int find_stalled(pid_t pid, void *userdata)
{
	unsigned *budget = userdata;
	Process process;

	if (process_read(pid, &process) && process.state == 'D')
		return -EBUSY;
	return --*budget > 0 ? 0 : -E2BIG;
}

/* Only of one that has just stopped stepping, since that is all that the brake could explain. */
static bool cgroup_job_is_stalled(const Job *job, usec_t now)
{
	usec_t idle = sub_sat(now, job->growth.stepped_at);

	return !job->restraint && !job->guarded_only && idle >= REST_USEC / 5 &&
	       idle <= REST_USEC &&
	       cgroup_each_process_below(cgroup_of(job->node)->fd, find_stalled,
					 &(unsigned){ POLLED_PROCESSES_MAX }) == -EBUSY;
}

static void measure_cgroup(Control *c, const Limit *limit, usec_t now)
{
	Cgroup *cgroup = cgroup_of(c->job->node);
	usec_t cpu_usec;
	usec_t interval = c->job->guarded_only && !c->job->victim_of ? IDLE_READING_USEC
								     : WATCHED_READING_USEC;

	if (!c->job->guarded_only && cgroup->read_at < limit->fell_at)
		interval = 0;
	if (cgroup->node != limit->node)
		read_cgroup_if_due(cgroup, cgroup->wire ? interval : MEASURE_USEC, now);
	if (limit->brake_bytes > 0 && cgroup_job_is_stalled(c->job, now))
		governor_report_job(c->enforcer->manager->governor, c->job, REPORT_STALLED, 0, now);
	if (limit->n_restrained > 0 && !job_is_paused(c->job) && !c->job->guarded_only &&
	    sub_sat(now, c->cpu_at) >= CPU_READING_USEC &&
	    cgroup_read_cpu(cgroup->fd, &cpu_usec) >= 0)
		note_cpu(c, cpu_usec, now);
}

/* Its wrapper measures more truly, but not the moment that the tripwire fires. */
static void measure_command(Control *c, const Limit *limit, usec_t now)
{
	bool frozen = job_is_paused(c->job) && c->pause.recorded && c->measured_at > c->filled_at;
	uint64_t bytes = c->job->used_bytes;
	Activity activity;

	if (c->top == 0 || sub_sat(now, c->measured_at) < MEASURE_USEC ||
	    (frozen && !c->straggling && c->measured_at - c->filled_at > MEASURE_LASTS_USEC))
		return;
	activity = family_read_activity(c->top);
	/* What it has freed would otherwise be given to others, though it may still own that. */
	if (now - c->measured_at < MEASURE_LASTS_USEC && c->job->restraint != RESTRAINT_PARK &&
	    !c->job->moving)
		bytes = sub_sat(bytes, sub_sat(c->measured_bytes, activity.least_bytes));
	bytes = max_u64(bytes, activity.least_bytes);
	c->measured_bytes = activity.least_bytes;
	c->measured_at = now;
	if (bytes != c->job->used_bytes)
		governor_report_use(c->enforcer->manager->governor, c->job, bytes, now);
	if (activity.stalled && limit->brake_bytes > 0)
		governor_report_job(c->enforcer->manager->governor, c->job, REPORT_STALLED, 0, now);
	if (limit->n_restrained > 0 && sub_sat(now, c->cpu_at) >= CPU_READING_USEC)
		note_cpu(c, activity.cpu_usec, now);
}

void control_report_unfrozen(Control *c)
{
	usec_t now = clock_now();

	c->unfrozen = false;
	/* The core may have gone on from the pause meanwhile. */
	if (c->job->restraint == RESTRAINT_PARK)
		control_pause(c);
	if (c->job->restraint != RESTRAINT_PAUSE || c->job->stopped)
		return;
	c->measured_at = 0;
	/* First its last steps, which would otherwise look like new ones. */
	if (c->job->kind == JOB_CGROUP)
		cgroup_sample(cgroup_of(c->job->node), now);
	else
		measure_command(c, c->job->held_for, now);
	manager_announce(c->enforcer->manager,
			 (Event){ .word = "yield",
				  .node = c->job->node,
				  .detail = "it had gone to sleep, and was not frozen" });
	governor_report_job(c->enforcer->manager->governor, c->job, REPORT_ASLEEP, 0, now);
}

void enforcer_measure(Enforcer *e, usec_t now)
{
	LIST_FOREACH(Limit, limit, &e->manager->governor->reviews, in_reviews) {
		if (limit->node->n_restrainable_below == 0 || !limit_is_watched(limit))
			continue;
		RUNNING_FOREACH(job, limit->node) {
			Control *c = control_of(e, job);

			if (!c)
				continue;
			if (job->kind == JOB_CGROUP)
				measure_cgroup(c, limit, now);
			else
				measure_command(c, limit, now);
			control_poll_paused(c, now);
		}
	}
}

static bool is_room_short(const Job *job)
{
	LIMIT_FOREACH_ABOVE(limit, job->node)
		if (limit->n_restrained > 0)
			return true;
	return false;
}

void control_tick(Control *c, usec_t now)
{
	const Job *job = c->job;
	Cgroup *cgroup = cgroup_of(job->node);

	if (job->kind != JOB_CGROUP)
		return;
	/* A peak is learned, and a reservation is used up, far from any limit too. */
	read_cgroup_if_due(
		cgroup, job->pool || !cgroup->wire ? WATCHED_READING_USEC / 2 : IDLE_READING_USEC,
		now);
	if ((c->asked_at == 0 && !job->guarded_only && is_room_short(job)) ||
	    (job_is_paused(job) && c->asked_at < job->restrained_at) ||
	    (job->traits.deadline > c->asked_at && job->traits.deadline <= now))
		control_ask_everything(c);
}

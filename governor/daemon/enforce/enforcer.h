/*
 * Carries out what the core decides for jobs, and tells it what it cannot see. It decides nothing.
 *
 *   high.c      memory.high, for clamps and brakes
 *   traits.c    what systemd knows of a job, and requeueing a unit
 *   control.c   making one job's processes agree with its state in the core
 *   measure.c   what jobs use, and whether they are busy
 *   yield.c     whether a paused job is being waited for
 *   hooks.c     the feature, which hears the core's events
 */
#pragma once

#include <unistd.h>

#include "daemon/enforce/undo.h"
#include "daemon/enforce/worker.h"
#include "host/freezer.h"

struct Enforcer {
	Manager *manager;
	int records_fd;
	uint64_t own_cgroup_id, init_cgroup_id;
	Map controls;  /* by the job's id */
	List changed;  /* of Control: its job's state has changed, or there is news for the core */
	List in_force; /* of Control: it has made a change to a cgroup */
	List highs;
	bool restored, leftovers;
	int bus_error, failure;
	usec_t failed_at;
};

/* The daemon's side of a job that can be restrained. */
typedef struct Control {
	Enforcer *enforcer;
	Job *job;       /* NULL once it has ended, while a change is still to be undone */
	Cgroup *cgroup; /* of its changes, while there are any */
	pid_t top;      /* of a command: its first process, or 0 */
	pid_t reported_pid;

	Change pause;
	Worker *worker;       /* that moves its memory to swap or back */
	uint64_t clamp_bytes; /* the memory.high that it wants for its cgroup, or 0 */
	bool straggling;      /* it is frozen, and at the last look a thread had yet to stop */
	bool put_off;   /* it is not frozen yet, and counts as straggling, so its clamp holds it */
	bool outran;    /* it has been seen to grow though it is frozen */
	Map stragglers; /* for freezer_slow_stragglers() */
	bool parked, stopped, has_traits;
	int error;     /* of an action, until the core has been told */
	bool unfrozen; /* its pause found it asleep, and the core has yet to be told */
	usec_t unfrozen_at;

	sd_bus_slot *call;
	usec_t asked_at;  /* for all of its unit's properties */
	usec_t filled_at; /* when its processes had been moved into the freezer */
	bool warned_of_oomd;
	bool probed; /* as its traits have it */

	uint64_t reported_bytes, measured_bytes;
	usec_t measured_at, cpu_usec, cpu_at, polled_at, visited_since;
	uint64_t blocked_signals; /* that were pending at the last poll */
	bool told_to_stop;
	usec_t visits_paid_at;
	List in_changed, in_force;
} Control;

static inline Control *control_of(const Enforcer *e, const Job *job)
{
	return map_get(&e->controls, job->id);
}

static inline void control_mark_changed(Control *c)
{
	if (!list_is_linked(&c->in_changed))
		list_append(&c->enforcer->changed, &c->in_changed);
	manager_decide_later(c->enforcer->manager);
}

static inline Freezer control_freezer(const Control *c)
{
	return (Freezer){ c->cgroup->fd, c->pause.after, c->job ? c->job->user : 0 };
}

/* Whether commands of this process could be paused, so that they can be admitted more boldly. */
static inline bool enforcer_can_pause(const Manager *m, pid_t pid)
{
	return m->enforcer && m->has_memory_controller && pid > 0 && geteuid() == 0;
}

/* high.c */
/* 0 gives it back to the operator. The write comes later. -EALREADY if theirs is lower already. */
int high_set(Enforcer *e, Cgroup *cgroup, uint64_t bytes, bool is_clamp);
/* Keeps an earlier daemon's value until the next tick, by when the core has chosen its own. */
void high_take_over(Enforcer *e, Cgroup *cgroup);
void high_hide(Cgroup *cgroup, Sample *sample);
void high_file_changed(Cgroup *cgroup);
void highs_tick(Enforcer *e);
/* For a cgroup that has been removed. */
void high_forget(Cgroup *cgroup);
/* Leaves them in force. */
void highs_free(Enforcer *e);

/* traits.c */
/* Whether it holds the daemon, PID 1 or the bus. */
bool cgroup_is_vital(const Enforcer *e, const Cgroup *cgroup);
/* Tells the core what is known at once, and later whether the unit has a watchdog. */
void control_find_traits(Control *c);
/* Asks for the unit's deadline and nature too, which costs systemd more. */
void control_ask_everything(Control *c);
int control_restart_unit(Control *c);
void control_warn_of_oomd(Control *c);

/* control.c */
int control_ensure(Enforcer *e, Job *job, Control **ret);
bool control_is_asleep(const Control *c);
/* Safe in an event hook, since a pause cannot wait. */
void control_pause(Control *c);
/* Looks again at the threads of a paused job that have yet to stop. */
void control_pace_stragglers(Control *c);
/* For a job that an earlier daemon left paused. */
int control_take_over(Control *c);
void control_apply(Control *c);
/* Undoes its changes. It lingers for as long as that fails. */
void control_end(Control *c);
void control_forget_cgroup(Control *c);
void control_free(Control *c);

/* yield.c */
void control_poll_paused(Control *c, usec_t now);

/* measure.c */
/* The report of a job that can be paused. pid is 0, or the job's first process as the caller
 * numbers it. */
void enforcer_report_use(Enforcer *e, Job *job, uint64_t bytes, pid_t caller, pid_t pid);
/* Tells the core about the jobs under each limit that it is about to review. */
void enforcer_measure(Enforcer *e, usec_t now);
/* Takes back a pause that found its job asleep. */
void control_report_unfrozen(Control *c);
/* Once a second, however much room there is. */
void control_tick(Control *c, usec_t now);

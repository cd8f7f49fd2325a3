/*
 * A simulated machine that plays loads on the real core. kernel.c runs the tasks, and daemon.c does
 * what memgovd and the wrappers do, as late as they do it. Time moves from one happening to the
 * next.
 */
#pragma once

#include "tests/sim/load.h"

typedef enum Fate {
	FATE_NEW,
	FATE_WAITING,
	FATE_RUNNING,
	FATE_FINISHED,
	FATE_ENDED,      /* by memgov */
	FATE_OOM_KILLED, /* by the kernel */
	FATE_STOPPED,    /* by systemd, with its runner */
} Fate;

/* Something that the daemon has set, and that takes a moment to come true. */
typedef struct Delayed {
	double before, after;
	usec_t at;
} Delayed;

/* One try at a task. */
typedef struct Attempt {
	size_t phase;
	usec_t began_at;
	double worked, grew_for, bytes, swapped_bytes, peak_bytes;
	double rate, fetch_rate, pace; /* in this step of time; pace is the share of work done */
	double unpaid_bytes;           /* taken over a memory.high since it last slept for that */
	usec_t asleep_until;

	Delayed frozen, marked, killed, high_bytes;
	double page_out_bytes; /* still to go to swap, at the daemon's request */
	bool parked, moving;

	Node *node;
	Job *job;
	bool has_traits;
	usec_t report_at, report_interval, measured_at, busy_at;
	uint64_t reported_bytes;
} Attempt;

/* What becomes of a task. */
typedef struct Actor {
	const Task *task;
	Fate fate;
	uint64_t stated_bytes;
	usec_t place, ended_at, ran_for, paused_for;
	unsigned n_pauses, n_parks, n_retries;
	Attempt try;
} Actor;

typedef enum Governed {
	GOVERNED_NOT,
	GOVERNED_AS_GIVEN,
	GOVERNED_TRUE_PEAKS,
} Governed;

typedef struct Machine {
	/* The caller sets these. */
	const Load *load;
	Governed governed;
	unsigned width;  /* in place of the load's, unless 0 */
	usec_t patience; /* give up after this long, or at the first loss; 0: play to the end */
	bool no_bpf;     /* nothing ends a marked task at the moment that the kernel would choose */
	bool only_stalls;     /* after its absence the same daemon goes on */
	usec_t restart_after; /* the daemon is restarted once, this far in; then it is 0 */
	usec_t absent_for;    /* it does nothing for this long first, as after a crash */
	FILE *trace;          /* for a line on each decision, or NULL */
	void (*watch)(struct Machine *m); /* called after each step of time, unless NULL */
	void *userdata;

	/* Of the latest play. A task that never ended is lost, and a runaway is not counted. */
	Actor *actors; /* one for each task */
	usec_t took;
	double paused_share;
	unsigned n_lost;
	bool swapped;

	bool undecided;
	World *world;
	Node *top;
	usec_t began_at;
	Actor **live;                   /* those that wait or run */
	size_t n_live, n_begun, n_open; /* n_open: those with an end, that have not reached it */
	uint64_t dice;
	double resident_bytes, swapped_bytes, charged_bytes, stall_usec;
	Delayed brake_bytes;
	usec_t look_at, busy_until;
} Machine;

/* A second play is a later run on the same machine, with all that memgov has learned. */
void machine_play(Machine *m);
void machine_done(Machine *m);

/* Between the parts of the machine */

#define LIVE_FOREACH(a, m)                                                                         \
	for (Actor **at_ = (m)->live, *(a); at_ < (m)->live + (m)->n_live && ((a) = *at_); at_++)
#define RUNNING_ACTOR_FOREACH(a, m)                                                                \
	LIVE_FOREACH(a, m)                                                                         \
		if ((a)->fate == FATE_RUNNING)

static inline double delayed_get(const Machine *m, const Delayed *d)
{
	return m->world->now >= d->at ? d->after : d->before;
}

static inline bool task_is_in_runner(const Task *task)
{
	return task->kind < TASK_UNIT;
}

static inline double actor_resident_bytes(const Actor *a)
{
	return a->try.bytes - a->try.swapped_bytes;
}

_printf_(3, 4) void machine_trace(const Machine *m, const Actor *a, const char *format, ...);
void actor_run(Machine *m, Actor *a);
void actor_end(Machine *m, Actor *a, Fate fate);

/* Lets time pass, up to until, or until budget_bytes more have been charged, or less. */
void kernel_advance(Machine *m, usec_t until, double budget_bytes);

void daemon_start(Machine *m);
void daemon_begin(Machine *m, Actor *a);
void daemon_end(Machine *m, Actor *a, Fate fate);
/* Does what is due, and returns when something next will be. */
usec_t daemon_work(Machine *m);
/* What may still be charged before the tripwire fires. */
double daemon_budget(const Machine *m);

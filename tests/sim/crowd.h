/*
 * Jobs under one limit, with the real core, and stand-ins for the daemon and the kernel: the daemon
 * looks only when the core's budget is spent or its interval is up, a pause takes a while to bite,
 * and whatever passes the limit and its swap meets the OOM killer.
 */
#pragma once

#include "tests/sim/world.h"

#define CROWD_MAX 256
#define FOREVER USEC_INFINITY

typedef enum Fate {
	FATE_NEW,
	FATE_WAITING,
	FATE_RUNNING,
	FATE_FINISHED,
	FATE_OOM_KILLED,
	FATE_KILLED,
} Fate;

typedef struct SimJob {
	/* It grows to first, rests, grows to size, and works for hold. It grows at rate a second.
	 */
	uint64_t first, size, rate, grain;
	usec_t start, rest, hold;
	bool sleeps;              /* it uses no CPU while it rests and holds */
	uint64_t resident;        /* a service that is there from the beginning, at this size */
	uint64_t breath;          /* it takes this much more for a moment, five times a second */
	struct SimJob *waits_for; /* it holds until that one has reached its size */
	unsigned team;            /* 0: none */
	Traits traits;
	usec_t timeout;

	/* A command asks first, with a stated size or else by its name. A service does not. */
	bool asks, pausable, repeatable;
	uint64_t stated;
	const char *name, *digest;

	Fate fate;
	uint64_t progress, usage, clamped_above;
	usec_t rested, worked, granted_at, ended_at, restrained_for, longest_restraint;
	usec_t stops_at, moved_at, place;
	unsigned n_pauses, n_parks, n_requeues;
	bool was_stuck, in_swap;
	uint64_t node_id, job_id;
} SimJob;

typedef struct Crowd {
	uint64_t limit_bytes, swap_bytes;
	const char *enforce, *policy; /* Enforce=, and any other keys of the group */
	unsigned most_at_once;        /* 0: no limit. Otherwise as xargs -P. */
	usec_t freeze_delay, lag;     /* lag: the daemon gets the CPU only this often */
	bool starved;                 /* of CPU: jobs start slowly, and grow in fits */
	bool attentive;               /* the daemon looks at every tick */
	bool only_samples; /* at restart_at it takes a new daemon's samples, and no more */
	usec_t restart_at; /* 0: never */
	SimJob jobs[CROWD_MAX];
	size_t n_jobs;
	/* Called after each tick. */
	void (*watch)(struct Crowd *crowd, void *userdata);
	void *userdata;

	World *world; /* while it runs */
	usec_t now;
	unsigned n_finished, n_lost, n_reclaims;
	uint64_t decisions; /* a hash of every grant, pause, resume and stop, in order */
} Crowd;

/* enforce may be "none". */
Crowd crowd_new(uint64_t limit_bytes, const char *enforce);
SimJob *crowd_add(Crowd *crowd, SimJob job);
/* Until every job that can end has, or the time is up. */
void crowd_run(Crowd *crowd, usec_t longest);
/* The core's job for it, or NULL. */
Job *crowd_job(const Crowd *crowd, const SimJob *job);

/* Workloads that know nothing of memgov, under one limit, with a ladder and an OOM killer. */
#pragma once

#include "core/enforce/ladder.h"
#include "tests/sim/world.h"

#define CROWD_MAX 64
#define FOREVER USEC_INFINITY

typedef struct SimJob {
	/* It grows to size at rate bytes a second, in pieces of grain, then works for hold. */
	uint64_t size, rate, grain;
	usec_t start, hold;
	uint64_t resident; /* a service that is there from the beginning, at this size */
	uint32_t weight;

	enum {
		JOB_NEW,
		JOB_RUNNING,
		JOB_FINISHED,
		JOB_OOM_KILLED,
		JOB_KILLED
	} state;
	uint64_t progress, usage, clamped_above;
	usec_t worked, ended_at, restrained_for, longest_restraint, stops_at;
	bool was_stuck;
	Contender contender;
} SimJob;

typedef struct Crowd {
	uint64_t limit_bytes, swap_bytes;
	unsigned allowed;
	unsigned most_at_once; /* 0: no limit. Otherwise as xargs -P. */
	usec_t freeze_delay, max_pause;
	SimJob jobs[CROWD_MAX];
	size_t n_jobs;

	usec_t now;
	unsigned n_finished, n_oom_killed, n_reclaims;
	Ladder ladder;
} Crowd;

Crowd crowd_new(uint64_t limit_bytes, unsigned allowed);
SimJob *crowd_add(Crowd *crowd, SimJob job);
/* Until every job that can end has, or the time is up. Checks that one workload always runs. */
void crowd_run(Crowd *crowd, usec_t longest);

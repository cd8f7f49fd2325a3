/* Jobs that a test grows by hand, under a limit of 1000 MiB. */
#pragma once

#include "tests/sim/world.h"

#define POLICY(enforce) "[Pool parser]\nMax=unlimited\n[Group a]\nMatch=A\nEnforce=" enforce "\n"

static inline Node *limited(World *w)
{
	return world_limit(w, "/A", 1000 * MIB);
}

static inline Job *service(World *w, const char *path)
{
	Node *node;

	limited(w);
	node = world_cgroup(w, path);
	world_dispatch(w);
	require(node->job);
	return node->job;
}

/* By 10 MiB in each step_usec, until it has this much or is paused. */
static inline Job *grow_at(World *w, Job *job, uint64_t mib, usec_t step_usec)
{
	while (job->used_bytes < mib * MIB && !job_is_paused(job)) {
		w->now += step_usec;
		if (job->kind != JOB_CGROUP)
			governor_report_use(w->g, job, job->used_bytes + 10 * MIB, w->now);
		world_use(w, job->node, sim(job->node)->own_bytes + 10 * MIB);
	}
	return job;
}

/* At 200 MiB a second. */
static inline Job *grow(World *w, Job *job, uint64_t mib)
{
	return grow_at(w, job, mib, SECONDS(0.05));
}

#define COMMAND(w, ...) command(w, (JobSpec){ __VA_ARGS__ })

/* One that can be paused, and that starts at once. */
static inline Job *command(World *w, JobSpec spec)
{
	Job *job;

	spec.node = spec.node ?: limited(w);
	spec.kind = JOB_COMMAND;
	spec.pausable = true;
	job = world_job(w, spec);
	for (int i = 0; i < 20 && !job->granted; i++)
		world_advance(w, SECONDS(0.1));
	require(job->granted);
	governor_set_traits(w->g, job, &(Traits){ .nature = NATURE_FINITE }, w->now);
	governor_report_use(w->g, job, 0, w->now);
	return job;
}

static inline void step(World *w, Job *job)
{
	w->now += SECONDS(0.01);
	world_use(w, job->node, sim(job->node)->own_bytes + MIB);
}

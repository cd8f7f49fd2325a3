/* The ladder is consulted only when its budget is spent or its interval is up, as in the daemon. */
#include "tests/sim/crowd.h"

#define TICK_USEC (5 * USEC_PER_MSEC)
#define EPOCH_USEC SECONDS(1000)
/* What all jobs together can fault in, in a second. */
#define MACHINE_RATE (800 * MIB)
/* Far enough over memory.high, the kernel allows about this. */
#define CLAMPED_RATE (2 * MIB)

Crowd crowd_new(uint64_t limit_bytes, unsigned allowed)
{
	return (Crowd){ .limit_bytes = limit_bytes,
			.allowed = allowed,
			.freeze_delay = 15 * USEC_PER_MSEC,
			.max_pause = SECONDS(30) };
}

SimJob *crowd_add(Crowd *crowd, SimJob job)
{
	require(crowd->n_jobs < CROWD_MAX);
	job.grain = job.grain ? job.grain : 256 * KIB;
	job.usage = job.progress = job.resident;
	job.size = max_u64(job.size, job.resident);
	crowd->jobs[crowd->n_jobs] = job;
	return &crowd->jobs[crowd->n_jobs++];
}

#define RUNNING_FOREACH(job, crowd)                                                                \
	FOREACH_ARRAY(job, (crowd)->jobs, (crowd)->n_jobs)                                         \
		if ((job)->state == JOB_RUNNING)

static uint64_t usage_of(const Crowd *crowd)
{
	uint64_t bytes = 0;

	RUNNING_FOREACH(job, crowd)
		bytes += job->usage;
	return sub_sat(bytes, crowd->swap_bytes);
}

static void end(Crowd *crowd, SimJob *job, int state)
{
	job->state = state;
	job->ended_at = crowd->now;
	crowd->n_finished += state == JOB_FINISHED;
	crowd->n_oom_killed += state == JOB_OOM_KILLED;
	ladder_remove(&crowd->ladder, &job->contender, true, EPOCH_USEC + crowd->now);
}

static void decide(Crowd *crowd)
{
	uint64_t limit = crowd->limit_bytes, usage = usage_of(crowd);
	size_t n_unpaused = 0;

	crowd->ladder.facts = (LadderFacts){
		.limit_bytes = limit,
		.throttle_bytes = limit / 100 * 95,
		.resume_bytes = limit / 100 * 90,
		.usage_bytes = usage,
		.current_bytes = min_u64(usage + crowd->swap_bytes, limit),
		.stuck_after = SECONDS(60),
	};
	RUNNING_FOREACH(job, crowd)
		job->contender.facts = (ContenderFacts){
			.usage_bytes = job->usage,
			.reclaimable_bytes = min_u64(job->usage, crowd->swap_bytes),
			.ceiling_bytes = BYTES_UNLIMITED,
			.allowed = crowd->allowed,
			.weight = job->weight,
			.max_pause = crowd->max_pause,
		};
	ladder_decide(&crowd->ladder, EPOCH_USEC + crowd->now);
	RUNNING_FOREACH(job, crowd) {
		const Contender *c = &job->contender;

		if (c->restraint == RESTRAINT_NONE)
			job->stops_at = 0;
		else if (!job->stops_at)
			job->stops_at = crowd->now + crowd->freeze_delay;
		if (c->restraint != RESTRAINT_CLAMP)
			job->clamped_above = 0;
		else if (!job->clamped_above)
			job->clamped_above = max_u64(job->usage, c->clamp_floor_bytes);
		n_unpaused += c->restraint != RESTRAINT_PAUSE;
		job->was_stuck |= c->stuck;
		crowd->n_reclaims += c->reclaim_bytes > 0;
	}
	assert_true(n_unpaused > 0 || crowd->ladder.n_contenders == 0);
	RUNNING_FOREACH(job, crowd)
		if (job->contender.kill)
			end(crowd, job, JOB_KILLED);
}

static bool is_stopped(const Crowd *crowd, const SimJob *job, Restraint by)
{
	return job->stops_at && crowd->now >= job->stops_at && job->contender.restraint == by;
}

/* Returns the bytes charged. */
static uint64_t advance(Crowd *crowd, SimJob *job, size_t n_growing)
{
	uint64_t rate = min_u64(job->rate, MACHINE_RATE / max_u64(n_growing, 1)),
		 before = job->usage;

	if (job->stops_at) {
		job->restrained_for += TICK_USEC;
		job->longest_restraint =
			max_u64(job->longest_restraint, sub_sat(crowd->now, job->stops_at));
	}
	if (is_stopped(crowd, job, RESTRAINT_PAUSE))
		return 0;
	if (is_stopped(crowd, job, RESTRAINT_CLAMP) && job->usage >= job->clamped_above)
		rate = min_u64(rate, CLAMPED_RATE);
	if (job->progress < job->size) {
		job->progress = min_u64(job->progress + rate * TICK_USEC / USEC_PER_SEC, job->size);
		job->usage = (job->progress + job->grain - 1) / job->grain * job->grain;
	} else if ((job->worked += TICK_USEC) >= job->hold) {
		end(crowd, job, JOB_FINISHED);
	}
	return sub_sat(job->usage, before);
}

static void start_jobs(Crowd *crowd)
{
	FOREACH_ARRAY(job, crowd->jobs, crowd->n_jobs)
		if (job->state == JOB_NEW && job->start <= crowd->now &&
		    (!crowd->most_at_once || crowd->ladder.n_contenders < crowd->most_at_once)) {
			job->state = JOB_RUNNING;
			require(ladder_add(&crowd->ladder, &job->contender, !job->resident,
					   EPOCH_USEC + crowd->now) >= 0);
		}
}

static void kill_largest(Crowd *crowd)
{
	SimJob *largest = NULL;

	RUNNING_FOREACH(job, crowd)
		if (!largest || job->usage > largest->usage)
			largest = job;
	require(largest);
	end(crowd, largest, JOB_OOM_KILLED);
}

static bool has_work(const Crowd *crowd)
{
	FOREACH_ARRAY(job, crowd->jobs, crowd->n_jobs)
		if (job->state <= JOB_RUNNING && (job->hold != FOREVER || job->usage < job->size))
			return true;
	return false;
}

void crowd_run(Crowd *crowd, usec_t longest)
{
	usec_t decided_at = 0;
	uint64_t charged = 0;

	for (; crowd->now < longest && has_work(crowd); crowd->now += TICK_USEC) {
		size_t n_growing = 0, n_contenders;

		start_jobs(crowd);
		n_contenders = crowd->ladder.n_contenders;
		RUNNING_FOREACH(job, crowd)
			n_growing += job->progress < job->size &&
				     !is_stopped(crowd, job, RESTRAINT_PAUSE);
		RUNNING_FOREACH(job, crowd)
			charged += advance(crowd, job, n_growing);
		while (usage_of(crowd) > crowd->limit_bytes)
			kill_largest(crowd);
		if (charged >= crowd->ladder.budget_bytes ||
		    n_contenders != crowd->ladder.n_contenders ||
		    crowd->now - decided_at >= min_u64(crowd->ladder.interval, USEC_PER_SEC)) {
			decide(crowd);
			decided_at = crowd->now;
			charged = 0;
		}
	}
	ladder_done(&crowd->ladder);
}

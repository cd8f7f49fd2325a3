/* Enforcement against seeded mixes of workloads. */
#include "base/random.h"
#include "tests/sim/crowd.h"

#define PAUSE (ENFORCE_RECLAIM | ENFORCE_PAUSE)
#define EVERYTHING (PAUSE | ENFORCE_CLAMP | ENFORCE_KILL)
#define HOUR SECONDS(3600)
#define SEEDS UINT64_C(100)

static Crowd burst(unsigned allowed, uint64_t seed, uint64_t rate)
{
	unsigned sizes[] = { 40,  200, 40, 80, 40,  120, 40, 80,  200, 40, 80, 40,
			     120, 40,  80, 40, 200, 40,  80, 120, 40,  80, 40, 40 };
	Crowd crowd = crowd_new(512 * MIB, allowed);

	for (size_t left = ELEMENTSOF(sizes); left > 0; left--) {
		size_t pick = random_between(&seed, 0, left - 1);

		crowd_add(&crowd, (SimJob){ .size = sizes[pick] * MIB,
					    .rate = rate,
					    .hold = SECONDS(3),
					    .start = crowd.n_jobs * 20 * USEC_PER_MSEC });
		sizes[pick] = sizes[left - 1];
	}
	return crowd;
}

TEST(the_burst_finishes_in_any_order_and_no_slower_than_two_at_a_time)
{
	usec_t governed = 0, fixed = 0;

	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		uint64_t rate = (seed % 2 ? 150 : 600) * MIB;
		Crowd alone = burst(0, seed, rate), pairs = alone, crowd = burst(PAUSE, seed, rate);

		pairs.most_at_once = 2;
		crowd_run(&alone, HOUR);
		crowd_run(&pairs, HOUR);
		crowd_run(&crowd, HOUR);
		assert_true(alone.n_oom_killed > 8);
		assert_int_equal(crowd.n_finished, 24);
		governed += crowd.now;
		fixed += pairs.now;
	}
	assert_true(governed <= fixed);
}

/* Jobs of up to a third of the limit, at many rates, beside services that do nothing. */
static Crowd mix(unsigned allowed, uint64_t seed)
{
	uint64_t limit = random_between(&seed, 400, 4000) * MIB,
		 n_jobs = random_between(&seed, 8, 40);
	uint64_t fastest = random_between(&seed, 20, 400) * MIB,
		 largest = limit / random_between(&seed, 3, 8);
	usec_t spread = SECONDS(random_between(&seed, 0, 10));
	bool huge_pages = random_between(&seed, 0, 2) == 0;
	Crowd crowd = crowd_new(limit, allowed);

	crowd.swap_bytes = random_between(&seed, 0, 3) == 0 ? limit / 4 : 0;
	crowd.freeze_delay = random_between(&seed, 1, 20) * USEC_PER_MSEC;
	for (uint64_t n = random_between(&seed, 0, 3); n > 0; n--)
		crowd_add(&crowd, (SimJob){ .resident = limit / random_between(&seed, 10, 30),
					    .hold = FOREVER });
	while (n_jobs-- > 0)
		crowd_add(&crowd,
			  (SimJob){ .size = random_between(&seed, largest / 8, largest),
				    .rate = random_between(&seed, fastest / 3, fastest),
				    .grain = huge_pages ? 2 * MIB : 0,
				    .hold = random_between(&seed, 500, 8000) * USEC_PER_MSEC,
				    .start = random_between(&seed, 0, spread) });
	return crowd;
}

TEST(random_mixes_finish_and_quiet_services_are_never_touched)
{
	static const unsigned ladders[] = { PAUSE, EVERYTHING };

	FOREACH_ARRAY(allowed, ladders, ELEMENTSOF(ladders)) {
		unsigned lost_alone = 0, lost = 0;

		for (uint64_t seed = 1; seed <= 2 * SEEDS; seed++) {
			Crowd alone = mix(0, seed), crowd = mix(*allowed, seed);

			crowd_run(&alone, HOUR);
			crowd_run(&crowd, HOUR);
			assert_true(crowd.now < HOUR);
			lost_alone += alone.n_oom_killed;
			FOREACH_ARRAY(job, crowd.jobs, crowd.n_jobs) {
				lost += job->state > JOB_FINISHED;
				if (job->resident)
					assert_true(job->restrained_for == 0 &&
						    job->state != JOB_KILLED);
			}
		}
		assert_true(lost_alone > 1000 && lost * 200 <= lost_alone);
	}
}

TEST(work_under_half_the_limit_is_never_touched)
{
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		Crowd crowd = mix(EVERYTHING, seed);
		uint64_t total = 0;

		FOREACH_ARRAY(job, crowd.jobs, crowd.n_jobs)
			total += job->size + job->grain;
		crowd.limit_bytes = 2 * total + 1;
		crowd_run(&crowd, HOUR);
		assert_int_equal(crowd.n_reclaims, 0);
		FOREACH_ARRAY(job, crowd.jobs, crowd.n_jobs)
			assert_int_equal(job->restrained_for, 0);
	}
}

static usec_t time_alone(unsigned allowed, uint64_t size)
{
	Crowd crowd = crowd_new(1000 * MIB, allowed);

	crowd_add(&crowd, (SimJob){ .size = size, .rate = 300 * MIB, .hold = SECONDS(1) });
	crowd_run(&crowd, HOUR);
	assert_int_equal(crowd.n_finished, 1);
	return crowd.now;
}

TEST(a_job_that_fits_is_not_held_up)
{
	for (uint64_t size = 500 * MIB; size < 1000 * MIB; size += 10 * MIB) {
		assert_int_equal(time_alone(PAUSE, size), time_alone(0, size));
		if (size < 970 * MIB) {
			assert_int_equal(time_alone(ENFORCE_CLAMP, size), time_alone(0, size));
			assert_int_equal(time_alone(EVERYTHING, size), time_alone(0, size));
		}
	}
}

static Crowd leak(unsigned allowed, uint64_t seed)
{
	Crowd crowd = crowd_new(1000 * MIB, allowed);

	/* The healthy service is often the larger, and so the kernel's choice. */
	crowd_add(&crowd,
		  (SimJob){ .resident = random_between(&seed, 100, 700) * MIB, .hold = FOREVER });
	crowd_add(&crowd, (SimJob){ .size = 100 * GIB,
				    .rate = random_between(&seed, 1, 200) * MIB,
				    .hold = FOREVER });
	return crowd;
}

TEST(a_leaker_is_paused_reported_and_let_go_at_the_deadline)
{
	for (uint64_t seed = 1; seed <= 30; seed++) {
		Crowd crowd = leak(PAUSE, seed);

		crowd_run(&crowd, HOUR);
		assert_true(crowd.jobs[1].was_stuck && !crowd.jobs[0].was_stuck);
		assert_int_equal(crowd.jobs[0].restrained_for, 0);
		assert_in_range(crowd.jobs[1].longest_restraint, SECONDS(29), SECONDS(30.2));
	}
}

TEST(with_kill_only_the_leaker_dies)
{
	for (uint64_t seed = 1; seed <= 30; seed++) {
		Crowd crowd = leak(seed % 2 ? EVERYTHING : PAUSE | ENFORCE_KILL, seed);

		crowd_run(&crowd, HOUR);
		assert_int_equal(crowd.jobs[0].state, JOB_RUNNING);
		assert_int_equal(crowd.jobs[1].state, JOB_KILLED);
	}
}

TEST(a_newcomer_is_not_killed_for_the_time_that_the_limit_was_full_before_it)
{
	for (uint64_t size = 64 * KIB; size <= 4 * MIB; size *= 8) {
		Crowd crowd = crowd_new(1000 * MIB, PAUSE | ENFORCE_KILL);
		const SimJob *newcomer;

		crowd_add(&crowd, (SimJob){ .resident = 970 * MIB, .hold = SECONDS(105) });
		newcomer = crowd_add(&crowd, (SimJob){ .start = SECONDS(100),
						       .size = size,
						       .rate = 100 * MIB,
						       .hold = SECONDS(1) });
		crowd_run(&crowd, HOUR);
		assert_int_equal(newcomer->state, JOB_FINISHED);
		assert_false(newcomer->was_stuck);
	}
}

TEST(a_clamp_always_has_a_deadline)
{
	Crowd crowd = leak(ENFORCE_CLAMP, 1);

	crowd.max_pause = SECONDS(5);
	crowd_run(&crowd, HOUR);
	assert_in_range(crowd.jobs[1].longest_restraint, SECONDS(4), SECONDS(5.2));
}

TEST(the_lighter_and_then_the_younger_waits)
{
	for (uint32_t weight = 1; weight <= 2; weight++) {
		Crowd crowd = crowd_new(1000 * MIB, PAUSE);
		SimJob job = {
			.size = 600 * MIB, .rate = 100 * MIB, .hold = SECONDS(1), .weight = 1
		};
		const SimJob *older = crowd_add(&crowd, job), *younger;

		job.weight = weight;
		younger = crowd_add(&crowd, job);
		crowd_run(&crowd, HOUR);
		assert_int_equal(crowd.n_finished, 2);
		assert_int_equal(younger->ended_at < older->ended_at, weight == 2);
	}
}

RUN_TESTS(T(the_burst_finishes_in_any_order_and_no_slower_than_two_at_a_time),
	  T(random_mixes_finish_and_quiet_services_are_never_touched),
	  T(work_under_half_the_limit_is_never_touched), T(a_job_that_fits_is_not_held_up),
	  T(a_leaker_is_paused_reported_and_let_go_at_the_deadline),
	  T(with_kill_only_the_leaker_dies),
	  T(a_newcomer_is_not_killed_for_the_time_that_the_limit_was_full_before_it),
	  T(a_clamp_always_has_a_deadline), T(the_lighter_and_then_the_younger_waits))

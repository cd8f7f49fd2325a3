/* Enforce= against workloads that know nothing of memgov. */
#include "base/random.h"
#include "tests/sim/loads.h"

#define PAUSE "reclaim pause"
#define EVERYTHING "reclaim clamp pause kill"
#define SEEDS UINT64_C(30)
#define FAST (200 * MIB)

#define ADD(crowd, ...) crowd_add(&(crowd), (SimJob){ __VA_ARGS__ })

static unsigned count_pauses(const Crowd *crowd)
{
	unsigned count = 0;

	FOREACH_ARRAY(job, crowd->jobs, crowd->n_jobs)
		count += job->n_pauses;
	return count;
}

TEST(the_burst_finishes_in_any_order_and_far_sooner_than_two_at_a_time)
{
	usec_t governed = 0, fixed = 0;

	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		Crowd crowd =
			load_burst(PAUSE, seed, (SimJob){ .rate = (seed % 2 ? 150 : 600) * MIB });
		Crowd alone = load_ungoverned(crowd), pairs = alone;

		pairs.most_at_once = 2;
		crowd_run(&alone, HOUR);
		crowd_run(&pairs, HOUR);
		crowd_run(&crowd, HOUR);
		assert_true(alone.n_lost > 8);
		assert_int_equal(crowd.n_finished, 24);
		governed += crowd.now;
		fixed += pairs.now;
	}
	assert_true(governed * 100 <= fixed * 56);
}

TEST(and_also_on_a_host_that_is_short_of_cpu)
{
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		Crowd crowd =
			load_burst(PAUSE, seed, (SimJob){ .rate = (seed % 2 ? 100 : 250) * MIB });

		crowd.starved = true;
		crowd.lag = seed % 3 * SECONDS(0.025);
		crowd.freeze_delay = SECONDS(0.04);
		crowd_run(&crowd, HOUR);
		assert_int_equal(crowd.n_finished, 24);
	}
}

TEST(random_mixes_finish_and_quiet_services_are_never_touched)
{
	static const char *const policies[] = { PAUSE, EVERYTHING };

	FOREACH_ARRAY(enforce, policies, ELEMENTSOF(policies)) {
		unsigned lost_alone = 0, lost = 0;

		for (uint64_t seed = 1; seed <= 2 * SEEDS; seed++) {
			Crowd crowd = load_services(*enforce, seed), alone = load_ungoverned(crowd);

			crowd_run(&alone, HOUR);
			crowd_run(&crowd, HOUR);
			assert_true(crowd.now < HOUR && crowd.n_lost <= alone.n_lost);
			lost_alone += alone.n_lost;
			lost += crowd.n_lost;
			FOREACH_ARRAY(job, crowd.jobs, crowd.n_jobs)
				if (job->resident)
					assert_true(job->restrained_for == 0 &&
						    job->fate == FATE_RUNNING);
		}
		assert_true(lost_alone > 300 && lost * 200 <= lost_alone);
	}
}

static Crowd scaled(const char *enforce, uint64_t seed, unsigned percent)
{
	Crowd crowd = load_services(enforce, seed);
	uint64_t total = 0;

	FOREACH_ARRAY(job, crowd.jobs, crowd.n_jobs)
		total += job->size + job->grain;
	crowd.limit_bytes = total * 100 / percent + 1;
	return crowd;
}

TEST(work_under_a_third_of_the_limit_is_never_touched)
{
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		Crowd crowd = scaled(EVERYTHING, seed, 33);

		crowd_run(&crowd, HOUR);
		assert_int_equal(crowd.n_reclaims, 0);
		FOREACH_ARRAY(job, crowd.jobs, crowd.n_jobs)
			assert_int_equal(job->restrained_for, 0);
	}
}

TEST(nor_are_a_few_jobs_under_half_of_it)
{
	Crowd crowd = crowd_new(1000 * MIB, EVERYTHING);

	for (int i = 0; i < 4; i++)
		ADD(crowd, .size = 120 * MIB, .rate = FAST, .hold = SECONDS(1));
	crowd_run(&crowd, HOUR);
	assert_int_equal(count_pauses(&crowd), 0);
}

TEST(a_load_that_fits_loses_no_job_and_little_time)
{
	usec_t governed = 0, free = 0;

	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		Crowd crowd = scaled(PAUSE, seed, 97), alone = load_ungoverned(crowd);

		crowd_run(&alone, HOUR);
		crowd_run(&crowd, HOUR);
		assert_int_equal(crowd.n_lost, 0);
		governed += crowd.now;
		free += alone.now;
	}
	assert_in_range(governed, 0, free * 110 / 100);
}

static usec_t time_alone(const char *enforce, uint64_t size)
{
	Crowd crowd = crowd_new(1000 * MIB, enforce);

	ADD(crowd, .size = size, .rate = 300 * MIB, .hold = SECONDS(1));
	crowd_run(&crowd, HOUR);
	assert_int_equal(crowd.n_finished, 1);
	return crowd.now;
}

TEST(a_job_that_is_alone_is_not_held_up)
{
	for (uint64_t size = 500 * MIB; size < 1000 * MIB; size += 35 * MIB) {
		assert_int_equal(time_alone("clamp", size), time_alone("none", size));
		assert_int_equal(time_alone(EVERYTHING, size), time_alone("none", size));
	}
}

static Crowd leak(const char *enforce, uint64_t seed)
{
	Crowd crowd = crowd_new(1000 * MIB, enforce);

	/* The healthy service is often the larger, and so the kernel's choice. */
	ADD(crowd, .resident = random_between(&seed, 100, 700) * MIB, .hold = FOREVER);
	ADD(crowd, .size = 100 * GIB, .rate = random_between(&seed, 5, 200) * MIB, .hold = FOREVER);
	return crowd;
}

TEST(a_leaker_is_paused_reported_and_then_left_to_the_kernel_alone)
{
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		Crowd crowd = leak(PAUSE, seed);
		bool is_service = seed % 2;

		crowd.jobs[0].traits.nature = is_service ? NATURE_SERVICE : NATURE_UNKNOWN;
		crowd_run(&crowd, HOUR);
		assert_true(crowd.jobs[1].was_stuck && !crowd.jobs[0].was_stuck);
		assert_int_equal(crowd.jobs[0].fate, FATE_RUNNING);
		assert_int_equal(crowd.jobs[1].fate, FATE_OOM_KILLED);
		/* There is no point in waiting for a service to end. */
		assert_in_range(crowd.jobs[1].longest_restraint, SECONDS(is_service ? 1.9 : 29.9),
				SECONDS(is_service ? 2.2 : 30.2));
	}
}

TEST(nor_for_one_that_has_been_there_for_long)
{
	Crowd crowd = leak(PAUSE, 1);

	crowd.jobs[1].start = SECONDS(700);
	crowd_run(&crowd, HOUR);
	assert_in_range(crowd.jobs[1].longest_restraint, SECONDS(1.9), SECONDS(2.2));
}

TEST(with_kill_only_the_leaker_dies)
{
	static const char *const policies[] = { EVERYTHING, "pause kill" };

	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		Crowd crowd = leak(policies[seed % 2], seed);

		crowd_run(&crowd, HOUR);
		assert_int_equal(crowd.jobs[0].fate, FATE_RUNNING);
		assert_int_equal(crowd.jobs[1].fate, FATE_KILLED);
	}
}

TEST(kill_alone_takes_a_slow_leaker)
{
	Crowd crowd = leak("kill", 1);

	crowd.policy = "StuckAfter=5s\n";
	crowd.jobs[1].rate = 4 * MIB;
	crowd_run(&crowd, HOUR);
	assert_int_equal(crowd.jobs[1].fate, FATE_KILLED);
}

static void allow_kill_once_stuck(Crowd *crowd, void *userdata)
{
	if (crowd->jobs[1].was_stuck && crowd->now % SECONDS(10) == 0)
		world_set_policy(
			crowd->world,
			"[Group work]\nMatch=work.slice\nEnforce=pause kill\nMaxPause=1h\n");
}

TEST(kill_takes_effect_on_a_job_that_is_stuck_already)
{
	Crowd crowd = leak(PAUSE, 1);

	crowd.policy = "MaxPause=1h\n";
	crowd.watch = allow_kill_once_stuck;
	crowd_run(&crowd, SECONDS(300));
	assert_int_equal(crowd.jobs[1].fate, FATE_KILLED);
}

TEST(a_small_job_is_not_killed_for_a_large_neighbour)
{
	for (uint64_t neighbour = 940; neighbour <= 985; neighbour += 5)
		for (uint64_t size = 64 * KIB; size <= 1000 * MIB - neighbour * MIB - MIB;
		     size *= 2) {
			Crowd crowd = crowd_new(1000 * MIB, "pause kill");

			ADD(crowd, .resident = neighbour * MIB, .hold = FOREVER);
			ADD(crowd, .start = SECONDS(2), .size = size, .rate = 10 * MIB,
			    .hold = SECONDS(1));
			crowd_run(&crowd, HOUR);
			assert_int_equal(crowd.jobs[1].fate, FATE_FINISHED);
			assert_true(size > 12 * MIB || count_pauses(&crowd) == 0);
		}
}

TEST(a_clamp_always_has_a_deadline)
{
	Crowd crowd = leak("clamp", 1);

	crowd.policy = "MaxPause=5s\n";
	crowd_run(&crowd, HOUR);
	assert_in_range(crowd.jobs[1].longest_restraint, SECONDS(4), SECONDS(5.2));
}

TEST(the_lighter_and_then_the_younger_waits)
{
	for (int heavier = 0; heavier <= 1; heavier++) {
		Crowd crowd = crowd_new(1000 * MIB, PAUSE);

		crowd.policy = heavier ? "[Group b]\nMatch=work.slice/team2.slice\nWeight=2\n" : "";
		for (unsigned team = 1; team <= 2; team++)
			ADD(crowd, .size = 600 * MIB, .rate = 100 * MIB, .hold = SECONDS(1),
			    .team = team);
		crowd_run(&crowd, HOUR);
		assert_int_equal(crowd.n_finished, 2);
		assert_int_equal(crowd.jobs[1].ended_at < crowd.jobs[0].ended_at, heavier);
	}
}

TEST(groups_take_turns_among_the_paused)
{
	Crowd crowd = crowd_new(1000 * MIB, PAUSE);

	for (unsigned i = 0; i < 10; i++)
		ADD(crowd, .size = 550 * MIB, .rate = FAST, .hold = SECONDS(2), .team = 1 + i / 8);
	crowd_run(&crowd, HOUR);
	assert_int_equal(crowd.n_finished, 10);
	assert_true(crowd.jobs[9].ended_at < crowd.now / 2);
}

TEST(a_service_that_breathes_is_never_paused_beside_a_leaker)
{
	Crowd crowd = crowd_new(128 * MIB, PAUSE);
	const SimJob *healthy =
		ADD(crowd, .size = 20 * MIB, .rate = FAST, .breath = 6 * MIB, .hold = FOREVER);
	const SimJob *leaker =
		ADD(crowd, .start = SECONDS(3), .size = GIB, .rate = 4 * MIB, .hold = FOREVER);
	const SimJob *small = ADD(crowd, .start = SECONDS(18), .size = 10 * MIB, .rate = FAST,
				  .hold = SECONDS(1));

	crowd_run(&crowd, HOUR);
	assert_true(healthy->fate == FATE_RUNNING && healthy->n_pauses == 0);
	assert_true(small->fate == FATE_FINISHED && small->n_pauses == 0);
	assert_true(leaker->fate == FATE_OOM_KILLED && leaker->longest_restraint < SECONDS(3));
}

TEST(a_job_that_fits_beside_a_slow_grower_is_not_paused)
{
	Crowd crowd = crowd_new(128 * MIB, PAUSE);

	ADD(crowd, .resident = 66 * MIB, .size = 80 * MIB, .rate = 2 * MIB, .hold = SECONDS(1));
	ADD(crowd, .start = SECONDS(5), .size = 30 * MIB, .rate = FAST, .hold = SECONDS(1));
	crowd_run(&crowd, HOUR);
	assert_int_equal(count_pauses(&crowd), 0);
}

TEST(the_job_that_the_others_wait_for_gets_the_room_that_is_really_left)
{
	for (usec_t start = 0; start <= SECONDS(1); start += SECONDS(0.1)) {
		Crowd crowd = crowd_new(128 * MIB, PAUSE);
		SimJob *client = ADD(crowd, .size = 63 * MIB, .rate = FAST, .sleeps = true,
				     .hold = SECONDS(0.5));

		client->waits_for = ADD(crowd, .start = start, .size = 57 * MIB, .rate = FAST,
					.hold = SECONDS(1));
		/* A third that is paused too must not keep the server from the last of the room. */
		if (start > SECONDS(0.5))
			ADD(crowd, .start = start + SECONDS(0.28), .size = 60 * MIB,
			    .rate = 20 * MIB, .hold = SECONDS(0.1));
		crowd_run(&crowd, HOUR);
		assert_int_equal(crowd.n_lost, 0);
		assert_true(client->waits_for->restrained_for < SECONDS(1.5));
	}
}

TEST(a_pause_lasts_for_as_long_as_the_job_ahead_works)
{
	for (int sleeps = 0; sleeps <= 1; sleeps++) {
		Crowd crowd = crowd_new(1000 * MIB, PAUSE);

		ADD(crowd, .size = 600 * MIB, .rate = FAST, .hold = SECONDS(200), .sleeps = sleeps);
		ADD(crowd, .start = SECONDS(5), .size = 600 * MIB, .rate = FAST,
		    .hold = SECONDS(1));
		crowd_run(&crowd, HOUR);
		assert_int_equal(crowd.jobs[0].fate, FATE_FINISHED);
		assert_int_equal(crowd.jobs[1].fate, sleeps ? FATE_OOM_KILLED : FATE_FINISHED);
	}
}

TEST(but_a_service_is_never_kept_from_its_clients_for_that_long)
{
	Crowd crowd = crowd_new(1000 * MIB, PAUSE);

	ADD(crowd, .size = 600 * MIB, .rate = FAST, .hold = SECONDS(200));
	ADD(crowd, .start = SECONDS(5), .size = 600 * MIB, .rate = FAST, .hold = SECONDS(1),
	    .traits.nature = NATURE_SERVICE);
	crowd_run(&crowd, HOUR);
	assert_in_range(crowd.jobs[1].longest_restraint, SECONDS(29), SECONDS(31));
}

TEST(a_job_with_a_timeout_goes_first_and_keeps_half_its_time)
{
	Crowd crowd = crowd_new(1000 * MIB, PAUSE);
	const SimJob *urgent;

	for (int i = 0; i < 4; i++)
		ADD(crowd, .size = 550 * MIB, .rate = FAST, .hold = SECONDS(10));
	urgent = ADD(crowd, .size = 550 * MIB, .rate = FAST, .hold = SECONDS(3),
		     .timeout = SECONDS(8));
	crowd_run(&crowd, HOUR);
	assert_true(crowd.n_finished == 5 && urgent->n_pauses == 0);

	crowd = crowd_new(1000 * MIB, PAUSE);
	ADD(crowd, .asks = true, .stated = 800 * MIB, .size = MIB, .rate = FAST,
	    .hold = SECONDS(100));
	urgent = ADD(crowd, .start = SECONDS(1), .size = 300 * MIB, .rate = FAST,
		     .hold = SECONDS(7), .timeout = SECONDS(20));
	crowd_run(&crowd, HOUR);
	assert_int_equal(urgent->fate, FATE_FINISHED);
	assert_in_range(urgent->restrained_for, SECONDS(9.9), SECONDS(10.2));
}

TEST(when_nothing_can_finish_one_job_is_lost_and_soon)
{
	Crowd crowd = crowd_new(1000 * MIB, PAUSE);

	for (int i = 0; i < 2; i++)
		ADD(crowd, .first = 400 * MIB, .rest = SECONDS(4), .size = 800 * MIB, .rate = FAST,
		    .hold = SECONDS(1));
	crowd_run(&crowd, HOUR);
	assert_true(crowd.n_finished == 1 && crowd.now < SECONDS(18));
}

TEST(the_brake_holds_while_the_daemon_is_late)
{
	for (usec_t lag = SECONDS(0.1); lag <= SECONDS(0.3); lag += SECONDS(0.1)) {
		Crowd crowd = crowd_new(128 * MIB, PAUSE);

		crowd.lag = lag;
		crowd.freeze_delay = SECONDS(0.1);
		for (int i = 0; i < 10; i++)
			ADD(crowd, .start = SECONDS(1), .size = 70 * MIB, .rate = 800 * MIB,
			    .hold = SECONDS(1));
		crowd_run(&crowd, HOUR);
		assert_int_equal(crowd.n_finished, 10);
	}
}

TEST(observing_decides_and_changes_nothing)
{
	Crowd crowd = load_burst(EVERYTHING, 1, (SimJob){ .rate = FAST }),
	      alone = load_ungoverned(crowd);

	crowd.policy = "Observe=yes\n";
	crowd_run(&alone, HOUR);
	crowd_run(&crowd, HOUR);
	assert_true(count_pauses(&crowd) > 0);
	assert_true(crowd.now == alone.now && crowd.n_lost == alone.n_lost);
}

RUN_TESTS(T(the_burst_finishes_in_any_order_and_far_sooner_than_two_at_a_time),
	  T(and_also_on_a_host_that_is_short_of_cpu),
	  T(random_mixes_finish_and_quiet_services_are_never_touched),
	  T(work_under_a_third_of_the_limit_is_never_touched),
	  T(nor_are_a_few_jobs_under_half_of_it), T(a_load_that_fits_loses_no_job_and_little_time),
	  T(a_job_that_is_alone_is_not_held_up),
	  T(a_leaker_is_paused_reported_and_then_left_to_the_kernel_alone),
	  T(nor_for_one_that_has_been_there_for_long), T(with_kill_only_the_leaker_dies),
	  T(kill_alone_takes_a_slow_leaker), T(kill_takes_effect_on_a_job_that_is_stuck_already),
	  T(a_small_job_is_not_killed_for_a_large_neighbour), T(a_clamp_always_has_a_deadline),
	  T(the_lighter_and_then_the_younger_waits), T(groups_take_turns_among_the_paused),
	  T(a_service_that_breathes_is_never_paused_beside_a_leaker),
	  T(a_job_that_fits_beside_a_slow_grower_is_not_paused),
	  T(the_job_that_the_others_wait_for_gets_the_room_that_is_really_left),
	  T(a_pause_lasts_for_as_long_as_the_job_ahead_works),
	  T(but_a_service_is_never_kept_from_its_clients_for_that_long),
	  T(a_job_with_a_timeout_goes_first_and_keeps_half_its_time),
	  T(when_nothing_can_finish_one_job_is_lost_and_soon),
	  T(the_brake_holds_while_the_daemon_is_late), T(observing_decides_and_changes_nothing))

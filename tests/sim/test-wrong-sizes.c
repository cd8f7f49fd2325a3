/* A wrong size costs time, not work. */
#include "tests/sim/loads.h"

#define SEEDS UINT64_C(30)
#define COMMAND .asks = true, .pausable = true, .rate = 200 * MIB
#define ADD(crowd, ...) crowd_add(&(crowd), (SimJob){ __VA_ARGS__ })

TEST(in_any_mix_no_honest_job_suffers_and_with_a_net_none_is_lost)
{
	for (Net net = NET_NONE; net <= NET_REPEAT; net++)
		for (uint64_t seed = 1; seed <= 2 * SEEDS; seed++) {
			Crowd crowd = load_wrong_sizes(seed, net);

			crowd_run(&crowd, HOUR);
			assert_int_equal(crowd.n_finished + crowd.n_lost, crowd.n_jobs);
			assert_in_range(crowd.n_lost, 0, net == NET_NONE);
			FOREACH_ARRAY(job, crowd.jobs, crowd.n_jobs)
				if (job->stated >= job->size)
					assert_true(job->fate == FATE_FINISHED &&
						    job->n_pauses == 0);
		}
}

TEST(the_burst_without_sizes_is_nearly_as_quick_as_with_them)
{
	usec_t unsized = 0, sized = 0;

	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		Crowd crowd = load_burst("none", seed, (SimJob){ COMMAND });
		Crowd known = load_burst("none", seed, (SimJob){ COMMAND, .stated = 1 });

		crowd_run(&crowd, HOUR);
		crowd_run(&known, HOUR);
		assert_true(crowd.n_finished == 24 && known.n_finished == 24);
		unsized += crowd.now;
		sized += known.now;
	}
	assert_true(unsized * 100 <= sized * 115);
}

static Crowd liar_beside_honest(SimJob liar)
{
	Crowd crowd = crowd_new(600 * MIB, "none");

	ADD(crowd, COMMAND, .stated = 390 * MIB, .size = 380 * MIB, .hold = SECONDS(15),
	    .sleeps = true);
	liar.start = SECONDS(3);
	liar.stated = 40 * MIB;
	liar.size = 280 * MIB;
	crowd_add(&crowd, liar);
	crowd_run(&crowd, HOUR);
	assert_true(crowd.jobs[0].fate == FATE_FINISHED && crowd.jobs[0].n_pauses == 0);
	return crowd;
}

TEST(a_job_that_outgrows_its_size_waits_unless_it_has_opted_out)
{
	assert_int_equal(liar_beside_honest((SimJob){ COMMAND }).jobs[1].fate, FATE_FINISHED);
	assert_int_equal(liar_beside_honest((SimJob){ .asks = true, .rate = GIB }).jobs[1].n_pauses,
			 0);
}

TEST(a_learned_size_that_has_gone_stale_loses_nothing)
{
	Crowd crowd = crowd_new(600 * MIB, "none");

	for (int i = 0; i < 17; i++)
		ADD(crowd, COMMAND, .name = "job", .start = SECONDS(i < 10 ? i : 20),
		    .size = (i < 10 ? 15 : 170) * MIB, .hold = SECONDS(0.5));
	crowd_run(&crowd, HOUR);
	assert_int_equal(crowd.n_finished, 17);
}

static Crowd late_growers(uint64_t count, uint64_t first, Net net)
{
	Crowd crowd = crowd_new(600 * MIB, "none");

	crowd.swap_bytes = net == NET_SWAP ? 2 * GIB : 0;
	for (uint64_t i = 0; i < count; i++)
		ADD(crowd, COMMAND, .name = "job", .repeatable = net == NET_REPEAT, .first = first,
		    .rest = SECONDS(12), .size = first + (100 + i % 3 * 30) * MIB,
		    .hold = SECONDS(4));
	return crowd;
}

TEST(jobs_that_grow_late_finish_in_little_more_than_the_safe_counts_time)
{
	for (Net net = NET_NONE; net <= NET_REPEAT; net++) {
		Crowd crowd = late_growers(9, 30 * MIB, net), safe = load_ungoverned(crowd);

		safe.most_at_once = 3;
		crowd_run(&crowd, HOUR);
		crowd_run(&safe, HOUR);
		assert_true(crowd.n_finished == 9 && crowd.now <= safe.now);
	}
}

TEST(where_none_can_finish_the_others_are_parked_or_requeued)
{
	for (Net net = NET_NONE; net <= NET_REPEAT; net++) {
		Crowd crowd = late_growers(8, 65 * MIB, net);
		unsigned n_parks = 0, n_requeues = 0;

		FOREACH_ARRAY(job, crowd.jobs, crowd.n_jobs)
			job->stated = 65 * MIB;
		crowd_run(&crowd, SECONDS(120));
		FOREACH_ARRAY(job, crowd.jobs, crowd.n_jobs) {
			n_parks += job->n_parks;
			n_requeues += job->n_requeues;
		}
		assert_int_equal(crowd.n_finished, net == NET_NONE ? 6 : 8);
		assert_in_range(n_parks, net == NET_SWAP, net == NET_SWAP ? 4 : 0);
		assert_in_range(n_requeues, net == NET_REPEAT, net == NET_REPEAT ? 2 : 0);
	}
}

TEST(the_job_that_is_requeued_is_the_one_that_loses_least)
{
	Crowd crowd = crowd_new(600 * MIB, "none");

	for (int i = 0; i < 2; i++)
		ADD(crowd, COMMAND, .repeatable = true, .stated = 20 * MIB,
		    .start = i * SECONDS(20), .first = 250 * MIB,
		    .rest = SECONDS(25) - i * SECONDS(20), .size = 500 * MIB);
	crowd_run(&crowd, HOUR);
	assert_true(crowd.n_finished == 2 && crowd.jobs[0].n_requeues == 0 &&
		    crowd.jobs[1].n_requeues > 0);
}

static void check_no_thrashing(Crowd *crowd, void *userdata)
{
	uint64_t bytes = 0;

	FOREACH_ARRAY(job, crowd->jobs, crowd->n_jobs)
		bytes += job->usage;
	assert_true(bytes <= crowd->limit_bytes);
}

TEST(free_swap_does_not_let_everything_start_at_once)
{
	Crowd crowd = load_burst("none", 1, (SimJob){ COMMAND, .stated = 1 });

	crowd.swap_bytes = 8 * GIB;
	crowd.watch = check_no_thrashing;
	crowd_run(&crowd, HOUR);
	assert_int_equal(crowd.n_finished, 24);
}

TEST(a_job_that_is_larger_than_the_limit_may_still_swap)
{
	Crowd crowd = crowd_new(600 * MIB, "none");

	crowd.swap_bytes = 2 * GIB;
	ADD(crowd, COMMAND, .size = 650 * MIB);
	crowd_run(&crowd, HOUR);
	assert_true(crowd.n_finished == 1 && crowd.jobs[0].n_pauses == 0);
}

RUN_TESTS(T(in_any_mix_no_honest_job_suffers_and_with_a_net_none_is_lost),
	  T(the_burst_without_sizes_is_nearly_as_quick_as_with_them),
	  T(a_job_that_outgrows_its_size_waits_unless_it_has_opted_out),
	  T(a_learned_size_that_has_gone_stale_loses_nothing),
	  T(jobs_that_grow_late_finish_in_little_more_than_the_safe_counts_time),
	  T(where_none_can_finish_the_others_are_parked_or_requeued),
	  T(the_job_that_is_requeued_is_the_one_that_loses_least),
	  T(free_swap_does_not_let_everything_start_at_once),
	  T(a_job_that_is_larger_than_the_limit_may_still_swap))

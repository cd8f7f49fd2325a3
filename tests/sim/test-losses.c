/* Who is parked, requeued or given up when a limit of 1000 MiB is full. */
#include "tests/sim/growers.h"

/* All that are not paused grow, the nth by n MiB at a time, until one has been dealt with. */
static void race(World *w, Job **jobs, size_t n_jobs, EventKind until)
{
	for (int i = 0; i < 4000 && w->events[until] == 0; i++) {
		for (size_t n = 0; n < n_jobs; n++) {
			Job *job = jobs[n];
			uint64_t more = (n + 1) * MIB;

			if (job_is_paused(job) || world_usage(limited(w)) + more > 1000 * MIB)
				continue;
			if (job->kind != JOB_CGROUP)
				governor_report_use(w->g, job, job->used_bytes + more, w->now);
			world_use(w, job->node, sim(job->node)->own_bytes + more);
		}
		world_advance(w, SECONDS(0.05));
	}
}

TEST(a_job_that_cannot_fit_alone_is_ended_and_not_requeued)
{
	WORLD(w, POLICY("none"));
	Job *job = COMMAND(w, STATED(MIB), .repeatable = true);

	world_use(w, world_cgroup(w, "/A/other"), 300 * MIB);
	race(w, &job, 1, EVENT_STOP);
	assert_true(w->events[EVENT_PAUSE] > 0 && job->stopped == RESULT_KILLED);
}

TEST(only_a_repeatable_job_is_requeued_and_only_one_at_a_time)
{
	for (size_t which = 0; which < 3; which++) {
		WORLD(w, POLICY("none"));
		Job *jobs[3];
		Explanation why;

		for (size_t i = 0; i < 3; i++)
			jobs[i] = grow(w, COMMAND(w, STATED(MIB), .repeatable = i == which), 100);
		race(w, jobs, 3, EVENT_STOP);
		for (size_t i = 0; i < 3; i++)
			assert_int_equal(jobs[i]->stopped, i == which ? RESULT_REQUEUED : 0);
		restraint_explain(w->g, jobs[which], &why);
		assert_non_null(strstr(why.text, "a command has grown to "));
		assert_non_null(strstr(why.text, ", and nothing else has freed any"));
		world_advance(w, SECONDS(4));
		assert_int_equal(w->events[EVENT_STOP], 1);
	}
}

TEST(the_job_that_has_done_least_work_is_requeued)
{
	WORLD(w, POLICY("none"));
	Job *jobs[3];

	for (size_t i = 0; i < 3; i++) {
		jobs[i] = grow(w, COMMAND(w, STATED(MIB), .repeatable = true), 250);
		world_advance(w, SECONDS(100));
	}
	race(w, jobs, 3, EVENT_STOP);
	assert_true(!jobs[0]->stopped && !jobs[1]->stopped && jobs[2]->stopped);
}

TEST(with_swap_a_job_is_parked_and_none_is_stopped)
{
	WORLD(w, POLICY("none"));
	Job *jobs[3];
	unsigned n_parked = 0;

	sim(limited(w))->zram_bytes = 4 * GIB;
	for (size_t i = 0; i < 3; i++)
		jobs[i] = grow(w, COMMAND(w, STATED(MIB), .repeatable = true), 100);
	race(w, jobs, 3, EVENT_PARK);
	/* Until the first has been moved, nobody knows how much that frees. */
	world_advance(w, SECONDS(10));
	FOREACH_ARRAY(job, jobs, ELEMENTSOF(jobs))
		n_parked += (*job)->restraint == RESTRAINT_PARK && (*job)->moving;
	assert_int_equal(n_parked, 1);
	assert_int_equal(w->events[EVENT_STOP], 0);
}

TEST(the_job_furthest_over_its_size_is_the_one_that_is_ended)
{
	WORLD(w, POLICY("none"));
	Job *large = grow(w, COMMAND(w, STATED(560 * MIB)), 600);
	Job *small = COMMAND(w, STATED(MIB));

	race(w, &small, 1, EVENT_STOP);
	assert_true(small->stopped == RESULT_KILLED && !large->stopped);
}

TEST(catch_up_work_and_a_job_that_opts_out_are_not_paused)
{
	for (int way = 0; way < 3; way++) {
		WORLD(w, POLICY("none"));
		Job *job;

		COMMAND(w, STATED(500 * MIB));
		job = COMMAND(w, STATED(MIB), .catch_up = way == 1);
		job->pausable = way != 2;
		assert_int_equal(job_is_paused(grow(w, job, 600)), way == 0);
	}
}

TEST(a_nested_command_is_paused_in_place_of_the_outer_one_unless_it_cannot_be)
{
	for (int pausable = 0; pausable < 2; pausable++) {
		WORLD(w, POLICY("none"));
		Job *outer, *inner;

		COMMAND(w, STATED(500 * MIB));
		outer = COMMAND(w, STATED(MIB));
		inner = COMMAND(w, STATED(MIB), .outer = outer);
		inner->pausable = pausable;
		assert_int_equal(job_is_paused(grow(w, inner, 600)), pausable);
		assert_false(job_is_paused(outer));
	}
}

TEST(a_clamp_lasts_no_longer_than_max_pause)
{
	WORLD(w, POLICY("clamp") "MaxPause=10s\n");
	Job *job;

	grow(w, service(w, "/A/holder.service"), 500);
	world_advance(w, SECONDS(2));
	job = grow(w, service(w, "/A/grower.service"), 250);
	assert_int_equal(job->restraint, RESTRAINT_NONE);
	grow(w, job, 450);
	assert_int_equal(job->restraint, RESTRAINT_CLAMP);
	world_advance(w, job->restrained_at + SECONDS(9) - w->now);
	assert_int_equal(job->restraint, RESTRAINT_CLAMP);
	world_advance(w, SECONDS(1.1));
	assert_int_equal(job->restraint, RESTRAINT_NONE);
	step(w, job);
	assert_true(w->events[EVENT_CLAMP] == 1 && w->events[EVENT_UNCLAMP] == 1);
}

TEST(a_pause_is_long_once_it_has_lasted_twice_max_pause)
{
	WORLD(w, POLICY("none") "MaxPause=10s\n");
	Job *busy = grow(w, COMMAND(w, STATED(500 * MIB)), 400);
	Job *job = grow(w, COMMAND(w, STATED(MIB)), 600);

	for (int second = 1; second <= 21; second++) {
		assert_false(job_is_held_long(w->g, job));
		governor_report_job(w->g, busy, REPORT_BUSY, 0, w->now);
		world_advance(w, SECONDS(1));
	}
	assert_true(job_is_held_long(w->g, job) && !job_is_held_long(w->g, busy));
	world_advance(w, SECONDS(10));
	assert_false(job_is_paused(job));
}

RUN_TESTS(T(a_job_that_cannot_fit_alone_is_ended_and_not_requeued),
	  T(only_a_repeatable_job_is_requeued_and_only_one_at_a_time),
	  T(the_job_that_has_done_least_work_is_requeued),
	  T(with_swap_a_job_is_parked_and_none_is_stopped),
	  T(the_job_furthest_over_its_size_is_the_one_that_is_ended),
	  T(catch_up_work_and_a_job_that_opts_out_are_not_paused),
	  T(a_nested_command_is_paused_in_place_of_the_outer_one_unless_it_cannot_be),
	  T(a_clamp_lasts_no_longer_than_max_pause),
	  T(a_pause_is_long_once_it_has_lasted_twice_max_pause))

/* Reservations, large requests and learned sizes, under a limit of 1000 MiB. */
#include "tests/sim/world.h"

#define MANY "[Pool parser]\nMax=unlimited\n"
#define LEARNED(key) .sizing = SIZING_LEARNED, .name = (key)

static Node *limited(World *w)
{
	return world_limit(w, "/A", 1000 * MIB);
}

static void grow(World *w, Job *job, uint64_t bytes)
{
	sim(job->node)->own_bytes += bytes - job->used_bytes;
	governor_report_use(w->g, job, bytes, w->now);
	world_advance(w, SECONDS(0.2));
}

static void finish(World *w, Job *job, bool oom_killed)
{
	sim(job->node)->own_bytes -= job->used_bytes;
	governor_end_job(
		w->g, job,
		&(Outcome){ job->peak_bytes, oom_killed ? RESULT_OOM_KILLED : RESULT_SUCCESS },
		w->now);
	world_advance(w, SECONDS(0.2));
}

TEST(reported_use_is_not_counted_twice)
{
	WORLD(w, MANY);
	Job *first = REQUEST(w, .node = limited(w), STATED(500 * MIB));

	grow(w, first, 500 * MIB);
	assert_true(REQUEST(w, .node = limited(w), STATED(400 * MIB))->granted);
	assert_false(REQUEST(w, .node = limited(w), STATED(10 * MIB))->granted);
}

TEST(a_report_makes_no_room_before_a_sample_has_seen_the_growth)
{
	WORLD(w, MANY);
	Node *node = limited(w);
	Job *first = REQUEST(w, .node = node, STATED(800 * MIB));

	sim(node)->own_bytes = 800 * MIB;
	governor_report_use(w->g, first, 800 * MIB, w->now);
	assert_false(REQUEST(w, .node = node, STATED(800 * MIB))->granted);
}

TEST(silent_holders_share_a_ceiling)
{
	WORLD(w, MANY);
	Node *limit = limited(w), *node = world_cgroup(w, "/A/x");
	Job *first;

	world_use(w, node, 100 * MIB);
	first = REQUEST(w, .node = node, STATED(300 * MIB));
	assert_int_equal(limit->below.unused_bytes, 300 * MIB);
	world_use(w, node, 350 * MIB);
	assert_int_equal(limit->below.unused_bytes, 50 * MIB);
	assert_true(REQUEST(w, .node = node, STATED(500 * MIB))->granted);
	assert_int_equal(limit->below.unused_bytes, 550 * MIB);
	world_use(w, node, 0);
	assert_int_equal(limit->below.unused_bytes, 800 * MIB);
	world_end(w, first);
	assert_int_equal(limit->below.unused_bytes, 500 * MIB);
	assert_false(limit->held);
}

TEST(a_sample_that_shows_room_grants)
{
	WORLD(w, MANY);
	Job *job;

	world_use(w, limited(w), 800 * MIB);
	job = REQUEST(w, .node = limited(w), STATED(200 * MIB));
	assert_false(job->granted);
	sim(job->node)->own_bytes = 0;
	world_advance(w, SECONDS(0.1));
	assert_true(job->granted);
}

TEST(catch_up_work_passes_a_closed_gate)
{
	WORLD(w, "");

	world_use(w, limited(w), 990 * MIB);
	assert_false(REQUEST(w, .node = limited(w))->granted);
	assert_true(REQUEST(w, .node = limited(w), .catch_up = true)->granted);
}

TEST(a_size_that_can_never_fit_is_refused)
{
	WORLD(w, MANY "[Group b]\nMatch=B\nMaxReserved=1G\n");
	JobSpec spec = { .node = limited(w), .pool = "parser", STATED(951 * MIB) };
	Node *quota = world_cgroup(w, "/B");
	Job *job;

	assert_int_equal(governor_add_job(w->g, &spec, w->now, &job), -EFBIG);
	spec = (JobSpec){ .node = quota, .pool = "parser", STATED(2 * GIB) };
	assert_int_equal(governor_add_job(w->g, &spec, w->now, &job), -EFBIG);
	assert_true(REQUEST(w, .node = quota, STATED(GIB))->granted);
	assert_false(REQUEST(w, .node = quota, STATED(1))->granted);

	world_use(w, limited(w), 400 * MIB);
	REQUEST(w, .node = limited(w), STATED(700 * MIB));
	world_limit(w, "/A", 600 * MIB);
	assert_int_equal(w->events[EVENT_REFUSED], 1);
}

static unsigned count_passes(World *w, unsigned most)
{
	for (unsigned count = 0; count < most; count++) {
		Job *small;
		bool granted;

		w->now++;
		small = REQUEST(w, .node = limited(w), STATED(10 * MIB));
		granted = small->granted;
		world_end(w, small);
		if (!granted)
			return count;
	}
	return most;
}

TEST(a_large_request_blocks_after_eight_have_passed_and_not_for_ever)
{
	WORLD(w, MANY);
	Job *holder = REQUEST(w, .node = limited(w), STATED(500 * MIB));
	Job *large = REQUEST(w, .node = limited(w), STATED(800 * MIB));

	assert_int_equal(count_passes(w, 100), 8);
	world_advance(w, SECONDS(59));
	assert_int_equal(count_passes(w, 100), 0);
	world_advance(w, SECONDS(1.2));
	assert_int_equal(count_passes(w, 100), 100);
	world_end(w, holder);
	assert_true(large->granted);
}

TEST(a_large_request_that_no_release_could_help_blocks_nobody)
{
	WORLD(w, MANY);

	world_use(w, limited(w), 500 * MIB);
	REQUEST(w, .node = limited(w), STATED(800 * MIB));
	assert_int_equal(count_passes(w, 100), 100);
}

TEST(a_tenants_reservations_count_for_no_more_than_its_limit)
{
	WORLD(w, MANY "[Group a]\nMatch=A\nThrottle=no\n");

	REQUEST(w, .node = limited(w), STATED(100 * HOST_BYTES));
	assert_true(REQUEST(w, .node = world_cgroup(w, "/B"), STATED(GIB))->granted);
}

TEST(unknown_jobs_start_two_at_a_time_and_more_once_those_have_settled)
{
	WORLD(w, MANY);
	Job *jobs[50];

	for (size_t i = 0; i < ELEMENTSOF(jobs); i++)
		jobs[i] = REQUEST(w, .node = limited(w), LEARNED(format_u64(i).text));
	assert_string_equal(w->grants, "0 1");
	for (int step = 0; step < 8; step++)
		for (size_t i = 0; i < 2; i++)
			grow(w, jobs[i], 20 * MIB);
	assert_string_equal(w->grants, "0 1 2 3");
}

TEST(a_job_reserves_its_largest_recent_peak)
{
	WORLD(w, MANY);
	Job *job;

	for (unsigned run = 0; run < 40; run++) {
		job = REQUEST(w, .node = limited(w), LEARNED("job"));
		if (run == 15)
			assert_in_range(job->bytes, 300 * MIB, 330 * MIB);
		if (run == 39)
			assert_in_range(job->bytes, 50 * MIB, 55 * MIB);
		grow(w, job, run == 0 ? 300 * MIB : 50 * MIB);
		finish(w, job, false);
	}
	assert_true(REQUEST(w, .node = world_cgroup(w, "/B"), LEARNED("job"))->bytes > GIB);
}

TEST(a_learned_size_that_cannot_fit_runs_alone)
{
	WORLD(w, MANY);
	Job *other, *job = REQUEST(w, .node = limited(w), LEARNED("job"));

	grow(w, job, 700 * MIB);
	finish(w, job, true);
	other = REQUEST(w, .node = limited(w), STATED(MIB));
	job = REQUEST(w, .node = limited(w), LEARNED("job"));
	assert_false(job->granted);
	world_end(w, other);
	assert_true(job->granted && job->bytes > 1000 * MIB);
	assert_false(REQUEST(w, .node = limited(w), STATED(MIB))->granted);
}

TEST(a_holder_that_never_ends_keeps_no_unknown_job_out_for_good)
{
	WORLD(w, MANY);
	Job *job;

	grow(w, REQUEST(w, .node = limited(w), STATED(700 * MIB)), 700 * MIB);
	job = REQUEST(w, .node = limited(w), LEARNED("job"));
	assert_false(job->granted);
	world_advance(w, SECONDS(61));
	assert_true(job->granted);
}

RUN_TESTS(T(reported_use_is_not_counted_twice),
	  T(a_report_makes_no_room_before_a_sample_has_seen_the_growth),
	  T(silent_holders_share_a_ceiling), T(a_sample_that_shows_room_grants),
	  T(catch_up_work_passes_a_closed_gate), T(a_size_that_can_never_fit_is_refused),
	  T(a_large_request_blocks_after_eight_have_passed_and_not_for_ever),
	  T(a_large_request_that_no_release_could_help_blocks_nobody),
	  T(a_tenants_reservations_count_for_no_more_than_its_limit),
	  T(unknown_jobs_start_two_at_a_time_and_more_once_those_have_settled),
	  T(a_job_reserves_its_largest_recent_peak), T(a_learned_size_that_cannot_fit_runs_alone),
	  T(a_holder_that_never_ends_keeps_no_unknown_job_out_for_good))

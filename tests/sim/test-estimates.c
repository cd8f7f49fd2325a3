/* What a job without a stated size reserves, under a limit of 1000 MiB. */
#include "tests/sim/growers.h"

#define LEARNED(key) .sizing = SIZING_LEARNED, .name = (key)

static Job *use(World *w, Job *job, uint64_t mib)
{
	sim(job->node)->own_bytes += mib * MIB - job->used_bytes;
	governor_report_use(w->g, job, mib * MIB, w->now);
	world_use(w, job->node, sim(job->node)->own_bytes);
	return job;
}

static void finish(World *w, Job *job, Result result)
{
	Node *node = job->node;
	uint64_t left = sim(node)->own_bytes - job->used_bytes;

	governor_end_job(w->g, job, &(Outcome){ job->peak_bytes, result }, w->now);
	world_use(w, node, left);
}

static uint64_t mib_for(World *w, JobSpec spec)
{
	Job *job;
	uint64_t bytes;

	spec.node = limited(w);
	job = world_job(w, spec);
	bytes = job->bytes;
	world_end(w, job);
	return bytes / MIB;
}
#define MIB_FOR(w, ...) mib_for(w, (JobSpec){ __VA_ARGS__ })

TEST(a_guess_is_a_part_of_the_room_that_others_leave)
{
	WORLD(w, POLICY("none") "[Pool parser]\nReserve=1M\n");

	assert_int_equal(MIB_FOR(w, LEARNED("a")), 400);
	assert_int_equal(MIB_FOR(w, LEARNED("a"), .pausable = true), 225);
	world_use(w, world_cgroup(w, "/A/other"), 450 * MIB);
	assert_int_equal(MIB_FOR(w, LEARNED("a")), 200);
	world_use(w, world_cgroup(w, "/A/other"), 890 * MIB);
	assert_int_equal(MIB_FOR(w, LEARNED("a")), 15);
}

TEST(a_guess_follows_the_jobs_that_have_ended_lately)
{
	WORLD(w, POLICY("none"));

	for (int i = 0; i < 12; i++)
		finish(w, use(w, REQUEST(w, .node = limited(w), STATED(MIB)), i % 2 ? 80 : 160),
		       RESULT_SUCCESS);
	assert_in_range(MIB_FOR(w, LEARNED("a"), .pausable = true), 119, 120);
	assert_int_equal(MIB_FOR(w, LEARNED("a")), 167);
	world_advance(w, SECONDS(61));
	assert_int_equal(MIB_FOR(w, LEARNED("a")), 400);
}

TEST(doubt_halves_with_each_run_but_one_is_enough_for_a_command_that_can_be_paused)
{
	WORLD(w, POLICY("none"));

	for (uint64_t mib = 400; mib > 16; mib /= 2) {
		Job *job = REQUEST(w, .node = limited(w), LEARNED("a"), .digest = "x");

		assert_int_equal(job->bytes / MIB, mib);
		finish(w, use(w, job, 16), RESULT_SUCCESS);
		assert_int_equal(MIB_FOR(w, LEARNED("a"), .digest = "x", .pausable = true), 17);
	}
	assert_int_equal(MIB_FOR(w, LEARNED("a"), .digest = "x"), 17);
}

TEST(a_running_job_sizes_its_twins_at_once_unless_its_size_was_stated)
{
	WORLD(w, POLICY("none"));

	use(w, REQUEST(w, .node = limited(w), .name = "stated", STATED(MIB)), 320);
	assert_true(MIB_FOR(w, LEARNED("stated"), .pausable = true, .digest = "x") < 320);
	use(w, REQUEST(w, .node = limited(w), LEARNED("a"), .digest = "x"), 320);
	assert_int_equal(MIB_FOR(w, LEARNED("a"), .digest = "x", .pausable = true), 340);
}

TEST(a_job_that_outgrows_its_guess_reserves_a_quarter_more)
{
	WORLD(w, POLICY("none"));
	Job *job = REQUEST(w, .node = limited(w), LEARNED("a"));

	assert_int_equal(use(w, job, 480)->bytes, 600 * MIB);
	assert_int_equal(use(w, job, 100)->bytes, 600 * MIB);
}

TEST(a_guess_is_dropped_after_as_long_a_rest_as_the_rise_took)
{
	WORLD(w, POLICY("none"));
	Job *job = REQUEST(w, .node = limited(w), LEARNED("a"));

	world_advance(w, SECONDS(3));
	use(w, job, 160);
	world_advance(w, SECONDS(2.5));
	assert_int_equal(use(w, job, 160)->bytes, 400 * MIB);
	world_advance(w, SECONDS(0.5));
	assert_int_equal(use(w, job, 160)->bytes, 200 * MIB);
}

TEST(a_job_that_was_stopped_for_its_size_is_expected_to_need_more)
{
	WORLD(w, POLICY("none"));

	finish(w, use(w, REQUEST(w, .node = limited(w), LEARNED("a")), 320), RESULT_REQUEUED);
	assert_int_equal(MIB_FOR(w, LEARNED("a")), 510);
	finish(w, use(w, REQUEST(w, .node = limited(w), LEARNED("b")), 320), RESULT_OOM_KILLED);
	assert_int_equal(MIB_FOR(w, LEARNED("b")), 680);
}

TEST(a_unit_that_is_its_own_group_learns_for_the_next_but_its_commands_do_not)
{
	WORLD(w, POLICY("none") "[Group each]\nMatch=\nMatch=B\n");
	Node *first = world_cgroup(w, "/system.slice/a@1.service");
	Node *second = world_cgroup(w, "/system.slice/a@2.service");
	Job *job = REQUEST(w, .node = first, .kind = JOB_CGROUP, LEARNED("a"), .first_bytes = GIB);

	world_use(w, first, 160 * MIB);
	finish(w, job, RESULT_SUCCESS);
	job = REQUEST(w, .node = second, .kind = JOB_CGROUP, LEARNED("a"), .first_bytes = GIB);
	assert_int_equal(job->bytes, 170 * MIB);
	job = REQUEST(w, .node = second, LEARNED("a"), .first_bytes = GIB);
	assert_int_equal(job->bytes, GIB);
}

TEST(a_cgroup_whose_runs_took_next_to_nothing_comes_down_from_its_limit_by_halves)
{
	static const uint64_t reserved[] = { 512, 256, 128, 64, 32, 17 };
	WORLD(w, POLICY("none"));
	Node *node = world_cgroup(w, "/A/a.service");

	FOREACH_ARRAY(mib, reserved, ELEMENTSOF(reserved)) {
		Job *job = REQUEST(w, .node = node, .kind = JOB_CGROUP, LEARNED("a"),
				   .first_bytes = 512 * MIB);

		assert_int_equal(job->bytes, *mib * MIB);
		world_use(w, node, 15 * MIB);
		finish(w, job, RESULT_UNKNOWN);
		governor_report_result(w->g, node->id, RESULT_UNKNOWN, w->now);
	}
}

TEST(a_cgroup_that_is_admitted_counts_what_it_holds_already)
{
	WORLD(w, POLICY("none"));
	Node *node = world_cgroup(w, "/A/a.service");

	limited(w);
	world_use(w, node, 30 * MIB);
	assert_int_equal(
		REQUEST(w, .node = node, .kind = JOB_CGROUP, STATED(100 * MIB))->used_bytes,
		30 * MIB);
	assert_int_equal(REQUEST(w, .node = node, STATED(MIB))->used_bytes, 0);
}

TEST(a_task_in_an_admitted_service_needs_room_only_beyond_that_services_own)
{
	WORLD(w, POLICY("none"));
	Node *node = world_cgroup(w, "/A/a.service");

	limited(w);
	REQUEST(w, .node = node, .kind = JOB_CGROUP, STATED(500 * MIB));
	REQUEST(w, .node = limited(w), STATED(390 * MIB));
	assert_false(REQUEST(w, .node = node, STATED(600 * MIB))->granted);
	assert_true(REQUEST(w, .node = node, STATED(400 * MIB))->granted);
}

RUN_TESTS(T(a_guess_is_a_part_of_the_room_that_others_leave),
	  T(a_guess_follows_the_jobs_that_have_ended_lately),
	  T(doubt_halves_with_each_run_but_one_is_enough_for_a_command_that_can_be_paused),
	  T(a_running_job_sizes_its_twins_at_once_unless_its_size_was_stated),
	  T(a_job_that_outgrows_its_guess_reserves_a_quarter_more),
	  T(a_guess_is_dropped_after_as_long_a_rest_as_the_rise_took),
	  T(a_job_that_was_stopped_for_its_size_is_expected_to_need_more),
	  T(a_unit_that_is_its_own_group_learns_for_the_next_but_its_commands_do_not),
	  T(a_cgroup_whose_runs_took_next_to_nothing_comes_down_from_its_limit_by_halves),
	  T(a_cgroup_that_is_admitted_counts_what_it_holds_already),
	  T(a_task_in_an_admitted_service_needs_room_only_beyond_that_services_own))

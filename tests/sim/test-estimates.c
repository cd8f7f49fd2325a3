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

static unsigned count_starters(World *w, bool pausable)
{
	unsigned count = 0;

	while (REQUEST(w, .node = limited(w), LEARNED("new"), .pausable = pausable)->granted)
		count++;
	return count;
}

TEST(two_jobs_of_unknown_size_start_at_once_or_more_if_they_can_be_paused)
{
	WORLD(w, POLICY("none"));
	WORLD(other, POLICY("none"));

	assert_int_equal(count_starters(w, false), 2);
	assert_in_range(count_starters(other, true), 4, 16);
}

TEST(one_small_run_vouches_for_the_next_only_if_that_can_be_paused)
{
	WORLD(w, POLICY("none"));

	finish(w, use(w, REQUEST(w, .node = limited(w), LEARNED("a")), 16), RESULT_SUCCESS);
	assert_int_equal(MIB_FOR(w, LEARNED("a"), .pausable = true), 17);
	assert_true(MIB_FOR(w, LEARNED("a")) > 100);
	for (int i = 0; i < 7; i++)
		finish(w, use(w, REQUEST(w, .node = limited(w), LEARNED("a")), 16), RESULT_SUCCESS);
	assert_int_equal(MIB_FOR(w, LEARNED("a")), 17);
}

TEST(a_running_job_that_cannot_be_paused_sizes_its_twins_at_once)
{
	WORLD(w, POLICY("none"));

	use(w, REQUEST(w, .node = limited(w), LEARNED("a")), 480);
	assert_int_equal(MIB_FOR(w, LEARNED("a")), 510);
}

TEST(a_guess_gives_way_to_what_the_job_holds_once_it_rests)
{
	WORLD(w, POLICY("none"));
	Job *job = use(w, REQUEST(w, .node = limited(w), LEARNED("a")), 160);

	world_advance(w, SECONDS(1));
	assert_true(use(w, job, 160)->bytes >= 400 * MIB);
	world_advance(w, SECONDS(2));
	assert_mib(use(w, job, 160)->bytes, 240);
	assert_true(use(w, job, 480)->bytes > 500 * MIB);
}

TEST(a_job_that_was_killed_for_its_size_says_nothing_of_others_that_can_be_paused)
{
	WORLD(w, POLICY("none"));

	finish(w, use(w, REQUEST(w, .node = limited(w), LEARNED("b")), 320), RESULT_OOM_KILLED);
	assert_int_equal(MIB_FOR(w, LEARNED("b")), 680);
	finish(w, use(w, COMMAND(w, LEARNED("a"), .digest = "small"), 32), RESULT_SUCCESS);
	finish(w, use(w, COMMAND(w, LEARNED("a"), .digest = "runaway"), 800), RESULT_OOM_KILLED);
	assert_int_equal(MIB_FOR(w, LEARNED("a"), .digest = "next", .pausable = true), 34);
	assert_int_equal(MIB_FOR(w, LEARNED("a"), .digest = "runaway", .pausable = true), 850);
}

TEST(a_container_that_can_be_paused_does_not_own_its_limit)
{
	WAYS(pausable, 2) {
		WORLD(w, pausable ? POLICY("pause") : POLICY("none"));
		JobSpec spec = { .kind = JOB_CGROUP, LEARNED("box"), .first_bytes = 800 * MIB };
		Job *second;

		limited(w);
		spec.node = world_limit(w, "/A/first.scope", 800 * MIB);
		assert_true(world_job(w, spec)->granted);
		world_use(w, spec.node, 100 * MIB);
		spec.node = world_limit(w, "/A/second.scope", 800 * MIB);
		second = world_job(w, spec);
		assert_false(second->granted);
		/* The first has shown that it is small. */
		world_advance(w, SECONDS(1));
		assert_int_equal(second->granted, pausable);
	}
}

RUN_TESTS(T(a_unit_that_is_its_own_group_learns_for_the_next_but_its_commands_do_not),
	  T(a_cgroup_that_is_admitted_counts_what_it_holds_already),
	  T(a_task_in_an_admitted_service_needs_room_only_beyond_that_services_own),
	  T(two_jobs_of_unknown_size_start_at_once_or_more_if_they_can_be_paused),
	  T(one_small_run_vouches_for_the_next_only_if_that_can_be_paused),
	  T(a_running_job_that_cannot_be_paused_sizes_its_twins_at_once),
	  T(a_guess_gives_way_to_what_the_job_holds_once_it_rests),
	  T(a_job_that_was_killed_for_its_size_says_nothing_of_others_that_can_be_paused),
	  T(a_container_that_can_be_paused_does_not_own_its_limit))

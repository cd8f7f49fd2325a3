/* Single actions on jobs and what comes back from them, under a limit of 1000 MiB. */
#include "tests/sim/growers.h"

/* Beside one of 500M that rests. */
static Job *paused_service(World *w)
{
	Job *job;

	grow(w, service(w, "/A/holder.service"), 500);
	world_advance(w, SECONDS(61));
	job = grow(w, service(w, "/A/grower.service"), 600);
	require(job_is_paused(job));
	return job;
}

static Job *reserve(World *w, uint64_t bytes)
{
	Job *job = REQUEST(w, .node = limited(w), STATED(bytes));

	governor_report_use(w->g, job, 0, w->now);
	return job;
}

static void report(World *w, Job *job, Report what, uint64_t number)
{
	governor_report_job(w->g, job, what, number, w->now);
	world_dispatch(w);
}

TEST(a_unit_is_one_job_whatever_is_inside_it_and_a_slice_is_none)
{
	WORLD(w, POLICY("pause"));
	Job *job = service(w, "/A/b.slice/import@3.service");
	Node *inner = world_cgroup(w, "/A/b.slice/import@3.service/inner");

	world_dispatch(w);
	assert_true(!inner->job && !job->node->parent->job && !limited(w)->job);
	assert_string_equal(job->name, "import@.service");
	assert_string_equal(job->digest, "import@3.service");
	assert_null(service(w, "/A/plain")->digest);
	assert_null(world_cgroup(w, "/B/other.service")->job);
	assert_ptr_equal(node_find_job(job->node, job->id), job);
	assert_null(node_find_job(job->node, job->id + 1));

	governor_set_populated(w->g, inner->parent, false, w->now);
	world_dispatch(w);
	assert_null(inner->parent->job);
	assert_int_equal(world_set_policy(w, ""), 0);
	assert_null(world_cgroup(w, "/A/plain")->job);
}

TEST(an_admitted_cgroup_takes_the_place_of_those_in_it)
{
	WORLD(w, POLICY("pause"));
	Node *inner = service(w, "/A/pod.slice/one.scope")->node;
	JobSpec spec = { .node = inner->parent, .pool = "parser", .kind = JOB_CGROUP, STATED(MIB) };
	Job *pod = world_job(w, spec), *second;

	assert_true(pod->granted && !inner->job);
	assert_int_equal(governor_add_job(w->g, &spec, w->now, &second), -EEXIST);
	world_end(w, pod);
	assert_non_null(inner->job);
}

TEST(a_pause_says_why_and_holds_back_those_that_have_not_started)
{
	WORLD(w, POLICY("pause") "ThrottleAt=99.9%\nResumeAt=99.8%\n");
	Job *first = reserve(w, 200 * MIB), *job, *waiter;
	Explanation why;

	job = paused_service(w);
	restraint_explain(w->g, job, &why);
	assert_contains(why.text, "it has grown to ");
	assert_contains(why.text, " of 1000M, with the rest kept for ");
	assert_contains(why.text, " and claims ");
	waiter = REQUEST(w, .node = limited(w), STATED(0));
	job_explain(w->g, waiter, &why);
	assert_false(waiter->granted || job_is_held_long(w->g, job));
	world_advance(w, SECONDS(3));
	world_end(w, first);
	assert_true(waiter->granted);
	assert_true(!job_is_paused(job));
	assert_true(job->paused_usec >= SECONDS(3));
}

TEST(a_failed_action_is_taken_back_and_not_tried_again_at_once)
{
	WORLD(w, POLICY("pause"));
	Job *job = paused_service(w);

	report(w, job, REPORT_FAILED, EIO);
	step(w, job);
	assert_false(job_is_paused(job));
	world_advance(w, SECONDS(1));
	step(w, job);
	assert_true(job_is_paused(job));
}

TEST(a_job_that_someone_else_acts_on_is_left_alone_for_that_long)
{
	WORLD(w, POLICY("pause"));
	Job *job = paused_service(w);

	report(w, job, REPORT_CLAIMED, SECONDS(10));
	world_advance(w, SECONDS(9));
	step(w, job);
	assert_false(job_is_paused(job));
	world_advance(w, SECONDS(1));
	step(w, job);
	assert_true(job_is_paused(job));
}

TEST(a_visit_at_a_full_limit_lasts_until_the_next_step)
{
	WORLD(w, POLICY("pause"));
	Job *job;

	reserve(w, 200 * MIB);
	job = paused_service(w);
	report(w, job, REPORT_VISITED, 0);
	step(w, job);
	assert_false(job_is_paused(job));
	world_advance(w, SECONDS(2));
	step(w, job);
	assert_true(job_is_paused(job));
	report(w, job, REPORT_VISITED, 0);
	world_use(w, job->node, 481 * MIB);
	assert_true(job_is_paused(job));
	world_advance(w, SECONDS(0.1));
	report(w, job, REPORT_VISITED, 0);
	world_advance(w, SECONDS(0.1));
	assert_false(job_is_paused(job));
	step(w, job);
	assert_true(job_is_paused(job));
}

TEST(a_paused_job_that_goes_on_growing_is_ended_before_the_limit_is_gone)
{
	WORLD(w, POLICY("pause"));
	Job *job = paused_service(w);

	/* What it takes while it is being moved is no reason. */
	w->now += SECONDS(0.02);
	world_use(w, job->node, 496 * MIB);
	assert_true(job_is_paused(job) && !job->stopped);
	world_advance(w, SECONDS(0.2));
	step(w, job);
	assert_int_equal(job->stopped, RESULT_KILLED);
}

TEST(a_job_that_was_found_asleep_is_paused_only_for_a_new_step)
{
	WORLD(w, POLICY("pause"));
	Job *job;

	reserve(w, 200 * MIB);
	job = paused_service(w);
	governor_report_use(w->g, job, job->used_bytes + 2 * MIB, w->now);
	report(w, job, REPORT_ASLEEP, 0);
	assert_false(job_is_paused(job));
	step(w, job);
	step(w, job);
	step(w, job);
	assert_true(job_is_paused(job));
}

TEST(whatever_ends_the_grounds_for_a_pause_ends_it_at_once)
{
	for (int way = 0; way < 6; way++) {
		WORLD(w, POLICY("pause"));
		Job *job = paused_service(w);

		assert_true(job->victim_of && limited(w)->limit->brake_bytes > 0);
		if (way == 0)
			governor_set_bypass(w->g, true, w->now);
		else if (way == 1)
			governor_set_traits(w->g, job, &(Traits){ .forbidden = ENFORCE_PAUSE },
					    w->now);
		else if (way == 2)
			world_limit(w, "/A", BYTES_UNLIMITED);
		else if (way == 3)
			world_limit(w, "/A", 4000 * MIB);
		else if (way == 4)
			world_set_policy(w, POLICY("reclaim"));
		else
			world_set_policy(w, POLICY("pause") "Observe=yes\n");
		world_dispatch(w);
		assert_true(!job_is_paused(job) || (way == 5 && job->rehearsed));
		if (way == 0 || way == 2 || way == 3)
			assert_null(job->victim_of);
		assert_int_equal(w->events[EVENT_RESUME], 1);
		if (way == 0 || way >= 4)
			assert_int_equal(limited(w)->limit->brake_bytes, 0);
	}
}

TEST(a_job_within_its_protection_is_left_alone)
{
	WORLD(w, POLICY("pause"));
	Job *job;

	grow(w, service(w, "/A/holder.service"), 500);
	job = service(w, "/A/grower.service");
	sim(job->node)->protected_bytes = 490 * MIB;
	assert_false(job_is_paused(grow(w, job, 490)));
	step(w, job);
	assert_true(job_is_paused(job));
}

TEST(a_job_is_paused_for_one_limit_at_a_time)
{
	WORLD(w, POLICY("pause"));
	Node *inner = world_limit(w, "/A/in.slice", 400 * MIB);
	Job *job;

	grow(w, service(w, "/A/in.slice/holder.service"), 200);
	world_advance(w, SECONDS(2));
	job = grow(w, service(w, "/A/in.slice/grower.service"), 300);
	assert_ptr_equal(job->held_for, inner->limit);
	assert_false(job_is_paused(grow(w, service(w, "/A/outside.service"), 500)));
	assert_true(job->held_for == inner->limit && w->events[EVENT_RESUME] == 0);
}

TEST(a_command_is_paused_in_place_of_the_service_around_it)
{
	WORLD(w, POLICY("pause"));
	Job *around = service(w, "/A/ci.service"), *command;

	grow(w, service(w, "/A/holder.service"), 500);
	command = REQUEST(w, .node = around->node, .kind = JOB_COMMAND, .pausable = true,
			  STATED(MIB));
	assert_false(job_is_paused(grow(w, command, 490)));
	governor_set_traits(w->g, command, &(Traits){ .nature = NATURE_FINITE }, w->now);
	grow(w, command, 500);
	assert_true(job_is_paused(command) && !job_is_paused(around));
	assert_int_equal(around->used_bytes, 0);
}

static void note_reclaim(const Event *event, void *userdata)
{
	if (event->kind == EVENT_RECLAIM)
		*(uint64_t *)userdata = event->number;
}

TEST(reclaim_takes_the_excess_from_the_job_that_grows)
{
	WORLD(w, POLICY("reclaim"));
	Job *quiet = grow(w, service(w, "/A/quiet.service"), 300),
	    *job = service(w, "/A/grower.service");
	uint64_t target = 0;

	w->also = note_reclaim;
	w->userdata = &target;
	world_advance(w, SECONDS(3));
	sim(quiet->node)->cache_bytes = sim(job->node)->cache_bytes = 200 * MIB;
	sim(limited(w))->cache_bytes = 400 * MIB;
	grow(w, job, 240);
	assert_int_equal(target, 0);
	grow(w, job, 280);
	assert_int_equal(target, 400 * MIB);
	assert_int_equal(w->events[EVENT_RECLAIM], 1);
}

TEST(the_brake_stays_ahead_of_usage_and_moves_seldom)
{
	WORLD(w, POLICY("pause"));
	const Limit *limit = limited(w)->limit;
	Job *job = service(w, "/A/job.service");

	for (uint64_t mib = 10; mib <= 900; mib += 10) {
		grow(w, job, mib);
		assert_in_range(limit->brake_bytes, mib * MIB + limit->budget_bytes,
				limit->limit_bytes);
	}
	assert_true(w->events[EVENT_BRAKE] < 90 / 2);

	world_use(w, job->node, 100 * MIB);
	assert_true(limit->brake_bytes > 0);
	sim(limit->node)->zram_bytes = GIB;
	limited(w);
	assert_int_equal(limit->brake_bytes, 0);
}

RUN_TESTS(T(a_unit_is_one_job_whatever_is_inside_it_and_a_slice_is_none),
	  T(an_admitted_cgroup_takes_the_place_of_those_in_it),
	  T(a_pause_says_why_and_holds_back_those_that_have_not_started),
	  T(a_failed_action_is_taken_back_and_not_tried_again_at_once),
	  T(a_job_that_someone_else_acts_on_is_left_alone_for_that_long),
	  T(a_visit_at_a_full_limit_lasts_until_the_next_step),
	  T(a_paused_job_that_goes_on_growing_is_ended_before_the_limit_is_gone),
	  T(a_job_that_was_found_asleep_is_paused_only_for_a_new_step),
	  T(whatever_ends_the_grounds_for_a_pause_ends_it_at_once),
	  T(a_job_within_its_protection_is_left_alone), T(a_job_is_paused_for_one_limit_at_a_time),
	  T(a_command_is_paused_in_place_of_the_service_around_it),
	  T(reclaim_takes_the_excess_from_the_job_that_grows),
	  T(the_brake_stays_ahead_of_usage_and_moves_seldom))

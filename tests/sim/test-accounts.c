/* What counts against whom, under a limit of 1000 MiB. */
#include "core/state.h"
#include "tests/sim/world.h"

#define MANY "[Pool parser]\nMax=unlimited\n"
#define TEAMS MANY "[Group teams]\nMatch=A/*\n"
#define LEARNED(key) .sizing = SIZING_LEARNED, .name = (key)
#define COMMAND(key, of) LEARNED(key), .digest = (of), .kind = JOB_COMMAND, .pausable = true

static Node *limited(World *w)
{
	return world_limit(w, "/A", 1000 * MIB);
}

static Node *team(World *w, const char *path)
{
	limited(w);
	return world_cgroup(w, path);
}

static Job *grow(World *w, Job *job, uint64_t bytes)
{
	sim(job->node)->own_bytes += bytes - job->used_bytes;
	governor_report_use(w->g, job, bytes, w->now);
	world_sample(w, world_cgroup(w, "/A"));
	world_dispatch(w);
	return job;
}

static void finish(World *w, Job *job, Result result)
{
	sim(job->node)->own_bytes -= job->used_bytes;
	governor_end_job(w->g, job, &(Outcome){ job->peak_bytes, result }, w->now);
	world_advance(w, SECONDS(0.2));
}

static void teach(World *w, JobSpec spec, uint64_t bytes, unsigned n_runs, Result result)
{
	while (n_runs-- > 0)
		finish(w, grow(w, world_job(w, spec), bytes), result);
}

/* What it would reserve, in MiB. */
static uint64_t size_of(World *w, JobSpec spec)
{
	Job *job = world_job(w, spec);
	uint64_t bytes = job->bytes;

	world_end(w, job);
	return bytes / MIB;
}

TEST(a_nested_job_waits_for_what_it_cannot_borrow_and_gives_that_back)
{
	WORLD(w, MANY);
	Job *other = REQUEST(w, .node = limited(w), STATED(500 * MIB));
	Job *outer = REQUEST(w, .node = limited(w), STATED(100 * MIB));
	Job *small = REQUEST(w, .node = limited(w), STATED(100 * MIB), .outer = outer), *inner;

	assert_true(small->borrowed);
	world_end(w, small);
	inner = REQUEST(w, .node = limited(w), STATED(600 * MIB), .outer = outer);
	world_advance(w, SECONDS(100));
	assert_false(inner->granted);
	world_end(w, other);
	assert_true(inner->borrowed);
	assert_int_equal(limited(w)->below.unused_bytes, 600 * MIB);
	assert_true(REQUEST(w, .node = limited(w), STATED(700 * MIB), .outer = inner)->borrowed);
	assert_int_equal(limited(w)->below.unused_bytes, 700 * MIB);
	world_end(w, LIST_FIRST_ITEM(&inner->inners, Job, in_outer));
	world_end(w, inner);
	assert_int_equal(limited(w)->below.unused_bytes, 100 * MIB);
	assert_int_equal(outer->node->group->reserved_bytes, 100 * MIB);
}

TEST(nested_jobs_that_each_need_more_do_not_wait_for_one_another)
{
	for (uint64_t used = 0; used <= 400 * MIB; used += 400 * MIB) {
		WORLD(w, MANY);
		Job *inners[2], *outers[2];

		for (size_t i = 0; i < 2; i++)
			outers[i] =
				grow(w, REQUEST(w, .node = limited(w), STATED(400 * MIB)), used);
		for (size_t i = 0; i < 2; i++)
			inners[i] = REQUEST(w, .node = limited(w), STATED(800 * MIB),
					    .outer = outers[i]);
		world_advance(w, SECONDS(used ? 59 : 1.5));
		assert_false(inners[0]->granted);
		world_advance(w, SECONDS(1.5));
		assert_true(inners[0]->granted && !inners[1]->granted);
	}
}

TEST(what_a_holder_frees_between_two_reports_goes_to_nobody)
{
	for (uint64_t other = 0; other <= 400 * MIB; other += 200 * MIB)
		for (usec_t age = SECONDS(0.1); age < SECONDS(3); age += SECONDS(0.1)) {
			WORLD(w, MANY);
			Job *holder, *waiter;

			world_use(w, team(w, "/A/other"), other);
			holder = REQUEST(w, .node = limited(w), STATED(400 * MIB));
			grow(w, holder, 390 * MIB);
			waiter = REQUEST(w, .node = limited(w), STATED(700 * MIB - other));
			world_advance(w, age);
			world_use(w, limited(w), 0);
			world_advance(w, SECONDS(0.9));
			governor_report_use(w->g, holder, 0, w->now);
			world_advance(w, SECONDS(5));
			assert_false(waiter->granted);
			world_end(w, holder);
			world_advance(w, SECONDS(0.1));
			assert_true(waiter->granted);
		}
}

TEST(what_a_bystander_frees_is_given_out_within_two_seconds)
{
	WORLD(w, MANY);
	Job *waiter;

	world_use(w, team(w, "/A/other"), 400 * MIB);
	grow(w, REQUEST(w, .node = limited(w), STATED(400 * MIB)), 390 * MIB);
	waiter = REQUEST(w, .node = limited(w), STATED(300 * MIB));
	world_advance(w, SECONDS(5));
	assert_false(waiter->granted);
	world_use(w, team(w, "/A/other"), 0);
	world_advance(w, SECONDS(2.1));
	assert_true(waiter->granted);
}

TEST(what_a_silent_holder_leaves_is_given_out_at_once)
{
	WORLD(w, MANY);
	Job *silent = REQUEST(w, .node = team(w, "/A/silent"), STATED(400 * MIB)), *waiter;

	world_use(w, silent->node, 400 * MIB);
	grow(w, REQUEST(w, .node = limited(w), STATED(400 * MIB)), 390 * MIB);
	waiter = REQUEST(w, .node = limited(w), STATED(300 * MIB));
	world_advance(w, SECONDS(5));
	assert_false(waiter->granted);
	world_use(w, silent->node, 0);
	world_end(w, silent);
	world_advance(w, SECONDS(0.1));
	assert_true(waiter->granted);
}

TEST(use_neither_raises_a_group_past_its_quota_nor_hides_from_it)
{
	WORLD(w, MANY "[Group a]\nMatch=A\nMaxReserved=200M\n");
	Job *job = grow(w, REQUEST(w, .node = limited(w), LEARNED("job")), 300 * MIB);

	assert_int_equal(job->node->group->reserved_bytes, 200 * MIB);
	finish(w, job, RESULT_FAILED);
	job = grow(w, REQUEST(w, .node = limited(w), STATED(10 * MIB)), 150 * MIB);
	assert_true(REQUEST(w, .node = limited(w), STATED(50 * MIB))->granted);
	assert_false(REQUEST(w, .node = limited(w), STATED(MIB))->granted);
}

TEST(a_restart_changes_no_reservation_and_counts_no_observed_permit)
{
	WORLD(w, "[Pool parser]\nMax=2\n[Group b]\nMatch=B\nObserve=yes\n");
	Job *job = grow(w, REQUEST(w, .node = limited(w), LEARNED("job")), 20 * MIB);
	uint64_t id = job->id;

	world_advance(w, SECONDS(3));
	grow(w, job, 20 * MIB);
	REQUEST(w, .node = team(w, "/A/silent"), STATED(300 * MIB));
	world_use(w, world_cgroup(w, "/A/silent"), 250 * MIB);
	assert_true(REQUEST(w, .node = world_cgroup(w, "/B"))->observed);
	for (int i = 0; i < 2; i++) {
		assert_int_equal(world_find_id(w, id)->bytes, 30 * MIB);
		assert_int_equal(limited(w)->below.unused_bytes, 60 * MIB);
		assert_int_equal(world_find_id(w, id)->pool->n_granted, 2);
		world_restart(w, 1);
	}
}

TEST(a_restart_keeps_the_order_and_the_age_of_waiters)
{
	for (uint64_t seed = 1; seed <= 20; seed++) {
		WORLD(w, "");
		usec_t asked_at;

		world_ask(w, "Z");
		for (const char *name = "Ax1Ax2Ay1Bx1Bx2Cx1"; *name; name += 3) {
			world_advance(w, SECONDS(0.1));
			world_ask(w, (char[]){ name[0], name[1], name[2], '\0' });
		}
		asked_at = world_find(w, "Ax2")->arrived_at;
		world_restart(w, seed);
		assert_int_equal(world_find(w, "Ax2")->arrived_at, asked_at);
		world_run_out(w);
		assert_string_equal(w->grants, "Z Ax1 Bx1 Cx1 Ay1 Bx2 Ax2");
	}
}

TEST(a_waiter_that_does_not_come_back_holds_the_others_only_for_a_moment)
{
	WORLD(w, "");
	Job *job;

	governor_loaded(w->g, 2, w->now);
	job = REQUEST(w, .node = limited(w), .place = 1);
	assert_false(job->granted);
	assert_int_equal(governor_deadline(w->g), w->now + SECONDS(1.5));
	world_advance(w, SECONDS(1.5));
	assert_true(job->granted);
}

TEST(a_heap_has_room_only_for_its_own_process)
{
	WORLD(w, MANY);
	Limit *heap = NULL;

	require(governor_report_heap(w->g, limited(w), 1000, 7, MIB, 100 * MIB, w->now, &heap) >=
		0);
	assert_true(REQUEST(w, .node = limited(w), STATED(60 * MIB), .owner = 7)->granted);
	assert_false(REQUEST(w, .node = limited(w), STATED(60 * MIB), .owner = 7)->granted);
	assert_true(REQUEST(w, .node = limited(w), STATED(60 * MIB), .owner = 8)->granted);
	assert_true(REQUEST(w, .node = limited(w), STATED(200 * MIB), .owner = 7)->granted);
	assert_true(size_of(w, (JobSpec){ .node = limited(w), LEARNED("job"), .owner = 8 }) > 100);
}

TEST(a_run_that_is_cut_short_can_only_raise_a_size)
{
	static const struct {
		Result result;
		uint64_t mib;
	} cases[] = { { RESULT_FAILED, 425 },
		      { RESULT_KILLED, 425 },
		      { RESULT_UNKNOWN, 425 },
		      { RESULT_REQUEUED, 425 },
		      { RESULT_OOM_KILLED, 850 } };

	FOREACH_ARRAY(each, cases, ELEMENTSOF(cases)) {
		WORLD(w, MANY);
		JobSpec spec = { .node = limited(w), LEARNED("build") };

		teach(w, spec, 320 * MIB, 8, RESULT_SUCCESS);
		if (each->result != RESULT_OOM_KILLED)
			teach(w, spec, 4 * KIB, 40, each->result);
		assert_int_equal(size_of(w, spec), 340);
		teach(w, spec, 400 * MIB, 1, each->result);
		assert_int_equal(size_of(w, spec), each->mib);
	}
}

TEST(what_one_transient_unit_learns_serves_the_next)
{
	WORLD(w, TEAMS);
	JobSpec spec = { .node = team(w, "/A/one"), COMMAND("job", "1"), .scope = "shared" };

	teach(w, spec, 32 * MIB, 1, RESULT_SUCCESS);
	spec.node = team(w, "/A/two");
	assert_int_equal(size_of(w, spec), 34);
}

TEST(an_admitted_cgroup_is_sized_by_its_own_limit_and_then_by_what_it_used)
{
	WORLD(w, MANY);
	JobSpec spec = { LEARNED("unit"), .kind = JOB_CGROUP, .first_bytes = 400 * MIB };
	Job *job, *inner;

	limited(w);
	spec.node = world_limit(w, "/A/unit", 400 * MIB);
	job = world_job(w, spec);
	assert_true(job->granted && job->bytes == 400 * MIB);
	world_use(w, spec.node, 160 * MIB);
	assert_int_equal(limited(w)->below.unused_bytes, 240 * MIB);
	assert_true(REQUEST(w, .node = limited(w), STATED(500 * MIB))->granted);
	/* The limit is full, and yet work inside it has its room. */
	inner = REQUEST(w, .node = spec.node, .kind = JOB_COMMAND, STATED(200 * MIB));
	assert_true(inner->borrowed);
	world_end(w, inner);
	inner = REQUEST(w, .node = spec.node, STATED(200 * MIB));
	assert_true(inner->granted && !inner->borrowed);
	world_end(w, inner);
	governor_end_job(w->g, spec.node->job, NULL, w->now);
	governor_report_result(w->g, spec.node->id, RESULT_SUCCESS, w->now);
	governor_remove_node(w->g, spec.node, w->now);
	spec.node = world_limit(w, "/A/next", 400 * MIB);
	assert_int_equal(size_of(w, spec), 170);
}

TEST(no_group_pushes_out_the_sizes_of_another)
{
	WORLD(w, MANY);
	JobSpec spec = { .node = limited(w), LEARNED("job") };

	teach(w, spec, 16 * MIB, 8, RESULT_SUCCESS);
	for (unsigned i = 0; i < 45000; i++)
		require(governor_sizes_load(w->g, &(LearnedSize){ format_u64(i / 4500).text,
								  format_u64(i).text, MIB, 1, NULL,
								  0 }) >= 0);
	assert_int_equal(size_of(w, spec), 17);
	assert_int_equal(w->g->sizes.count, 32768);
	assert_int_equal(governor_sizes_forget(w->g, NULL, "40500"), 0);
	assert_int_equal(governor_sizes_forget(w->g, NULL, "44999"), 1);
}

TEST(a_group_that_holds_nothing_has_the_next_room)
{
	WORLD(w, TEAMS);
	Job *small[20], *large;

	FOREACH_ARRAY(job, small, ELEMENTSOF(small))
		*job = REQUEST(w, .node = team(w, "/A/busy"), STATED(100 * MIB));
	large = REQUEST(w, .node = team(w, "/A/late"), STATED(400 * MIB));
	for (size_t i = 0; i < 4; i++) {
		assert_true(job_is_wanted(w->g, small[i]) && !large->granted);
		world_end(w, small[i]);
	}
	assert_true(large->granted && !small[9]->granted && !job_is_wanted(w->g, large));
}

TEST(a_permit_is_wanted_by_a_group_with_fewer_or_in_time_by_another_process)
{
	WORLD(w, "");
	Job *holder = REQUEST(w, .node = limited(w), .owner = 1), *other;

	REQUEST(w, .node = limited(w), .owner = 1);
	world_advance(w, SECONDS(10));
	assert_false(job_is_wanted(w->g, holder));
	other = REQUEST(w, .node = world_cgroup(w, "/B"));
	assert_true(job_is_wanted(w->g, holder));
	world_end(w, other);
	world_end(w, LIST_NEXT_ITEM(&w->g->jobs, holder, Job, in_governor));
	REQUEST(w, .node = limited(w), .owner = 2);
	assert_false(job_is_wanted(w->g, holder));
	world_advance(w, SECONDS(5));
	assert_true(job_is_wanted(w->g, holder));
}

TEST(a_group_that_gets_nothing_is_reported)
{
	WORLD(w, TEAMS);
	Job *holder = REQUEST(w, .node = team(w, "/A/one"), STATED(700 * MIB));
	Job *waiter = REQUEST(w, .node = team(w, "/A/two"), STATED(700 * MIB));

	REQUEST(w, .node = holder->node, STATED(700 * MIB));
	world_advance(w, SECONDS(59));
	assert_null(group_starved_job(w->g, waiter->node->group));
	world_advance(w, SECONDS(2));
	assert_ptr_equal(group_starved_job(w->g, waiter->node->group), waiter);
	assert_null(group_starved_job(w->g, holder->node->group));
}

TEST(a_stranger_beside_a_lasting_holder_runs_and_stops_nobody)
{
	WORLD(w, MANY);
	Job *stranger;

	grow(w, REQUEST(w, .node = limited(w), STATED(700 * MIB)), 700 * MIB);
	stranger = REQUEST(w, .node = limited(w), LEARNED("new"));
	for (int second = 0; second < 100; second++) {
		Job *small = REQUEST(w, .node = limited(w), STATED(10 * MIB));

		assert_true(small->granted && stranger->granted == (second > 3));
		world_advance(w, SECONDS(1.01));
		world_end(w, small);
	}
}

TEST(a_small_job_is_found_behind_any_number_of_large_ones)
{
	WORLD(w, MANY);
	Job *holder, *small[40];

	world_use(w, limited(w), 500 * MIB);
	holder = REQUEST(w, .node = limited(w), STATED(400 * MIB));
	for (unsigned i = 0; i < 2000; i++)
		REQUEST(w, .node = world_cgroup(w, "/A"), STATED(600 * MIB + i));
	FOREACH_ARRAY(job, small, ELEMENTSOF(small))
		*job = REQUEST(w, .node = limited(w), STATED(10 * MIB));
	assert_false(small[0]->granted);
	world_end(w, holder);
	world_advance(w, SECONDS(0.2));
	assert_true(small[39]->granted);
}

RUN_TESTS(T(a_nested_job_waits_for_what_it_cannot_borrow_and_gives_that_back),
	  T(nested_jobs_that_each_need_more_do_not_wait_for_one_another),
	  T(what_a_holder_frees_between_two_reports_goes_to_nobody),
	  T(what_a_bystander_frees_is_given_out_within_two_seconds),
	  T(what_a_silent_holder_leaves_is_given_out_at_once),
	  T(use_neither_raises_a_group_past_its_quota_nor_hides_from_it),
	  T(a_restart_changes_no_reservation_and_counts_no_observed_permit),
	  T(a_restart_keeps_the_order_and_the_age_of_waiters),
	  T(a_waiter_that_does_not_come_back_holds_the_others_only_for_a_moment),
	  T(a_heap_has_room_only_for_its_own_process),
	  T(a_run_that_is_cut_short_can_only_raise_a_size),
	  T(what_one_transient_unit_learns_serves_the_next),
	  T(an_admitted_cgroup_is_sized_by_its_own_limit_and_then_by_what_it_used),
	  T(no_group_pushes_out_the_sizes_of_another),
	  T(a_group_that_holds_nothing_has_the_next_room),
	  T(a_permit_is_wanted_by_a_group_with_fewer_or_in_time_by_another_process),
	  T(a_group_that_gets_nothing_is_reported),
	  T(a_stranger_beside_a_lasting_holder_runs_and_stops_nobody),
	  T(a_small_job_is_found_behind_any_number_of_large_ones))

/* The exemptions from the rules of admission and of drains, and the names of things. */
#include "core/internal.h"
#include "core/plans/plan.h"
#include "tests/sim/world.h"

#define MANY "[Pool parser]\nMax=unlimited\n"

static Node *limited(World *w)
{
	return world_limit(w, "/A", 1000 * MIB);
}

static int try_job(World *w, JobSpec spec)
{
	Job *job;

	spec.pool = "parser";
	return governor_add_job(w->g, &spec, w->now, &job);
}

TEST(no_size_is_too_large_for_a_job_that_nothing_holds)
{
	static const char *const policies[] = { "", "[Group each]\nObserve=yes\n",
						"[Governor]\nMode=off\n", "" };

	WAYS(way, 4) {
		WORLD(w, policies[way]);

		governor_set_bypass(w->g, way == 3, w->now);
		assert_int_equal(try_job(w, (JobSpec){ .node = limited(w), STATED(GIB) }),
				 way == 0 ? -EFBIG : 0);
	}
}

TEST(a_cgroup_needs_no_room_under_its_own_limit_but_does_under_the_rest)
{
	WORLD(w, MANY);
	Node *inner = (limited(w), world_limit(w, "/A/inner", 500 * MIB));

	assert_true(REQUEST(w, .node = inner, .kind = JOB_CGROUP, STATED(500 * MIB))->granted);
	assert_int_equal(try_job(w, (JobSpec){ .node = inner, .kind = JOB_CGROUP }), -EEXIST);
	assert_false(
		REQUEST(w, .node = world_cgroup(w, "/A/b"), .kind = JOB_CGROUP, STATED(500 * MIB))
			->granted);
	assert_int_equal(
		try_job(w, (JobSpec){ .node = w->g->root, .kind = JOB_CGROUP, STATED(HOST_BYTES) }),
		-EFBIG);
	assert_int_equal(inner->group->n_working, 0);
	assert_false(inner->group->took_part);
}

TEST(a_command_borrows_from_the_admitted_cgroup_around_it_and_a_permit_does_not)
{
	WORLD(w, MANY);
	Job *unit = REQUEST(w, .node = limited(w), .kind = JOB_CGROUP, STATED(100 * MIB));
	Job *waiter = REQUEST(w, .node = world_limit(w, "/B", 100 * MIB), STATED(90 * MIB));

	waiter = REQUEST(w, .node = waiter->node, STATED(90 * MIB));
	assert_null(REQUEST(w, .node = unit->node)->outer);
	assert_null(REQUEST(w, .node = unit->node, .kind = JOB_COMMAND, .outer = waiter)->outer);
	assert_ptr_equal(REQUEST(w, .node = unit->node, .kind = JOB_COMMAND)->outer, unit);
}

TEST(silent_tasks_in_an_admitted_service_use_up_its_room)
{
	WORLD(w, MANY);
	Node *unit = (limited(w), world_cgroup(w, "/A/unit"));

	REQUEST(w, .node = unit, .kind = JOB_CGROUP, STATED(900 * MIB));
	assert_true(REQUEST(w, .node = unit, STATED(500 * MIB))->granted);
	assert_false(REQUEST(w, .node = unit, STATED(500 * MIB))->granted);
}

TEST(a_nested_job_that_needs_more_passes_a_full_heap_but_no_other_gate)
{
	WAYS(way, 5) {
		WORLD(w, way == 3 ? MANY "[Group each]\nObserve=yes\n" : MANY);
		Job *outer = REQUEST(w, .node = limited(w), STATED(MIB));
		Limit *heap = NULL;

		if (way == 0)
			governor_report_heap(w->g, outer->node, 1, 7, 99 * MIB, 100 * MIB, w->now,
					     &heap);
		else
			world_use(w, outer->node, 960 * MIB);
		governor_set_bypass(w->g, way == 2, w->now);
		assert_int_equal(REQUEST(w, .node = outer->node, .outer = outer,
					 .catch_up = way == 4, STATED(2 * MIB))
					 ->borrowed,
				 way != 1);
		assert_int_equal(REQUEST(w, .node = outer->node, STATED(MIB))->granted,
				 way == 2 || way == 3);
	}
}

TEST(a_nested_job_gets_the_room_that_other_lenders_do_not_use_but_not_its_own_twice)
{
	WAYS(fits, 2) {
		WORLD(w, MANY);
		Job *a = REQUEST(w, .node = limited(w), STATED(400 * MIB));
		Job *b = REQUEST(w, .node = a->node, STATED(400 * MIB));
		Job *inner = (REQUEST(w, .node = a->node, STATED(100 * MIB)),
			      REQUEST(w, .node = a->node, .outer = a, STATED((850 - fits) * MIB)));

		REQUEST(w, .node = a->node, .outer = b, STATED(900 * MIB));
		world_advance(w, SECONDS(3));
		assert_int_equal(inner->granted, fits);
	}
}

TEST(a_job_that_no_limit_holds_waits_for_no_sample)
{
	WAYS(way, 3) {
		WORLD(w, "");
		Node *node = limited(w);

		w->now += SECONDS(1);
		governor_set_bypass(w->g, way == 1, w->now);
		assert_true(REQUEST(w, .node = node, .catch_up = way == 2)->granted);
		assert_int_equal(node->sampled_at == w->now, way == 0);
	}
}

TEST(an_idle_lane_makes_way_for_a_new_one_and_a_busy_one_does_not)
{
	WORLD(w, "");
	Node *node = world_cgroup(w, "/A");
	char lane[16];

	for (int i = 0; i < GROUP_LANES_MAX; i++) {
		snprintf(lane, sizeof(lane), "%d", i);
		REQUEST(w, .node = node, .lane = lane, .name = lane);
	}
	assert_int_equal(try_job(w, (JobSpec){ .node = node, .lane = "new" }), -EMFILE);
	world_end(w, world_find(w, "5"));
	assert_int_equal(try_job(w, (JobSpec){ .node = node, .lane = "new" }), 0);
	assert_int_equal(node->group->n_lanes, GROUP_LANES_MAX);
}

TEST(a_group_in_debt_is_granted_at_once_and_for_nothing_if_nobody_competes)
{
	WORLD(w, "[Pool parser]\nMax=2\n");
	Job *first = REQUEST(w, .node = world_cgroup(w, "/A")), *waiter;
	Queue *queue = first->own_lane->queue;

	queue->credit_usec = -5;
	assert_false(REQUEST(w, .node = first->node)->charged);
	assert_int_equal(queue->credit_usec, -5);
	waiter = REQUEST(w, .node = first->node);
	assert_false(waiter->unopposed);
	waiter->unopposed = true;
	world_end(w, first);
	assert_true(waiter->charged);
}

TEST(a_cordon_holds_a_group_that_is_only_observed)
{
	WORLD(w, MANY "[Group each]\nObserve=yes\n");
	Job *outer = REQUEST(w, .node = world_cgroup(w, "/A")), *inner[2];

	governor_drain(w->g, outer->node->group, true, w->now);
	assert_false(REQUEST(w, .node = outer->node)->granted);
	for (size_t i = 0; i < 2; i++)
		require(governor_add_job(
				w->g,
				&(JobSpec){ .node = outer->node, .pool = "parser", .outer = outer },
				w->now, &inner[i]) >= 0);
	world_dispatch(w);
	assert_true(inner[0]->borrowed && !inner[1]->granted);
	assert_false(group_drain_is_hopeless(outer->node->group));
}

TEST(a_drain_is_hopeless_once_only_an_operator_can_bring_it_about)
{
	WAYS(way, 5) {
		WORLD(w, "");
		Node *node = world_cgroup(w, "/A");
		Participant *p, *late;

		require(governor_join(w->g, node, 1, "name", false, w->now, &p) >= 0);
		assert_string_equal(p->name, "name");
		if (way != 1)
			governor_drain(w->g, node->group, true, w->now);
		if (way == 2)
			require(governor_join(w->g, node, 2, "", false, w->now, &late) >= 0 &&
				!late->name);
		if (way == 3)
			governor_leave(w->g, p, false, w->now);
		if (way == 4)
			governor_acknowledge(w->g, p, p->flush, true, w->now);
		assert_int_equal(group_drain_is_hopeless(node->group), way > 0);
	}
}

TEST(a_request_that_waits_counts_against_a_drain_unless_its_cordon_holds_it)
{
	WAYS(way, 3) {
		WORLD(w, "");
		Group *group = world_cgroup(w, "/A")->group;

		world_ask(w, "A");
		world_run_out(w);
		world_ask(w, "Z");
		governor_drain(w->g, group, way != 1, w->now);
		world_ask(w, "A");
		governor_drain(w->g, group, way != 1, w->now);
		if (way == 2)
			governor_drain(w->g, group, false, w->now);
		assert_int_equal(group->n_earlier, way > 0);
		assert_int_equal(group->drained, way == 0);
	}
}

TEST(without_a_cordon_even_a_later_request_that_waits_does)
{
	WORLD(w, "");
	Group *group = world_cgroup(w, "/A")->group;

	world_ask(w, "A Z");
	world_end(w, world_find(w, "A"));
	governor_drain(w->g, group, false, w->now);
	assert_true(group->drained);
	world_ask(w, "A");
	assert_string_equal(group_undrained_reason(group), "requests still wait");
}

TEST(participants_that_were_expected_count_as_lost_in_a_new_group)
{
	WORLD(w, "");
	Node *node = world_cgroup(w, "/A/b");

	governor_restore_participants(w->g, node->group, 2, 1, w->now);
	world_set_policy(w, "[Group b]\nMatch=A/b\n");
	assert_int_equal(node->group->n_lost, 3);
}

TEST(built_in_groups_are_made_only_directly_under_the_built_in_root)
{
	WAYS(way, 2) {
		WORLD(w, way ? "[Group all]\nMatch=/\n" : "");
		Node *unit = world_cgroup(w, "/a.slice/b.service");

		world_set_policy(w, way ? "[Group each]\nMatch=\nMatch=none\n[Group all]\nMatch=/\n"
					: "[Group each]\nMatch=\nMatch=none\n");
		assert_int_equal(node_is_group(unit), !way);
		assert_int_equal(node_is_group(world_cgroup(w, "/a.slice/c.service")), !way);
	}
}

TEST(a_limit_that_is_lifted_is_gone_and_a_heap_takes_none_with_it)
{
	WORLD(w, "");
	Node *node = limited(w);
	Limit *heap = NULL;

	require(governor_report_heap(w->g, node, 1, 0, 0, GIB, w->now, &heap) >= 0);
	assert_string_equal(limit_name(heap).text, "the heap reported in /A");
	assert_string_equal(limit_name(w->g->root->limit).text, "the host");
	governor_remove_heap(w->g, heap, w->now);
	assert_string_equal(limit_name(node->limit).text, "/A");
	assert_null(world_limit(w, "/A", BYTES_UNLIMITED)->limit);
}

TEST(names_read_back)
{
	for (int result = RESULT_UNKNOWN; result <= RESULT_REQUEUED; result++)
		assert_int_equal(result_from_name(result_name(result)), result);
	for (int step = 0; step < STEP_STATE_COUNT; step++)
		assert_int_equal(step_state_from_string(step_state_to_string(step)), step);
	assert_true(result_from_name("x") == -EINVAL && step_state_from_string("x") == -EINVAL);
	assert_string_equal(limit_kind_name(LIMIT_HOST), "host");
	assert_string_equal(limit_kind_name(LIMIT_CGROUP), "cgroup");
	assert_string_equal(limit_kind_name(LIMIT_HEAP), "heap");
}

TEST(a_stored_plan_goes_on_and_can_be_cancelled_whole)
{
	static const StepState stored[] = { STEP_RUNNING, STEP_DONE, STEP_PENDING, STEP_PENDING };
	_cleanup_(plan_freep) Plan *plan = plan_new(1);
	Step *steps[ELEMENTSOF(stored)];

	for (size_t i = 0; i < ELEMENTSOF(stored); i++)
		require(plan && plan_add(plan, i + 1, "/a", 0, stored[i], &steps[i]) >= 0);
	plan_seal(plan);
	assert_true(plan->counts[STEP_PENDING] == 3 && plan->counts[STEP_DONE] == 1);
	assert_string_equal(steps[0]->path, "/a");
	plan_end_step(plan, plan_start_next(plan, 1, 2), -ECANCELED, 0);
	assert_non_null(plan_start_next(plan, 1, 2));
	assert_true(plan->n_rounds == 1 && plan->counts[STEP_CANCELLED] == 1);
	plan_cancel(plan);
	assert_true(plan->counts[STEP_RUNNING] == 1 && plan->counts[STEP_CANCELLED] == 2);
}

RUN_TESTS(T(no_size_is_too_large_for_a_job_that_nothing_holds),
	  T(a_cgroup_needs_no_room_under_its_own_limit_but_does_under_the_rest),
	  T(a_command_borrows_from_the_admitted_cgroup_around_it_and_a_permit_does_not),
	  T(silent_tasks_in_an_admitted_service_use_up_its_room),
	  T(a_nested_job_that_needs_more_passes_a_full_heap_but_no_other_gate),
	  T(a_nested_job_gets_the_room_that_other_lenders_do_not_use_but_not_its_own_twice),
	  T(a_job_that_no_limit_holds_waits_for_no_sample),
	  T(an_idle_lane_makes_way_for_a_new_one_and_a_busy_one_does_not),
	  T(a_group_in_debt_is_granted_at_once_and_for_nothing_if_nobody_competes),
	  T(a_cordon_holds_a_group_that_is_only_observed),
	  T(a_drain_is_hopeless_once_only_an_operator_can_bring_it_about),
	  T(a_request_that_waits_counts_against_a_drain_unless_its_cordon_holds_it),
	  T(without_a_cordon_even_a_later_request_that_waits_does),
	  T(participants_that_were_expected_count_as_lost_in_a_new_group),
	  T(built_in_groups_are_made_only_directly_under_the_built_in_root),
	  T(a_limit_that_is_lifted_is_gone_and_a_heap_takes_none_with_it), T(names_read_back),
	  T(a_stored_plan_goes_on_and_can_be_cancelled_whole))

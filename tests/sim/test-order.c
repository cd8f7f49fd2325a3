/* Who is granted next. Ax1 is group A, lane x, request 1; Z holds the only permit at first. */
#include "tests/sim/world.h"

#define TWO "[Pool parser]\nMax=2\n"

static void expect(const char *policy, const char *arrivals, const char *grants)
{
	WORLD(w, policy);

	world_ask(w, arrivals);
	world_run_out(w);
	assert_string_equal(w->grants, grants);
}

static void release(World *w, const char *name)
{
	w->now += USEC_PER_MSEC;
	world_end(w, world_find(w, name));
}

TEST(a_grant_on_arrival_costs_nothing)
{
	expect("", "Ax1 Ax2 Bx1 Ax3", "Ax1 Ax2 Bx1 Ax3");
}

TEST(a_full_lane_is_skipped_and_keeps_its_place)
{
	WORLD(w, TWO);

	world_ask(w, "Ax1 Ax2 Bx1 Cx1");
	assert_string_equal(w->grants, "Ax1 Bx1");
	world_run_out(w);
	assert_string_equal(w->grants, "Ax1 Bx1 Ax2 Cx1");
}

TEST(lanes_of_one_group_run_side_by_side)
{
	WORLD(w, TWO);

	world_ask(w, "Ax1 Ax2 Ay1");
	assert_string_equal(w->grants, "Ax1 Ay1");
}

TEST(requests_without_a_lane_have_no_lane_limit)
{
	WORLD(w, TWO);

	world_ask(w, "A A");
	assert_string_equal(w->grants, "A A");
}

TEST(lanes_take_turns)
{
	expect("", "Z Ax1 Ax2 Ay1", "Z Ax1 Ay1 Ax2");
}

TEST(more_lanes_earn_no_more_turns)
{
	expect("", "Z Ax1 Ay1 Az1 Bx1", "Z Ax1 Bx1 Ay1 Az1");
}

TEST(a_group_that_sends_one_at_a_time_loses_no_turn)
{
	WORLD(w, "");

	world_ask(w, "Z Ax1 Ay1 Az1 Bx1");
	release(w, "Z");
	release(w, "Ax1");
	release(w, "Bx1");
	world_ask(w, "Bx2");
	world_run_out(w);
	assert_string_equal(w->grants, "Z Ax1 Bx1 Ay1 Bx2 Az1");
}

TEST(a_new_group_joins_the_back)
{
	WORLD(w, "");

	world_ask(w, "Z Ax1 Ax2 Bx1");
	release(w, "Z");
	world_ask(w, "Cx1");
	world_run_out(w);
	assert_string_equal(w->grants, "Z Ax1 Bx1 Ax2 Cx1");
}

TEST(a_long_hold_is_paid_for_in_turns)
{
	WORLD(w, "");

	world_ask(w, "Z Ax1 Ax2 Bx1 Bx2 Bx3 Bx4");
	release(w, "Z");
	w->now += SECONDS(3);
	world_end(w, world_find(w, "Ax1"));
	world_run_out(w);
	assert_string_equal(w->grants, "Z Ax1 Bx1 Bx2 Bx3 Ax2 Bx4");
}

TEST(a_debt_of_years_does_not_hold_up_an_idle_pool)
{
	WORLD(w, "");

	world_ask(w, "Z Ax1 Ax2");
	release(w, "Z");
	w->now += SECONDS(UINT64_C(1000000000000));
	release(w, "Ax1");
	assert_string_equal(w->grants, "Z Ax1 Ax2");
}

TEST(groups_take_turns)
{
	expect("", "Z A A A A A B B C C", "Z A B C A B C A A A");
}

TEST(between_the_thresholds_only_a_group_without_a_permit_goes)
{
	WORLD(w, TWO "Reserve=3G\n");

	world_use(w, w->g->root, 54 * GIB);
	world_ask(w, "Ax1 Ay1 Bx1");
	assert_string_equal(w->grants, "Ax1 Bx1");
}

TEST(a_cancelled_request_is_passed_over)
{
	WORLD(w, "");

	world_ask(w, "Z Ax1 Bx1");
	release(w, "Ax1");
	release(w, "Z");
	assert_string_equal(w->grants, "Z Bx1");
}

TEST(a_raised_limit_grants_at_once_and_a_lowered_one_evicts_nobody)
{
	WORLD(w, "");

	world_ask(w, "Z Ax1");
	world_set_policy(w, TWO);
	assert_string_equal(w->grants, "Z Ax1");
	world_set_policy(w, "");
	world_ask(w, "Bx1");
	release(w, "Z");
	assert_true(world_find(w, "Ax1")->granted);
	assert_false(world_find(w, "Bx1")->granted);
}

TEST(asking_again_in_the_same_breath_as_a_release_jumps_no_queue)
{
	WORLD(w, "");

	world_ask(w, "Ax1 Bx1");
	for (int i = 0; i < 2; i++) {
		governor_end_job(w->g, world_find(w, i ? "Ax2" : "Ax1"), NULL, w->now);
		world_ask(w, i ? "Ax3" : "Ax2");
	}
	assert_string_equal(w->grants, "Ax1 Ax2 Bx1");
}

TEST(sub_cgroups_earn_no_turns)
{
	WORLD(w, "");

	world_ask(w, "Z");
	REQUEST(w, .node = world_cgroup(w, "/A/one.service"), .name = "A1");
	REQUEST(w, .node = world_cgroup(w, "/A/two.service"), .name = "A2");
	world_ask(w, "B");
	world_run_out(w);
	assert_string_equal(w->grants, "Z A1 B A2");
}

TEST(counts_hold_with_the_mode_off)
{
	WORLD(w, "[Governor]\nMode=off\n[Pool parser]\nMax=3\n[Group each]\nMaxPermits=2\n");

	world_use(w, w->g->root, HOST_BYTES);
	world_ask(w, "A A A B B");
	assert_string_equal(w->grants, "A A B");
}

TEST(observed_groups_wait_for_nothing_and_fill_no_pool)
{
	WORLD(w, TWO "[Group a]\nMatch=A\nObserve=yes\n");

	world_ask(w, "Ax1 Ax2 Ax3 Bx1 Cx1");
	assert_string_equal(w->grants, "Ax1 Ax2 Ax3 Bx1");
	assert_int_equal(w->events[EVENT_WOULD_HOLD], 2);
}

TEST(the_bypass_grants_everything)
{
	WORLD(w, "");

	world_use(w, w->g->root, HOST_BYTES);
	world_ask(w, "Ax1 Ax2");
	governor_set_bypass(w->g, true, w->now);
	world_ask(w, "Bx1");
	assert_string_equal(w->grants, "Ax1 Ax2 Bx1");
	assert_false(w->g->root->held);
}

TEST(inner_requests_borrow_one_at_a_time)
{
	WORLD(w, "");
	Node *node = world_cgroup(w, "/A");
	Job *outer = REQUEST(w, .node = node), *first, *second;

	world_use(w, node, HOST_BYTES);
	first = REQUEST(w, .node = node, .outer = outer);
	second = REQUEST(w, .node = node, .outer = outer);
	assert_true(first->borrowed);
	assert_false(second->granted);
	world_end(w, first);
	assert_true(second->borrowed);
	world_end(w, outer);
	assert_false(second->borrowed);
	assert_int_equal(second->pool->n_granted, 1);
}

RUN_TESTS(T(a_grant_on_arrival_costs_nothing), T(a_full_lane_is_skipped_and_keeps_its_place),
	  T(lanes_of_one_group_run_side_by_side), T(requests_without_a_lane_have_no_lane_limit),
	  T(lanes_take_turns), T(more_lanes_earn_no_more_turns),
	  T(a_group_that_sends_one_at_a_time_loses_no_turn), T(a_new_group_joins_the_back),
	  T(a_long_hold_is_paid_for_in_turns), T(a_debt_of_years_does_not_hold_up_an_idle_pool),
	  T(groups_take_turns), T(between_the_thresholds_only_a_group_without_a_permit_goes),
	  T(a_cancelled_request_is_passed_over),
	  T(a_raised_limit_grants_at_once_and_a_lowered_one_evicts_nobody),
	  T(asking_again_in_the_same_breath_as_a_release_jumps_no_queue),
	  T(sub_cgroups_earn_no_turns), T(counts_hold_with_the_mode_off),
	  T(observed_groups_wait_for_nothing_and_fill_no_pool), T(the_bypass_grants_everything),
	  T(inner_requests_borrow_one_at_a_time))

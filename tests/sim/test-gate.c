/* The gate's rules, trace by trace. */
#include "tests/sim/world.h"

/* A hundredth of a percent is a whole number of bytes. */
#define LIMIT UINT64_C(1000000000)
#define PERCENT(n) ((uint64_t)((n)*100 + 0.5) * (LIMIT / 10000))

static bool held_at(World *w, uint64_t bytes)
{
	Node *node = world_limit(w, "/A", LIMIT);

	world_use(w, node, bytes);
	return node->held;
}

TEST(between_the_thresholds_it_keeps_its_state)
{
	WORLD(w, "");

	assert_false(held_at(w, PERCENT(90)));
	assert_true(held_at(w, PERCENT(96)));
	assert_true(held_at(w, PERCENT(91)));
	assert_false(held_at(w, PERCENT(90)));
}

TEST(the_thresholds_are_exact)
{
	WORLD(w, "");

	assert_false(held_at(w, PERCENT(94.99)));
	assert_false(held_at(w, PERCENT(95) - 1));
	assert_true(held_at(w, PERCENT(95)));
	assert_true(held_at(w, PERCENT(90.01)));
	assert_true(held_at(w, PERCENT(90) + 1));
	assert_false(held_at(w, PERCENT(90)));
}

TEST(new_thresholds_are_judged_at_once)
{
	WORLD(w, "");

	assert_false(held_at(w, PERCENT(92)));
	world_set_policy(w, "[Governor]\nThrottleAt=90%\nResumeAt=85%\n");
	assert_true(world_cgroup(w, "/A")->held);
}

TEST(crossed_thresholds_are_refused)
{
	WORLD(w, "");

	assert_true(held_at(w, PERCENT(96)));
	assert_int_equal(world_set_policy(w, "[Governor]\nThrottleAt=85%\n"), -EINVAL);
	assert_true(world_cgroup(w, "/A")->held);
}

TEST(trims_keep_to_their_interval)
{
	WORLD(w, "");

	held_at(w, PERCENT(96));
	assert_int_equal(w->events[EVENT_TRIM], 1);
	world_advance(w, SECONDS(1));
	assert_int_equal(w->events[EVENT_TRIM], 1);
	for (int i = 0; i < 10; i++) {
		assert_false(held_at(w, PERCENT(50)));
		assert_true(held_at(w, PERCENT(96)));
	}
	assert_int_equal(w->events[EVENT_TRIM], 1);
	world_advance(w, SECONDS(30));
	assert_int_equal(w->events[EVENT_TRIM], 2);
}

TEST(trims_can_be_turned_off)
{
	WORLD(w, "[Governor]\nTrimInterval=off\n");

	assert_true(held_at(w, PERCENT(96)));
	assert_int_equal(w->events[EVENT_TRIM], 0);
}

TEST(the_mode_and_a_groups_throttle_say_who_is_held)
{
	static const struct {
		const char *policy;
		bool held;
	} cases[] = {
		{ "[Governor]\nMode=off\n", false },
		{ "", true },
		{ "[Governor]\nMode=stateful\n", false },
		{ "[Governor]\nMode=stateful\n[Group each]\nStateful=yes\n", true },
		{ "[Group each]\nThrottle=no\n", false },
		{ "[Governor]\nMode=off\n[Group each]\nThrottle=yes\n", true },
		{ "[Group each]\nObserve=yes\n", false },
	};
	WORLD(w, "");

	assert_true(held_at(w, PERCENT(96)));
	FOREACH_ARRAY(c, cases, ELEMENTSOF(cases)) {
		assert_int_equal(world_set_policy(w, c->policy), 0);
		assert_int_equal(world_cgroup(w, "/A")->held, c->held);
	}
	assert_int_equal(w->events[EVENT_WOULD_HOLD], 1);
}

TEST(a_gate_without_progress_opens_below_the_threshold)
{
	WORLD(w, "");

	held_at(w, PERCENT(96));
	held_at(w, PERCENT(92));
	world_advance(w, SECONDS(59));
	assert_true(world_cgroup(w, "/A")->held);
	world_advance(w, SECONDS(1));
	assert_false(world_cgroup(w, "/A")->held);
}

TEST(a_gate_without_progress_is_stuck_above_the_threshold)
{
	WORLD(w, "");
	const Gate *gate = &world_limit(w, "/A", LIMIT)->limit->gate;

	held_at(w, PERCENT(99));
	world_advance(w, SECONDS(50));
	held_at(w, PERCENT(97));
	world_advance(w, SECONDS(50));
	assert_false(gate->stuck);
	world_advance(w, SECONDS(11));
	assert_true(gate->closed && gate->stuck);
	assert_false(held_at(w, PERCENT(94)) && gate->stuck);
}

TEST(lasting_stall_closes_and_both_must_allow_opening)
{
	WORLD(w, "");
	Node *node = world_limit(w, "/A", LIMIT);

	sim(node)->stall_ppm = 60 * PPM_PER_PERCENT;
	world_advance(w, SECONDS(4));
	assert_false(node->held);
	world_advance(w, SECONDS(10));
	assert_true(node->held);
	sim(node)->stall_ppm = 20 * PPM_PER_PERCENT;
	world_advance(w, SECONDS(20));
	assert_true(node->held);
	sim(node)->stall_ppm = 0;
	world_use(w, node, PERCENT(92));
	world_advance(w, SECONDS(5));
	assert_true(node->held);
	assert_false(held_at(w, PERCENT(80)));
}

TEST(every_limit_on_the_path_holds_and_the_deepest_group_sets_it)
{
	WORLD(w, "[Group b]\nMatch=A/b\nThrottleAt=50%\nResumeAt=40%\n");
	Node *outer = world_limit(w, "/A", LIMIT), *inner = world_limit(w, "/A/b/c", LIMIT / 2);
	Node *sibling = world_cgroup(w, "/A/d"), *leaf = world_cgroup(w, "/A/b/c/e");

	world_use(w, leaf, PERCENT(26));
	assert_true(inner->limit->gate.closed && leaf->held);
	assert_false(sibling->held);
	world_use(w, leaf, 0);
	world_use(w, sibling, PERCENT(96));
	assert_true(outer->limit->gate.closed && leaf->held);
	assert_false(world_cgroup(w, "/B")->held);
	world_limit(w, "/A", BYTES_UNLIMITED);
	assert_false(leaf->held);
}

TEST(room_left_is_a_threshold_too)
{
	WORLD(w, "[Governor]\nThrottleAt=2G free\nResumeAt=4G free\n");
	Node *small = world_limit(w, "/A", LIMIT);

	world_use(w, small, PERCENT(94));
	assert_false(small->held);
	world_use(w, w->g->root, HOST_BYTES - 2 * GIB - PERCENT(94));
	assert_true(small->held);
}

TEST(swap_counts_as_room_unless_the_policy_says_no)
{
	WORLD(w, "");

	sim(world_cgroup(w, "/A"))->swappable_bytes = PERCENT(10);
	assert_false(held_at(w, PERCENT(99)));
	world_set_policy(w, "[Governor]\nCountSwap=no\n");
	assert_true(world_cgroup(w, "/A")->held);
}

TEST(a_group_within_its_protection_is_not_held)
{
	WORLD(w, "[Group all]\nMatch=A/** \n");
	Node *slice = world_cgroup(w, "/A/s"), *kept = world_cgroup(w, "/A/s/kept");

	sim(slice)->protected_bytes = PERCENT(10);
	sim(kept)->protected_bytes = PERCENT(20);
	world_use(w, kept, PERCENT(5));
	assert_true(held_at(w, PERCENT(91)));
	assert_false(kept->held);
	assert_true(REQUEST(w, .node = kept, STATED(PERCENT(1)))->granted);
	sim(kept)->own_bytes = PERCENT(11);
	world_advance(w, SECONDS(0.2));
	assert_true(kept->held);
}

TEST(a_heap_is_a_limit_until_its_reports_stop)
{
	WORLD(w, "[Group each]\nUsage=reported\n");
	Node *node = world_cgroup(w, "/A");
	Limit *heap = NULL;

	assert_false(held_at(w, PERCENT(99)));
	assert_int_equal(
		governor_report_heap(w->g, node, 99, 0, 96 * MIB, 100 * MIB, w->now, &heap), 0);
	assert_true(node->held);
	assert_false(REQUEST(w, .node = node, .name = "waiter")->granted);
	world_advance(w, HEAP_STALE_USEC);
	assert_false(node->held);
	assert_string_equal(w->grants, "waiter");
}

TEST(a_failed_reading_moves_no_gate_and_allows_no_grant)
{
	WORLD(w, "");
	Node *node = world_limit(w, "/A", LIMIT);

	sim(node)->unreadable = true;
	world_advance(w, SECONDS(1));
	world_ask(w, "Ax1");
	assert_string_equal(w->grants, "");
	assert_false(node->held);
	sim(node)->unreadable = false;
	world_advance(w, SECONDS(1));
	assert_string_equal(w->grants, "Ax1");
}

RUN_TESTS(T(between_the_thresholds_it_keeps_its_state), T(the_thresholds_are_exact),
	  T(new_thresholds_are_judged_at_once), T(crossed_thresholds_are_refused),
	  T(trims_keep_to_their_interval), T(trims_can_be_turned_off),
	  T(the_mode_and_a_groups_throttle_say_who_is_held),
	  T(a_gate_without_progress_opens_below_the_threshold),
	  T(a_gate_without_progress_is_stuck_above_the_threshold),
	  T(lasting_stall_closes_and_both_must_allow_opening),
	  T(every_limit_on_the_path_holds_and_the_deepest_group_sets_it),
	  T(room_left_is_a_threshold_too), T(swap_counts_as_room_unless_the_policy_says_no),
	  T(a_group_within_its_protection_is_not_held), T(a_heap_is_a_limit_until_its_reports_stop),
	  T(a_failed_reading_moves_no_gate_and_allows_no_grant))

/* What a waiter is told, and which holders are told that others wait. */
#include "tests/sim/world.h"

#define MANY "[Pool parser]\nMax=unlimited\n"
#define TEAMS MANY "[Group teams]\nMatch=A/*\n"

static Node *team(World *w, const char *path)
{
	world_limit(w, "/A", 1000 * MIB);
	return world_cgroup(w, path);
}

static void assert_waits(const World *w, const Job *job, Obstacle obstacle, const char *text)
{
	Explanation why;

	assert_false(job->granted);
	job_explain(w->g, job, &why);
	assert_string_equal(why.text, text);
	assert_int_equal(why.obstacle, obstacle);
}

static Explanation why_held(const World *w, const Node *node)
{
	Explanation why;

	node_explain(w->g, node, &why);
	return why;
}

TEST(a_full_pool_and_the_place_in_its_queue)
{
	WORLD(w, "");

	world_ask(w, "A A1 A2 A3 B1");
	assert_waits(w, world_find(w, "A1"), OBSTACLE_POOL_MAX,
		     "the pool parser has granted 1 of its 1 permits");
	assert_int_equal(job_position(world_find(w, "A1")), 0);
	assert_int_equal(job_position(world_find(w, "A3")), 2);
	assert_int_equal(job_position(world_find(w, "B1")), 0);
	governor_end_job(w->g, world_find(w, "A"), NULL, w->now);
	assert_waits(w, world_find(w, "A3"), OBSTACLE_QUEUE, "others in the pool parser go first");
}

TEST(a_full_lane)
{
	WORLD(w, MANY "PerLane=1\n");

	world_ask(w, "Ax1 Ax2");
	assert_waits(w, world_find(w, "Ax2"), OBSTACLE_PER_LANE,
		     "the lane x holds 1 of its 1 permits");
}

TEST(a_groups_quotas)
{
	WORLD(w, MANY "[Group each]\nMaxPermits=2\nMaxReserved=100M\n");
	Node *node = world_cgroup(w, "/A");
	Explanation why;

	REQUEST(w, .node = node, STATED(60 * MIB));
	assert_waits(w, REQUEST(w, .node = node, STATED(50 * MIB)), OBSTACLE_MAX_RESERVED,
		     "/A has reserved 60M of its 100M, and this needs 50M");
	assert_true(REQUEST(w, .node = node, STATED(40 * MIB))->granted);
	assert_waits(w, REQUEST(w, .node = node), OBSTACLE_MAX_PERMITS,
		     "/A holds 2 of its 2 permits");
	size_explain(w->g, node, 101 * MIB, &why);
	assert_string_equal(why.text, "101M is more than the 100M that /A may reserve");
}

TEST(too_little_room_for_a_size_or_a_guess)
{
	WORLD(w, MANY);
	Node *node = team(w, "/A");
	Explanation why;

	REQUEST(w, .node = node, STATED(800 * MIB));
	assert_waits(w, REQUEST(w, .node = node, STATED(200 * MIB)), OBSTACLE_ROOM,
		     "/A has no room for 200M: of 1000M, 0B is in use and 800M more is reserved");
	assert_waits(w, REQUEST(w, .node = node, .sizing = SIZING_LEARNED), OBSTACLE_ROOM,
		     "/A has no room for a guess of 400M: of 1000M, 0B is in use and 800M more is "
		     "reserved");
	size_explain(w->g, node, 990 * MIB, &why);
	assert_string_equal(why.text, "990M can never fit in /A, whose gate closes at 950M");
}

TEST(a_nested_job_is_told_of_the_room_that_it_cannot_borrow)
{
	WORLD(w, "[Pool parser]\nMax=2\n[Group each]\nMaxPermits=2\n");
	Node *node = team(w, "/A");
	Job *outer = REQUEST(w, .node = node, STATED(100 * MIB));

	REQUEST(w, .node = node, STATED(700 * MIB));
	assert_waits(w, REQUEST(w, .node = node, STATED(400 * MIB), .outer = outer), OBSTACLE_ROOM,
		     "/A has no room for 400M: of 1000M, 0B is in use and 800M more is reserved");
}

TEST(room_that_is_kept_for_another)
{
	WORLD(w, TEAMS);

	REQUEST(w, .node = team(w, "/A/one"), STATED(500 * MIB));
	REQUEST(w, .node = team(w, "/A/two"), STATED(600 * MIB));
	assert_waits(w, REQUEST(w, .node = team(w, "/A/one"), STATED(100 * MIB)), OBSTACLE_QUEUE,
		     "/A is keeping room for a job whose turn it is");
}

TEST(a_failed_reading)
{
	WORLD(w, "");
	Node *node = team(w, "/A");

	sim(node)->unreadable = true;
	world_sample(w, node);
	assert_waits(w, REQUEST(w, .node = node), OBSTACLE_UNMEASURED,
		     "the memory in use cannot be measured just now");
}

TEST(a_gate_that_is_closed_by_use)
{
	WORLD(w, "");
	Node *node = team(w, "/A");
	const char *text =
		"the gate of /A is closed: 960M of 1000M is in use, and it opens at 900M";

	assert_int_equal(why_held(w, node).obstacle, OBSTACLE_NONE);
	world_use(w, node, 960 * MIB);
	assert_string_equal(why_held(w, node).text, text);
	assert_waits(w, REQUEST(w, .node = node), OBSTACLE_GATE, text);
	world_advance(w, SECONDS(120));
	assert_non_null(strstr(why_held(w, node).text, "is closed and stuck: "));
	assert_null(group_starved_job(w->g, node->group));
	governor_set_bypass(w->g, true, w->now);
	assert_int_equal(why_held(w, node).obstacle, OBSTACLE_NONE);
}

TEST(a_gate_that_is_closed_by_stall)
{
	WORLD(w, "");
	Node *node = team(w, "/A");

	sim(node)->stall_ppm = PPM_WHOLE;
	world_advance(w, SECONDS(40));
	assert_non_null(strstr(why_held(w, node).text, ": it is stalled on memory "));
}

TEST(a_cordon)
{
	WORLD(w, "");
	Node *node = team(w, "/A/inner");
	const char *text = "/A is cordoned for a drain, until memgovctl resume";

	governor_drain(w->g, node->group, true, w->now);
	assert_string_equal(why_held(w, node).text, text);
	assert_waits(w, REQUEST(w, .node = node), OBSTACLE_CORDON, text);
	governor_set_bypass(w->g, true, w->now);
	assert_int_equal(why_held(w, node).obstacle, OBSTACLE_NONE);
}

TEST(a_holder_is_wanted_by_its_own_group_only_if_its_room_would_help)
{
	WORLD(w, MANY);
	Node *inside = world_limit(w, "/A/inside", 1000 * MIB);
	Job *holder = REQUEST(w, .node = inside, .owner = 1, STATED(600 * MIB));
	Job *outside = REQUEST(w, .node = world_cgroup(w, "/A/outside"), .owner = 2);
	Job *waiter = REQUEST(w, .node = inside, .owner = 3, STATED(600 * MIB));

	world_advance(w, SECONDS(4));
	assert_false(job_is_wanted(w->g, holder));
	world_advance(w, SECONDS(2));
	assert_true(job_is_wanted(w->g, holder));
	assert_false(job_is_wanted(w->g, outside));
	assert_false(job_is_wanted(w->g, waiter));
	world_use(w, inside, 960 * MIB);
	assert_false(job_is_wanted(w->g, holder));
}

TEST(a_holder_is_wanted_by_a_group_with_a_better_claim_to_the_room)
{
	WORLD(w, TEAMS);
	Job *holder = REQUEST(w, .node = team(w, "/A/one"), STATED(600 * MIB));

	REQUEST(w, .node = holder->node, STATED(600 * MIB));
	assert_false(job_is_wanted(w->g, holder));
	REQUEST(w, .node = team(w, "/A/two"), STATED(600 * MIB));
	assert_true(job_is_wanted(w->g, holder));
	governor_set_bypass(w->g, true, w->now);
	assert_false(job_is_wanted(w->g, holder));
}

TEST(no_holder_is_wanted_by_a_group_that_has_as_many_permits)
{
	WORLD(w, "[Pool parser]\nMax=2\n");

	world_ask(w, "A1 B1 B2");
	assert_false(job_is_wanted(w->g, world_find(w, "A1")));
	assert_false(job_is_wanted(w->g, world_find(w, "B1")));
}

TEST(a_waiter_is_not_starved_by_a_cordon_or_while_jobs_take_as_long)
{
	WORLD(w, TEAMS);
	Job *slow = REQUEST(w, .node = team(w, "/A/one"), STATED(700 * MIB)), *waiter;

	world_advance(w, SECONDS(100));
	world_end(w, slow);
	REQUEST(w, .node = team(w, "/A/one"), STATED(700 * MIB));
	waiter = REQUEST(w, .node = team(w, "/A/two"), STATED(700 * MIB));
	world_advance(w, SECONDS(390));
	assert_null(group_starved_job(w->g, waiter->node->group));
	world_advance(w, SECONDS(20));
	assert_ptr_equal(group_starved_job(w->g, waiter->node->group), waiter);
	governor_drain(w->g, waiter->node->group, true, w->now);
	assert_null(group_starved_job(w->g, waiter->node->group));
}

RUN_TESTS(T(a_full_pool_and_the_place_in_its_queue), T(a_full_lane), T(a_groups_quotas),
	  T(too_little_room_for_a_size_or_a_guess),
	  T(a_nested_job_is_told_of_the_room_that_it_cannot_borrow),
	  T(room_that_is_kept_for_another), T(a_failed_reading), T(a_gate_that_is_closed_by_use),
	  T(a_gate_that_is_closed_by_stall), T(a_cordon),
	  T(a_holder_is_wanted_by_its_own_group_only_if_its_room_would_help),
	  T(a_holder_is_wanted_by_a_group_with_a_better_claim_to_the_room),
	  T(no_holder_is_wanted_by_a_group_that_has_as_many_permits),
	  T(a_waiter_is_not_starved_by_a_cordon_or_while_jobs_take_as_long))

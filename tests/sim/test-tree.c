/* Cgroups that come and go, and when each is read. */
#include "tests/sim/world.h"

#define MANY "[Pool parser]\nMax=unlimited\n"
#define FAST_USEC (100 * USEC_PER_MSEC)

TEST(a_cgroup_is_within_itself_and_those_above_it)
{
	WORLD(w, "");
	Node *top = world_cgroup(w, "/A"), *leaf = world_cgroup(w, "/A/b/c");

	assert_true(node_is_within(leaf, top) && node_is_within(top, top));
	assert_false(node_is_within(top, leaf));
	assert_false(node_is_within(leaf, world_cgroup(w, "/B")));
}

TEST(a_removed_cgroup_takes_only_its_own_participants_and_waiters)
{
	WORLD(w, "");
	Node *gone = world_cgroup(w, "/A/gone"), *stays = world_cgroup(w, "/A/stays");
	Job *holder = REQUEST(w, .node = gone, STATED(MIB));
	Participant *first, *second;

	REQUEST(w, .node = gone);
	require(governor_join(w->g, gone, 101, "first", false, w->now, &first) >= 0);
	require(governor_join(w->g, stays, 102, "second", false, w->now, &second) >= 0);
	governor_remove_node(w->g, gone, w->now);
	assert_ptr_equal(holder->node, stays->parent);
	assert_int_equal(stays->group->n_granted, 1);
	assert_int_equal(stays->group->n_waiting, 0);
	assert_int_equal(w->events[EVENT_PARTICIPANT_ENDED], 1);
	assert_ptr_equal(LIST_FIRST_ITEM(&stays->group->participants, Participant, in_group),
			 second);
}

TEST(a_holder_whose_group_is_removed_still_fills_its_pool)
{
	WORLD(w, "");
	Job *holder = REQUEST(w, .node = world_cgroup(w, "/A"), STATED(MIB));
	Job *waiter = REQUEST(w, .node = world_cgroup(w, "/B"));

	governor_remove_node(w->g, holder->node, w->now);
	world_dispatch(w);
	assert_ptr_equal(holder->node, w->g->root);
	assert_false(waiter->granted);
	assert_false(job_is_wanted(w->g, holder));
	world_end(w, holder);
	assert_true(waiter->granted);
}

TEST(a_limit_is_read_often_only_while_somebody_waits_for_it)
{
	WORLD(w, MANY);
	Node *top = world_limit(w, "/A", 1000 * MIB), *silent = world_cgroup(w, "/A/silent");
	Node *empty = world_cgroup(w, "/A/empty");
	Job *waiter;

	REQUEST(w, .node = silent, STATED(600 * MIB));
	assert_int_equal(node_sample_interval(top), USEC_INFINITY);
	assert_int_equal(node_sample_interval(silent), USEC_INFINITY);
	waiter = REQUEST(w, .node = top, STATED(600 * MIB));
	assert_int_equal(node_sample_interval(top), FAST_USEC);
	assert_int_equal(node_sample_interval(silent), FAST_USEC);
	assert_int_equal(node_sample_interval(empty), USEC_INFINITY);
	world_end(w, waiter);
	world_advance(w, SECONDS(5));
	assert_int_equal(node_sample_interval(top), USEC_INFINITY);
	assert_int_equal(node_sample_interval(silent), USEC_INFINITY);
}

TEST(a_closed_gate_is_read_often_unless_it_is_stuck_or_empty)
{
	WORLD(w, "");
	Node *top = world_limit(w, "/A", 1000 * MIB);
	usec_t slow = top->group->rules.gate.check_interval;

	world_use(w, top, 960 * MIB);
	assert_int_equal(node_sample_interval(top), FAST_USEC);
	governor_set_populated(w->g, top, false, w->now);
	assert_int_equal(node_sample_interval(top), slow);
	governor_set_populated(w->g, top, true, w->now);
	world_advance(w, SECONDS(120));
	assert_int_equal(node_sample_interval(top), slow);
}

TEST(a_protected_group_is_read_while_a_gate_above_it_is_closed)
{
	WORLD(w, "[Group teams]\nMatch=A/*\n");
	Node *top = world_limit(w, "/A", 1000 * MIB), *safe = world_cgroup(w, "/A/safe");
	Node *other = world_cgroup(w, "/A/other");

	sim(safe)->protected_bytes = 100 * MIB;
	world_use(w, safe, 50 * MIB);
	assert_int_equal(node_sample_interval(safe), USEC_INFINITY);
	world_use(w, other, 910 * MIB);
	assert_true(top->held && other->held && !safe->held);
	assert_int_equal(node_sample_interval(safe), FAST_USEC);
	assert_int_equal(node_sample_interval(other), USEC_INFINITY);
	sim(safe)->unreadable = true;
	world_sample(w, safe);
	assert_true(safe->held);
	sim(safe)->unreadable = false;
	world_sample(w, safe);
	assert_false(safe->held);
	sim(safe)->protected_bytes = 0;
	world_sample(w, safe);
	assert_true(safe->held);
}

TEST(a_grant_reads_only_the_cgroups_that_it_depends_on)
{
	WORLD(w, MANY "[Group teams]\nMatch=A/*\n");
	Node *top = world_limit(w, "/A", 1000 * MIB), *group = world_cgroup(w, "/A/team");
	Node *middle = world_cgroup(w, "/A/team/middle");
	Node *leaf = world_cgroup(w, "/A/team/middle/leaf");

	REQUEST(w, .node = leaf, STATED(0));
	assert_int_equal(leaf->sampled_at + middle->sampled_at + group->sampled_at, 0);
	sim(group)->protected_bytes = sim(middle)->protected_bytes = MIB;
	world_sample(w, group);
	world_sample(w, middle);
	w->now += SECONDS(1);
	REQUEST(w, .node = leaf, STATED(MIB));
	assert_true(top->sampled_at == w->now && group->sampled_at == w->now);
	assert_true(leaf->sampled_at == w->now && middle->sampled_at < w->now);
}

TEST(an_observed_group_is_noted_once_each_time_that_it_would_be_held)
{
	WORLD(w, "[Group each]\nObserve=yes\n");
	Node *top = world_limit(w, "/A", 1000 * MIB), *inner = world_cgroup(w, "/A/inner");

	world_use(w, inner, 960 * MIB);
	world_cgroup(w, "/A/late");
	assert_false(top->held || inner->held);
	assert_int_equal(w->events[EVENT_WOULD_HOLD], 1);
	world_use(w, inner, 0);
	governor_set_populated(w->g, top, false, w->now);
	world_use(w, inner, 960 * MIB);
	assert_int_equal(w->events[EVENT_WOULD_HOLD], 1);
}

TEST(waiters_go_when_their_group_becomes_observed)
{
	WORLD(w, "");

	world_ask(w, "A1 A2 A3");
	require(world_set_policy(w, "[Group each]\nObserve=yes\n") >= 0);
	assert_string_equal(w->grants, "A1 A2 A3");
}

TEST(an_empty_label_is_none)
{
	WORLD(w, "");
	Job *job = REQUEST(w, .node = w->g->root, .lane = "", .name = "n", .digest = "");

	assert_true(!job->lane && !job->digest && streq(job->name, "n"));
}

RUN_TESTS(T(a_cgroup_is_within_itself_and_those_above_it),
	  T(a_removed_cgroup_takes_only_its_own_participants_and_waiters),
	  T(a_holder_whose_group_is_removed_still_fills_its_pool),
	  T(a_limit_is_read_often_only_while_somebody_waits_for_it),
	  T(a_closed_gate_is_read_often_unless_it_is_stuck_or_empty),
	  T(a_protected_group_is_read_while_a_gate_above_it_is_closed),
	  T(a_grant_reads_only_the_cgroups_that_it_depends_on),
	  T(an_observed_group_is_noted_once_each_time_that_it_would_be_held),
	  T(waiters_go_when_their_group_becomes_observed), T(an_empty_label_is_none))

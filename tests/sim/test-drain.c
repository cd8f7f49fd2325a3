/* The drain barrier: its traces, and seeded runs with crashes and messages out of order. */
#include "base/random.h"
#include "tests/sim/world.h"

static Group *group_a(World *w)
{
	return world_cgroup(w, "/A")->group;
}

static bool drained(World *w)
{
	world_dispatch(w);
	assert_int_equal(group_a(w)->drained, !group_undrained_reason(group_a(w)));
	return group_a(w)->drained;
}

static Participant *join_as(World *w, bool expected)
{
	Participant *participant;

	require(governor_join(w->g, world_cgroup(w, "/A"), ++w->last_id, NULL, expected, w->now,
			      &participant) >= 0);
	return participant;
}

static Participant *join(World *w)
{
	return join_as(w, false);
}

static bool drain(World *w, bool cordon)
{
	governor_drain(w->g, group_a(w), cordon, w->now);
	return drained(w);
}

static bool acknowledge(World *w, Participant *participant, uint64_t number)
{
	governor_acknowledge(w->g, participant, number, false, w->now);
	return drained(w);
}

TEST(without_a_cordon_new_work_voids_the_barrier)
{
	WORLD(w, "");
	Participant *x = join(w);

	assert_false(drained(w));
	assert_false(drain(w, false));
	assert_true(acknowledge(w, x, x->flush));
	assert_int_equal(governor_begin_work(w->g, x, w->now), 0);
	assert_false(drained(w));
	assert_false(drain(w, false));
	assert_true(acknowledge(w, x, x->flush));
	world_ask(w, "Ax1");
	world_run_out(w);
	assert_false(acknowledge(w, x, x->flush));
}

TEST(earlier_requests_run_and_later_ones_wait_for_resume)
{
	WORLD(w, "");

	world_ask(w, "Ax1 Ax2");
	assert_false(drained(w));
	assert_false(drain(w, true));
	assert_true(group_a(w)->node->held);
	world_ask(w, "Ax3");
	assert_false(drained(w));
	world_end(w, world_find(w, "Ax1"));
	assert_false(drained(w));
	world_end(w, world_find(w, "Ax2"));
	assert_true(drained(w));
	assert_true(drain(w, true));
	assert_string_equal(w->grants, "Ax1 Ax2");
	governor_resume(w->g, group_a(w), w->now);
	assert_false(drained(w));
	assert_string_equal(w->grants, "Ax1 Ax2 Ax3");
}

TEST(a_lost_participant_counts_until_resume)
{
	WORLD(w, "");
	Participant *x = join(w), *y = join(w);

	assert_false(drain(w, true));
	assert_false(acknowledge(w, x, x->flush));
	governor_leave(w->g, y, false, w->now);
	assert_false(drained(w));
	assert_false(drain(w, true));
	assert_false(acknowledge(w, x, x->flush));
	governor_resume(w->g, group_a(w), w->now);
	assert_false(drain(w, true));
	assert_true(acknowledge(w, x, x->flush));
}

TEST(only_the_newest_barrier_counts)
{
	WORLD(w, "");
	Participant *x = join(w);
	uint64_t first;

	assert_false(drain(w, true));
	first = x->flush;
	assert_false(drain(w, true));
	assert_false(acknowledge(w, x, first));
	assert_true(acknowledge(w, x, x->flush));
}

TEST(a_new_daemon_waits_for_a_barrier_and_for_those_it_expects)
{
	WORLD(w, "");
	Participant *x;

	governor_restore_participants(w->g, group_a(w), 2, 0, w->now);
	governor_restore_cordon(w->g, group_a(w)->node, w->now);
	x = join_as(w, true);
	assert_false(drained(w));
	/* A stranger stands in for nobody. */
	governor_leave(w->g, join(w), true, w->now);
	assert_false(drain(w, true));
	assert_false(acknowledge(w, x, x->flush));
	governor_leave(w->g, join_as(w, true), true, w->now);
	assert_false(drain(w, true));
	assert_true(acknowledge(w, x, x->flush));
}

TEST(a_cordon_stays_with_its_cgroups_whatever_group_they_come_to_be_in)
{
	WORLD(w, "[Group x]\nMatch=A/x\n");
	Node *x = world_cgroup(w, "/A/x"), *inner = world_cgroup(w, "/A/x/inner");
	Job *job;

	governor_drain(w->g, x->group, true, w->now);
	job = REQUEST(w, .node = inner);
	assert_int_equal(world_set_policy(w, "[Group inner]\nMatch=A/x/inner\n"), 0);
	assert_true(x->held && inner->group->cordoned && world_cgroup(w, "/A/x/new")->held);
	assert_int_equal(world_set_policy(w, ""), 0);
	assert_true(x->held && inner->held && !job->granted && !world_cgroup(w, "/A/y")->held);
	governor_resume(w->g, group_a(w), w->now);
	world_dispatch(w);
	assert_true(job->granted && !x->held && !inner->held);
	governor_restore_cordon(w->g, x, w->now);
	assert_true(inner->held && !group_a(w)->node->held);
}

TEST(a_recreated_cgroup_inherits_nothing)
{
	WORLD(w, "");
	Participant *x = join(w);
	uint64_t id = group_a(w)->node->id;

	drain(w, true);
	assert_true(acknowledge(w, x, x->flush));
	governor_remove_node(w->g, group_a(w)->node, w->now);
	assert_false(drained(w));
	assert_true(group_a(w)->node->id != id && !group_a(w)->cordoned);
}

TEST(a_grant_discards_acknowledgements_and_asks_again)
{
	WORLD(w, "");
	Participant *x = join(w);
	Job *catch_up;

	drain(w, true);
	assert_true(acknowledge(w, x, x->flush));
	assert_int_equal(governor_begin_work(w->g, x, w->now), -EBUSY);
	catch_up = REQUEST(w, .node = group_a(w)->node, .catch_up = true);
	assert_false(drained(w));
	assert_int_equal(w->events[EVENT_FLUSH], 1);
	world_end(w, catch_up);
	assert_int_equal(w->events[EVENT_FLUSH], 2);
	assert_true(acknowledge(w, x, x->flush));
}

TEST(anything_unknown_is_false)
{
	WORLD(w, "");
	Node *node = group_a(w)->node;
	Participant *x;

	assert_false(drain(w, true));
	governor_set_populated(w->g, node, false, w->now);
	assert_true(drained(w));
	governor_sample(w->g, node, NULL, w->now);
	assert_false(drained(w));
	world_sample(w, node);
	x = join(w);
	assert_false(drained(w));
	drain(w, true);
	governor_acknowledge(w->g, x, x->flush, true, w->now);
	assert_contains(group_undrained_reason(group_a(w)), "failed");
}

/* A workload as the library makes it behave. Its messages arrive late, and in any order. */
typedef struct Workload {
	Participant *participant; /* NULL while it is not joined */
	bool buffered, must_announce;
	uint64_t flush_in_flight, ack_in_flight;
	bool expected; /* an earlier daemon had it */
} Workload;

typedef struct Run {
	World *w;
	Workload workloads[3];
	bool work_was_lost;
	uint64_t seed;
} Run;

static void deliver_flush(const Event *event, void *userdata)
{
	if (event->kind == EVENT_FLUSH)
		((Workload *)event->participant->userdata)->flush_in_flight = event->number;
}

static void open_world(Run *run)
{
	run->w = world_new("[Pool parser]\nMax=2\n");
	run->w->also = deliver_flush;
}

/* It knows what the records say. The permits here end with it, having buffered their output. */
static void restart_daemon(Run *run)
{
	Group old = *group_a(run->w);

	world_free(run->w);
	open_world(run);
	governor_restore_participants(run->w->g, group_a(run->w),
				      old.n_participants + old.n_expected, old.n_lost, run->w->now);
	if (old.cordoned)
		governor_restore_cordon(run->w->g, group_a(run->w)->node, run->w->now);
	FOREACH_ARRAY(workload, run->workloads, ELEMENTSOF(run->workloads)) {
		workload->expected |= workload->participant != NULL;
		workload->participant = NULL;
		workload->flush_in_flight = workload->ack_in_flight = 0;
	}
}

static void workload_step(Run *run, Workload *x, uint64_t dice)
{
	World *w = run->w;

	if (!x->participant) {
		/* It may be stopped for long, while others come and go. */
		if (x->expected && dice % 4 != 0) {
			governor_leave(w->g, join(w), true, w->now);
			return;
		}
		x->participant = join_as(w, x->expected);
		x->expected = false;
		x->participant->userdata = x;
	} else if (dice < 8) {
		if (!x->must_announce || governor_begin_work(w->g, x->participant, w->now) >= 0)
			*x = (Workload){ x->participant,   true, false, x->flush_in_flight,
					 x->ack_in_flight, false };
	} else if (dice < 40 && x->flush_in_flight) {
		*x = (Workload){ x->participant, false, true, 0, x->flush_in_flight, false };
	} else if (dice < 72) {
		governor_acknowledge(w->g, x->participant, x->ack_in_flight, false, w->now);
	} else if (dice == 72) {
		run->work_was_lost |= x->buffered;
		governor_leave(w->g, x->participant, false, w->now);
		*x = (Workload){ 0 };
	}
}

static bool all_joined(const Run *run)
{
	return run->workloads[0].participant && run->workloads[1].participant &&
	       run->workloads[2].participant;
}

static void run_step(Run *run)
{
	Workload *x = &run->workloads[random_between(&run->seed, 0, 2)];
	uint64_t dice = random_between(&run->seed, 0, 99);
	World *w = run->w;
	Job *job = LIST_FIRST_ITEM(&w->g->jobs, Job, in_governor);

	if (dice < 73 || !x->participant) {
		workload_step(run, x, dice);
	} else if (dice < 77) {
		REQUEST(w, .node = group_a(w)->node, .catch_up = dice == 73);
	} else if (dice < 92 && job && job->granted) {
		/* Its output sits in the buffer, and no flush that is under way covers it. */
		x->buffered = true;
		if (x->ack_in_flight)
			governor_acknowledge(w->g, x->participant, x->ack_in_flight, false, w->now);
		world_end(w, job);
	} else if (dice >= 92 && dice < 96) {
		drain(w, dice != 92);
	} else if (dice >= 96 && dice < 98 && all_joined(run)) {
		governor_resume(w->g, group_a(w), w->now);
		run->work_was_lost = false;
	} else if (dice == 98) {
		restart_daemon(run);
	}
}

TEST(drained_is_never_true_while_work_remains)
{
	unsigned n_drained = 0;

	for (uint64_t seed = 1; seed <= 300; seed++) {
		Run run = { .seed = seed };

		open_world(&run);
		for (int i = 0; i < 1000; i++) {
			run_step(&run);
			if (!drained(run.w))
				continue;
			n_drained++;
			assert_false(run.work_was_lost);
			assert_int_equal(group_a(run.w)->n_granted, 0);
			FOREACH_ARRAY(workload, run.workloads, ELEMENTSOF(run.workloads))
				assert_false(workload->buffered);
		}
		world_free(run.w);
	}
	assert_true(n_drained > 1000);
}

RUN_TESTS(T(without_a_cordon_new_work_voids_the_barrier),
	  T(earlier_requests_run_and_later_ones_wait_for_resume),
	  T(a_lost_participant_counts_until_resume), T(only_the_newest_barrier_counts),
	  T(a_new_daemon_waits_for_a_barrier_and_for_those_it_expects),
	  T(a_cordon_stays_with_its_cgroups_whatever_group_they_come_to_be_in),
	  T(a_recreated_cgroup_inherits_nothing),
	  T(a_grant_discards_acknowledgements_and_asks_again), T(anything_unknown_is_false),
	  T(drained_is_never_true_while_work_remains))

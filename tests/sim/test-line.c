/* Whose the next room is, under a limit of 1000 MiB that groups a and b share. */
#include "core/internal.h"
#include "tests/sim/world.h"

#define TEAMS "[Pool parser]\nMax=unlimited\n[Group teams]\nMatch=top/*\n"
/* A second of the whole limit, in the unit of Group.served. */
#define SPAN (INT64_C(1000) * 1024 * 1000)

static Limit *top(World *w)
{
	return world_cgroup(w, "/top")->limit ?: world_limit(w, "/top", 1000 * MIB)->limit;
}

static Job *ask(World *w, char team, uint64_t mib, JobSpec spec)
{
	char path[] = { '/', 't', 'o', 'p', '/', team, '\0' };

	top(w);
	w->now++;
	spec.node = world_cgroup(w, path);
	if (mib > 0 && spec.sizing == SIZING_POOL)
		spec.sizing = SIZING_STATED;
	spec.bytes = mib * MIB;
	return world_job(w, spec);
}

#define ASK(w, team, mib, ...) ask(w, team, mib, (JobSpec){ .id = 0, __VA_ARGS__ })

TEST(jobs_that_can_all_be_paused_may_fill_the_limit_to_throttle_at)
{
	WAYS(way, 4) {
		WORLD(w, TEAMS);
		Job *second;

		ASK(w, 'a', 500, .pausable = way != 1);
		second = ASK(w, 'a', way == 3 ? 450 : 449, .pausable = way != 2);
		world_advance(w, SECONDS(1));
		assert_int_equal(second->granted, way == 0);
	}
}

TEST(a_group_is_served_bytes_times_time_over_its_weight)
{
	WORLD(w, TEAMS "Weight=4\n");
	const Group *group = ASK(w, 'a', 100)->node->group;

	w->g->now += SECONDS(2);
	assert_int_equal(group_served(w->g, group), 100 * 1024 * 2000 / 4);
}

TEST(a_group_that_holds_nothing_has_the_best_claim_and_else_the_one_served_least)
{
	WORLD(w, TEAMS);
	Group *a = ASK(w, 'a', 100)->node->group, *b = ASK(w, 'b', 200)->node->group;
	Group *idle = world_cgroup(w, "/top/c")->group,
	      *also_idle = world_cgroup(w, "/top/d")->group;

	idle->served = SPAN;
	assert_true(line_compare_groups(w->g, top(w), idle, a) < 0 &&
		    line_compare_groups(w->g, top(w), a, idle) > 0);
	assert_int_equal(line_compare_groups(w->g, top(w), idle, also_idle), 0);
	assert_true(line_compare_groups(w->g, top(w), a, b) < 0);
	a->served = SPAN / 5;
	assert_true(line_compare_groups(w->g, top(w), a, b) > 0);
}

TEST(a_group_earns_little_by_being_away_and_owes_little_for_having_been_alone)
{
	static const int64_t leads[][2] = {
		{ -9 * SPAN, -SPAN / 8 }, { -100, -100 }, { 100, 100 }, { 9 * SPAN, SPAN }
	};

	for (size_t i = 0; i < ELEMENTSOF(leads); i++) {
		WORLD(w, TEAMS);
		Job *waiter = (ASK(w, 'a', 900), ASK(w, 'b', 900));
		Group *group = waiter->node->group;

		top(w)->level = 20 * SPAN;
		group->served = (uint64_t)(20 * SPAN + leads[i][0]);
		line_note_shortage(w->g, top(w), waiter, waiter->bytes);
		assert_int_equal(group->served, 20 * SPAN + leads[i][1]);
	}
}

TEST(room_is_kept_for_the_next_only_from_those_that_would_take_it)
{
	WORLD(w, TEAMS);
	Job *holder = ASK(w, 'a', 500), *next = ASK(w, 'b', 450), *other = ASK(w, 'a', 100);

	assert_true(top(w)->next == next && !other->granted);
	job_detach(w->g, holder);
	assert_false(line_keeps_room_from(w->g, top(w), other, 450 * MIB));
	assert_true(line_keeps_room_from(w->g, top(w), other, 451 * MIB));
	assert_false(line_keeps_room_from(w->g, top(w), next, 451 * MIB));
	job_attach(w->g, holder);
}

TEST(only_a_younger_job_counts_as_passing)
{
	WORLD(w, TEAMS);
	Job *large = (ASK(w, 'a', 500), ASK(w, 'a', 450));

	for (int i = 0; i < 7; i++) {
		assert_true(ASK(w, 'a', 1)->granted);
		assert_true(ASK(w, 'a', 1, .place = 1)->granted);
	}
	assert_true(ASK(w, 'a', 1)->granted);
	assert_true(!ASK(w, 'a', 1)->granted && !large->granted);
}

TEST(a_job_is_lasting_after_a_minute_and_twice_as_long_as_others_take)
{
	/* Its age, how long others take, and whether it is lasting. */
	static const uint64_t cases[][3] = { { 59, 0, false },
					     { 60, 30, true },
					     { 60, 31, false } };

	for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
		WORLD(w, TEAMS);
		Job *job = ASK(w, 'a', 500), *inner = ASK(w, 'a', 100, .outer = job);
		Job *unsized = ASK(w, 'b', 0, .sizing = SIZING_POOL);

		job->granted_at = inner->granted_at = unsized->granted_at =
			w->now - SECONDS(cases[i][0]);
		top(w)->lately =
			(Lately){ .longest_usec = SECONDS(cases[i][1]), .ended_at = w->now };
		line_review(w->g, top(w));
		assert_mib(top(w)->lasting_bytes, cases[i][2] * 517);
	}
}

TEST(no_room_is_kept_for_a_learned_size_that_cannot_fit_beside_a_lasting_job)
{
	WORLD(w, TEAMS);
	Job *waiter = (ASK(w, 'a', 500), ASK(w, 'b', 990, .sizing = SIZING_LEARNED));

	assert_ptr_equal(top(w)->next, waiter);
	world_advance(w, SECONDS(61));
	assert_null(top(w)->next);
}

TEST(a_job_runs_alone_if_its_size_is_learned_or_no_limit_could_hold_it)
{
	static const struct {
		const char *policy;
		Sizing sizing;
		bool granted;
	} cases[] = {
		{ TEAMS "[Pool parser]\nReserve=899M\n", SIZING_LEARNED, true },
		{ TEAMS "[Pool parser]\nReserve=899M\n", SIZING_POOL, false },
		{ TEAMS "[Pool parser]\nReserve=900M\n", SIZING_POOL, true },
	};

	for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
		WORLD(w, cases[i].policy);

		world_use(w, top(w)->node, 100 * MIB);
		assert_int_equal(ASK(w, 'a', 0, .sizing = cases[i].sizing)->granted,
				 cases[i].granted);
	}
}

TEST(a_job_that_is_refused_for_room_says_nothing_of_one_that_needs_less_of_it)
{
	WAYS(way, 4) {
		WORLD(w, TEAMS);
		Node *tight = (top(w), world_limit(w, "/top/a/tight", 100 * MIB));
		Job *holder = REQUEST(w, .node = tight, STATED(80 * MIB)), *second;
		JobSpec spec = { .node = tight, .pool = "parser", STATED(50 * MIB) };

		world_job(w, spec);
		spec.node = way == 1 ? tight->parent : tight;
		spec.catch_up = way == 2;
		spec.bytes = way == 3 ? 5 * MIB : spec.bytes;
		require(governor_add_job(w->g, &spec, ++w->now, &second) >= 0);
		assert_ptr_equal(queue_review(w->g, holder->own_lane->queue),
				 way == 0 ? NULL : second);
	}
}

TEST(a_queue_waits_on_its_limit_for_its_least_stated_size_or_else_on_the_host)
{
	WORLD(w, TEAMS);
	const Queue *queue = ASK(w, 'a', 800)->own_lane->queue;

	ASK(w, 'a', 300);
	ASK(w, 'a', 200);
	assert_true(queue->blocked_on == top(w) && queue->least_bytes == 200 * MIB);
	assert_false(list_is_linked(&queue->in_ready));
	ASK(w, 'a', 250, .sizing = SIZING_LEARNED);
	assert_true(queue->blocked_on == top(w) && queue->least_bytes == 0);
	REQUEST(w, .node = world_limit(w, "/top/a/inner", 500 * MIB), STATED(400 * MIB));
	REQUEST(w, .node = world_cgroup(w, "/top/a/inner"), STATED(MIB));
	world_use(w, world_cgroup(w, "/top/a/inner"), 490 * MIB);
	world_advance(w, SECONDS(1));
	assert_ptr_equal(queue->blocked_on, w->g->root->limit);
}

TEST(a_release_has_a_limit_sampled_only_if_somebody_waits_there)
{
	WAYS(way, 3) {
		WORLD(w, TEAMS);
		Job *job = ASK(w, 'a', 500), *other = ASK(w, 'a', way == 1 ? 500 : 100);

		if (way == 2)
			job_set_restraint(other, top(w), RESTRAINT_CLAMP);
		governor_end_job(w->g, job, NULL, ++w->now);
		assert_int_equal(top(w)->needs_sample, way > 0);
		assert_int_equal(list_is_linked(&top(w)->in_reviews), false);
	}
}

static void note_pace(const Event *event, void *userdata)
{
	char *paths = userdata;

	if (event->kind == EVENT_SAMPLE_PACE)
		snprintf(paths + strlen(paths), 16, "%s;", event->node->path);
}

TEST(a_new_wait_speeds_up_the_samples_of_that_limit_and_of_silent_holders_under_it)
{
	WORLD(w, TEAMS);
	char paths[256] = "";

	ASK(w, 'a', 500);
	REQUEST(w, .node = top(w)->node, STATED(MIB));
	REQUEST(w, .node = world_cgroup(w, "/other"), STATED(MIB));
	w->also = note_pace;
	w->userdata = paths;
	ASK(w, 'b', 500);
	ASK(w, 'b', 500);
	assert_string_equal(paths, "/top;/top/a;");
}

RUN_TESTS(T(jobs_that_can_all_be_paused_may_fill_the_limit_to_throttle_at),
	  T(a_group_is_served_bytes_times_time_over_its_weight),
	  T(a_group_that_holds_nothing_has_the_best_claim_and_else_the_one_served_least),
	  T(a_group_earns_little_by_being_away_and_owes_little_for_having_been_alone),
	  T(room_is_kept_for_the_next_only_from_those_that_would_take_it),
	  T(only_a_younger_job_counts_as_passing),
	  T(a_job_is_lasting_after_a_minute_and_twice_as_long_as_others_take),
	  T(no_room_is_kept_for_a_learned_size_that_cannot_fit_beside_a_lasting_job),
	  T(a_job_runs_alone_if_its_size_is_learned_or_no_limit_could_hold_it),
	  T(a_job_that_is_refused_for_room_says_nothing_of_one_that_needs_less_of_it),
	  T(a_queue_waits_on_its_limit_for_its_least_stated_size_or_else_on_the_host),
	  T(a_release_has_a_limit_sampled_only_if_somebody_waits_there),
	  T(a_new_wait_speeds_up_the_samples_of_that_limit_and_of_silent_holders_under_it))

/* How long a job waits at a full limit, and what is done when nobody can go on. */
#include "tests/sim/scene.h"

#define NET "Enforce=park requeue\n"
#define KILL "Enforce=pause kill\n"

static bool has_waited_enough(Scene *s, size_t number)
{
	return job_has_waited_enough(scene_survey(s), s->jobs[number]);
}

static Scene *resolve(Scene *s)
{
	loss_resolve(scene_survey(s));
	return s;
}

TEST(a_wait_is_in_vain_from_the_last_progress_or_work)
{
	WAYS(way, 6) {
		SCENE(s, PAUSE,
		      { 100, .held = way == 5 ? 3630 : 100,
			.nature = way == 3 ? NATURE_SERVICE : NATURE_FINITE,
			.restraint = way == 4 ? RESTRAINT_CLAMP : RESTRAINT_PAUSE },
		      { 100 });

		s->limit->progress_at = way == 5 ? 0 : scene_ago(s, way == 1 || way == 4 ? 29 : 30);
		s->limit->busy_at = scene_ago(s, way >= 2 ? 29 : 30);
		assert_int_equal(has_waited_enough(s, 0), way != 1 && way != 2);
	}
}

TEST(beside_services_only_a_job_waits_two_seconds_unless_another_is_on_its_way)
{
	static const struct {
		Part first, second;
		bool enough[2];
	} cases[] = {
		{ { 100, PAUSED(ROOM), .held = 2 },
		  { 100, PAUSED(ROOM), .held = 2 },
		  { true, false } },
		{ { 100, PAUSED(FULL), .held = 2 },
		  { 100, PAUSED(FULL), .held = 2 },
		  { true, true } },
		{ { 100, PAUSED(FULL), .held = 1.9 }, { 0 }, { false, true } },
		{ { 100, .rate = 1 }, { 100, PAUSED(FULL), .held = 2 }, { false, false } },
		{ { 100, CLAMPED, .held = 2 }, { 100, PAUSED(FULL), .held = 2 }, { false, true } },
		{ { 100, PAUSED(FULL), .held = 2 }, { 100 }, { false, true } },
	};

	for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
		SCENE(s, PAUSE, cases[i].first, cases[i].second);

		for (size_t n = 0; n < 2; n++)
			assert_int_equal(has_waited_enough(s, n), cases[i].enough[n]);
	}
}

TEST(a_limit_is_full_near_the_stop_or_while_a_job_is_held_for_that)
{
	static const struct {
		Part part;
		bool full;
	} cases[] = {
		{ { 943, .rate = 1 }, true },
		{ { 942, .rate = 1 }, false },
		{ { 990 }, false },
		{ { 500, PAUSED(FULL) }, true },
		{ { 500, PAUSED(ROOM) }, false },
	};
	SCENE(elsewhere, PAUSE, { 500, PAUSED(FULL) });

	for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
		SCENE(s, PAUSE, cases[i].part);

		assert_int_equal(resolve(s)->limit->full_since, cases[i].full * s->w->now);
		s->w->now++;
		assert_int_equal(resolve(s)->limit->full_since, cases[i].full * (s->w->now - 1));
	}
	job_set_restraint(elsewhere->jobs[0], elsewhere->g->root->limit, RESTRAINT_PAUSE);
	assert_int_equal(resolve(elsewhere)->limit->full_since, 0);
}

TEST(the_last_in_line_that_is_worth_it_is_parked)
{
	WAYS(way, 6) {
		SCENE(s, NET, { 500, PAUSED(FULL), .held = 1, .timeout = 99 },
		      { 100, PAUSED(FULL), .held = 1, .age = 1 },
		      { way == 1 ? 7 : 102, PAUSED(FULL), .held = 1 }, { 200 });

		s->sample->parkable_bytes = (way == 2 ? 50 : 51) * MIB;
		s->jobs[2]->traits.forbidden = way == 3 ? ENFORCE_PARK : 0;
		if (way == 4)
			job_set_restraint(s->jobs[2], s->g->root->limit, RESTRAINT_PAUSE);
		if (way == 5)
			job_set_restraint(s->jobs[2], s->limit, RESTRAINT_PARK);
		s->jobs[1]->promised_bytes = 101 * MIB;
		assert_int_equal(resolve(s)->w->events[EVENT_PARK], 1);
		assert_true(s->jobs[way == 0 ? 2 : 1]->moving);
	}
}

TEST(nothing_is_parked_while_something_else_may_yet_make_room)
{
	WAYS(way, 8) {
		SCENE(s, NET,
		      { 500, PAUSED(FULL),
			.held = way == 1 || way == 2 ? 0.9
				: way == 3           ? 0
						     : 1,
			.timeout = 99 },
		      { 260, PAUSED(FULL) },
		      { 200, .nature = way == 2 || way == 3 ? NATURE_SERVICE : NATURE_FINITE });

		s->sample->parkable_bytes = GIB;
		if (way == 4)
			s->jobs[0]->denial = DENIAL_ROOM;
		if (way == 5)
			job_set_restraint(s->jobs[0], s->limit, RESTRAINT_CLAMP);
		scene_survey(s)->advancing = way == 6;
		s->survey.pending = way == 7;
		loss_resolve(&s->survey);
		assert_int_equal(s->w->events[EVENT_PARK], way == 0 || way == 2);
	}
}

TEST(with_nobody_left_to_park_the_first_goes_on_into_swap)
{
	WAYS(way, 5) {
		SCENE(s, way == 1 ? PAUSE : NET,
		      { 780, .restraint = way >= 3 ? RESTRAINT_PARK : RESTRAINT_PAUSE,
			.denial = DENIAL_FULL, .held = 1 },
		      { 200, .nature = way == 4 ? NATURE_SERVICE : NATURE_FINITE });

		s->sample->parkable_bytes = (way == 2 ? 62 : 63) * MIB;
		assert_int_equal(resolve(s)->jobs[0]->spared == DENIAL_FULL, way == 0 || way == 4);
	}
}

TEST(the_job_that_loses_least_work_for_what_it_frees_is_requeued_but_the_first_only_if_it_must)
{
	WAYS(way, 6) {
		SCENE(s, NET, { 500, PAUSED(FULL), .held = 1, .timeout = 99 },
		      { 200, PAUSED(FULL), .held = 1, .age = 10 },
		      { way == 2 ? 0 : 100, PAUSED(FULL), .held = 1,
			.age = way == 1   ? 6
			       : way == 2 ? 0
					  : 4 },
		      { way == 5 });
		static const int chosen[] = { 2, 1, 1, 1, 0, -1 };

		if (way == 3)
			job_set_restraint(s->jobs[2], s->limit, RESTRAINT_PARK);
		s->jobs[1]->traits.forbidden = s->jobs[2]->traits.forbidden =
			way == 4 ? ENFORCE_REQUEUE : 0;
		resolve(s);
		for (int i = 0; i < 3; i++)
			assert_int_equal(s->jobs[i]->stopped,
					 i == chosen[way] ? RESULT_REQUEUED : 0);
	}
}

TEST(the_job_furthest_over_its_size_is_stuck_and_is_then_killed_or_let_go)
{
	WAYS(way, 5) {
		SCENE(s, way == 0 ? PAUSE : KILL, { 600, PAUSED(FULL), .held = 2 },
		      { 380, PAUSED(FULL), .held = 2 });
		Job *culprit = s->jobs[way >= 2], *other = s->jobs[way < 2];

		s->limit->full_since = scene_ago(s, 2);
		s->jobs[0]->growth.base_bytes = way == 2 ? 300 * MIB : 0;
		s->jobs[0]->node->sample.protected_bytes = way == 3 ? GIB : 0;
		if (way == 4)
			job_set_restraint(s->jobs[0], s->g->root->limit, RESTRAINT_PAUSE);
		assert_true(resolve(s)->w->events[EVENT_JOB_STUCK] == 1 && culprit->stuck);
		assert_int_equal(culprit->stopped, way == 0 ? 0 : RESULT_KILLED);
		assert_true(job_is_paused(culprit) == (way > 0) && job_is_paused(other));
	}
}

TEST(nobody_is_stuck_at_a_limit_that_has_only_just_filled_or_while_a_job_advances)
{
	WAYS(way, 5) {
		SCENE(s, KILL,
		      { 960, .rate = 1, .held = 40,
			.restraint = way == 3 ? RESTRAINT_PAUSE : RESTRAINT_NONE },
		      { 20 });
		Job *job = s->jobs[0];

		job->wanting_since = scene_ago(s, 40);
		job->stuck = way == 4;
		s->limit->full_since = scene_ago(s, way == 1 ? 29 : 30);
		scene_survey(s)->advancing = way >= 2;
		loss_resolve(&s->survey);
		assert_int_equal(job->stopped == RESULT_KILLED, way != 1 && way != 2);
		assert_int_equal(s->w->events[EVENT_JOB_STUCK], way == 0 || way == 3);
	}
}

TEST(the_others_are_let_go_after_max_pause_once_the_culprit_runs)
{
	WAYS(way, 4) {
		SCENE(s, PAUSE,
		      { 700, .rate = 1, .restraint = way == 2 ? RESTRAINT_PAUSE : RESTRAINT_NONE,
			.held = 1 },
		      { 200, PAUSED(FULL), .held = way == 1 ? 29 : 30 }, { 80 },
		      { 1, CLAMPED, .held = 30 });

		if (way == 3)
			job_set_restraint(s->jobs[1], s->g->root->limit, RESTRAINT_PAUSE);
		assert_int_equal(job_is_paused(resolve(s)->jobs[1]), way != 0);
		assert_int_equal(s->jobs[3]->restraint, RESTRAINT_CLAMP);
	}
}

/* -1 if there is none. */
static int victim(Scene *s)
{
	int found = -1;

	loss_choose_victim(scene_survey(s));
	for (int i = 0; s->jobs[i]; i++)
		if (s->jobs[i]->victim_of == s->limit) {
			assert_int_equal(found, -1);
			found = i;
		}
	return found;
}

TEST(the_kernels_victim_is_the_one_furthest_over_its_size_that_may_be_touched)
{
	WAYS(way, 8) {
		SCENE(s, PAUSE,
		      { 600, .rate = way != 1, .usual = way == 2 ? 600 : 0,
			.restraint = way == 2 ? RESTRAINT_PAUSE : RESTRAINT_NONE },
		      { 300, .rate = 1, .spared = way == 3 ? DENIAL_FULL : DENIAL_NONE });
		Job *large = s->jobs[0];

		large->traits.forbidden = way == 4 ? ~0U : 0;
		large->node->sample.protected_bytes = way == 5 ? GIB : 0;
		large->victim_of = way == 6 ? s->g->root->limit : NULL;
		if (way == 7)
			job_set_restraint(large, s->limit, RESTRAINT_PARK);
		assert_int_equal(victim(s), way > 0);
		assert_true(way != 6 || large->victim_of == s->g->root->limit);
	}
}

TEST(it_changes_only_for_a_quarter_more_and_ends_with_the_danger)
{
	SCENE(s, PAUSE, { 400, .rate = 1, .spared = DENIAL_FULL }, { 390, .rate = 1 },
	      { 0, .size = 110 });

	assert_int_equal(victim(s), 0);
	s->jobs[0]->spared = DENIAL_NONE;
	s->jobs[1]->used_bytes = 499 * MIB;
	assert_int_equal(victim(s), 0);
	s->jobs[1]->used_bytes = 501 * MIB;
	assert_int_equal(victim(s), 1);
	scene_use(s, 789);
	assert_int_equal(victim(s), -1);
}

TEST(a_victim_stays_one_when_it_is_let_go_and_not_when_it_rests_beside_one_that_grows)
{
	SCENE(s, PAUSE, { 600, .rate = 1 }, { 350, .rate = 1 });

	assert_int_equal(victim(s), 0);
	s->jobs[0]->left_alone_until = s->w->now + 1;
	assert_int_equal(victim(s), 0);
	s->jobs[0]->growth.grew_at = 0;
	assert_int_equal(victim(s), 1);
	s->jobs[1]->growth.grew_at = 0;
	assert_int_equal(victim(s), 1);
	s->jobs[1]->left_alone_until = s->w->now + 1;
	s->g->bypass = true;
	assert_int_equal(victim(s), -1);
}

TEST(a_job_that_is_alone_or_hardly_over_is_no_victim)
{
	SCENE(s, PAUSE, { 700, .rate = 1 });

	scene_use(s, 950);
	assert_int_equal(victim(s), 0);
	s->jobs[0]->used_bytes = 950 * MIB;
	assert_int_equal(victim(s), -1);
	s->jobs[0]->used_bytes = MIB - 1;
	assert_int_equal(victim(s), -1);
}

RUN_TESTS(
	T(a_wait_is_in_vain_from_the_last_progress_or_work),
	T(beside_services_only_a_job_waits_two_seconds_unless_another_is_on_its_way),
	T(a_limit_is_full_near_the_stop_or_while_a_job_is_held_for_that),
	T(the_last_in_line_that_is_worth_it_is_parked),
	T(nothing_is_parked_while_something_else_may_yet_make_room),
	T(with_nobody_left_to_park_the_first_goes_on_into_swap),
	T(the_job_that_loses_least_work_for_what_it_frees_is_requeued_but_the_first_only_if_it_must),
	T(the_job_furthest_over_its_size_is_stuck_and_is_then_killed_or_let_go),
	T(nobody_is_stuck_at_a_limit_that_has_only_just_filled_or_while_a_job_advances),
	T(the_others_are_let_go_after_max_pause_once_the_culprit_runs),
	T(the_kernels_victim_is_the_one_furthest_over_its_size_that_may_be_touched),
	T(it_changes_only_for_a_quarter_more_and_ends_with_the_danger),
	T(a_victim_stays_one_when_it_is_let_go_and_not_when_it_rests_beside_one_that_grows),
	T(a_job_that_is_alone_or_hardly_over_is_no_victim))

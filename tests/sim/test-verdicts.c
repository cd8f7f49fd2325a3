/* Whether a job that wants more runs, is clamped or is paused. */
#include "tests/sim/scene.h"

#define CLAMP_PAUSE "Enforce=clamp pause\n"

static Restraint verdict(Scene *s, size_t number)
{
	scene_review(s);
	return s->jobs[number]->restraint;
}

TEST(one_job_may_grow_to_the_brink_and_two_only_to_the_stop)
{
	static const uint64_t cases[][3] = {
		/* Usage, the other's rate, and whether the first is paused. */
		{ 979, 0, false },
		{ 980, 0, true },
		{ 949, 9, false },
		{ 950, 9, true }
	};

	for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
		SCENE(s, PAUSE, { 600, .rate = 9 }, { cases[i][0] - 600, .rate = cases[i][1] });

		s->jobs[0]->promised_bytes = 601 * MIB;
		s->limit->stirred_at = s->w->now;
		assert_int_equal(verdict(s, 0), cases[i][2] ? RESTRAINT_PAUSE : RESTRAINT_NONE);
		assert_int_equal(s->jobs[0]->denial == DENIAL_FULL, cases[i][2]);
	}
}

TEST(once_the_others_have_been_still_for_a_second_the_first_gets_the_brink_too)
{
	WAYS(way, 4) {
		SCENE(s, PAUSE, { way == 3 ? 573 : 572, PAUSED(FULL), .age = 9 },
		      { 300, PAUSED(FULL) }, { 100, .busy = way == 2 });

		s->limit->stirred_at = scene_ago(s, way == 1 ? 0.9 : 1);
		assert_int_equal(verdict(s, 0), way == 0 ? RESTRAINT_NONE : RESTRAINT_PAUSE);
		assert_true(job_is_paused(s->jobs[1]));
	}
}

TEST(a_parked_job_goes_on_only_when_all_of_it_fits_again)
{
	WAYS(fits, 2) {
		SCENE(s, "Enforce=park\n", { 300, PARKED }, { fits ? 672 : 673 });

		s->sample->swapped_bytes = 300 * MIB;
		assert_int_equal(verdict(s, 0), fits ? RESTRAINT_NONE : RESTRAINT_PARK);
		assert_int_equal(s->jobs[0]->moving, fits);
	}
}

TEST(a_small_job_is_stopped_only_if_others_grow_too)
{
	WAYS(way, 3) {
		SCENE(s, PAUSE, { way == 1 ? 16 : 15, .rate = 9 }, { 970, .rate = way == 2 });

		assert_int_equal(verdict(s, 0), way == 0 ? RESTRAINT_NONE : RESTRAINT_PAUSE);
	}
}

TEST(room_that_is_promised_is_kept_with_a_margin_unless_it_is_little_or_a_visitor_waits)
{
	static const uint64_t cases[][4] = {
		/* What the grower holds, what is promised, a visitor, and whether it is paused. */
		{ 449, 400, false, false }, { 450, 400, false, true }, { 450, 400, true, false },
		{ 872, 7, false, false },   { 873, 7, false, true },
	};

	for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
		SCENE(s, PAUSE, { cases[i][0], .rate = 9 }, { 100, .size = 100 + cases[i][1] });

		s->jobs[0]->visited_until = s->w->now + cases[i][2];
		assert_int_equal(verdict(s, 0), cases[i][3] ? RESTRAINT_PAUSE : RESTRAINT_NONE);
	}
}

/* The first needs all the room there is, so the second has no slack. */
static bool is_held_for_first(Scene *s, uint64_t usage_mib)
{
	s->jobs[0]->promised_bytes = 950 * MIB;
	scene_use(s, usage_mib);
	return verdict(s, 1) == RESTRAINT_PAUSE;
}

TEST(a_job_is_held_for_those_ahead_only_when_the_shortage_is_near)
{
	static const struct {
		Part part;
		uint64_t usage;
		bool held;
	} cases[] = {
		{ { 42, .rate = 1, FINITE }, 500, true },
		{ { 42, .rate = 1, FINITE }, 499, false },
		{ { 41, .rate = 1, FINITE }, 500, false },
		/* Together they take 420 or 480 in twice MaxPause=, of the 450 that are left. */
		{ { 42, .rate = 4 }, 500, false },
		{ { 42, .rate = 5 }, 500, true },
		{ { 42, .rate = 1, PAUSED(ROOM) }, 300, true },
	};

	for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
		SCENE(s, PAUSE, { 100, .rate = 3, .timeout = 99 }, cases[i].part);

		assert_int_equal(is_held_for_first(s, cases[i].usage), cases[i].held);
	}
}

TEST(in_a_crowd_or_beside_a_reservation_it_is_near_sooner)
{
	WAYS(near, 2) {
		SCENE(crowd, PAUSE, { 100, .rate = 3, .timeout = 99 }, { 10, .rate = 1, FINITE },
		      { 0 }, { 0 }, { 0 });
		SCENE(s, PAUSE, { 100, .rate = 3, .timeout = 99 }, { 42, .rate = 1, FINITE },
		      { 0, .size = 200 });

		assert_int_equal(is_held_for_first(crowd, 333 + near), near);
		assert_int_equal(is_held_for_first(s, 299 + near), near);
	}
}

TEST(a_job_is_not_resumed_for_less_than_it_would_take_before_the_next_pause)
{
	WAYS(enough, 2) {
		SCENE(s, PAUSE, { 100, .rate = 200, .timeout = 99 },
		      { 100, .rate = 200, PAUSED(ROOM) });

		s->jobs[0]->promised_bytes = (850 - 27 - enough) * MIB;
		assert_int_equal(verdict(s, 1), enough ? RESTRAINT_NONE : RESTRAINT_PAUSE);
	}
}

TEST(nobody_is_held_when_that_could_save_nobody)
{
	WAYS(way, 7) {
		static const Part others[] = { { 0, SERVICE },   { 0, SERVICE },  { 0, SERVICE },
					       { 10, SERVICE },  { 10, SERVICE }, { 10 },
					       { 10, .rate = 1 } };
		SCENE(s, way == 3 ? PAUSE : "Enforce=park\n", { way == 1 ? 700 : 980, .rate = 9 },
		      others[way]);

		if (way <= 1)
			governor_end_job(s->g, s->jobs[1], NULL, s->w->now);
		scene_use(s, 990);
		s->sample->swappable_bytes = way >= 3;
		assert_int_equal(verdict(s, 0),
				 way == 0 || way == 4 ? RESTRAINT_NONE : RESTRAINT_PAUSE);
	}
}

TEST(a_clamp_comes_first_unless_the_limit_is_full_and_a_pause_at_the_next_step)
{
	static const struct {
		const char *keys;
		Part part;
		Restraint verdict;
	} cases[] = {
		{ CLAMP_PAUSE, { 460, .rate = 9 }, RESTRAINT_CLAMP },
		{ CLAMP_PAUSE, { 890, .rate = 9 }, RESTRAINT_PAUSE },
		{ CLAMP_PAUSE, { 460, CLAMPED }, RESTRAINT_CLAMP },
		{ CLAMP_PAUSE, { 460, CLAMPED, .rate = 9 }, RESTRAINT_PAUSE },
		{ CLAMP_PAUSE, { 460, PAUSED(ROOM) }, RESTRAINT_PAUSE },
		{ "Enforce=clamp\n", { 890, .rate = 9 }, RESTRAINT_CLAMP },
		{ "Enforce=reclaim\n", { 890, .rate = 9 }, RESTRAINT_NONE },
		{ PAUSE, { 460, .rested = 0.1 }, RESTRAINT_NONE },
		{ PAUSE, { 460, .rate = 9, .spared = DENIAL_ROOM }, RESTRAINT_NONE },
		{ PAUSE, { 890, .rate = 9, .spared = DENIAL_ROOM }, RESTRAINT_PAUSE },
		{ CLAMP_PAUSE, { 890, .rate = 9, .spared = DENIAL_FULL }, RESTRAINT_NONE },
	};

	for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
		SCENE(s, cases[i].keys, cases[i].part, { 100, .size = 500 });

		assert_int_equal(verdict(s, 0), cases[i].verdict);
	}
}

TEST(at_the_brake_a_job_need_not_take_a_step_to_be_paused_but_one_in_transit_is_left)
{
	WAYS(moving, 2) {
		SCENE(s, PAUSE, { 460, .rested = 0.1 }, { 100, .size = 500 });

		s->limit->braked_at = s->w->now;
		s->limit->braked_until = s->w->now + 1;
		s->jobs[0]->moving = moving;
		assert_int_equal(verdict(s, 0), moving ? RESTRAINT_NONE : RESTRAINT_PAUSE);
	}
}

TEST(after_a_leap_past_the_brake_a_job_begins_only_with_room_for_one_more)
{
	WAYS(way, 2) {
		SCENE(s, PAUSE, { 700, .age = 60 }, { 1 });

		s->limit->brake_bytes = (way ? 400 : 600) * MIB;
		assert_int_equal(verdict(s, 1), way ? RESTRAINT_PAUSE : RESTRAINT_NONE);
		s->limit->brake_bytes = 0;
		s->w->now += SECONDS(8);
		assert_int_equal(verdict(s, 1), RESTRAINT_NONE);
		assert_int_equal(s->limit->leap_bytes, 0);
	}
}

TEST(only_the_first_job_goes_on_before_the_brake_has_come_down)
{
	SCENE(s, PAUSE, { 150, PAUSED(ROOM), .size = 140 }, { 110, PAUSED(ROOM), .size = 100 });

	s->limit->brake_bytes = 970 * MIB;
	scene_review(s);
	assert_int_equal(s->limit->n_restrained, 1);
	scene_review(s);
	assert_int_equal(s->limit->n_restrained, 0);
}

TEST(a_job_that_is_out_of_time_at_the_brink_is_not_braked)
{
	WAYS(full, 2) {
		SCENE(s, PAUSE,
		      { full ? 481 : 460, PAUSED(FULL), .age = 6, .held = 5, .timeout = 8 },
		      { 500, .age = 60 });

		assert_int_equal(verdict(s, 0), RESTRAINT_NONE);
		assert_int_equal(s->limit->brake_bytes == 0, full);
	}
}

TEST(from_resume_at_a_job_is_clamped_unless_others_wait_for_it)
{
	static const struct {
		Part first, second;
		Restraint verdict;
	} cases[] = {
		{ { 799, .rate = 9 }, { 100 }, RESTRAINT_NONE },
		{ { 800, .rate = 9 }, { 100 }, RESTRAINT_CLAMP },
		{ { 793, CLAMPED }, { 100 }, RESTRAINT_CLAMP },
		{ { 792, CLAMPED }, { 100 }, RESTRAINT_NONE },
		{ { 800, PAUSED(ROOM) }, { 100 }, RESTRAINT_NONE },
		{ { 800, .rate = 9 }, { 100, PAUSED(ROOM) }, RESTRAINT_NONE },
	};

	for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
		SCENE(s, CLAMP_PAUSE, cases[i].first, cases[i].second);

		assert_int_equal(verdict(s, 0), cases[i].verdict);
	}
}

TEST(a_job_keeps_half_of_its_time_over_all_its_pauses)
{
	WAYS(over, 2) {
		SCENE(s, PAUSE, { 460, PAUSED(ROOM), .held = 6, .timeout = 20 },
		      { 100, .size = 500 });

		s->jobs[0]->paused_usec = SECONDS(4) - !over;
		assert_int_equal(verdict(s, 0), over ? RESTRAINT_NONE : RESTRAINT_PAUSE);
		assert_int_equal(s->jobs[0]->paused_usec, over ? SECONDS(10) : SECONDS(4) - 1);
	}
}

TEST(one_that_waited_in_vain_is_spared_until_something_has_finished)
{
	SCENE(s, PAUSE, { 460, PAUSED(ROOM), .held = 30 }, { 100, .size = 500 });
	SCENE(clamp, "Enforce=clamp\n", { 890, CLAMPED, .held = 30 }, { 100 });
	Job *job = s->jobs[0];

	assert_true(verdict(clamp, 0) == RESTRAINT_NONE && clamp->jobs[0]->spared == DENIAL_FULL);
	assert_true(verdict(s, 0) == RESTRAINT_NONE && job->spared == DENIAL_ROOM);
	job->step_number = ++s->g->n_steps;
	assert_int_equal(verdict(s, 0), RESTRAINT_NONE);
	job->step_number = ++s->g->n_steps;
	s->limit->progress_at = ++s->w->now;
	assert_int_equal(verdict(s, 0), RESTRAINT_PAUSE);
}

TEST(only_a_new_low_beside_a_job_that_may_end_is_progress)
{
	WAYS(way, 3) {
		SCENE(s, PAUSE, { 500, .nature = way == 2 ? NATURE_SERVICE : NATURE_FINITE });

		s->limit->low_bytes = (way == 1 ? 507 : 508) * MIB;
		scene_review(s);
		assert_int_equal(s->limit->progress_at == s->w->now, way == 0);
	}
}

TEST(a_job_that_grows_is_a_sign_of_life_and_one_that_is_held_is_none)
{
	WAYS(way, 3) {
		SCENE(s, PAUSE,
		      { 300, .rate = 1, .timeout = 99,
			.restraint = way ? RESTRAINT_NONE : RESTRAINT_PAUSE },
		      { 10, .rate = way == 2 });

		scene_review(s);
		assert_int_equal(s->limit->busy_at == s->w->now, way > 0);
		assert_int_equal(s->limit->stirred_at == s->w->now, way == 2);
	}
}

TEST(a_pause_ends_when_its_group_begins_or_ceases_to_be_observed)
{
	SCENE(s, PAUSE, { 460, PAUSED(ROOM), .held = 1 }, { 100, .size = 500 });
	Job *job = s->jobs[0];

	s->limit->node->group->rules.gate.observe = true;
	assert_int_equal(verdict(s, 0), RESTRAINT_NONE);
	job->step_number = ++s->g->n_steps;
	assert_true(verdict(s, 0) == RESTRAINT_PAUSE && job->rehearsed && s->limit->n_paused == 0);
	s->w->now += SECONDS(61);
	s->g->now = s->w->now;
	assert_false(job_is_held_long(s->g, job));
	job_restrain(s->g, job, s->limit, RESTRAINT_PARK);
	assert_false(job->moving);
	job_lift(s->g, job, NULL);
	assert_true(!job->moving && job->paused_usec == SECONDS(1));
}

RUN_TESTS(T(one_job_may_grow_to_the_brink_and_two_only_to_the_stop),
	  T(once_the_others_have_been_still_for_a_second_the_first_gets_the_brink_too),
	  T(a_parked_job_goes_on_only_when_all_of_it_fits_again),
	  T(a_small_job_is_stopped_only_if_others_grow_too),
	  T(room_that_is_promised_is_kept_with_a_margin_unless_it_is_little_or_a_visitor_waits),
	  T(a_job_is_held_for_those_ahead_only_when_the_shortage_is_near),
	  T(in_a_crowd_or_beside_a_reservation_it_is_near_sooner),
	  T(a_job_is_not_resumed_for_less_than_it_would_take_before_the_next_pause),
	  T(nobody_is_held_when_that_could_save_nobody),
	  T(a_clamp_comes_first_unless_the_limit_is_full_and_a_pause_at_the_next_step),
	  T(at_the_brake_a_job_need_not_take_a_step_to_be_paused_but_one_in_transit_is_left),
	  T(after_a_leap_past_the_brake_a_job_begins_only_with_room_for_one_more),
	  T(only_the_first_job_goes_on_before_the_brake_has_come_down),
	  T(a_job_that_is_out_of_time_at_the_brink_is_not_braked),
	  T(from_resume_at_a_job_is_clamped_unless_others_wait_for_it),
	  T(a_job_keeps_half_of_its_time_over_all_its_pauses),
	  T(one_that_waited_in_vain_is_spared_until_something_has_finished),
	  T(only_a_new_low_beside_a_job_that_may_end_is_progress),
	  T(a_job_that_grows_is_a_sign_of_life_and_one_that_is_held_is_none),
	  T(a_pause_ends_when_its_group_begins_or_ceases_to_be_observed))

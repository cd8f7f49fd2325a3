/* The order in which growing jobs are to finish, what each needs, and how much it may take. */
#include "tests/sim/scene.h"

/* The numbers of the jobs that want more, first to last. */
static const char *order(Scene *s)
{
	static char text[ELEMENTSOF(s->jobs) + 1];
	char *end = text;

	WANTING_FOREACH(job, scene_survey(s))
		for (size_t i = 0; i < ELEMENTSOF(s->jobs); i++)
			if (s->jobs[i] == job)
				*end++ = (char)('0' + i);
	*end = '\0';
	return text;
}

static Job *known_to_need(Job *job, uint64_t mib)
{
	job->promised_bytes = mib * MIB;
	return job;
}

static uint64_t need(Scene *s, size_t number)
{
	scene_survey(s);
	return s->jobs[number]->need_bytes;
}

TEST(a_stranger_may_need_most_of_what_can_be_had)
{
	SCENE(few, PAUSE, { 100, .rate = 9 }, { 350, .old = true });
	SCENE(promised, PAUSE, { 100, .rate = 9 }, { 0, .size = 350 });
	SCENE(crowd, PAUSE, { 100, .rate = 9 }, { 150, .old = true }, { 0 }, { 0 }, { 0 }, { 0 });
	SCENE(tiny, PAUSE, { 2, .rate = 9 });

	assert_mib(need(few, 0), 600 * 2 / 3 - 100);
	assert_mib(need(promised, 0), 600 * 2 / 3 - 100);
	assert_mib(need(crowd, 0), 800 * 7 / 8 - 100);
	assert_mib(need(tiny, 0), 32 * 2 - 2);
	few->jobs[0]->growth.base_bytes = 60 * MIB;
	assert_mib(need(few, 0), 60 + 600 * 2 / 3 - 100);
	tiny->jobs[0]->node->sample.limit_bytes = 50 * MIB;
	assert_mib(need(tiny, 0), 48);
}

TEST(each_job_that_has_shown_its_size_lessens_that)
{
	static const struct {
		Part part;
		bool shown;
	} cases[] = {
		{ { 63, .rested = 1 }, true },
		{ { 62, .rested = 1 }, false },
		{ { 62, .rested = 2 }, true },
		{ { 63 }, false },
		{ { 63, .rested = 1, .old = true }, false },
		{ { 63, .rested = 1, .usual = 63 }, false },
	};

	for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
		SCENE(s, PAUSE, { 50, .rate = 9 }, cases[i].part);

		scene_use(s, 100);
		assert_mib(need(s, 0), (cases[i].shown ? 500 * 8 / 9 : 600) - 50);
		s->limit->braked_at = s->w->now;
		s->limit->braked_until = s->w->now + 1;
		assert_mib(need(s, 0), 600 - 50);
	}
}

static void remember(Scene *s, uint64_t largest, uint64_t typical, uint32_t count)
{
	s->limit->lately = (Lately){ largest * MIB, typical * MIB, 0, count, s->w->now };
}

TEST(a_job_that_has_outgrown_all_others_may_be_only_half_way)
{
	static const uint64_t cases[][2] = {
		{ 100, 170 }, { 170, 180 }, { 171, 342 }, { 500, 712 }
	};

	for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
		SCENE(s, PAUSE, { cases[i][0], .rate = 9 });

		remember(s, 160, 100, 1000);
		assert_mib(need(s, 0), cases[i][1] - cases[i][0]);
	}
}

TEST(a_slow_job_needs_only_what_it_can_reach_meanwhile)
{
	SCENE(s, PAUSE, { 50, .rate = 400 }, { 50, .rate = 10 }, { 50, .rate = 10, PAUSED(ROOM) });
	SCENE(crowd, PAUSE, { 50, .rate = 400 }, { 50, .rate = 10 }, { 0 }, { 0 }, { 0 });

	assert_mib(need(s, 1), 10);
	assert_true(need(s, 0) == need(s, 2) && need(crowd, 0) == need(crowd, 1));
	s->limit->braked_until = s->w->now + 1;
	assert_true(need(s, 0) == need(s, 1));
}

TEST(each_may_take_what_those_ahead_do_not_need)
{
	SCENE(s, PAUSE, { 100, .rate = 9 }, { 100, .rate = 9 }, { 100, .rate = 9 },
	      { 50, .old = true });

	for (size_t i = 0; i < 3; i++)
		known_to_need(s->jobs[i], 350);
	scene_survey(s);
	assert_true(s->jobs[0]->slack_bytes == INT64_MAX);
	assert_mib(s->jobs[1]->slack_bytes, 350);
	assert_mib(s->jobs[2]->slack_bytes, 100);
	assert_mib(s->survey.slack_bytes, -150);
}

TEST(what_is_set_aside_for_a_stranger_is_the_typical_size_or_half_as_much_again)
{
	static const uint64_t cases[][2] = { { 20, 80 }, { 100, 50 }, { 160, 10 } };

	for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
		SCENE(s, PAUSE, { 10, .rate = 9, .timeout = 99 }, { cases[i][0], .rate = 9 });

		known_to_need(s->jobs[0], 500);
		remember(s, 160, 100, 1000);
		scene_survey(s);
		assert_mib(s->jobs[1]->slack_bytes - s->survey.slack_bytes, cases[i][1]);
	}
}

TEST(a_job_gives_back_what_it_holds_and_a_parked_one_first_needs_that_again)
{
	WAYS(parked, 2) {
		SCENE(s, "Enforce=park\n",
		      { 300, .timeout = 99,
			.restraint = parked ? RESTRAINT_PARK : RESTRAINT_PAUSE },
		      { 100, PAUSED(ROOM) });

		s->sample->swapped_bytes = 300 * MIB;
		known_to_need(s->jobs[0], 310);
		known_to_need(s->jobs[1], 900);
		assert_mib(need(s, 0), parked ? 310 : 10);
		assert_mib(s->jobs[1]->slack_bytes, 540);
		assert_mib(s->survey.slack_bytes, -260);
	}
}

TEST(a_job_that_needs_more_than_is_free_counts_on_those_before_it)
{
	WAYS(parked, 2) {
		SCENE(s, "Enforce=park\n",
		      { 100, .timeout = 99,
			.restraint = parked ? RESTRAINT_PARK : RESTRAINT_PAUSE },
		      { 160, PAUSED(ROOM) });

		s->sample->swapped_bytes = 100 * MIB;
		remember(s, 800, 10, 1000);
		known_to_need(s->jobs[0], 110);
		/* It needs 690 of the 790 that there will be. */
		assert_mib(scene_survey(s)->slack_bytes, 100);
	}
}

TEST(those_that_cannot_wait_go_first_and_those_held_elsewhere_last)
{
	SCENE(s, PAUSE, { 10, .rate = 9 }, { 10, PARKED }, { 10, PAUSED(ROOM) }, { 10, .rate = 9 },
	      { 10, PAUSED(ROOM), .timeout = 99 }, { 10, .rate = 9 });

	job_set_restraint(s->jobs[0], s->g->root->limit, RESTRAINT_PAUSE);
	s->jobs[5]->traits.forbidden = ~0U;
	assert_string_equal(order(s), "543210");
}

TEST(nothing_is_set_aside_for_a_job_that_is_held_elsewhere)
{
	SCENE(s, PAUSE, { 100, .rate = 9 }, { 100, .rate = 9 });

	known_to_need(s->jobs[0], 300);
	job_set_restraint(known_to_need(s->jobs[1], 200), s->g->root->limit, RESTRAINT_PAUSE);
	assert_mib(scene_survey(s)->slack_bytes, 550);
}

TEST(then_it_goes_by_turn_by_weight_by_nearness_to_the_peak_and_by_age)
{
	WAYS(way, 5) {
		SCENE(s, PAUSE "[Group b]\nMatch=A/*\nEnforce=pause\n", { 10, .rate = 9, .age = 1 },
		      { 10, .rate = 9, .age = way == 4 ? 2 : 0 });

		known_to_need(s->jobs[0], 100);
		known_to_need(s->jobs[1], way == 3 ? 50 : way == 0 ? 90 : 100);
		s->jobs[0]->node->group->turn_at = way == 1;
		s->jobs[1]->node->group->rules.weight = way == 2 ? 2 : 1;
		assert_string_equal(order(s), way == 0 ? "01" : "10");
	}
}

TEST(but_one_that_can_finish_passes_one_that_cannot_and_else_the_nearest_does)
{
	static const struct {
		uint64_t peaks[3];
		const char *order;
	} cases[] = {
		{ { 700, 200, 150 }, "012" },
		{ { 800, 700, 150 }, "102" },
		{ { 950, 900, 800 }, "201" },
	};

	for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
		SCENE(s, PAUSE "Enforce=clamp pause\n", { 100, .rate = 9 }, { 100, CLAMPED },
		      { 100, PAUSED(ROOM) });
		SCENE(timed, PAUSE, { 100, .rate = 9, .timeout = 99 }, { 100, .rate = 9 });

		for (size_t n = 0; n < 3; n++)
			known_to_need(s->jobs[n], cases[i].peaks[n]);
		assert_string_equal(order(s), cases[i].order);
		known_to_need(timed->jobs[0], 950);
		known_to_need(timed->jobs[1], 150);
		assert_string_equal(order(timed), "01");
	}
}

RUN_TESTS(T(a_stranger_may_need_most_of_what_can_be_had),
	  T(each_job_that_has_shown_its_size_lessens_that),
	  T(a_job_that_has_outgrown_all_others_may_be_only_half_way),
	  T(a_slow_job_needs_only_what_it_can_reach_meanwhile),
	  T(each_may_take_what_those_ahead_do_not_need),
	  T(what_is_set_aside_for_a_stranger_is_the_typical_size_or_half_as_much_again),
	  T(a_job_gives_back_what_it_holds_and_a_parked_one_first_needs_that_again),
	  T(a_job_that_needs_more_than_is_free_counts_on_those_before_it),
	  T(those_that_cannot_wait_go_first_and_those_held_elsewhere_last),
	  T(nothing_is_set_aside_for_a_job_that_is_held_elsewhere),
	  T(then_it_goes_by_turn_by_weight_by_nearness_to_the_peak_and_by_age),
	  T(but_one_that_can_finish_passes_one_that_cannot_and_else_the_nearest_does))

/* Growth, breathing and rest, in one job's readings. */
#include "tests/sim/scene.h"

#define START SECONDS(5000)

static bool see(Growth *growth, uint64_t mib, double seconds)
{
	return growth_observe(growth, mib * MIB, 2 * MIB, START + SECONDS(seconds));
}

TEST(a_step_is_measured_from_the_last_and_jitter_is_none)
{
	Growth growth = { 0 };

	assert_false(see(&growth, 100, 0) || see(&growth, 101, 1) || see(&growth, 97, 2));
	assert_false(growth_is_under_way(&growth, 0));
	assert_true(see(&growth, 120, 4));
	assert_mib(growth.rate, 5);
	assert_mib(growth.base_bytes, 97);
	assert_false(see(&growth, 121, 5));
}

TEST(the_next_step_is_overdue_after_four_paces)
{
	Growth growth;

	growth_start(&growth, START);
	for (int second = 1; second <= 4; second++)
		assert_true(see(&growth, 10 * (uint64_t)second, second));
	assert_true(growth_is_under_way(&growth, START + SECONDS(8)));
	assert_false(growth_is_under_way(&growth, START + SECONDS(8.1)));
	growth_resume(&growth, START + SECONDS(20));
	assert_true(growth_is_under_way(&growth, START + SECONDS(20.5)));
	assert_false(growth_is_under_way(&growth, START + SECONDS(21)));
}

TEST(one_shallow_fall_is_breathing_but_it_takes_two_deep_ones)
{
	Growth shallow = { 0 }, deep = { 0 };

	see(&shallow, 100, 0);
	see(&shallow, 70, 1);
	assert_mib(growth_usual_bytes(&shallow), 100);

	see(&deep, 10, 0);
	see(&deep, 100, 1);
	see(&deep, 60, 2);
	see(&deep, 10, 3);
	assert_int_equal(growth_usual_bytes(&deep), 0);
	see(&deep, 90, 4);
	see(&deep, 10, 5);
	assert_mib(growth_usual_bytes(&deep), 100);
}

TEST(the_top_of_the_range_rises_at_once_and_falls_after_ten_minutes)
{
	static const uint64_t breaths[][3] = {
		{ 100, 0, 100 }, { 120, 10, 120 }, { 90, 600, 120 }, { 90, 620, 90 }
	};
	Growth growth = { 0 };

	for (size_t i = 0; i < ELEMENTSOF(breaths); i++) {
		see(&growth, breaths[i][0], (double)breaths[i][1]);
		see(&growth, 80, (double)breaths[i][1] + 1);
		assert_mib(growth_usual_bytes(&growth), breaths[i][2]);
	}
}

static bool steps(Scene *s, uint64_t mib)
{
	uint64_t before = s->g->n_steps;

	job_note_growth(s->g, s->jobs[0], mib * MIB);
	return s->g->n_steps > before;
}

TEST(a_job_that_was_there_before_may_drift_by_an_eighth_while_there_is_room)
{
	SCENE(young, PAUSE, { 400 });
	SCENE(old, PAUSE, { 400, .old = true });
	SCENE(tight, PAUSE, { 400, .old = true }, { 570 });

	assert_true(steps(young, 401));
	assert_false(steps(old, 449));
	assert_true(steps(old, 450) && steps(old, 451));
	assert_false(steps(tight, 409));
	assert_true(steps(tight, 410));
}

TEST(a_size_covers_a_job_that_breathes_or_was_granted_it)
{
	SCENE(s, PAUSE, { 171, .usual = 160 }, { 172, .usual = 160 }, { 171, .usual = 160, FINITE },
	      { 50, .size = 50 }, { 51, .size = 50 }, { 0 });
	static const bool within[] = { true, false, false, true, false, false };

	for (size_t i = 0; i < ELEMENTSOF(within); i++)
		assert_int_equal(job_is_within_size(s->jobs[i]), within[i]);
}

RUN_TESTS(T(a_step_is_measured_from_the_last_and_jitter_is_none),
	  T(the_next_step_is_overdue_after_four_paces),
	  T(one_shallow_fall_is_breathing_but_it_takes_two_deep_ones),
	  T(the_top_of_the_range_rises_at_once_and_falls_after_ten_minutes),
	  T(a_job_that_was_there_before_may_drift_by_an_eighth_while_there_is_room),
	  T(a_size_covers_a_job_that_breathes_or_was_granted_it))

/* Plans and rounds, trace by trace, and backoff. */
#include "core/plans/plan.h"
#include "tests/sim/world.h"

#define PLAN(p, count) _cleanup_(plan_freep) Plan *(p) = make_plan(count)

/* Steps a, b, c..., added in reverse. */
static Plan *make_plan(unsigned count)
{
	Plan *plan = plan_new(1);
	Step *step;

	require(plan);
	while (count-- > 0)
		require(plan_add(plan, 'a' + count, (char[]){ (char)('a' + count), '\0' }, 0,
				 STEP_PENDING, &step) >= 0);
	plan_seal(plan);
	return plan;
}

/* Ends these steps, and then checks which start. */
static void expect(Plan *plan, uint32_t in_flight, uint32_t per_round, const char *ended,
		   const char *expected)
{
	char started[128] = "";
	size_t count = 0;

	for (; *ended; ended++)
		plan_end_step(plan, plan_find(plan, (uint64_t)*ended), 0, 0);
	for (const Step *step; (step = plan_start_next(plan, in_flight, per_round));)
		started[count++] = step->path[0];
	assert_string_equal(started, expected);
}

TEST(without_rounds_each_end_starts_another)
{
	PLAN(p, 4);

	expect(p, 2, 0, "", "ab");
	expect(p, 2, 0, "a", "c");
}

TEST(a_round_opens_only_when_the_last_is_over)
{
	PLAN(p, 4);

	expect(p, 2, 2, "", "ab");
	expect(p, 2, 2, "a", "");
	expect(p, 2, 2, "b", "cd");
}

TEST(rounds_of_one_go_one_at_a_time)
{
	PLAN(p, 3);

	expect(p, 3, 1, "", "a");
	expect(p, 3, 1, "a", "b");
	expect(p, 3, 1, "b", "c");
	expect(p, 3, 1, "c", "");
	assert_true(plan_is_finished(p));
}

TEST(none_in_flight_pauses_and_cancels_nothing)
{
	PLAN(p, 5);

	expect(p, 3, 0, "", "abc");
	expect(p, 0, 0, "abc", "");
	expect(p, 1, 0, "", "d");
	assert_int_equal(p->counts[STEP_DONE], 3);
}

TEST(results_are_counted_apart)
{
	PLAN(p, 5);

	expect(p, 4, 0, "", "abcd");
	plan_end_step(p, plan_find(p, 'a'), 0, 0);
	plan_end_step(p, plan_find(p, 'b'), -ETIME, 0);
	plan_cancel_step(p, plan_find(p, 'e'));
	plan_cancel_step(p, plan_find(p, 'c'));
	plan_end_step(p, plan_find(p, 'c'), -EINTR, 0);
	for (int attempt = 1; attempt <= STEP_ATTEMPTS_MAX; attempt++) {
		plan_end_step(p, plan_find(p, 'd'), -EIO, 0);
		plan_retry(p, BACKOFF_MAX_USEC);
		expect(p, 4, 0, "", attempt < STEP_ATTEMPTS_MAX ? "d" : "");
	}
	assert_memory_equal(p->counts, ((size_t[]){ 0, 0, 1, 1, 1, 2 }), sizeof(p->counts));
}

TEST(one_failing_cgroup_delays_no_other)
{
	PLAN(p, 3);

	expect(p, 1, 1, "", "a");
	plan_end_step(p, plan_find(p, 'a'), -EIO, 0);
	plan_retry(p, SECONDS(0.5));
	expect(p, 1, 1, "", "b");
	expect(p, 1, 1, "b", "c");
	expect(p, 1, 1, "c", "");
	plan_retry(p, SECONDS(1));
	expect(p, 1, 1, "", "a");
}

TEST(retries_come_in_bounded_batches)
{
	PLAN(p, 100);

	for (Step *step; (step = plan_start_next(p, 1, 0));)
		plan_end_step(p, step, -EIO, 0);
	plan_retry(p, SECONDS(10));
	while (plan_start_next(p, 1000, 0))
		continue;
	assert_int_equal(p->counts[STEP_RUNNING], 64);
}

TEST(the_delay_doubles_to_its_cap_with_jitter)
{
	Backoff backoff = { 0 }, starved = { 0 };
	bool jittered = false;
	uint64_t seed = 1;

	for (unsigned i = 0; i < 12; i++) {
		usec_t delay = min_u64(SECONDS(1) << i, SECONDS(300));

		backoff_fail(&backoff, -EIO, &seed, 0);
		assert_in_range(backoff.until, delay - delay / 4, delay);
		jittered |= backoff.until != delay;
	}
	assert_true(jittered);
	backoff_fail(&starved, -ENOMEM, &seed, 0);
	assert_in_range(starved.until, SECONDS(225), SECONDS(300));
}

RUN_TESTS(T(without_rounds_each_end_starts_another), T(a_round_opens_only_when_the_last_is_over),
	  T(rounds_of_one_go_one_at_a_time), T(none_in_flight_pauses_and_cancels_nothing),
	  T(results_are_counted_apart), T(one_failing_cgroup_delays_no_other),
	  T(retries_come_in_bounded_batches), T(the_delay_doubles_to_its_cap_with_jitter))

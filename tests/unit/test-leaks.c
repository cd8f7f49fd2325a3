/* Leaks in simulated time: which services are said to grow steadily, and what RestartAt= does. */
#include <math.h>

#include "base/macro.h"
#include "base/random.h"
#include "core/leaks/restart.h"
#include "core/leaks/trend.h"
#include "tests/unit/testing.h"

#define LIMIT (4 * GIB)
#define MINUTE 60.0
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define N_SEEDS 100

/* Sizes are shares of the limit, and times are seconds. */
typedef struct Curve {
	double (*shape)(double phase);
	double base, swing, span;
	double noise; /* added at random to each reading */
	uint64_t random;
} Curve;

static double between(uint64_t *random, double low, double high)
{
	return low + (high - low) * (double)random_between(random, 0, 1000000) / 1e6;
}

/* As likely to be minutes as days. */
static double any_span(uint64_t *random, double low, double high)
{
	return exp(between(random, log(low), log(high)));
}

static usec_t usec_at(double seconds)
{
	return (usec_t)((seconds + 1) * USEC_PER_SEC);
}

/* When it is first said to grow steadily, between two times; or 0. */
static double first_alarm(Curve curve, double from, double until, Forecast *ret)
{
	Trend trend;

	for (unsigned second = 0; second < until;
	     second += trend_next_interval(60, &curve.random) + 1) {
		double share = curve.base + curve.swing * curve.shape(second / curve.span) +
			       between(&curve.random, 0, curve.noise);
		uint64_t bytes = (uint64_t)(share * LIMIT);

		if (second == 0)
			trend_begin(&trend, 60 * USEC_PER_SEC, bytes, usec_at(0));
		trend_add(&trend, bytes, usec_at(second));
		if (second >= from &&
		    trend_forecast(&trend, sub_sat(LIMIT, bytes), usec_at(second), ret))
			return second;
	}
	return 0;
}

static double leak(double phase)
{
	return phase;
}

static double late_leak(double phase)
{
	return fmax(phase - 5, 0);
}

static double warm_up(double phase)
{
	return 1 - exp(-phase);
}

static double load(double phase)
{
	return fmin(phase, 1);
}

static double steps(double phase)
{
	return (phase > 1) * 0.5 + (phase > 3) * 0.5;
}

static double wave(double phase)
{
	return (1 - cos(2 * M_PI * phase)) / 2;
}

static double saw(double phase)
{
	return phase - floor(phase);
}

TEST(a_leak_is_told_of_in_good_time_and_so_is_its_end)
{
	for (uint64_t seed = 0, random = 1; seed < N_SEEDS; seed++) {
		Curve curve = { .shape = seed % 2 ? leak : late_leak, .random = seed };
		double start, end, at;
		Forecast forecast;

		curve.base = between(&random, 0.05, 0.5);
		curve.noise = between(&random, 0, 0.05);
		curve.swing = 1 - curve.base - curve.noise;
		curve.span = any_span(&random, 15 * MINUTE, 3 * DAY);
		start = seed % 2 ? 0 : 5 * curve.span;
		end = start + curve.span;
		at = first_alarm(curve, 0, end, &forecast);
		assert_in_range(at, start + 1, end - curve.span / 5);
		assert_in_range(forecast.full_usec / USEC_PER_SEC, (end - at) * 0.75,
				(end - at) * 1.5);
	}
}

TEST(a_slow_leak_is_told_of_weeks_ahead)
{
	Curve curve = { leak, 0.2, 0.8, .span = 30 * DAY, .noise = 0.02 };
	Forecast forecast;

	assert_in_range(first_alarm(curve, 0, 30 * DAY, &forecast), 1, 7 * DAY);
}

static void expect_no_alarm(double (*shape)(double), double most, double longest, double from)
{
	for (uint64_t seed = 0, random = 1; seed < N_SEEDS; seed++) {
		Curve curve = { .shape = shape, .random = seed };
		Forecast forecast;

		curve.base = between(&random, 0.02, 0.2);
		curve.swing = between(&random, 0.2, most - curve.base);
		curve.noise = between(&random, 0, 0.02);
		curve.span = any_span(&random, 20, longest);
		if (first_alarm(curve, from * curve.span, 8 * curve.span + HOUR, &forecast) > 0)
			fail_msg("an alarm for %.2f + %.2f in %.0f s", curve.base, curve.swing,
				 curve.span);
	}
}

TEST(warming_up_is_no_leak)
{
	expect_no_alarm(warm_up, 0.9, DAY / 2, 0);
	expect_no_alarm(steps, 0.9, DAY / 2, 0);
}

/* Until it stops, a cache that fills evenly and slowly to past half looks just like a leak. */
TEST(filling_a_cache_evenly_is_no_leak_if_it_is_brief_or_small_or_over)
{
	expect_no_alarm(load, 0.9, 4 * MINUTE, 0);
	expect_no_alarm(load, 0.48, DAY, 0);
	expect_no_alarm(load, 0.9, DAY, 1.2);
}

/* And so does the first breath, if it is as deep and as slow. */
TEST(breathing_is_no_leak)
{
	expect_no_alarm(wave, 0.48, DAY, 0);
	expect_no_alarm(wave, 0.9, DAY, 1);
	expect_no_alarm(saw, 0.9, DAY, 1);
}

static const GroupRules rules = { .restart_at_ppm = 700000, .gate.stuck_after = 60 * USEC_PER_SEC };

typedef struct Supervision {
	unsigned n_trims, n_restarts;
	double restarted_at[64], peak;
} Supervision;

/* The curve begins again with each restart. */
static Supervision supervise(Curve curve, double duration)
{
	Restarts restarts = { 0 };
	Supervision seen = { 0 };
	unsigned started = 0;

	for (unsigned second = 0; second < duration; second++) {
		double share = curve.base + between(&curve.random, 0, curve.noise) +
			       curve.swing * curve.shape((second - started) / curve.span);
		ServiceUse use = { (uint64_t)(share * LIMIT), LIMIT, LIMIT / 100 * 95 };
		Remedy remedy = restarts_judge(&restarts, &rules, &use, usec_at(second));

		seen.peak = fmax(seen.peak, share);
		seen.n_trims += remedy == REMEDY_TRIM;
		if (remedy != REMEDY_RESTART)
			continue;
		require(seen.n_restarts < ELEMENTSOF(seen.restarted_at));
		seen.restarted_at[seen.n_restarts++] = started = second;
		restarts_count(&restarts, &rules, usec_at(second));
	}
	return seen;
}

TEST(a_leaker_is_asked_to_trim_and_then_restarted)
{
	Supervision seen = supervise((Curve){ leak, 0.2, 0.5, .span = HOUR }, 1.5 * HOUR);

	assert_int_equal(seen.n_restarts, 1);
	assert_in_range(seen.restarted_at[0], HOUR + 60, HOUR + 62);
	assert_int_equal(seen.n_trims, 60);
}

TEST(a_leaker_never_reaches_its_limit)
{
	for (uint64_t seed = 0, random = 1; seed < N_SEEDS; seed++) {
		Curve curve = { leak, 0.2, 0.8, .span = any_span(&random, 70, HOUR) };
		Supervision seen = supervise(curve, 20 * curve.span);

		assert_true(seen.n_restarts >= 20 && seen.peak < 0.99);
	}
}

TEST(one_that_comes_down_again_is_left_alone)
{
	Supervision seen = supervise((Curve){ saw, 0.2, 0.7, .span = 3 * MINUTE }, DAY);

	assert_true(seen.n_trims > 0 && seen.n_restarts == 0);
	assert_int_equal(supervise((Curve){ wave, 0.2, 0.7, .span = MINUTE }, DAY).n_restarts, 0);
}

TEST(restarts_that_do_not_help_become_rare)
{
	Supervision seen =
		supervise((Curve){ load, 0.1, 0.85, .span = 10, .noise = 0.005 }, 7 * DAY);
	const double *at = seen.restarted_at + seen.n_restarts;

	assert_in_range(seen.n_restarts, 10, 20);
	assert_int_equal(at[-1] - at[-2], DAY);
}

TEST(a_share_of_no_limit_is_never_passed)
{
	assert_int_equal(restart_at_bytes(&rules, 1000), 700);
	assert_int_equal(restart_at_bytes(&rules, BYTES_UNLIMITED), BYTES_UNLIMITED);
	assert_int_equal(restart_at_bytes(&(GroupRules){ .restart_at_bytes = GIB }, LIMIT), GIB);
	assert_int_equal(restart_at_bytes(&(GroupRules){ 0 }, LIMIT), BYTES_UNLIMITED);
}

RUN_TESTS(T(a_leak_is_told_of_in_good_time_and_so_is_its_end),
	  T(a_slow_leak_is_told_of_weeks_ahead), T(warming_up_is_no_leak),
	  T(filling_a_cache_evenly_is_no_leak_if_it_is_brief_or_small_or_over),
	  T(breathing_is_no_leak), T(a_leaker_is_asked_to_trim_and_then_restarted),
	  T(a_leaker_never_reaches_its_limit), T(one_that_comes_down_again_is_left_alone),
	  T(restarts_that_do_not_help_become_rare), T(a_share_of_no_limit_is_never_passed))

/*
 * The next run passes the largest of n earlier ones with a chance of 1 in n + 1, whatever their
 * distribution. From a hundred runs on, the largest is thus nearly the answer. With fewer, the part
 * of the tail that has not been seen is estimated from the part that has: the limit goes above the
 * largest peak by 12/n times that peak's distance from the median.
 *
 * For example, 20 runs with a median of 400M and a largest of 480M get 480 + 0.6 * 80 = 528M.
 */
#include "daemon/history/advice.h"

#include "base/units.h"

#define TAIL_RUNS 12
/* For what sampling misses; and a few equal runs do not prove that the next will be equal too. */
#define MARGIN_PERCENT 3
#define FIRST_RUN_MARGIN_PERCENT 25
#define MARGIN_MIN_BYTES (2 * MIB)

#define TREND_RUNS_MIN 5
#define TREND_RUNS_MAX 30
#define GROWTH_RUNS_AHEAD 10

#define MEDIUM_RUNS 10
#define HIGH_RUNS 50

static int compare_bytes(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

static uint64_t median(const Peak *peaks, size_t count)
{
	uint64_t sorted[ADVICE_RUNS_MAX];

	for (size_t i = 0; i < count; i++)
		sorted[i] = peaks[i].bytes;
	qsort(sorted, count, sizeof(*sorted), compare_bytes);
	return (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
}

/* The Mann-Kendall test at z = 2.4, which runs in a random order pass about once in 120 times. */
static bool tends_upward(const Peak *peaks, size_t count)
{
	int64_t n = (int64_t)count, score = 0;

	for (size_t newer = 0; newer < count; newer++)
		for (size_t older = newer + 1; older < count; older++)
			score += compare_bytes(&peaks[newer].bytes, &peaks[older].bytes);
	/* The variance of the score is n(n - 1)(2n + 5) / 18. */
	return score > 0 && score * score * 18 * 100 >= n * (n - 1) * (2 * n + 5) * 24 * 24;
}

static uint64_t growth(const Peak *peaks, size_t count)
{
	size_t half = count / 2, apart = count - half;
	uint64_t older, rise;

	if (count < TREND_RUNS_MIN || !tends_upward(peaks, count))
		return 0;
	older = median(peaks + apart, half);
	rise = sub_sat(median(peaks, half), older);
	return rise >= max_u64(older / 20, MIB) ? rise / apart : 0;
}

/* Up to a number that a person would write, by less than 2% or 1M. */
static uint64_t round_up(uint64_t bytes)
{
	uint64_t step = MIB;

	while (step <= bytes / 128)
		step *= 2;
	return add_sat(bytes, step - 1) / step * step;
}

static uint64_t margin(const Advice *a, size_t count)
{
	uint64_t least = mul_div(a->top_bytes, MARGIN_PERCENT * count + FIRST_RUN_MARGIN_PERCENT,
				 100 * count);
	/* One odd run among very few must not multiply the limit. */
	uint64_t tail =
		min_u64(mul_div(a->top_bytes - a->median_bytes, TAIL_RUNS, count), a->top_bytes);

	if (a->starved)
		least = a->top_bytes / 2;
	if (a->growth_bytes > 0)
		tail = mul_div(a->growth_bytes, GROWTH_RUNS_AHEAD, 1);
	return max_u64(max_u64(least, tail), MARGIN_MIN_BYTES);
}

Advice advise(const Peak *peaks, size_t count)
{
	Advice a = {
		.median_bytes = median(peaks, count),
		.growth_bytes = growth(peaks, min_u64(count, TREND_RUNS_MAX)),
		.confidence = "low",
	};
	uint64_t lived_bytes = 0;

	FOREACH_ARRAY(peak, peaks, count) {
		a.top_bytes = max_u64(a.top_bytes, peak->bytes);
		if (!peak->killed)
			lived_bytes = max_u64(lived_bytes, peak->bytes);
	}
	a.starved = lived_bytes < a.top_bytes;
	a.limit_bytes = round_up(add_sat(a.top_bytes, margin(&a, count)));
	if (!a.starved && a.growth_bytes == 0 && count >= MEDIUM_RUNS)
		a.confidence = count >= HIGH_RUNS ? "high" : "medium";
	return a;
}

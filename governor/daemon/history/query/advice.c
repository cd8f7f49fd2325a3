/*
 * The next run passes the largest of n earlier ones with a chance of 1 in n + 1, whatever their
 * distribution. From a hundred runs on, the largest is thus nearly the answer. With fewer, the part
 * of the tail that has not been seen is estimated from the part that has: the limit goes above the
 * largest peak by 15/n times that peak's distance from the smallest.
 *
 * For example, 20 runs with peaks from 400M to 480M get 480 + 0.75 * 80 = 540M.
 *
 * Only complete runs count towards n. One that was cut short shows that the job needs at least that
 * much, unless it was far above every good run: then it ran away, and shows nothing.
 */
#include "daemon/history/query/advice.h"

#include "base/units.h"

/* Of complete runs, and apart from those of the others, which so cannot push them out. */
#define LATEST_RUNS 150

#define TAIL_RUNS 15
/* A few equal runs do not prove that the next will be equal too. */
#define MARGIN_PERCENT 3
#define FIRST_RUN_MARGIN_PERCENT 25
/* A cgroup is read when it has grown by this much, so a short spike may have been that higher. */
#define UNSEEN_SHARE 16
#define UNSEEN_MIN_BYTES (4 * MIB)

#define TREND_RUNS_MIN 5
#define TREND_RUNS_MAX 30
#define GROWTH_RUNS_AHEAD 10

#define MEDIUM_RUNS 10
#define HIGH_RUNS 50

static bool is_complete(const Peak *peak)
{
	return peak->evidence <= EVIDENCE_ONGOING;
}

int peaks_add(Peaks *peaks, Peak peak)
{
	if (peak.evidence <= EVIDENCE_UNKNOWN)
		peaks->needed_bytes = max_u64(peaks->needed_bytes, peak.bytes);
	if (peak.bytes == 0 || peaks->n_complete == LATEST_RUNS ||
	    (!is_complete(&peak) && peaks->count - peaks->n_complete == LATEST_RUNS))
		return 0;
	/* Doubles whenever the count is a power of two. */
	if ((peaks->count & (peaks->count - 1)) == 0) {
		Peak *more =
			reallocarray(peaks->latest, max_u64(2 * peaks->count, 1), sizeof(Peak));

		if (!more)
			return -ENOMEM;
		peaks->latest = more;
	}
	peaks->latest[peaks->count++] = peak;
	peaks->n_complete += is_complete(&peak);
	return 0;
}

void peaks_clear(Peaks *peaks)
{
	free(peaks->latest);
}

static int compare_bytes(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

static uint64_t median(const Peak *peaks, size_t count)
{
	uint64_t sorted[LATEST_RUNS];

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

static uint64_t half_as_much_again(uint64_t bytes)
{
	return add_sat(bytes, bytes / 2);
}

/* Returns the least limit that the runs which were cut short call for. */
static uint64_t judge_cut_short(Advice *a, const Peaks *peaks)
{
	uint64_t least = 0;

	FOREACH_ARRAY(peak, peaks->latest, peaks->count) {
		if (peak->evidence == EVIDENCE_LEAKED || peak->bytes <= a->needed_bytes)
			continue;
		if (peak->bytes > half_as_much_again(a->needed_bytes)) {
			a->ran_away = true;
		} else if (peak->evidence == EVIDENCE_OOM_KILLED && !a->leaks) {
			a->starved = true;
			least = max_u64(least, half_as_much_again(peak->bytes));
		} else if (!a->leaks) {
			least = max_u64(least, peak->bytes + peak->bytes / 100 * MARGIN_PERCENT);
		}
	}
	return least;
}

static uint64_t margin(const Advice *a, const Peaks *peaks)
{
	uint64_t top = a->needed_bytes, n = max_u64(peaks->n_complete, 1), smallest = top;
	uint64_t least = mul_div(top, MARGIN_PERCENT * n + FIRST_RUN_MARGIN_PERCENT, 100 * n);
	uint64_t tail;

	FOREACH_ARRAY(peak, peaks->latest, peaks->count)
		if (is_complete(peak))
			smallest = min_u64(smallest, peak->bytes);
	/* One odd run among very few must not multiply the limit. */
	tail = min_u64(mul_div(top - smallest, TAIL_RUNS, n), top);
	/* No limit is enough for a leak. */
	if (a->growth_bytes > 0)
		tail = a->leaks ? 0 : mul_div(a->growth_bytes, GROWTH_RUNS_AHEAD, 1);
	return max_u64(max_u64(least, tail), max_u64(top / UNSEEN_SHARE, UNSEEN_MIN_BYTES));
}

/* Fills in what the runs show, whatever the limit is to be. */
static Advice describe(const Peaks *peaks)
{
	Advice a = { .needed_bytes = peaks->needed_bytes };
	Peak complete[LATEST_RUNS];
	size_t count = 0;

	FOREACH_ARRAY(peak, peaks->latest, peaks->count) {
		a.top_bytes = max_u64(a.top_bytes, peak->bytes);
		a.leaks |= peak->evidence == EVIDENCE_LEAKED;
		if (is_complete(peak))
			complete[count++] = *peak;
		if (peak->evidence == EVIDENCE_STOPPED && peaks->needed_bytes == 0)
			a.needed_bytes = max_u64(a.needed_bytes, peak->bytes);
	}
	if (count > 0) {
		a.median_bytes = median(complete, count);
		a.growth_bytes = growth(complete, min_u64(count, TREND_RUNS_MAX));
		a.leaks |= a.growth_bytes > 0 && complete[0].evidence == EVIDENCE_ONGOING;
	} else if (peaks->count > 0) {
		a.median_bytes = median(peaks->latest, peaks->count);
	}
	return a;
}

Advice advise(const Peaks *peaks, uint64_t room_bytes, bool sizes_its_heap)
{
	Advice a = describe(peaks);
	uint64_t bytes;

	if (a.needed_bytes == 0)
		return a;
	bytes = max_u64(add_sat(a.needed_bytes, margin(&a, peaks)), judge_cut_short(&a, peaks));
	/* The heap alone gets what the whole job needed, and the rest is for all else. */
	if (sizes_its_heap)
		bytes = add_sat(bytes, bytes / 3);
	/* Where the room has shrunk since a run needed more, the run has the last word. */
	room_bytes = max_u64(room_bytes, add_sat(a.needed_bytes, MIB - 1)) / MIB * MIB;
	a.limit_bytes = min_u64(round_up(bytes), room_bytes);
	if (sizes_its_heap)
		a.heap_bytes = a.limit_bytes / MIB * 3 / 4 * MIB;
	if (a.starved || a.leaks || a.growth_bytes > 0 || peaks->n_complete < MEDIUM_RUNS)
		a.confidence = "low";
	else
		a.confidence = peaks->n_complete >= HIGH_RUNS ? "high" : "medium";
	return a;
}

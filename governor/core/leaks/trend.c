/*
 * A service grows steadily if its floor has risen in four periods running, evenly, without slowing,
 * to where it has never been, and by more than it ever drops. What breathes has a level floor, or
 * comes back to an old one. What warms up or fills a cache slows down. A leak may take minutes or
 * weeks, so periods of every length are tried.
 *
 * A forecast reaches no further ahead than the growth behind it: the service has taken at least
 * half of the room that it had. Only growth that has outlasted the daily cycle is trusted further.
 */
#include "core/leaks/trend.h"

#include "base/macro.h"
#include "base/random.h"

#define LASTING_USEC (USEC_PER_SEC * 2 * 86400)
#define LASTING_REACH 8

void trend_begin(Trend *trend, usec_t period, uint64_t bytes, usec_t now)
{
	*trend = (Trend){ .period = period, .began_at = now, .bytes = bytes };
	FOREACH_ARRAY(floors, trend->scales, TREND_SCALES)
		floors->current = bytes;
}

usec_t trend_next_interval(usec_t period, uint64_t *random_state)
{
	return random_between(random_state, period / 8, period / 3);
}

static void floors_end_period(Floors *floors, uint64_t bytes)
{
	floors->highest = max_u64(floors->highest, floors->latest[0]);
	memmove(floors->latest, floors->latest + 1, TREND_RISES * sizeof(uint64_t));
	floors->latest[TREND_RISES] = floors->current;
	floors->current = bytes;
	floors->fall -= floors->fall / 8;
}

void trend_add(Trend *trend, uint64_t bytes, usec_t now)
{
	while (trend->n_periods < (now - trend->began_at) / trend->period) {
		trend->n_periods++;
		for (unsigned i = 0; i < TREND_SCALES && trend->n_periods % (1U << i) == 0; i++)
			floors_end_period(&trend->scales[i], bytes);
	}
	FOREACH_ARRAY(floors, trend->scales, TREND_SCALES) {
		floors->current = min_u64(floors->current, bytes);
		floors->fall = max_u64(floors->fall, sub_sat(trend->bytes, bytes));
	}
	trend->bytes = bytes;
}

/* The mean rise in a period, or 0 if the rises are not those of a leak. */
static uint64_t floors_steady_rise(const Floors *floors)
{
	const uint64_t *first = floors->latest, *last = first + TREND_RISES;
	const uint64_t *middle = first + TREND_RISES / 2;
	uint64_t rise = sub_sat(*last, *first) / TREND_RISES;

	for (const uint64_t *floor = first; floor < last; floor++)
		if (floor[1] <= floor[0] + rise / 2)
			return 0;
	if (*last - *middle < (*middle - *first) / 5 * 4)
		return 0;
	return *middle > floors->highest && *last - *first > floors->fall / 2 * 3 ? rise : 0;
}

bool trend_forecast(const Trend *trend, uint64_t room_bytes, usec_t now, Forecast *ret)
{
	for (unsigned i = TREND_SCALES; i-- > 0;) {
		const Floors *floors = &trend->scales[i];
		uint64_t n_periods = trend->n_periods >> i, rise = floors_steady_rise(floors);
		uint64_t last = floors->latest[TREND_RISES], due, floor, grown, room;
		usec_t period = trend->period << i, since_last, since_first;

		if (n_periods <= TREND_RISES || rise * TREND_RISES < TREND_MIN_BYTES)
			continue;
		/* A rising floor is at the start of its period. Has it kept the pace since? */
		since_last = now - trend->began_at - (n_periods - 1) * period;
		since_first = since_last + TREND_RISES * period;
		due = mul_div(rise, since_last, period);
		if (trend->bytes < last + due / 5 * 4)
			continue;

		/* Whatever it holds above the floor comes and goes. */
		floor = min_u64(trend->bytes, last + due);
		grown = floor - floors->latest[0];
		room = room_bytes + trend->bytes - floor;
		if (room > grown * (since_first >= LASTING_USEC ? LASTING_REACH : 1))
			continue;
		*ret = (Forecast){ grown, since_first, mul_div(room_bytes, period, rise) };
		return true;
	}
	return false;
}

/* Tells a leak from a service that warms up, breathes or fills a cache, by its sizes over time. */
#pragma once

#include <stdbool.h>

#include "base/units.h"

/* Each scale has periods twice as long as the one before: from 1 min, they reach 34 h. */
#define TREND_SCALES 12
#define TREND_RISES 4
/* Less growth than this is no leak. */
#define TREND_MIN_BYTES (16 * MIB)

/* A period's floor is the least that the service held in it. */
typedef struct Floors {
	uint64_t current;
	uint64_t latest[TREND_RISES + 1]; /* of whole periods, oldest first */
	uint64_t highest;                 /* of all before those */
	uint64_t fall;                    /* the deepest from one size to the next, which fades */
} Floors;

typedef struct Trend {
	usec_t period, began_at;
	uint64_t n_periods; /* that have ended, of the shortest scale */
	uint64_t bytes;
	Floors scales[TREND_SCALES];
} Trend;

typedef struct Forecast {
	uint64_t grown_bytes;
	usec_t grown_usec; /* in this long */
	usec_t full_usec;  /* how long the room lasts at that pace */
} Forecast;

void trend_begin(Trend *trend, usec_t period, uint64_t bytes, usec_t now);
/* The time to the next size. It is random, so that no service breathes in step with it. */
usec_t trend_next_interval(usec_t period, uint64_t *random_state);
void trend_add(Trend *trend, uint64_t bytes, usec_t now);
/* Whether it is growing steadily, and has done so for long enough to say when the room will end. */
bool trend_forecast(const Trend *trend, uint64_t room_bytes, usec_t now, Forecast *ret);

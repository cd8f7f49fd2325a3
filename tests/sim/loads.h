/* Seeded loads, for the tests and for the benchmark of wrong sizes. */
#pragma once

#include "tests/sim/crowd.h"

#define HOUR SECONDS(3600)

/* 24 jobs of 40M to 200M under 512M, in the seed's order. Each is like the model in all else. */
Crowd load_burst(const char *enforce, uint64_t seed, SimJob model);
/* Services of up to a third of the limit, at many rates, beside some that do nothing. */
Crowd load_services(const char *enforce, uint64_t seed);

typedef enum Net {
	NET_NONE,
	NET_SWAP,
	NET_REPEAT,
} Net;

/* Commands whose sizes are absent, stale, false or right, some of which grow late. */
Crowd load_wrong_sizes(uint64_t seed, Net net);
/* The same jobs with nothing to govern them. */
Crowd load_ungoverned(Crowd crowd);

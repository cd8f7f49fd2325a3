/* Families of loads. Every figure of a load comes from its seed. */
#pragma once

#include "tests/sim/load.h"

typedef struct Family {
	const char *name, *description;
	void (*make)(Load *load, uint64_t *dice, Task model);
	Task model;       /* what its tasks have in common */
	unsigned n_loads; /* how many are played unless someone says */
} Family;

/* Ends with a name of NULL. */
extern const Family families[];

const Family *family_find(const char *name);
Load family_load(const Family *family, uint64_t seed);

/* How to play recorded curves: a sample of the jobs, with sizes and times divided. */
typedef struct Scale {
	unsigned n_jobs, width;
	uint64_t limit_bytes; /* before it is divided */
	double size_divisor, time_divisor;
} Scale;

/* Each line has "name", "seconds" and "mib", a list of sizes at even times. -EBADMSG if not. */
int recorded_load(FILE *file, Scale scale, uint64_t seed, Load *ret);

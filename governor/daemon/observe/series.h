/* The catalogue of metrics, and how each is read from the model. */
#pragma once

#include <stdio.h>

#include "daemon/manager.h"
#include "daemon/observe/counters.h"

/* What a metric has one series, or one set of series, for. */
typedef enum Scope {
	SCOPE_DAEMON,
	SCOPE_POOL,
	SCOPE_LIMIT,
	SCOPE_GROUP,
} Scope;

typedef struct Metric Metric;

/* Where to write, and about what. Of pool, limit and group, the metric's scope says which is set.
 */
typedef struct Subject {
	FILE *out;
	const Metric *metric;
	Manager *manager;
	const Counters *counters;
	uint64_t n_omitted;
	const Pool *pool;
	const Limit *limit;
	const Group *group;
} Subject;

struct Metric {
	Scope scope;
	const char *name, *type, *help;
	void (*write)(const Subject *subject);
};

/* Ends with a NULL name. */
extern const Metric metric_catalogue[];

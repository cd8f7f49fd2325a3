/* The report's charts, as SVG. All have the same axis of time, so that they can be read together.
 */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/units.h"

typedef struct Chart {
	FILE *file;
	usec_t start, end; /* start < end */
} Chart;

/* Use against one limit, with a mark for each of the kills that it caused. */
void chart_limit(const Chart *chart, const json_t *limit, const json_t *kills);
/* A bar for each run, those of one name together. runs are in the order of their ends. */
int chart_runs(const Chart *chart, const json_t *runs);

/* When a run asked to start. */
usec_t run_asked_at(const json_t *run);

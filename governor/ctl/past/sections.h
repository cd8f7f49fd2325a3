/* The tables of a report, the same on a terminal and on a page. */
#pragma once

#include <jansson.h>

#include "ctl/table.h"

typedef struct ReportSection {
	const char *id, *title;
	Table table;
	size_t n_left_out;
} ReportSection;

/* Each has at most this many rows. The caller clears its table. */
ReportSection section_kills(const json_t *report, size_t rows_max);
ReportSection section_jobs(const json_t *report, size_t rows_max);
ReportSection section_limits(const json_t *report, size_t rows_max);
ReportSection section_waits(const json_t *report, size_t rows_max);

/* A new array of the jobs that someone would set a limit for, the most urgent first. */
json_t *report_rank_jobs(const json_t *report);
/* Whether it has been killed, or is about to be. */
bool job_is_urgent(const json_t *job);

/* Sentences about a report's entries, the same on a terminal and on a page. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/units.h"

typedef struct Sentence {
	char text[1024];
} Sentence;

bool job_has_finding(const json_t *job, const char *name);
/* "1 OOM-killed, near its limit", or "". */
Sentence job_notes(const json_t *job);
/* "41 runs of 5 jobs, from ... to ...; 2 OOM kills." */
Sentence report_summary(const json_t *report);
/* Empty unless the jobs that were held would have passed this limit. */
Sentence limit_estimate(const json_t *limit);
/* "memgov" or "the kernel". */
const char *kill_author(const json_t *kill);
Sentence kill_victim(const json_t *kill);
Sentence kill_limit(const json_t *kill);
Sentence kill_holders(const json_t *kill);

/* Exactly, since format_size() rounds down and this is a number to be copied. "" for none. */
Formatted format_advice(uint64_t bytes);

/* "the host" for the root. */
const char *limit_label(const char *cgroup);

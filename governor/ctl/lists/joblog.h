/*
 * --joblog: a line of JSON for each job that ends, and for --resume, the lines that have succeeded.
 * Every function says why it fails.
 */
#pragma once

#include "ctl/jobs/wrapped.h"

#define JOBLOG_VERSION 1

typedef struct Success {
	uint64_t hash; /* of its line */
	uint64_t count;
} Success;

typedef struct Joblog {
	const char *path; /* NULL if there is no log */
	int fd;
	Success *successes; /* sorted */
	size_t n_successes;
} Joblog;

/* Adds to the log if resume is set, and else starts it anew. Any other file is left as it is. */
int joblog_open(Joblog *log, bool resume);
void joblog_close(Joblog *log);

/* Whether the line succeeded earlier. One that did so twice is skipped twice. */
bool joblog_skips(Joblog *log, const char *line);
int joblog_add(Joblog *log, const char *line, const WrappedJob *job);

/*
 * The jobs of a list, from a line being read to its output being passed on. Only the next line is
 * ever in the daemon's queue, and the rest stay unread, so a list of any length costs the same.
 */
#pragma once

#include "ctl/lists/joblog.h"
#include "ctl/lists/lines.h"

#define RUNNING_MAX 480

typedef struct ListOptions {
	JobOptions job;
	char *const *pattern;
	uint64_t n_jobs; /* to run at a time, or 0 for as many as keep the CPUs busy */
	bool ungroup, keep_order;
} ListOptions;

/* Returns an exit status, or minus the signal that has stopped the list. */
int job_list_run(const ListOptions *options, Lines *lines, Joblog *log);

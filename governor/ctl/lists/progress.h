/* How a list of jobs is going: a line of progress on a terminal, and a summary at the end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/units.h"

typedef struct Progress {
	bool on_terminal, shown;
	usec_t show_at;
	uint64_t n_ended, n_failed;
	char failures[20][200]; /* the first ones */
	int status;             /* as xargs would exit */
} Progress;

/* Counts a job, given its wait() status. Returns false if no more should start. */
bool progress_add(Progress *progress, const char *line, int status);
/* Redraws the progress if that is due. reason is why the next job waits, or "". */
void progress_show(Progress *progress, size_t n_running, const char *reason);
/* Before anything else is written to the terminal. */
void progress_hide(Progress *progress);
void progress_summarize(Progress *progress, bool cut_short);

/* Rows for the jobs that the core knows: commands, builds, permits, and cgroups that take part. */
#pragma once

#include "daemon/history/collect/unit-runs.h"

typedef struct JobRuns {
	HistoryStore *store;
	UnitRuns *units;
	Map notes; /* by the job's address: the Notes of those that have any */
	Map sums;
	Map rows_by_group; /* how many since counted_since */
	usec_t counted_since;
} JobRuns;

void job_runs_event(JobRuns *jobs, const Event *event);
void job_runs_note_kill(JobRuns *jobs, const Job *job, bool by_memgov);
/* Writes the sums that are complete, and with early also those of permits that are not. */
void job_runs_flush(JobRuns *jobs, bool early);
void job_runs_stop(JobRuns *jobs);

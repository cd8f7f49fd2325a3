/* Rows for the jobs that the core knows: commands, builds, permits, and cgroups that take part. */
#pragma once

#include "daemon/history/units.h"

typedef struct Jobs {
	Store *store;
	Units *units;
	Map notes; /* by the job's address: the Notes of those that have any */
	Map sums;
	Map rows_by_group; /* how many since counted_since */
	usec_t counted_since;
} Jobs;

void jobs_event(Jobs *jobs, const Event *event);
void jobs_note_kill(Jobs *jobs, const Job *job, bool by_memgov);
/* Writes the sums that are complete, and with early also those of permits that are not. */
void jobs_flush(Jobs *jobs, bool early);
void jobs_stop(Jobs *jobs);

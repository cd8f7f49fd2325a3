/* The totals behind a report, from one walk over the levels and one over the runs. */
#pragma once

#include "base/map.h"
#include "daemon/history/query/advice.h"
#include "daemon/history/query/overlap.h"
#include "daemon/history/store/database.h"

/* In each, `id` is that of a row of `jobs` or of `paths`. */

typedef struct JobTally {
	uint64_t id;
	uint64_t n_runs, n_failed, n_oom_killed;
	uint64_t peak_bytes;
	usec_t waited, paused;
	uint64_t cgroup, limit_bytes, stated_bytes; /* of the latest run */
	uint64_t room_bytes;                        /* its smallest shared limit then, or 0 */
	bool ended_by_memgov;
	Peaks peaks;
} JobTally;

typedef struct GroupTally {
	uint64_t id;
	uint64_t n_runs, n_held;
	usec_t waited, longest_wait, paused;
} GroupTally;

typedef struct LimitTally {
	uint64_t id;
	uint64_t limit_bytes; /* the latest */
	uint64_t peak_bytes;
	usec_t full;
	bool has_runs;
	Overlap overlap;
} LimitTally;

typedef struct Tally {
	size_t entries_max; /* in each table. Those seen most recently are kept. */
	bool as_one_job;    /* for the instances of a template */
	Map jobs, groups, limits;
	uint64_t n_runs, n_overlapped, first_job;
	usec_t first, last; /* the span of what was found; first is 0 if nothing was */
	bool truncated;
} Tally;

/* Takes the parameters of filter.h. */
int tally_fill(Tally *tally, Database *db, const json_t *parameters);
void tally_clear(Tally *tally);

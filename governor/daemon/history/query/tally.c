/* This runs for each of a million rows, so it works on numbers, and names are looked up later. */
#include "daemon/history/query/tally.h"

#include "daemon/history/query/filter.h"

/* Less is the cost of asking, and no wait. */
#define HELD_USEC (100 * USEC_PER_MSEC)
#define LASTING_USEC (3600 * USEC_PER_SEC)

enum {
	RUN_TIME,
	RUN_JOB,
	RUN_GROUP,
	RUN_RESULT,
	RUN_PEAK,
	RUN_STATED,
	RUN_LIMIT,
	RUN_WAITED,
	RUN_PAUSED,
	RUN_RAN,
	RUN_COUNT,
	RUN_UNDER,
	RUN_UNDER_BYTES,
	RUN_CGROUP,
	RUN_OOM_KILLS,
	RUN_BY_MEMGOV,
	RUN_LEAKED,
	RUN_ONGOING,
};

/* CASE, because SQLite may reorder the terms of an AND. */
#define SCAN_RUNS(table, ongoing, condition)                                                       \
	"SELECT 1 FROM " table " WHERE " SQL_IN_PERIOD " AND CASE WHEN " condition                 \
	" THEN visit(time, job, grp, result, peak_bytes, stated_bytes, limit_bytes, waited_usec,"  \
	" paused_usec, ran_usec, count, under, under_bytes, cgroup, oom_kills,"                    \
	" by_memgov, leaked, " ongoing ") END"

static const char scan_runs[] =
	SCAN_RUNS("runs", "ongoing", SQL_RUN_IS_WANTED) " ORDER BY time DESC";
/* A service that has run for an hour says something about its size before its day is over. */
static const char scan_running[] =
	SCAN_RUNS("running", "1", "ran_usec >= 3600000000 AND " SQL_RUN_IS_WANTED);

static const char scan_levels[] =
	"SELECT 1 FROM levels WHERE " SQL_IN_PERIOD
	" AND visit(time, cgroup, limit_bytes, peak_bytes, full_usec) ORDER BY time DESC";

/* *ret is NULL if the table is full. Each kind of entry starts with its id. */
static int ensure_entry(Tally *tally, Map *map, uint64_t id, size_t size, void **ret)
{
	uint64_t *entry;

	*ret = map_get(map, id);
	if (*ret)
		return 0;
	if (map->count == tally->entries_max) {
		tally->truncated = true;
		return 0;
	}
	entry = calloc(1, size);
	if (!entry || map_put(map, id, entry) < 0) {
		free(entry);
		return -ENOMEM;
	}
	*entry = id;
	*ret = entry;
	return 0;
}

static void widen_span(Tally *tally, usec_t start, usec_t end)
{
	if (tally->first == 0 || start < tally->first)
		tally->first = start;
	tally->last = max_u64(tally->last, end);
}

static int visit_level(sqlite3_value **columns, void *userdata)
{
	Tally *tally = userdata;
	LimitTally *limit;
	int r = ensure_entry(tally, &tally->limits, value_u64(columns[1]), sizeof(*limit),
			     (void **)&limit);

	if (r < 0 || !limit)
		return r;
	widen_span(tally, value_u64(columns[0]), value_u64(columns[0]));
	if (limit->limit_bytes == 0)
		limit->limit_bytes = value_u64(columns[2]);
	limit->peak_bytes = max_u64(limit->peak_bytes, value_u64(columns[3]));
	limit->full += value_u64(columns[4]);
	return 0;
}

static Evidence evidence_of(sqlite3_value **columns, const char *result)
{
	bool had_kill = streq(result, "oom-killed") || value_u64(columns[RUN_OOM_KILLS]) > 0;

	if (streq(result, "success") && !had_kill)
		return EVIDENCE_COMPLETE;
	if (value_u64(columns[RUN_LEAKED]))
		return EVIDENCE_LEAKED;
	if (had_kill)
		return EVIDENCE_OOM_KILLED;
	if (value_u64(columns[RUN_ONGOING]))
		return EVIDENCE_ONGOING;
	if (streq(result, "unknown"))
		return EVIDENCE_UNKNOWN;
	return value_u64(columns[RUN_RAN]) >= LASTING_USEC ? EVIDENCE_STOPPED : EVIDENCE_FAILED;
}

/* A run whose memory is in another row too names its shared limit, but not the size of that. */
static uint64_t room_of(const Tally *tally, sqlite3_value **columns)
{
	const LimitTally *shared = map_get(&tally->limits, value_u64(columns[RUN_UNDER]));
	uint64_t bytes = value_u64(columns[RUN_UNDER_BYTES]);

	return bytes == 0 && shared ? shared->limit_bytes : bytes;
}

static int count_job(Tally *tally, sqlite3_value **columns, usec_t waited, usec_t paused)
{
	const char *result = (const char *)sqlite3_value_text(columns[RUN_RESULT]) ?: "";
	Peak peak = { value_u64(columns[RUN_PEAK]), evidence_of(columns, result) };
	JobTally *job;
	uint64_t id = value_u64(columns[RUN_JOB]);
	int r;

	if (tally->jobs.count == 0)
		tally->first_job = id;
	r = ensure_entry(tally, &tally->jobs, tally->as_one_job ? tally->first_job : id,
			 sizeof(*job), (void **)&job);
	if (r < 0 || !job)
		return r;
	if (job->n_runs++ == 0) {
		job->cgroup = value_u64(columns[RUN_CGROUP]);
		job->limit_bytes = value_u64(columns[RUN_LIMIT]);
		job->stated_bytes = value_u64(columns[RUN_STATED]);
		job->room_bytes = room_of(tally, columns);
	}
	job->n_failed += streq(result, "failed") || streq(result, "killed");
	job->n_oom_killed += streq(result, "oom-killed");
	job->ended_by_memgov |= value_u64(columns[RUN_BY_MEMGOV]) > 0;
	job->peak_bytes = max_u64(job->peak_bytes, peak.bytes);
	job->waited += waited;
	job->paused += paused;
	return peaks_add(&job->peaks, peak);
}

static int count_group(Tally *tally, sqlite3_value **columns, usec_t waited, usec_t paused)
{
	GroupTally *group;
	int r = ensure_entry(tally, &tally->groups, value_u64(columns[RUN_GROUP]), sizeof(*group),
			     (void **)&group);

	if (r < 0 || !group)
		return r;
	group->n_runs++;
	group->n_held += waited + paused >= HELD_USEC;
	group->waited += waited;
	group->longest_wait = max_u64(group->longest_wait, waited);
	group->paused += paused;
	return 0;
}

static int count_limits(Tally *tally, sqlite3_value **columns, const UnheldRun *run)
{
	LimitTally *own = map_get(&tally->limits, value_u64(columns[RUN_CGROUP]));
	LimitTally *shared;
	int r;

	if (own)
		own->has_runs = true;
	if (run->limit_bytes == 0)
		return 0;
	r = ensure_entry(tally, &tally->limits, value_u64(columns[RUN_UNDER]), sizeof(*shared),
			 (void **)&shared);
	if (r < 0 || !shared)
		return r;
	shared->has_runs = true;
	if (shared->limit_bytes == 0)
		shared->limit_bytes = run->limit_bytes;
	if (tally->n_overlapped == OVERLAP_RUNS_MAX)
		return 0;
	tally->n_overlapped++;
	return overlap_add(&shared->overlap, run);
}

static int visit_run(sqlite3_value **columns, void *userdata)
{
	usec_t waited = value_u64(columns[RUN_WAITED]), paused = value_u64(columns[RUN_PAUSED]);
	usec_t ended = value_u64(columns[RUN_TIME]), ran = value_u64(columns[RUN_RAN]);
	uint64_t count = value_u64(columns[RUN_COUNT]); /* 0: it gave up waiting */
	/* The waits of a build's steps lie within the time that the build ran. */
	usec_t before = count > 1 ? 0 : waited;
	UnheldRun run = {
		.start = sub_sat(ended, ran + before),
		.duration = sub_sat(ran, paused),
		.peak_bytes = value_u64(columns[RUN_PEAK]),
		.limit_bytes = value_u64(columns[RUN_UNDER_BYTES]),
		.held = waited + paused >= HELD_USEC,
	};
	Tally *tally = userdata;
	int r = count > 0 ? count_job(tally, columns, waited, paused) : 0;

	tally->n_runs += count > 0;
	widen_span(tally, run.start, ended);
	if (r >= 0)
		r = count_group(tally, columns, waited, paused);
	return r < 0 ? r : count_limits(tally, columns, &run);
}

int tally_fill(Tally *tally, Database *db, const json_t *parameters)
{
	int r = database_scan(db, scan_levels, parameters, visit_level, tally);

	if (r >= 0)
		r = database_scan(db, scan_running, parameters, visit_run, tally);
	return r < 0 ? r : database_scan(db, scan_runs, parameters, visit_run, tally);
}

void tally_clear(Tally *tally)
{
	MAP_FOREACH(JobTally, job, &tally->jobs) {
		peaks_clear(&job->peaks);
		free(job);
	}
	MAP_FOREACH(GroupTally, group, &tally->groups)
		free(group);
	MAP_FOREACH(LimitTally, limit, &tally->limits) {
		overlap_clear(&limit->overlap);
		free(limit);
	}
	map_clear(&tally->jobs);
	map_clear(&tally->groups);
	map_clear(&tally->limits);
}

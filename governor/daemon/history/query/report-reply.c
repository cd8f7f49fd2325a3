/* Puts names to the tally, judges each job, and prints the lists with what matters most first. */
#include "daemon/history/query/report-reply.h"

#include "daemon/history/query/filter.h"
#include "daemon/history/query/reads.h"
#include "daemon/history/query/tally.h"

#define NEAR_PERCENT 90
/* A limit or a size is too high at twice the advice, if that wastes this much. */
#define WASTE_MIN_BYTES (32 * MIB)
#define SERIES_MAX 12
#define SERIES_POINTS_MAX 480

typedef struct ReportReply {
	Database *db;
	json_t *parameters;
	Tally tally;
	ArrayPrinter printer;
} ReportReply;

typedef struct Series {
	json_t *points;
	usec_t step, bucket_end;
	uint64_t peak_bytes; /* of the latest point */
} Series;

static json_t *count_or_null(uint64_t value)
{
	return value > 0 ? json_integer(json_count(value)) : json_null();
}

static int take_row(sqlite3_stmt *row, void *userdata)
{
	*(json_t **)userdata = row_to_json(row);
	return *(json_t **)userdata ? 1 : -ENOMEM;
}

/* The row of names that sql selects. *ret stays NULL if there is none. */
static int find_names(ReportReply *report, const char *sql, uint64_t id, json_t **ret)
{
	int r = field_set_u64(report->parameters, "id", id);

	return r < 0 ? r : database_each(report->db, sql, report->parameters, take_row, ret);
}

/* Takes over figures. */
static int print_entry(ReportReply *report, json_t *names, json_t *figures)
{
	if (json_object_update_new(names, figures) < 0)
		return -ENOMEM;
	return array_print(&report->printer, json_incref(names));
}

/* Takes over figures. */
static int print_cgroup(ReportReply *report, uint64_t id, json_t *figures)
{
	_cleanup_json_ json_t *owned = figures, *names = NULL;
	int r = find_names(report,
			   "SELECT path AS cgroup, ifnull(name, path) AS cgroup_name FROM paths"
			   " WHERE id = :id",
			   id, &names);

	return r < 0 || !names ? r : print_entry(report, names, TAKE_PTR(owned));
}

static bool is_too_high(uint64_t bytes, const Advice *advice)
{
	return advice->limit_bytes > 0 && !advice->starved && bytes / 2 >= advice->limit_bytes &&
	       bytes - advice->limit_bytes >= WASTE_MIN_BYTES;
}

static json_t *describe_findings(const JobTally *job, const Advice *advice)
{
	const struct {
		const char *name;
		bool found;
	} findings[] = {
		{ "oom-killed", job->n_oom_killed > 0 },
		{ "runaway",
		  advice->ran_away || (job->ended_by_memgov && advice->limit_bytes == 0) },
		{ "leaking", advice->leaks },
		{ "near-limit",
		  job->limit_bytes > 0 &&
			  advice->top_bytes >= job->limit_bytes / 100 * NEAR_PERCENT },
		{ "growing", advice->growth_bytes > 0 && !advice->leaks },
		{ "limit-too-high", is_too_high(job->limit_bytes, advice) },
		{ "size-too-high", is_too_high(job->stated_bytes, advice) },
	};
	_cleanup_json_ json_t *names = json_array();

	FOREACH_ARRAY(finding, findings, ELEMENTSOF(findings))
		if (finding->found && json_array_append_new(names, json_string(finding->name)) < 0)
			return NULL;
	return TAKE_PTR(names);
}

static const char select_job[] =
	"SELECT ifnull(:template, name) AS name, kind, nullif(unit, '') AS unit, runtime,"
	" nullif(uid, -1) AS uid, " SQL_PATH_OF(":cgroup") " AS cgroup FROM jobs WHERE id = :id";

static json_t *describe_job(const JobTally *job, const Advice *advice)
{
	return json_pack(
		"{s:I s:I s:I s:I s:I s:o s:o s:o s:s? s:o s:o s:I s:I s:I s:o}", "runs",
		json_count(job->n_runs), "failed", json_count(job->n_failed), "oom_killed",
		json_count(job->n_oom_killed), "median_bytes", json_count(advice->median_bytes),
		"peak_bytes", json_count(job->peak_bytes), "needed_bytes",
		count_or_null(advice->needed_bytes), "advised_bytes",
		count_or_null(advice->limit_bytes), "heap_bytes", count_or_null(advice->heap_bytes),
		"confidence", advice->confidence, "limit_bytes", count_or_null(job->limit_bytes),
		"stated_bytes", count_or_null(job->stated_bytes), "growth_bytes",
		json_count(advice->growth_bytes), "waited_usec", json_count(job->waited),
		"paused_usec", json_count(job->paused), "findings", describe_findings(job, advice));
}

static int print_job(ReportReply *report, void *entry)
{
	const JobTally *job = entry;
	uint64_t host_bytes = field_u64(report->parameters, "host_bytes");
	_cleanup_json_ json_t *names = NULL;
	Advice advice;
	int r = field_set_u64(report->parameters, "cgroup", job->cgroup);

	if (r >= 0)
		r = find_names(report, select_job, job->id, &names);
	if (r < 0 || !names)
		return r;
	advice = advise(&job->peaks, min_u64(job->room_bytes ?: host_bytes, host_bytes),
			json_is_string(json_object_get(names, "runtime")));
	return print_entry(report, names, describe_job(job, &advice));
}

static int print_group(ReportReply *report, void *entry)
{
	const GroupTally *group = entry;

	return print_cgroup(report, group->id,
			    json_pack("{s:I s:I s:I s:I s:I}", "runs", json_count(group->n_runs),
				      "held", json_count(group->n_held), "waited_usec",
				      json_count(group->waited), "longest_wait_usec",
				      json_count(group->longest_wait), "paused_usec",
				      json_count(group->paused)));
}

/* Levels that fall in one step of time become one point, which keeps the highest of them. */
static int visit_point(sqlite3_value **columns, void *userdata)
{
	Series *series = userdata;
	usec_t time = value_u64(columns[0]);
	uint64_t peak = value_u64(columns[1]);
	json_t *point;

	if (time < series->bucket_end) {
		peak = max_u64(peak, series->peak_bytes);
		json_array_remove(series->points, json_array_size(series->points) - 1);
	} else {
		series->bucket_end = time + series->step;
	}
	series->peak_bytes = peak;
	point = json_pack("{s:I s:I s:I s:I}", "time_usec", json_count(time), "peak_bytes",
			  json_count(peak), "usage_bytes", json_count(value_u64(columns[2])),
			  "limit_bytes", json_count(value_u64(columns[3])));
	return json_array_append_new(series->points, point) < 0 ? -ENOMEM : 0;
}

static int add_series(ReportReply *report, const LimitTally *limit, json_t *figures)
{
	Series series = { .points = json_array(),
			  .step = (report->tally.last - report->tally.first) / SERIES_POINTS_MAX };

	if (json_object_set_new(figures, "series", series.points) < 0 ||
	    field_set_u64(report->parameters, "id", limit->id) < 0)
		return -ENOMEM;
	return database_scan(report->db,
			     "SELECT 1 FROM levels WHERE " SQL_IN_PERIOD " AND CASE cgroup WHEN :id"
			     " THEN visit(time, peak_bytes, usage_bytes, limit_bytes) END"
			     " ORDER BY time",
			     report->parameters, visit_point, &series);
}

static bool flag(const ReportReply *report, const char *name)
{
	return json_is_true(json_object_get(report->parameters, name));
}

static int print_limit(ReportReply *report, void *entry)
{
	bool narrowed = !flag(report, "all") || json_object_get(report->parameters, "subject");
	_cleanup_json_ json_t *figures = NULL;
	LimitTally *limit = entry;
	Overruns estimate;
	int r = 0;

	if (narrowed && !limit->has_runs)
		return 0;
	estimate = overlap_estimate(&limit->overlap);
	figures = json_pack("{s:I s:I s:I s:I s:I s:I}", "limit_bytes",
			    json_count(limit->limit_bytes), "peak_bytes",
			    json_count(limit->peak_bytes), "full_usec", json_count(limit->full),
			    "held", json_count(limit->overlap.n_held), "estimated_overruns",
			    json_count(estimate.n_overruns), "estimated_peak_bytes",
			    json_count(estimate.peak_bytes));
	if (flag(report, "series") && report->printer.count < SERIES_MAX)
		r = add_series(report, limit, figures);
	return r < 0 ? r : print_cgroup(report, limit->id, TAKE_PTR(figures));
}

static int descending(uint64_t left, uint64_t right)
{
	return (left < right) - (left > right);
}

static int compare_jobs(const void *a, const void *b)
{
	const JobTally *left = *(JobTally *const *)a, *right = *(JobTally *const *)b;

	return descending(left->peak_bytes, right->peak_bytes) ?: descending(right->id, left->id);
}

static int compare_groups(const void *a, const void *b)
{
	const GroupTally *left = *(GroupTally *const *)a, *right = *(GroupTally *const *)b;

	return descending(left->waited + left->paused, right->waited + right->paused)
		       ?: descending(right->id, left->id);
}

static int compare_limits(const void *a, const void *b)
{
	const LimitTally *left = *(LimitTally *const *)a, *right = *(LimitTally *const *)b;

	if (left->overlap.n_held != right->overlap.n_held)
		return descending(left->overlap.n_held, right->overlap.n_held);
	if (left->full != right->full)
		return descending(left->full, right->full);
	return descending(left->peak_bytes, right->peak_bytes) ?: descending(right->id, left->id);
}

static int print_list(ReportReply *report, const char *name, const Map *map,
		      int (*compare)(const void *, const void *),
		      int (*print)(ReportReply *, void *))
{
	_cleanup_free_ void **entries = calloc(map->count + 1, sizeof(void *));
	size_t count = 0;
	int r = 0;

	if (!entries)
		return -ENOMEM;
	MAP_FOREACH(void, entry, map)
		entries[count++] = entry;
	qsort(entries, count, sizeof(void *), compare);
	report->printer.count = 0;
	fprintf(report->printer.file, "\"%s\":[", name);
	for (size_t i = 0; r >= 0 && i < count; i++)
		r = print(report, entries[i]);
	fputs("],", report->printer.file);
	return r;
}

static int print_report(ReportReply *report)
{
	const Tally *tally = &report->tally;
	FILE *reply = report->printer.file;
	int r;

	fprintf(reply, "{\"since_usec\":%ju,\"until_usec\":%ju,\"runs\":%ju,\"truncated\":%s,",
		(uintmax_t)max_u64(tally->first, field_u64(report->parameters, "since")),
		(uintmax_t)tally->last, (uintmax_t)tally->n_runs,
		tally->truncated ? "true" : "false");
	r = print_list(report, "jobs", &tally->jobs, compare_jobs, print_job);
	if (r >= 0)
		r = print_list(report, "groups", &tally->groups, compare_groups, print_group);
	if (r >= 0)
		r = print_list(report, "limits", &tally->limits, compare_limits, print_limit);
	if (r >= 0)
		r = print_kills(report->db, report->parameters, reply);
	fputc('}', reply);
	return r;
}

int read_report(Database *db, json_t *parameters, FILE *reply)
{
	ReportReply report = {
		.db = db,
		.parameters = parameters,
		.tally.entries_max = field_u64(parameters, "count"),
		.tally.as_one_job = json_object_get(parameters, "template") != NULL,
		.printer.file = reply,
	};
	int r = tally_fill(&report.tally, db, parameters);

	if (r >= 0)
		r = print_report(&report);
	tally_clear(&report.tally);
	return r;
}

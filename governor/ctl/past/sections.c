/* What needs acting on comes first, so that it is never among the rows left out. */
#include "ctl/past/sections.h"

#include "ctl/admin.h"
#include "ctl/past/timestamp.h"
#include "ctl/past/wording.h"

#define SECTION(name, text, columns)                                                               \
	((ReportSection){ .id = (name),                                                            \
			  .title = (text),                                                         \
			  .table.headings = (columns),                                             \
			  .table.n_columns = ELEMENTSOF(columns) })

typedef enum Urgency {
	URGENCY_KILLED,
	URGENCY_AT_RISK,
	URGENCY_NOTED,
	URGENCY_NONE,
	URGENCY_ONE_OFF,
} Urgency;

/* systemd makes these names up for one run. memgovd's limit is the package's business. */
static bool is_one_off(const json_t *job)
{
	const char *name = reply_string(job, "name");

	return streq(reply_string(job, "kind"), "unit") &&
	       (startswith(name, "run-") || startswith(name, "session-") || streq(name, "memgovd"));
}

static Urgency urgency_of(const json_t *job)
{
	if (is_one_off(job))
		return URGENCY_ONE_OFF;
	if (job_has_finding(job, "oom-killed") || job_has_finding(job, "runaway"))
		return URGENCY_KILLED;
	if (job_has_finding(job, "near-limit") || job_has_finding(job, "leaking") ||
	    job_has_finding(job, "growing"))
		return URGENCY_AT_RISK;
	return *job_notes(job).text ? URGENCY_NOTED : URGENCY_NONE;
}

bool job_is_urgent(const json_t *job)
{
	return urgency_of(job) <= URGENCY_AT_RISK;
}

json_t *report_rank_jobs(const json_t *report)
{
	json_t *ranked = json_array();

	for (Urgency urgency = 0; urgency <= URGENCY_ONE_OFF; urgency++) {
		/* Whoever gets nothing else has asked for those by name. */
		if (urgency == URGENCY_ONE_OFF && json_array_size(ranked) > 0)
			break;
		REPLY_FOREACH(job, json_object_get(report, "jobs"))
			if (urgency_of(job) == urgency)
				json_array_append(ranked, (json_t *)job);
	}
	return ranked;
}

/* Counts the row as left out if there is no room for it. */
static bool has_room(ReportSection *s, size_t rows_max)
{
	bool room = s->table.n_cells / s->table.n_columns < rows_max;

	s->n_left_out += !room;
	return room;
}

ReportSection section_kills(const json_t *report, size_t rows_max)
{
	static const char *const headings[] = { "OOM KILL", "BY",           "VICTIM", ">SIZE",
						">GROWTH",  "AT THE LIMIT", "SPARED", "HELD BY" };
	ReportSection s = SECTION("kills", "OOM kills", headings);

	REPLY_FOREACH(kill, json_object_get(report, "kills")) {
		uint64_t rate = reply_u64(kill, "growth_bytes_per_second");

		if (!has_room(&s, rows_max))
			continue;
		table_add(&s.table, "%s",
			  format_time(reply_u64(kill, "time_usec"), TIME_FULL).text);
		table_add(&s.table, "%s", reply_string(kill, "by"));
		table_add(&s.table, "%s", kill_victim(kill).text);
		table_add_size(&s.table, reply_u64(kill, "usage_bytes"));
		if (rate > 0)
			table_add(&s.table, "%s/s", format_size(rate).text);
		else
			table_add_size(&s.table, 0);
		table_add(&s.table, "%s", kill_limit(kill).text);
		table_add(&s.table, "%s", reply_string(kill, "spared"));
		table_add(&s.table, "%s", kill_holders(kill).text);
	}
	return s;
}

ReportSection section_jobs(const json_t *report, size_t rows_max)
{
	static const char *const headings[] = { "JOB",      "KIND",       ">RUNS",
						">MEDIAN",  ">PEAK",      ">LIMIT",
						">ADVISED", "CONFIDENCE", "NOTES" };
	ReportSection s = SECTION("advice", "Limits to set", headings);
	_cleanup_json_ json_t *jobs = report_rank_jobs(report);

	s.n_left_out = json_array_size(json_object_get(report, "jobs")) - json_array_size(jobs);
	REPLY_FOREACH(job, jobs) {
		if (!has_room(&s, rows_max))
			continue;
		table_add(&s.table, "%s", reply_string(job, "name"));
		table_add(&s.table, "%s", reply_string(job, "kind"));
		table_add(&s.table, "%ju", reply_u64(job, "runs"));
		table_add_size(&s.table, reply_u64(job, "median_bytes"));
		table_add_size(&s.table, reply_u64(job, "peak_bytes"));
		table_add_size(&s.table, reply_u64(job, "limit_bytes"));
		table_add(&s.table, "%s", format_advice(reply_u64(job, "advised_bytes")).text);
		table_add(&s.table, "%s", reply_string(job, "confidence"));
		table_add(&s.table, "%s", job_notes(job).text);
	}
	return s;
}

ReportSection section_limits(const json_t *report, size_t rows_max)
{
	static const char *const headings[] = { "LIMIT", ">SIZE", ">PEAK", ">FULL FOR" };
	ReportSection s = SECTION("limits", "Limits", headings);

	REPLY_FOREACH(limit, json_object_get(report, "limits")) {
		if (!has_room(&s, rows_max))
			continue;
		table_add(&s.table, "%s", limit_label(reply_cgroup(limit)));
		table_add_size(&s.table, reply_u64(limit, "limit_bytes"));
		table_add_size(&s.table, reply_u64(limit, "peak_bytes"));
		table_add(&s.table, "%s", format_duration(reply_u64(limit, "full_usec")).text);
	}
	return s;
}

ReportSection section_waits(const json_t *report, size_t rows_max)
{
	static const char *const headings[] = { "GROUP",   ">RUNS",    ">HELD",
						">WAITED", ">LONGEST", ">PAUSED" };
	ReportSection s = SECTION("waits", "Waits", headings);

	REPLY_FOREACH(group, json_object_get(report, "groups")) {
		if (reply_u64(group, "held") == 0 || !has_room(&s, rows_max))
			continue;
		table_add(&s.table, "%s", reply_cgroup(group));
		table_add(&s.table, "%ju", reply_u64(group, "runs"));
		table_add(&s.table, "%ju", reply_u64(group, "held"));
		table_add_duration(&s.table, reply_u64(group, "waited_usec"));
		table_add_duration(&s.table, reply_u64(group, "longest_wait_usec"));
		table_add_duration(&s.table, reply_u64(group, "paused_usec"));
	}
	return s;
}

/* Lists of rows. */
#include "daemon/history/query/reads.h"

#include "daemon/history/query/filter.h"

#define KILLER "iif(by_memgov, 'memgov', 'kernel')"

// clang-format off
/* CROSS JOIN keeps `runs` the outer loop, in the order of its key. */
static const char select_runs[] =
	"SELECT name, kind, " SQL_PATH_OF("cgroup") " AS cgroup, " SQL_PATH_OF("grp") " AS 'group',"
	" nullif(unit, '') AS unit, nullif(uid, -1) AS uid, result, ongoing AS '?ongoing', count,"
	" time - ran_usec AS started_usec, time AS ended_usec, peak_bytes, reserved_bytes,"
	" nullif(stated_bytes, 0) AS stated_bytes, nullif(limit_bytes, 0) AS limit_bytes,"
	" iif(result = 'oom-killed' OR oom_kills > 0, " KILLER ", NULL) AS 'by',"
	" waited_usec, paused_usec, oom_kills, iif(pauses IS NULL, '[]', (SELECT json_group_array("
	"json_object('from_usec', json_extract(value, '$[0]'), 'until_usec', json_extract(value, '$[1]')))"
	" FROM json_each(pauses))) AS '{pauses'"
	" FROM runs CROSS JOIN jobs ON jobs.id = job"
	" WHERE " SQL_IN_PERIOD " AND " SQL_RUN_IS_WANTED " ORDER BY time DESC LIMIT :count";

static const char select_events[] =
	"SELECT time AS time_usec, kind, text, cgroup, cgroup_id, limit_state AS '{limit',"
	" observed AS '?observed' FROM events WHERE " SQL_IN_PERIOD
	" AND (:subject IS NULL OR cgroup IS NULL OR " SQL_PATH_IS_SUBJECT("cgroup")
	" OR instr(cgroup || '/', '/' || :subject || '.service/')"
	" OR " SQL_PATH_IS_WITHIN(":subject", "cgroup") ") ORDER BY time LIMIT :count";

/*
 * Who else held memory at the time is for operators to know. A caller in a container has no :uid,
 * and its numbers for processes are not the host's.
 */
static const char select_kills[] =
	"SELECT time AS time_usec, " KILLER " AS 'by', cgroup, name, job, process, pid,"
	" max(1, ifnull(json_array_length(pids), 0)) AS processes, nullif(bytes, 0) AS usage_bytes,"
	" nullif(growth_rate, 0) AS growth_bytes_per_second, limit_cgroup, limit_bytes,"
	" iif(:all, spared, NULL) AS spared, iif(:all, holders, '[]') AS '{holders' FROM kills"
	" WHERE " SQL_IN_PERIOD " AND " SQL_KILL_IS_WANTED
	" AND (:pid = 0 OR (:all OR :uid NOT NULL)"
	" AND (pid = :pid OR :pid IN (SELECT value FROM json_each(pids))))"
	" ORDER BY time DESC LIMIT 1000";

/* A group can be several users', so a size there is also theirs who have run a job of that name. */
static const char size_is_own[] =
	"SELECT " SQL_PATH_IS_WITHIN(":group", ":top") " OR EXISTS (SELECT 1 FROM jobs"
	" WHERE name = :name AND uid = :uid AND NOT :group GLOB '/user.slice/user-*')";
// clang-format on

int array_print(ArrayPrinter *printer, json_t *item)
{
	_cleanup_json_ json_t *owned = item;

	if (printer->count++ > 0)
		fputc(',', printer->file);
	return owned && json_dumpf(owned, printer->file, JSON_COMPACT) == 0 ? 0 : -ENOMEM;
}

static int print_row(sqlite3_stmt *row, void *userdata)
{
	return array_print(userdata, row_to_json(row));
}

static int print_rows(Database *db, const char *name, const char *sql, const json_t *parameters,
		      FILE *reply)
{
	int r;

	fprintf(reply, "\"%s\":[", name);
	r = database_each(db, sql, parameters, print_row, &(ArrayPrinter){ .file = reply });
	fputc(']', reply);
	return r;
}

static int print_reply(Database *db, const char *name, const char *sql, const json_t *parameters,
		       FILE *reply)
{
	int r;

	fputc('{', reply);
	r = print_rows(db, name, sql, parameters, reply);
	fputc('}', reply);
	return r;
}

int read_runs(Database *db, json_t *parameters, FILE *reply)
{
	return print_reply(db, "jobs", select_runs, parameters, reply);
}

int read_kills(Database *db, json_t *parameters, FILE *reply)
{
	return print_reply(db, "kills", select_kills, parameters, reply);
}

int read_events(Database *db, json_t *parameters, FILE *reply)
{
	return print_reply(db, "events", select_events, parameters, reply);
}

int print_kills(Database *db, const json_t *parameters, FILE *reply)
{
	return print_rows(db, "kills", select_kills, parameters, reply);
}

int read_own_sizes(Database *db, json_t *parameters, FILE *reply)
{
	const json_t *sizes = json_object_get(parameters, "sizes");
	ArrayPrinter printer = { .file = reply };
	int r = 0;

	fputs("{\"sizes\":[", reply);
	for (size_t i = 0; r >= 0 && i < json_array_size(sizes); i++) {
		json_t *size = json_array_get(sizes, i);
		uint64_t own = 0;

		if (json_object_update(parameters, size) < 0)
			return -ENOMEM;
		r = database_number(db, size_is_own, parameters, &own);
		if (own)
			r = array_print(&printer, json_incref(size));
	}
	fputs("]}", reply);
	return r;
}

/*
 * Every run passes through the table `running`. A service's progress is added up there, so that
 * its row is whole although the daemon was restarted, and is not lost when the machine goes down.
 */
#include "daemon/history/store/writes.h"

#define DAY_USEC (86400 * USEC_PER_SEC)
#define TAKEN_TIMES_MAX 100000
/* A prune for size takes this fraction of the largest table at a time. */
#define PRUNED_SHARE 16

#define RUN_NAMES                                                                                  \
	"job, grp, result, peak_bytes, stated_bytes, limit_bytes, waited_usec, paused_usec,"       \
	"ran_usec, count, under, under_bytes, cgroup, reserved_bytes, oom_kills, ongoing, pauses," \
	"by_memgov, leaked"
#define PATH_ID(field) "(SELECT id FROM paths WHERE path = " field ")"
/* Before 3.35, SQLite needs to be told which key may be taken. */
#define USE_AGAIN(key) " ON CONFLICT (" key ") DO UPDATE SET used = max(used, :time)"

static const char use_paths[] =
	"INSERT INTO paths (path, name, used) SELECT column1, column2, :time"
	" FROM (VALUES (:cgroup, nullif(:cgroup_name, :cgroup)), (:group, NULL), (:under, NULL))"
	" WHERE column1 NOT NULL" USE_AGAIN("path") ", name = ifnull(excluded.name, name)";

static const char use_job[] =
	"INSERT INTO jobs (name, kind, unit, uid, used)"
	" VALUES (:name, :kind, :unit, :uid, :time)" USE_AGAIN("name, kind, unit, uid");

// clang-format off
static const char add_progress[] =
	"INSERT INTO running (key, time, " RUN_NAMES ") VALUES (ifnull(:key, ''),"
	" :time, (SELECT id FROM jobs WHERE (name, kind, unit, uid) = (:name, :kind, :unit, :uid)),"
	PATH_ID(":group") ", :result, :peak_bytes, :stated_bytes, :limit_bytes, :waited_usec,"
	" :paused_usec, :ran_usec, :count, " PATH_ID(":under") ", :under_bytes, " PATH_ID(":cgroup")
	", :reserved_bytes, :oom_kills, 0, :pauses, :by_memgov, :leaked)"
	" ON CONFLICT (key) DO UPDATE SET time = :time, job = excluded.job,"
	" grp = excluded.grp, result = :result, peak_bytes = max(peak_bytes, :peak_bytes),"
	" stated_bytes = max(stated_bytes, :stated_bytes), limit_bytes = :limit_bytes,"
	" waited_usec = waited_usec + :waited_usec, paused_usec = paused_usec + :paused_usec,"
	" ran_usec = max(0, ran_usec + :time - time - :waited_usec), under = excluded.under,"
	" under_bytes = :under_bytes, reserved_bytes = max(reserved_bytes, :reserved_bytes),"
	" oom_kills = oom_kills + :oom_kills, by_memgov = by_memgov OR :by_memgov,"
	" leaked = :leaked,"
	" pauses = CASE WHEN :pauses IS NULL OR json_array_length(pauses) >= 32 THEN pauses"
	" ELSE ifnull(substr(pauses, 1, length(pauses) - 1) || ',' || substr(:pauses, 2), :pauses)"
	" END";
// clang-format on

/* Two rows of one microsecond are rare, and the second takes the next that is free. */
static int insert_at_free_time(Database *db, const char *sql, json_t *row)
{
	int r = database_run(db, sql, row);

	for (unsigned i = 0; r == -EEXIST && i < TAKEN_TIMES_MAX; i++) {
		r = field_set_u64(row, "time", field_u64(row, "time") + 1);
		if (r >= 0)
			r = database_run(db, sql, row);
	}
	return r;
}

int write_progress(Database *db, json_t *run)
{
	int r = database_run(db, use_paths, run);

	if (r >= 0)
		r = database_run(db, use_job, run);
	return r < 0 ? r : database_run(db, add_progress, run);
}

static int finish(Database *db, json_t *run)
{
	int r = insert_at_free_time(db,
				    "INSERT INTO runs (time, " RUN_NAMES
				    ") SELECT :time, " RUN_NAMES
				    " FROM running WHERE key = ifnull(:key, '')",
				    run);

	return r < 0 ? r
		     : database_run(db, "DELETE FROM running WHERE key = ifnull(:key, '')", run);
}

int write_run(Database *db, json_t *run)
{
	int r = write_progress(db, run);

	return r < 0 ? r : finish(db, run);
}

int write_hourly_progress(Database *db, json_t *run)
{
	uint64_t ran;
	int r = write_progress(db, run);

	if (r >= 0)
		r = database_number(db, "SELECT ran_usec FROM running WHERE key = :key", run, &ran);
	if (r < 0 || ran < DAY_USEC)
		return r;
	r = database_run(db, "UPDATE running SET ongoing = 1 WHERE key = :key", run);
	return r < 0 ? r : finish(db, run);
}

static int append_row(sqlite3_stmt *row, void *userdata)
{
	return json_array_append_new(userdata, row_to_json(row)) < 0 ? -ENOMEM : 0;
}

int write_orphans(Database *db, json_t *fields)
{
	_cleanup_json_ json_t *orphans = json_array();
	int r = database_each(db,
			      "SELECT key, time FROM running"
			      " WHERE key NOT IN (SELECT value FROM json_each(:keys))",
			      fields, append_row, orphans);

	for (size_t i = 0; r >= 0 && i < json_array_size(orphans); i++)
		r = finish(db, json_array_get(orphans, i));
	return r;
}

int write_job_runtime(Database *db, json_t *job)
{
	int r = database_run(db, use_job, job);

	if (r < 0)
		return r;
	return database_run(db,
			    "UPDATE jobs SET runtime = :runtime"
			    " WHERE (name, kind, unit, uid) = (:name, :kind, :unit, :uid)",
			    job);
}

int write_level(Database *db, json_t *level)
{
	int r = database_run(db, use_paths, level);

	if (r < 0)
		return r;
	return insert_at_free_time(db,
				   "INSERT INTO levels SELECT :time, id, :limit_bytes, :peak_bytes,"
				   " :full_usec, :usage_bytes FROM paths WHERE path = :cgroup",
				   level);
}

int write_kill(Database *db, json_t *kill)
{
	return insert_at_free_time(db,
				   "INSERT INTO kills VALUES (:time, :uid, :cgroup, :name, :job,"
				   " :process, :pid, :limit_cgroup, :limit_bytes, :holders,"
				   " :by_memgov, :pids, :bytes, :growth_rate, :spared)",
				   kill);
}

int write_event(Database *db, json_t *event)
{
	return insert_at_free_time(db,
				   "INSERT INTO events VALUES (:time, :kind, :text, :cgroup,"
				   " :cgroup_id, :observed, :limit)",
				   event);
}

#define TABLE(name, rows_max)                                                                      \
	{                                                                                          \
		"SELECT count(*) FROM " name,                                                      \
			"SELECT time FROM " name " ORDER BY time LIMIT 1 OFFSET :offset",          \
			"DELETE FROM " name " WHERE time <= :time", rows_max                       \
	}

/* The caps keep a gate that flaps from pushing jobs out, and from slowing the report. */
static const struct Table {
	const char *count, *time_at_offset, *remove;
	uint64_t rows_max;
} tables[] = {
	TABLE("runs", UINT64_MAX),
	TABLE("levels", 500000),
	TABLE("events", 200000),
	TABLE("kills", 100000),
};

/* A row may lie a little after the `used` of its names: see insert_at_free_time(). */
static const char *const remove_names[] = {
	"DELETE FROM jobs WHERE used < :time - 1000000 AND id NOT IN (SELECT job FROM running)",
	"DELETE FROM paths WHERE used < :time - 1000000 AND id NOT IN (SELECT cgroup FROM running"
	" UNION SELECT grp FROM running UNION SELECT ifnull(under, 0) FROM running)",
};

static int remove_until(Database *db, const json_t *fields)
{
	int r = 0;

	FOREACH_ARRAY(table, tables, ELEMENTSOF(tables))
		if (r >= 0)
			r = database_run(db, table->remove, fields);
	FOREACH_ARRAY(sql, remove_names, ELEMENTSOF(remove_names))
		if (r >= 0)
			r = database_run(db, *sql, fields);
	return r;
}

static int set_time_at_offset(Database *db, const struct Table *table, uint64_t offset,
			      json_t *fields)
{
	uint64_t time;
	int r = field_set_u64(fields, "offset", offset);

	if (r >= 0)
		r = database_number(db, table->time_at_offset, fields, &time);
	return r < 0 ? r : field_set_u64(fields, "time", time);
}

static int cap_table(Database *db, const struct Table *table, json_t *fields)
{
	uint64_t count = 0;
	int r = table->rows_max == UINT64_MAX ? 0 : database_number(db, table->count, NULL, &count);

	if (r < 0 || count <= table->rows_max)
		return r;
	r = set_time_at_offset(db, table, count - table->rows_max, fields);
	return r < 0 ? r : database_run(db, table->remove, fields);
}

/* Returns 0 if there was nothing left to remove. */
static int remove_oldest(Database *db, json_t *fields)
{
	const struct Table *largest = NULL;
	uint64_t most = 0, count;
	int r;

	FOREACH_ARRAY(table, tables, ELEMENTSOF(tables)) {
		r = database_number(db, table->count, NULL, &count);
		if (r < 0)
			return r;
		if (count > most) {
			most = count;
			largest = table;
		}
	}
	if (!largest)
		return 0;
	r = set_time_at_offset(db, largest, most / PRUNED_SHARE, fields);
	if (r >= 0)
		r = remove_until(db, fields);
	return r < 0 ? r : 1;
}

int database_size(Database *db, uint64_t *ret_bytes)
{
	return database_number(db,
			       "SELECT (page_count - freelist_count) * page_size FROM"
			       " pragma_page_count, pragma_freelist_count, pragma_page_size",
			       NULL, ret_bytes);
}

int database_prune(Database *db, usec_t before, uint64_t max_bytes)
{
	_cleanup_json_ json_t *fields = json_object();
	uint64_t bytes;
	int r = field_set_u64(fields, "time", before);

	if (r >= 0)
		r = remove_until(db, fields);
	FOREACH_ARRAY(table, tables, ELEMENTSOF(tables))
		if (r >= 0)
			r = cap_table(db, table, fields);
	while (r >= 0) {
		r = database_size(db, &bytes);
		if (r >= 0 && bytes > max_bytes)
			r = remove_oldest(db, fields);
		if (r == 0)
			return database_run(db, "PRAGMA incremental_vacuum", NULL);
	}
	return r;
}

/* Opens the file, lays out its tables (see docs/formats.md), and runs statements. */
#include "daemon/history/store/database.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/map.h"

#define BUSY_MSEC 1000

struct Database {
	sqlite3 *sqlite;
	Map statements; /* by the address of their text */
	ScanVisitor visit;
	void *userdata;
	int scan_result;
};

/* The daemon's memory is locked and it has no /tmp, so the cache is small and nothing spills. */
static const char settings[] = "PRAGMA auto_vacuum = INCREMENTAL;"
			       "PRAGMA journal_mode = WAL;"
			       "PRAGMA synchronous = FULL;"
			       "PRAGMA wal_autocheckpoint = 128;"
			       "PRAGMA journal_size_limit = 524288;"
			       "PRAGMA cache_size = -512;"
			       "PRAGMA temp_store = MEMORY;";

#define RUN_COLUMNS                                                                                \
	"job INT, grp INT, result TEXT, peak_bytes INT, stated_bytes INT, limit_bytes INT,"        \
	"waited_usec INT, paused_usec INT, ran_usec INT, count INT, under INT, under_bytes INT,"   \
	"cgroup INT, reserved_bytes INT, oom_kills INT, ongoing INT, pauses TEXT"

/* A time is the key of each large table, so the newest rows and the oldest need no index. */
static const char to_version_1[] =
	"BEGIN;"
	"CREATE TABLE paths (id INTEGER PRIMARY KEY, path TEXT UNIQUE, used INT, name TEXT);"
	"CREATE TABLE jobs (id INTEGER PRIMARY KEY, name TEXT, kind TEXT, unit TEXT, uid INT,"
	" used INT, UNIQUE (name, kind, unit, uid));"
	"CREATE TABLE runs (time INTEGER PRIMARY KEY, " RUN_COLUMNS ");"
	"CREATE TABLE running (key TEXT PRIMARY KEY, time INT, " RUN_COLUMNS ");"
	"CREATE TABLE levels (time INTEGER PRIMARY KEY, cgroup INT, limit_bytes INT,"
	" peak_bytes INT, full_usec INT, usage_bytes INT);"
	"CREATE TABLE kills (time INTEGER PRIMARY KEY, uid INT, cgroup TEXT, name TEXT, job TEXT,"
	" process TEXT, pid INT, limit_cgroup TEXT, limit_bytes INT, holders TEXT);"
	"CREATE TABLE events (time INTEGER PRIMARY KEY, kind TEXT, text TEXT, cgroup TEXT,"
	" cgroup_id INT, observed INT, limit_state TEXT);"
	"PRAGMA user_version = 1;"
	"COMMIT;";

static const char to_version_2[] = "BEGIN;"
				   "ALTER TABLE jobs ADD runtime TEXT;"
				   "ALTER TABLE runs ADD by_memgov INT DEFAULT 0;"
				   "ALTER TABLE runs ADD leaked INT DEFAULT 0;"
				   "ALTER TABLE running ADD by_memgov INT DEFAULT 0;"
				   "ALTER TABLE running ADD leaked INT DEFAULT 0;"
				   "ALTER TABLE kills ADD by_memgov INT DEFAULT 0;"
				   "ALTER TABLE kills ADD pids TEXT;"
				   "ALTER TABLE kills ADD bytes INT;"
				   "ALTER TABLE kills ADD growth_rate INT;"
				   "ALTER TABLE kills ADD spared TEXT;"
				   "PRAGMA user_version = 2;"
				   "COMMIT;";

/* A new file goes through all of them. */
static const char *const migrations[] = { to_version_1, to_version_2 };

static int errno_of(const Database *db, int code)
{
	switch (code) {
	case SQLITE_OK:
	case SQLITE_ROW:
	case SQLITE_DONE:
		return 0;
	case SQLITE_ERROR:
		return -EPROTO;
	case SQLITE_CORRUPT:
	case SQLITE_NOTADB:
		return -EUCLEAN;
	case SQLITE_CONSTRAINT:
		return -EEXIST;
	case SQLITE_FULL:
		return -ENOSPC;
	case SQLITE_NOMEM:
		return -ENOMEM;
	case SQLITE_BUSY:
		return -EBUSY;
	case SQLITE_READONLY:
		return -EROFS;
	default:
		code = sqlite3_system_errno(db->sqlite);
		return code > 0 && code != EEXIST ? -code : -EIO;
	}
}

static int prepare(Database *db, const char *sql, sqlite3_stmt **ret)
{
	sqlite3_stmt *statement = map_get(&db->statements, (uintptr_t)sql);
	int r;

	if (!statement) {
		r = errno_of(db, sqlite3_prepare_v2(db->sqlite, sql, -1, &statement, NULL));
		if (r >= 0)
			r = map_put(&db->statements, (uintptr_t)sql, statement);
		if (r < 0) {
			sqlite3_finalize(statement);
			return r;
		}
	}
	*ret = statement;
	return 0;
}

static int bind_field(sqlite3_stmt *statement, int index, const json_t *value)
{
	char *text;

	if (json_is_integer(value))
		return sqlite3_bind_int64(statement, index, json_integer_value(value));
	if (json_is_boolean(value))
		return sqlite3_bind_int(statement, index, json_is_true(value));
	if (json_is_string(value))
		return sqlite3_bind_text(statement, index, json_string_value(value), -1,
					 SQLITE_STATIC);
	if (!json_is_array(value) && !json_is_object(value))
		return SQLITE_OK;
	text = json_dumps(value, JSON_COMPACT);
	return text ? sqlite3_bind_text(statement, index, text, -1, free) : SQLITE_NOMEM;
}

static int walk(Database *db, sqlite3_stmt *statement, const json_t *fields, RowVisitor visit,
		void *userdata)
{
	int code, r = 0;

	for (int i = 1; r >= 0 && i <= sqlite3_bind_parameter_count(statement); i++) {
		const char *name = sqlite3_bind_parameter_name(statement, i) + 1;

		r = errno_of(db, bind_field(statement, i, json_object_get(fields, name)));
	}
	while (r == 0) {
		code = sqlite3_step(statement);
		if (code != SQLITE_ROW)
			return errno_of(db, code);
		if (visit)
			r = visit(statement, userdata);
	}
	return r;
}

int database_each(Database *db, const char *sql, const json_t *fields, RowVisitor visit,
		  void *userdata)
{
	sqlite3_stmt *statement;
	int r = prepare(db, sql, &statement);

	if (r < 0)
		return r;
	r = walk(db, statement, fields, visit, userdata);
	sqlite3_reset(statement);
	sqlite3_clear_bindings(statement);
	return r < 0 ? r : 0;
}

int database_run(Database *db, const char *sql, const json_t *fields)
{
	return database_each(db, sql, fields, NULL, NULL);
}

static int take_number(sqlite3_stmt *row, void *userdata)
{
	*(uint64_t *)userdata = value_u64(sqlite3_column_value(row, 0));
	return 1;
}

int database_number(Database *db, const char *sql, const json_t *fields, uint64_t *ret)
{
	uint64_t number = 0;
	int r = database_each(db, sql, fields, take_number, &number);

	if (r >= 0)
		*ret = number;
	return r;
}

static void scan_step(sqlite3_context *context, int count, sqlite3_value **columns)
{
	Database *db = sqlite3_user_data(context);

	db->scan_result = db->visit(columns, db->userdata);
	if (db->scan_result != 0)
		sqlite3_result_error_code(context, SQLITE_ABORT);
}

int database_scan(Database *db, const char *sql, const json_t *fields, ScanVisitor visit,
		  void *userdata)
{
	int r;

	db->visit = visit;
	db->userdata = userdata;
	db->scan_result = 0;
	r = database_run(db, sql, fields);
	if (db->scan_result > 0)
		return 0;
	return db->scan_result < 0 ? db->scan_result : r;
}

static json_t *column_to_json(sqlite3_stmt *row, int index, char mark)
{
	const char *text;

	if (sqlite3_column_type(row, index) == SQLITE_NULL)
		return json_null();
	if (mark == '?')
		return json_boolean(sqlite3_column_int(row, index));
	if (sqlite3_column_type(row, index) == SQLITE_INTEGER)
		return json_integer(sqlite3_column_int64(row, index));
	/* SQLite has no checksums, so text that a disk has garbled gets this far. */
	text = (const char *)sqlite3_column_text(row, index);
	return (mark == '{' ? json_loads(text, 0, NULL) : json_string(text)) ?: json_null();
}

json_t *row_to_json(sqlite3_stmt *row)
{
	_cleanup_json_ json_t *object = json_object();

	for (int i = 0; i < sqlite3_column_count(row); i++) {
		const char *name = sqlite3_column_name(row, i);

		if (!name || json_object_set_new_nocheck(object, name + strspn(name, "?{"),
							 column_to_json(row, i, *name)) < 0)
			return NULL;
	}
	return TAKE_PTR(object);
}

static int make_path(char path[PATH_MAX], const char *dir, const char *name, const char *suffix)
{
	/* "./" keeps a relative name from being taken for a URI. */
	int length =
		snprintf(path, PATH_MAX, "%s%s/%s%s", *dir == '/' ? "" : "./", dir, name, suffix);

	return length < PATH_MAX ? 0 : -ENAMETOOLONG;
}

/* SQLite would make it readable by all, and gives its other files the mode of this one. */
static int make_file(const char *dir, const char *path)
{
	_cleanup_close_ int fd = -1;

	if (mkdir(dir, 0700) == 0 || errno == EEXIST)
		fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	return fd < 0 ? negative_errno() : 0;
}

static int set_up(Database *db)
{
	uint64_t version;
	int r;

	sqlite3_busy_timeout(db->sqlite, BUSY_MSEC);
	r = database_number(db, "PRAGMA user_version", NULL, &version);
	if (r < 0)
		return r;
	if (version > ELEMENTSOF(migrations))
		return -EPROTONOSUPPORT;
	r = errno_of(db, sqlite3_exec(db->sqlite, settings, NULL, NULL, NULL));
	while (r >= 0 && version < ELEMENTSOF(migrations))
		r = errno_of(db, sqlite3_exec(db->sqlite, migrations[version++], NULL, NULL, NULL));
	if (r < 0)
		return r;
	return errno_of(db, sqlite3_create_function(db->sqlite, "visit", -1,
						    SQLITE_UTF8 | SQLITE_DIRECTONLY, db, scan_step,
						    NULL, NULL));
}

int database_open(const char *dir, Database **ret)
{
	_cleanup_(database_closep) Database *db = calloc(1, sizeof(Database));
	char path[PATH_MAX];
	int r;

	if (!db)
		return -ENOMEM;
	r = make_path(path, dir, DATABASE_FILE, "");
	if (r >= 0)
		r = make_file(dir, path);
	if (r < 0)
		return r;
	r = sqlite3_open_v2(path, &db->sqlite, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
	r = r == SQLITE_OK ? set_up(db) : errno_of(db, r);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(db);
	return 0;
}

static void forget_statements(Database *db)
{
	MAP_FOREACH(sqlite3_stmt, statement, &db->statements)
		sqlite3_finalize(statement);
	map_clear(&db->statements);
}

void database_close(Database *db)
{
	if (!db)
		return;
	forget_statements(db);
	sqlite3_close(db->sqlite);
	free(db);
}

bool database_has_moved(Database *db)
{
	int moved = 0;

	sqlite3_file_control(db->sqlite, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
	return moved;
}

void database_release_memory(Database *db)
{
	forget_statements(db);
	sqlite3_db_release_memory(db->sqlite);
}

/* The log goes first: a new file must not be given the old one's. */
static const char *const suffixes[] = { "-wal", "-shm", "" };

static bool is_taken(const char *dir, const char *name)
{
	char path[PATH_MAX];
	struct stat st;

	FOREACH_ARRAY(suffix, suffixes, ELEMENTSOF(suffixes))
		if (make_path(path, dir, name, *suffix) >= 0 && lstat(path, &st) == 0)
			return true;
	return false;
}

int database_set_aside(const char *dir)
{
	char name[64] = DATABASE_DAMAGED_FILE, from[PATH_MAX], to[PATH_MAX];

	for (unsigned number = 2; is_taken(dir, name); number++)
		snprintf(name, sizeof(name), DATABASE_DAMAGED_FILE ".%u", number);
	FOREACH_ARRAY(suffix, suffixes, ELEMENTSOF(suffixes)) {
		if (make_path(from, dir, DATABASE_FILE, *suffix) < 0 ||
		    make_path(to, dir, name, *suffix) < 0)
			return -ENAMETOOLONG;
		if (rename(from, to) < 0 && errno != ENOENT)
			return negative_errno();
	}
	return 0;
}

bool database_has_damaged_file(const char *dir)
{
	_cleanup_(closedirp) DIR *entries = opendir(dir);

	for (const struct dirent *entry; entries && (entry = readdir(entries));)
		if (startswith(entry->d_name, DATABASE_DAMAGED_FILE) && !strchr(entry->d_name, '-'))
			return true;
	return false;
}

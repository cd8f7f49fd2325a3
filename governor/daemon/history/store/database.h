/*
 * The history's SQLite file. Rows go in and come out as JSON objects: a statement's :name takes the
 * field of that name, and a result's columns name its fields. One thread uses it.
 *
 * Failures are negative errnos. -EUCLEAN means that the file is damaged, -EPROTONOSUPPORT that a
 * later release wrote it, -EPROTO that SQLite refused a statement, and -EEXIST that a key is taken.
 */
#pragma once

#include <sqlite3.h>

#include "base/units.h"
#include "wire/stream.h"

#define DATABASE_FILE "history.db"
#define DATABASE_DAMAGED_FILE DATABASE_FILE ".damaged"

typedef struct Database Database;

/* Makes the folder and the file if they are missing. */
int database_open(const char *dir, Database **ret);
void database_close(Database *db);
DEFINE_CLEANUP(Database *, database_close)

/* Whether someone has removed or replaced the file since it was opened. */
bool database_has_moved(Database *db);
void database_release_memory(Database *db);
/* Renames a file that is closed to DATABASE_DAMAGED_FILE, with a number if that is taken. */
int database_set_aside(const char *dir);
bool database_has_damaged_file(const char *dir);

/* Stops the walk with a negative errno, or with 1 when it has seen enough. */
typedef int (*RowVisitor)(sqlite3_stmt *row, void *userdata);

/* sql must be a constant, since statements are kept by its address. A missing field is NULL. */
int database_each(Database *db, const char *sql, const json_t *fields, RowVisitor visit,
		  void *userdata);
/* For a statement whose rows do not matter. */
int database_run(Database *db, const char *sql, const json_t *fields);
/* The first column of the first row, or 0 if there is none. */
int database_number(Database *db, const char *sql, const json_t *fields, uint64_t *ret);

/*
 * For walks of the whole history: the WHERE clause of sql hands each row to visit(...), which is
 * never true. That spares SQLite from stopping and starting again at every row.
 */
typedef int (*ScanVisitor)(sqlite3_value **columns, void *userdata);
int database_scan(Database *db, const char *sql, const json_t *fields, ScanVisitor visit,
		  void *userdata);

/* A column named "?x" is the boolean x, and one named "{x" is x parsed as JSON. */
json_t *row_to_json(sqlite3_stmt *row);

static inline uint64_t value_u64(sqlite3_value *value)
{
	sqlite3_int64 number = sqlite3_value_int64(value);

	return number > 0 ? (uint64_t)number : 0;
}

static inline uint64_t field_u64(const json_t *object, const char *name)
{
	json_int_t number = json_integer_value(json_object_get(object, name));

	return number > 0 ? (uint64_t)number : 0;
}

static inline int field_set_u64(json_t *object, const char *name, uint64_t value)
{
	return json_object_set_new(object, name, json_integer(json_count(value))) < 0 ? -ENOMEM : 0;
}

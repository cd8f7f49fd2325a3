/* Everything that changes the history. Call these inside a transaction. */
#pragma once

#include "daemon/history/store/database.h"

/* Each has the shape of a Write (store.h). A row's `time` is on the wall clock. */

/* A job that has ended. With a `key`, what write_progress() has under that key is added in. */
int write_run(Database *db, json_t *run);
/* What a job that is still running has done since the last call for its `key`. */
int write_progress(Database *db, json_t *run);
/* The same, and once the job has run for a day, that day becomes a row of its own. */
int write_hourly_progress(Database *db, json_t *run);
/* Ends, with an unknown result, every job in progress whose key is not among the `keys`. */
int write_orphans(Database *db, json_t *fields);
/* The `runtime` that sizes the job's heap from its limit, if it has one. */
int write_job_runtime(Database *db, json_t *job);

int write_level(Database *db, json_t *level);
int write_kill(Database *db, json_t *kill);
int write_event(Database *db, json_t *event);

/* Removes the rows from before a time, and then the oldest until the file is small enough. */
int database_prune(Database *db, usec_t before, uint64_t max_bytes);
int database_size(Database *db, uint64_t *ret_bytes);

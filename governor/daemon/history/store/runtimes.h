/* Finds the language runtimes that take the size of their heap from their memory limit. */
#pragma once

#include "daemon/history/store/database.h"

/* No more than this many of a job's processes are looked at. */
#define RUNTIME_PROCESSES_MAX 64

/*
 * A Write (store.h), since reading another process's arguments can block. Looks at the `pids`, or
 * at the family of `top`, and notes what it finds with the job that the other fields name.
 */
int write_runtime(Database *db, json_t *fields);

/*
 * The replies that come from the history. Each has the shape of a Read (store.h),
 * and takes the parameters of filter.h, and :count.
 */
#pragma once

#include <stdio.h>

#include "daemon/history/store/database.h"

/* Newest first. */
int read_runs(Database *db, json_t *parameters, FILE *reply);
/* Newest first. With a :pid above 0, only those that ended this process. */
int read_kills(Database *db, json_t *parameters, FILE *reply);
/* Oldest first. Here :subject must be a cgroup's path, or one part of it. */
int read_events(Database *db, json_t *parameters, FILE *reply);
/* Of the learned sizes in the parameter `sizes`, those that are the caller's. */
int read_own_sizes(Database *db, json_t *parameters, FILE *reply);

/* Prints "kills": [...], newest first. */
int print_kills(Database *db, const json_t *parameters, FILE *reply);

/* Prints an array's items, one at a time, so that they are never all in memory as objects. */
typedef struct ArrayPrinter {
	FILE *file;
	size_t count;
} ArrayPrinter;

/* Takes over item, and treats NULL as out of memory. */
int array_print(ArrayPrinter *printer, json_t *item);

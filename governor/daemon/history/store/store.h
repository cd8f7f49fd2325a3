/*
 * The thread that owns the history's file, and the queues that lead to it. The loop never waits for
 * a disk: what does not fit in the queue, or cannot be written, is dropped and counted.
 */
#pragma once

#include <stdio.h>

#include "base/list.h"
#include "daemon/history/store/database.h"

typedef struct HistoryStore HistoryStore;

/* These two run on the thread, and may touch nothing but their arguments. */
typedef int (*Write)(Database *db, json_t *row);
/* Prints the reply's parameters, so that the loop has only to copy them. */
typedef int (*Read)(Database *db, json_t *parameters, FILE *reply);

typedef struct Query {
	Read read;
	json_t *parameters;
	void *userdata; /* the loop's, at all times */
	int result;
	char *reply;
	size_t reply_size;
	List in_queue;
} Query;

void query_free(Query *query);
DEFINE_CLEANUP(Query *, query_free)

typedef struct StoreHealth {
	int error;        /* of the latest attempt to open or write */
	bool set_aside;   /* a damaged file lies beside the one in use */
	uint64_t dropped; /* rows, since the start */
} StoreHealth;

/* Waits a few seconds at most for the file to open, so that the first report of health is true. */
int store_new(const char *dir, usec_t max_age, uint64_t max_bytes, HistoryStore **ret);
/* Writes what is queued. A thread that a disk holds up for too long is abandoned. */
void store_free(HistoryStore *store);

/*
 * Takes over fields, to which the caller must keep no reference. NULL counts as a dropped row.
 * With no store, it does nothing.
 */
void store_write(HistoryStore *store, Write write, json_t *fields);
/* The query sees every row queued before it, and comes back through store_take_answer(). */
void store_ask(HistoryStore *store, Query *query);
/* Readable when there are answers. Take them until NULL. */
int store_fd(const HistoryStore *store);
Query *store_take_answer(HistoryStore *store);

StoreHealth store_health(HistoryStore *store);

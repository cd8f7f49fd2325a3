/*
 * What ties a job to the holder of its permit: a connection, a FIFO and a record. A connection
 * keeps the same three for all its permits, so that a grant makes no file. Once the connection is
 * gone, the permit lasts for as long as the FIFO has a writer.
 */
#pragma once

#include <limits.h>

#include "daemon/serve/connection.h"
#include "daemon/token.h"

#define FIFOS_DIR "permits"

typedef struct Permits {
	Manager *manager;
	int fifos_fd, records_fd;
	uint64_t last_id;
	Map by_token; /* of Permit: those that have been granted */
	List all;
	List undecided; /* those whose caller is owed news */
	List waiting;   /* those whose caller hears why it waits */
	List changed;   /* those whose record is behind */
} Permits;

typedef struct Permit {
	Permits *permits;
	Connection *connection; /* or NULL */
	pid_t pid;
	uid_t uid;
	Token file;             /* names the FIFO and the record */
	int record_fd, fifo_fd; /* -1 until the first grant */
	sd_event_source *fifo_source;
	bool marked; /* its FIFO tells of a stop, so it cannot serve another permit */

	Job *job;          /* or NULL */
	Token token;       /* empty until the caller is told of the grant */
	pid_t command_pid; /* as the holder has reported it, or 0 */
	bool may_wait;
	int refusal;
	uint64_t reason_hash;
	usec_t explained_at;
	List in_permits, in_news, in_changed;
} Permit;

int permit_new(Permits *permits, Connection *connection, Permit **ret);
/* Ends its request, if any, and removes its files. */
void permit_destroy(Permit *permit);
/* Leaves the permit and the files to the next daemon. */
void permit_free(Permit *permit);

/* Names the granted permit and records it. Only then may the caller be told. */
int permit_issue(Permit *permit);
/* Brings the record up to date. */
void permit_rewrite(Permit *permit);
/* Tells the holder why its job is about to be stopped. */
void permit_mark_stopped(Permit *permit);
void permit_end_job(Permit *permit, const Outcome *outcome);
/* For one that has lost its connection. Destroys it unless its permit lives on. */
void permit_follow_fifo(Permit *permit);

int permit_open_fifo(Permit *permit);
/* Whether its FIFO has a writer. */
bool permit_has_holder(const Permit *permit);
/*
 * A transient unit has another name each time, so its jobs share their sizes with the others of
 * that user in that slice. NULL for any other caller.
 */
const char *permit_scope(const Permit *permit, const Node *node, char scope[static PATH_MAX]);

int permits_restore(Permits *permits);

/* The process that asked for it, or 0 for a cgroup. */
static inline pid_t job_pid(const Job *job)
{
	return job->kind == JOB_CGROUP ? 0 : ((const Permit *)job->userdata)->pid;
}

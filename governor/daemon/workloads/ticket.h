/*
 * A ticket is what ties a permit to its holder: a connection, a FIFO and a record. A connection
 * keeps one ticket for all its permits, so that a grant makes no file. Once the connection is gone,
 * the permit lasts for as long as the FIFO has a writer.
 */
#pragma once

#include "daemon/connection.h"
#include "daemon/token.h"

#define FIFOS_DIR "permits"

typedef struct Permits {
	Manager *manager;
	int fifos_fd, records_fd;
	uint64_t last_id;
	Map by_permit; /* of Ticket, by the token of the permit that it holds */
	List tickets;
	List undecided; /* tickets whose caller is owed news */
	List waiting;   /* tickets whose caller hears why it waits */
} Permits;

typedef struct Ticket {
	Permits *permits;
	Connection *connection; /* or NULL */
	pid_t pid;
	Token file;             /* names the FIFO and the record */
	int record_fd, fifo_fd; /* -1 until the first grant */
	sd_event_source *fifo_source;

	Request *request; /* or NULL */
	Token permit;     /* empty until the caller is told of the grant */
	bool may_wait;
	int refusal;
	uint64_t reason_hash;
	usec_t explained_at;
	List in_permits, in_news;
} Ticket;

int ticket_new(Permits *permits, Connection *connection, Ticket **ret);
/* Ends its request, if any, and removes its files. */
void ticket_destroy(Ticket *ticket);
/* Leaves the permit and the files to the next daemon. */
void ticket_free(Ticket *ticket);

/* Names the granted permit and records it. Only then may the caller be told. */
int ticket_issue(Ticket *ticket);
void ticket_end_request(Ticket *ticket, const Outcome *outcome);
/* For a ticket that has lost its connection. Destroys it unless its permit lives on. */
void ticket_follow_fifo(Ticket *ticket);

int tickets_restore(Permits *permits);

/* The process that asked for it. */
static inline pid_t request_pid(const Request *request)
{
	return ((const Ticket *)request->userdata)->pid;
}

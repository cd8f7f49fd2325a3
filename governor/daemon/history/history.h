/* What the rest of the daemon adds to the history, and asks of it. */
#pragma once

#include "daemon/history/store/store.h"
#include "daemon/observe/blame.h"
#include "daemon/serve/connection.h"

typedef struct Kill {
	const Node *node;    /* the victim's cgroup, or the nearest above it that is left */
	const char *path;    /* of the victim's unit */
	const char *name;    /* what people call that */
	const Job *job;      /* or NULL */
	const char *process; /* or NULL, and then pid is 0 */
	pid_t pid;
	uid_t owner;
	const char *limit_path;
	uint64_t limit_bytes; /* 0: not known */
	Blame holders;

	/* The rest is set only if memgov ended it. process and pid are then of the largest. */
	bool by_memgov;
	const pid_t *pids; /* every process that was ended */
	size_t n_pids;
	uint64_t bytes;       /* that they held */
	uint64_t growth_rate; /* bytes a second, or 0 if that is not known */
	const char *spared;   /* the largest other holder, if it held more; or NULL */
} Kill;

void history_add_kill(History *history, const Kill *kill);
/* Whether the service or container at this cgroup is now growing steadily. */
void history_note_leak(History *history, const Node *node, bool leaks);
/* See unit_runs_note_exit(). */
void history_add_exit(History *history, const Node *node, int status);
/* The cgroup of the service, scope, container or pod that holds this one, or else this one. */
const Node *history_unit_around(const History *history, const Node *node);

/* Whether an event may be kept now, at the bounded rate. */
bool history_wants_event(const History *history, const Event *event);
/* Takes over the event, which is a reply of Subscribe. */
void history_add_event(History *history, json_t *event);

/* Answers the connection's call with what read prints. Takes over parameters. */
int history_ask(History *history, Connection *connection, Read read, json_t *parameters);

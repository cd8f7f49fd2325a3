/* What memgovctl needs of a permit beyond the public interface: it stands for processes. */
#pragma once

#include <memgov.h>
#include <poll.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/units.h"

typedef struct PermitJob {
	const char *kind;   /* "command" or "step" */
	const char *digest; /* or NULL */
	bool pausable, repeatable;
} PermitJob;

/* These apply from the next request on. */
int permit_set_job(memgov_permit *permit, const PermitJob *job);
void permit_unset_bytes(memgov_permit *permit);
/* Has the next request, and only that, stand where the last one did in the queue. */
void permit_keep_place(memgov_permit *permit);

/* memgov_permit_poll(), which also returns as soon as the daemon has said that it must wait. */
int permit_ask(memgov_permit *permit, usec_t timeout_usec);
/* Whether there is a request, answered or not. */
bool permit_is_asked(const memgov_permit *permit);
/* Whether a daemon has the request in its queue. */
bool permit_is_queued(const memgov_permit *permit);
/* What to sleep on before polling the request again. Brings *deadline forward if need be. */
struct pollfd permit_get_pollfd(const memgov_permit *permit, usec_t *deadline);

/* The most permits that its pool grants, as of the last grant. 0 if unlimited or unknown. */
uint64_t permit_get_pool_max(const memgov_permit *permit);

typedef enum PermitState {
	PERMIT_RUNNING,
	PERMIT_PAUSED,
	PERMIT_PARKED,
	PERMIT_REQUEUED,
	PERMIT_KILLED,
} PermitState;

/* The daemon's latest answer to a report. memgov_permit_get_reason() has the reason for it. */
typedef struct PermitNews {
	PermitState state;
	bool wanted;         /* others are owed this room */
	bool uncontended;    /* nobody would gain by its release */
	bool followed;       /* the daemon has found its processes, and marks them if need be */
	uint64_t peak_bytes; /* as the daemon saw it, if that has stopped the job */
} PermitNews;

/*
 * Reports the use of the process pid and those below it; pid may be 0. It does not wait, and sends
 * nothing while an earlier report is unanswered.
 */
void permit_report(memgov_permit *permit, uint64_t used_bytes, pid_t pid);
/* Waits up to this long for the answer to a report, if one is due. */
PermitNews permit_get_news(memgov_permit *permit, usec_t timeout_usec);
/* A report, and the answer to that very one if it comes in time. */
PermitNews permit_exchange_news(memgov_permit *permit, uint64_t used_bytes, usec_t timeout_usec);
/* PERMIT_REQUEUED or PERMIT_KILLED if the daemon has stopped the job. It needs no daemon. */
PermitState permit_get_stop(const memgov_permit *permit);

/*
 * How the job ended, for the next release: "success", "failed", "oom-killed", "killed" or
 * "requeued". Only a success can lower its size. A peak of 0 means that it was not measured.
 */
void permit_set_result(memgov_permit *permit, const char *result, uint64_t peak_bytes);

/* The descriptor that keeps it alive, for another process to hold. -1 if it is not held. */
int permit_get_hold_fd(const memgov_permit *permit);
/* Says that such a process may outlast the release, and must then keep no later permit alive. */
void permit_set_shared(memgov_permit *permit);
/* Makes a held permit the caller's, in a child whose parent will not use it again. */
void permit_inherit(memgov_permit *permit);

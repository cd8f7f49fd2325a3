/* What run, wait and jobserver share while they wait: their options, and saying why. */
#pragma once

#include <memgov.h>

#include "ctl/cli.h"

/* As timeout(1) has them. */
#define EXIT_TIMED_OUT 124
#define EXIT_OWN_FAILURE 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* Holds the id of the permit that a command runs inside. */
#define PERMIT_VARIABLE "MEMGOV_PERMIT"

DEFINE_CLEANUP(memgov *, memgov_free)
DEFINE_CLEANUP(memgov_permit *, memgov_permit_free)

typedef struct Patience {
	usec_t max_wait;
	bool best_effort, quiet;
} Patience;

#define PATIENCE_DEFAULT ((Patience){ .max_wait = USEC_INFINITY })

#define PATIENCE_OPTIONS                                                                           \
	{ "max-wait", required_argument, NULL, 'w' }, { "best-effort", no_argument, NULL, 'b' },   \
		{ "quiet", no_argument, NULL, 'q' },                                               \
	{                                                                                          \
		"help", no_argument, NULL, 'h'                                                     \
	}

#define PATIENCE_HELP                                                                              \
	"  --max-wait TIME  give up with status 124 after waiting this long\n"                     \
	"  --best-effort    go ahead if memgovd is away or hung for 30 s, or at a cap\n"           \
	"  --quiet          do not say why it waits or is paused\n"

/* Takes one of PATIENCE_OPTIONS. Fails for any other, which has been reported by then. */
int patience_parse_option(Patience *patience, int option);
/* Says why it fails. */
int patience_connect(const Patience *patience, memgov **ret);
/* Whether work is to start without a permit after this error of the library. */
bool patience_goes_ahead(const Patience *patience, int error);

/* One wait, as the user and the service manager hear of it. */
typedef struct Wait {
	const Patience *patience;
	usec_t started_at, deadline, said_at, notified_at;
	char said[1024];
} Wait;

Wait wait_begin(const Patience *patience);
/* How long to sleep before the next wait_explain(). 0 once the time is up. */
usec_t wait_slice(const Wait *wait);
void wait_explain(Wait *wait, const char *reason);
/* Only on standard error, for work that has started. */
void wait_say(Wait *wait, const char *reason);
/* Turns a result of the library into an exit status, and says what needs saying. */
int wait_end(Wait *wait, int result, const char *reason);
/* The same for a request from this pool. */
int wait_end_permit(Wait *wait, int result, const memgov_permit *permit, const char *pool);

/* For when the time is up. It tells a daemon that says no from one that is away. 1 if granted. */
int wait_ask_once_more(memgov_permit *permit);
/* An exit status. Under --best-effort, 0 does not mean that the permit is held. */
int wait_for_permit(memgov_permit *permit, const char *pool, const Patience *patience);

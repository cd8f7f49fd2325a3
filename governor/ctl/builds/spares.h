/*
 * A build's spare permits: those that no step has yet. One stands behind each token on offer, and
 * behind each that the build has taken for something other than a known step, such as a thread or
 * a step too young to have been seen. The job that every build may run with no token counts too.
 */
#pragma once

#include "ctl/builds/token-pipe.h"
#include "ctl/jobs/wrapped.h"

#define SPARES_MAX 255

typedef struct Spares {
	memgov *client;
	const JobOptions *options;
	char name[256];
	TokenPipe tokens;
	uint64_t n_jobs_max; /* the most that are of any use at one time */

	memgov_permit *held[SPARES_MAX];
	size_t n_held;
	size_t n_offered,
		n_taken; /* tokens, as of the last look; those taken include the free one */
	size_t n_in_use; /* of those taken, the ones that no step accounts for */

	memgov_permit *asked; /* the one request, or NULL */
	uint64_t asked_bytes;
	bool has_enough; /* more would have to be waited for, and some are still on offer */
	usec_t asked_at, ask_at, withdraw_at;
	usec_t idle_at;           /* since when enough have been on offer, or 0 */
	uint64_t recent_bytes[4]; /* what the latest steps reserved */
	size_t n_recent;
} Spares;

/* What the build's steps are doing, as far as that bears on its tokens. */
typedef struct Demand {
	size_t n_steps, n_running; /* the rest wait for their permits */
	bool looks_seldom;         /* at the tokens on offer */
} Demand;

/* Waits for the first, with which the build may start. An exit status. */
int spares_begin(Spares *spares, memgov *client, const JobOptions *options, char *const argv[]);
void spares_done(Spares *spares);

/* Counts the tokens. */
void spares_look(Spares *spares, size_t n_steps);
/* Gives back what is idle, asks for more, and offers as many tokens as are then backed. */
void spares_update(Spares *spares, Demand demand);
struct pollfd spares_get_pollfd(const Spares *spares, usec_t *deadline);

/* Hands over one for a step, or NULL. */
memgov_permit *spares_take(Spares *spares);
/* Withdraws the request and hands it over, still with its place in the queue, or NULL. */
memgov_permit *spares_take_request(Spares *spares);
/* While none is held: trades a step's permit for a small one, or else keeps it as it is. */
void spares_take_over(Spares *spares, memgov_permit *permit);
/* Gives back all that back only an offer. */
void spares_withdraw_idle(Spares *spares);
/* Later ones are sized like the steps that they are for. */
void spares_note_step(Spares *spares, uint64_t reserved_bytes);
/* Says what the next build of this name should start with. */
void spares_teach(Spares *spares, uint64_t step_bytes);

/* How long the daemon gets for its yes or no, before the build's other affairs go on. */
#define ANSWER_USEC (100 * USEC_PER_MSEC)
#define RETRY_USEC USEC_PER_SEC

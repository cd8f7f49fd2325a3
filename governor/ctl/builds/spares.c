/*
 * A build cannot ask for a token, and some tools count the free ones only once. So all that can be
 * had are kept on offer. When others could use them, those that nobody takes are given back and
 * asked for again.
 */
#include "ctl/builds/spares.h"

#include <unistd.h>

#include "base/clock.h"

#define OFFER_USEC (500 * USEC_PER_MSEC)
/* When the permit had to be waited for, someone else may be waiting for it now. */
#define CONTENDED_OFFER_USEC (30 * USEC_PER_MSEC)
#define CONTENDED_WAIT_USEC (10 * USEC_PER_MSEC)
/* A tool that seldom looks for tokens takes all that it can when it does. */
#define SELDOM_OFFERS 4
#define LEAST_BYTES (8 * MIB)
/* For a pool with no Max=, unless there are more CPUs. */
#define JOBS_MAX_DEFAULT 16

/* In place of a size: what the steps of earlier builds needed, or else a guess. */
#define LEARNED BYTES_UNLIMITED

static int new_request(const Spares *spares, uint64_t bytes, const memgov_permit *lender,
		       memgov_permit **ret)
{
	const JobOptions *options = spares->options;
	_cleanup_(memgov_permit_freep) memgov_permit *permit = NULL;
	WrappedJob job = { .options = options, .is_step = true, .measured = true };
	int r = memgov_permit_new(spares->client, options->pool, &permit);

	if (r < 0)
		return r;
	job.permit = permit;
	job.stated = options->stated || bytes != LEARNED;
	if (job.stated)
		job.bytes = options->stated ? options->bytes : bytes;
	r = wrapped_describe(&job, lender);
	/* A spare is for no step in particular, and so has the build's name. */
	if (r >= 0)
		r = memgov_permit_set_name(permit, spares->name);
	if (r >= 0)
		*ret = TAKE_PTR(permit);
	return r;
}

int spares_begin(Spares *spares, memgov *client, const JobOptions *options, char *const argv[])
{
	const char *key = options->name;
	int r;

	spares->client = client;
	spares->options = options;
	/* One of a build's steps is not the size of the whole under run. */
	snprintf(spares->name, sizeof(spares->name), "%.200s (step)",
		 key ? key : command_name_of(argv).label);
	r = new_request(spares, LEARNED, NULL, &spares->asked);
	if (r < 0) {
		cli_error_errno(r, "cannot use that pool or name");
		return EXIT_OWN_FAILURE;
	}
	r = wait_for_permit(spares->asked, options->pool, &options->patience);
	spares->n_jobs_max = permit_get_pool_max(spares->asked);
	if (spares->n_jobs_max == 0)
		spares->n_jobs_max =
			max_u64((uint64_t)sysconf(_SC_NPROCESSORS_ONLN), JOBS_MAX_DEFAULT);
	if (memgov_permit_get_id(spares->asked))
		spares->held[spares->n_held++] = TAKE_PTR(spares->asked);
	return r;
}

static void withdraw_request(Spares *spares)
{
	memgov_permit_free(TAKE_PTR(spares->asked));
}

static void keep_at_most(Spares *spares, size_t count)
{
	while (spares->n_held > count)
		memgov_permit_free(spares->held[--spares->n_held]);
}

void spares_done(Spares *spares)
{
	withdraw_request(spares);
	keep_at_most(spares, 0);
}

void spares_look(Spares *spares, size_t n_steps)
{
	spares->n_offered = token_pipe_collect(&spares->tokens);
	spares->n_taken = 1 + spares->tokens.n_issued - spares->n_offered;
	spares->n_in_use = sub_sat(spares->n_taken, n_steps);
}

/* Takes back the tokens that no permit stands behind. */
static void trim_offers(Spares *spares)
{
	size_t backed = sub_sat(spares->n_held, spares->n_in_use);

	token_pipe_withdraw(&spares->tokens, sub_sat(spares->n_offered, backed));
	spares->n_offered = min_u64(spares->n_offered, backed);
}

static void give_back_idle(Spares *spares)
{
	/* First, or the request would be granted what is meant for others. */
	withdraw_request(spares);
	keep_at_most(spares, spares->n_in_use);
	spares->withdraw_at = 0;
	spares->has_enough = false;
}

void spares_withdraw_idle(Spares *spares)
{
	give_back_idle(spares);
	trim_offers(spares);
}

/* The step that it leads to asks for its own, so the least that a recent one had will do. */
static uint64_t next_size(const Spares *spares, Demand demand)
{
	uint64_t least = LEARNED;

	FOREACH_ARRAY(bytes, spares->recent_bytes,
		      min_u64(spares->n_recent, ELEMENTSOF(spares->recent_bytes)))
		least = min_u64(least, *bytes);
	if (demand.n_steps > demand.n_running)
		return LEAST_BYTES;
	/* The room that recent steps had may be gone, and a build must not stop for that alone. */
	return least != LEARNED && spares->n_held + demand.n_running == 0 ? LEAST_BYTES : least;
}

/* Returns whether one more is held. */
static bool ask(Spares *spares, uint64_t bytes, const memgov_permit *lender)
{
	int r = 0;

	/* Far less would do by now, and may be had at once. */
	if (bytes < spares->asked_bytes / 2 && !spares->options->stated)
		withdraw_request(spares);
	if (!spares->asked) {
		spares->asked_at = clock_now();
		spares->asked_bytes = bytes;
		r = new_request(spares, bytes, lender, &spares->asked);
		if (r >= 0)
			r = permit_ask(spares->asked, ANSWER_USEC);
	} else {
		r = memgov_permit_poll(spares->asked, 0, NULL);
	}
	if (r > 0)
		spares->held[spares->n_held++] = TAKE_PTR(spares->asked);
	if (r < 0) {
		withdraw_request(spares);
		spares->ask_at = clock_now() + RETRY_USEC;
		spares->n_recent = 0;
	}
	return r > 0;
}

/*
 * Not at once: a busy build is about to take what is on offer, and while it has no request in the
 * queue, its turns go to others.
 */
static bool is_sated(Spares *spares, size_t enough)
{
	if (sub_sat(spares->n_held, spares->n_in_use) < enough)
		return false;
	if (!spares->idle_at)
		spares->idle_at = clock_now();
	return clock_now() - spares->idle_at >= CONTENDED_OFFER_USEC;
}

static void ask_and_offer(Spares *spares, Demand demand)
{
	size_t enough = demand.looks_seldom ? SELDOM_OFFERS : 1;

	if (spares->n_offered < enough || spares->n_held < spares->n_in_use + spares->n_offered)
		spares->idle_at = 0;
	spares->has_enough &= spares->idle_at != 0;
	while (!spares->has_enough && spares->n_held < SPARES_MAX &&
	       clock_now() >= spares->ask_at) {
		bool waited = spares->asked && clock_now() - spares->asked_at > CONTENDED_WAIT_USEC;

		if (!ask(spares, next_size(spares, demand), NULL)) {
			spares->has_enough = is_sated(spares, enough);
			break;
		}
		if (spares->n_held > spares->n_in_use + spares->n_offered)
			spares->n_offered += token_pipe_offer(&spares->tokens);
		if (waited && !demand.looks_seldom && spares->n_offered == 1)
			spares->withdraw_at = clock_now() + CONTENDED_OFFER_USEC;
		spares->idle_at = clock_now();
		spares->has_enough = spares->n_offered >= spares->n_jobs_max;
	}
	if (spares->has_enough)
		withdraw_request(spares);
}

/*
 * While a large step waits for one that runs, small ones can use the CPUs. Their requests are
 * behind its own in the queue, so they get only what it cannot use.
 */
static bool waiting_steps_come_first(const Spares *spares, Demand demand)
{
	size_t n_waiting = demand.n_steps - demand.n_running;

	return n_waiting > 0 && (demand.n_running == 0 || n_waiting > spares->n_jobs_max);
}

/* Whether the offers that nobody has taken have had their time. If nobody minds, they get more. */
static bool offers_have_lapsed(Spares *spares)
{
	if (!spares->withdraw_at || clock_now() < spares->withdraw_at)
		return false;
	spares->withdraw_at = 0;
	return spares->n_held <= spares->n_in_use ||
	       !permit_exchange_news(spares->held[spares->n_held - 1], 0, ANSWER_USEC).uncontended;
}

void spares_update(Spares *spares, Demand demand)
{
	bool yields = waiting_steps_come_first(spares, demand);

	/* A token that has come back goes through the queue before it is offered again. */
	keep_at_most(spares, spares->n_in_use + spares->n_offered);
	if (yields || offers_have_lapsed(spares))
		give_back_idle(spares);
	if (!yields)
		ask_and_offer(spares, demand);
	trim_offers(spares);
	if (spares->n_offered == 0)
		spares->withdraw_at = 0;
	else if (!spares->withdraw_at)
		spares->withdraw_at = clock_now() + OFFER_USEC;
}

struct pollfd spares_get_pollfd(const Spares *spares, usec_t *deadline)
{
	return spares->asked ? permit_get_pollfd(spares->asked, deadline)
			     : (struct pollfd){ .fd = -1 };
}

memgov_permit *spares_take(Spares *spares)
{
	return spares->n_held > 0 ? spares->held[--spares->n_held] : NULL;
}

memgov_permit *spares_take_request(Spares *spares)
{
	if (spares->asked) {
		memgov_permit_release(spares->asked);
		permit_keep_place(spares->asked);
	}
	return TAKE_PTR(spares->asked);
}

void spares_take_over(Spares *spares, memgov_permit *permit)
{
	withdraw_request(spares);
	/* One whose step memgov has ended would say the same of the next. */
	if (ask(spares, LEAST_BYTES, permit) || permit_get_stop(permit) != PERMIT_RUNNING) {
		memgov_permit_free(permit);
		return;
	}
	/* A request that the daemon reads after the release has nothing left to borrow. */
	withdraw_request(spares);
	spares->held[spares->n_held++] = permit;
}

void spares_note_step(Spares *spares, uint64_t reserved_bytes)
{
	spares->recent_bytes[spares->n_recent++ % ELEMENTSOF(spares->recent_bytes)] =
		reserved_bytes;
}

void spares_teach(Spares *spares, uint64_t step_bytes)
{
	_cleanup_(memgov_permit_freep) memgov_permit *permit = NULL;

	if (spares->options->stated || step_bytes == 0)
		return;
	/* Only a permit can carry a size, and those held may have been asked for with another. */
	withdraw_request(spares);
	keep_at_most(spares, 1);
	if (spares->n_held > 0 && new_request(spares, LEARNED, spares->held[0], &permit) >= 0 &&
	    permit_ask(permit, RETRY_USEC) > 0)
		permit_set_result(permit, "success", step_bytes);
}

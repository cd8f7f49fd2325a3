/* memgovctl wait: returns once the caller's gate is open. */
#include "base/clock.h"
#include "ctl/command.h"
#include "ctl/jobs/waiting.h"

#define FIRST_ANSWER_USEC (10 * USEC_PER_SEC)

DEFINE_CLEANUP(memgov_watch *, memgov_watch_free)

static const char help[] =
	"Usage: memgovctl wait [OPTION...]\n\n"
	"Waits until every gate above the caller is open. Inside memgovctl run it returns\n"
	"at once, since only finishing frees that job's memory.\n\n" PATIENCE_HELP "\n"
	"Example:\n"
	"  for file in *.log; do memgovctl wait && ./ingest \"$file\"; done\n";

static bool can_borrow(memgov *client)
{
	_cleanup_(memgov_permit_freep) memgov_permit *permit = NULL;
	const char *outer = getenv(PERMIT_VARIABLE);

	return outer && memgov_permit_new(client, "job", &permit) >= 0 &&
	       memgov_permit_set_outer(permit, outer) >= 0 &&
	       memgov_permit_acquire(permit, 0, NULL) >= 0;
}

static int wait_for_gate(memgov *client, memgov_watch *watch, Wait *wait)
{
	bool known = false;

	for (;;) {
		usec_t slice = wait_slice(wait);
		/* However short --max-wait is, the daemon gets to answer once. */
		int events =
			memgov_watch_poll(watch, slice || known ? slice : FIRST_ANSWER_USEC, NULL);

		if (events < 0)
			return events;
		if (events & MEMGOV_EVENT_UNREACHABLE)
			return -ENOTCONN;
		known |= events & MEMGOV_EVENT_GATE;
		if (known && (!memgov_watch_is_closed(watch) || can_borrow(client)))
			return 0;
		if (slice == 0)
			return known ? -ETIMEDOUT : -ENOTCONN;
		wait_explain(wait, memgov_watch_get_reason(watch));
	}
}

static int run(int argc, char *argv[])
{
	static const struct option options[] = { PATIENCE_OPTIONS, { 0 } };
	_cleanup_(memgov_freep) memgov *client = NULL;
	_cleanup_(memgov_watch_freep) memgov_watch *watch = NULL;
	Patience patience = PATIENCE_DEFAULT;
	Wait wait;
	int r;

	for (int option; (option = cli_next_option(argc, argv, options)) >= 0;)
		if (patience_parse_option(&patience, option) < 0)
			return cli_help_or_usage(option, help) ? EXIT_OWN_FAILURE : EXIT_SUCCESS;
	if (cli_check_arguments(argc, argv, 0, 0) != CLI_GO_ON ||
	    patience_connect(&patience, &client) < 0)
		return EXIT_OWN_FAILURE;
	wait = wait_begin(&patience);
	r = memgov_watch_new(client, &watch);
	if (r >= 0)
		r = wait_for_gate(client, watch, &wait);
	return wait_end(&wait, r, watch ? memgov_watch_get_reason(watch) : "");
}

const Command command_wait = { "wait", "wait until the caller's gate is open", run };

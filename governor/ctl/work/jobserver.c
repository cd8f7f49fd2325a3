/*
 * memgovctl jobserver: a GNU make jobserver whose tokens are permits. The first permit is the job
 * that every build may run without a token.
 *
 * A build cannot ask for a token, so one is kept on offer. An offer that nobody takes is withdrawn
 * and asked for again, which gives other builds their turn.
 */
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/file.h"
#include "ctl/command.h"
#include "ctl/work/build-tool.h"
#include "ctl/work/child.h"
#include "ctl/work/token-pipe.h"

#define PERMITS_MAX 256
#define LOOK_USEC (10 * USEC_PER_MSEC)
#define OFFER_USEC (500 * USEC_PER_MSEC)
/* When the permit had to be waited for, someone else may be waiting for it now. */
#define CONTENDED_OFFER_USEC (30 * USEC_PER_MSEC)
#define RETRY_USEC USEC_PER_SEC
/* ninja looks for tokens only when a job ends, and then takes all that it can. */
#define FIFO_OFFERS 4

static const char help[] =
	"Usage: memgovctl jobserver [OPTION...] [--] COMMAND [ARGUMENT...]\n\n"
	"Runs a build with as many jobs as memory and fairness allow. It serves make,\n"
	"cargo and ninja 1.13 or later. Give the build no -j of its own.\n\n"
	"  --memory SIZE    what one job needs; without this, that is learned\n"
	"  --name KEY       what to learn the size under (default: the command's name)\n"
	"  --pool POOL      the pool to take permits from (default: build)\n"
	"  --style STYLE    pipe or fifo (default: whichever the command "
	"understands)\n" PATIENCE_HELP "\nThe exit status is as for memgovctl run.\n\n"
	"Examples:\n"
	"  memgovctl jobserver -- make\n"
	"  memgovctl jobserver --memory 1G -- cargo build --release\n";

typedef struct Build {
	char **argv;
	const char *pool, *name, *style;
	uint64_t bytes;
	bool stated;
	Patience patience;

	memgov *client;
	/* The first n_held are held, and the one after them is asked for. */
	memgov_permit *permits[PERMITS_MAX];
	size_t n_held;
	TokenPipe tokens;
	Meter meter;
	usec_t asked_at, ask_at, withdraw_at;
} Build;

static void build_done(Build *build)
{
	FOREACH_ARRAY(permit, build->permits, PERMITS_MAX)
		memgov_permit_free(*permit);
	memgov_free(build->client);
}

static int prepare_permit(Build *build, size_t index)
{
	_cleanup_(memgov_permit_freep) memgov_permit *permit = NULL;
	char name[256];
	int r;

	if (build->permits[index])
		return 0;
	/* One of a build's jobs is not the size of the whole under run. */
	snprintf(name, sizeof(name), "jobserver:%s",
		 build->name ? build->name : basename(build->argv[0]));
	r = memgov_permit_new(build->client, build->pool, &permit);
	if (r >= 0)
		r = memgov_permit_set_name(permit, name);
	if (r >= 0)
		r = build->stated ? memgov_permit_set_bytes(permit, build->bytes)
				  : memgov_permit_set_flags(permit, MEMGOV_PERMIT_LEARN);
	if (r >= 0 && index == 0)
		r = memgov_permit_set_outer(permit, getenv(PERMIT_VARIABLE));
	if (r >= 0)
		build->permits[index] = TAKE_PTR(permit);
	return r;
}

/* Tokens beyond those that were handed out are ignored. */
static void give_back(Build *build, size_t count, bool used)
{
	for (; count > 0 && build->n_held > 1; count--) {
		memgov_permit *permit = build->permits[--build->n_held];

		if (used && build->meter.peak.largest_bytes > 0)
			memgov_permit_set_outcome(permit, build->meter.peak.largest_bytes, false);
		memgov_permit_release(permit);
		/* A request that is queued stays first after the held ones, and keeps its place. */
		build->permits[build->n_held] = build->permits[build->n_held + 1];
		build->permits[build->n_held + 1] = permit;
	}
}

static bool is_fifo(const Build *build)
{
	return build->tokens.return_fd < 0;
}

static void offer(Build *build, usec_t now)
{
	bool contended = !is_fifo(build) && now - build->asked_at > LOOK_USEC;

	build->n_held++;
	build->asked_at = 0;
	if (!build->withdraw_at || !is_fifo(build))
		build->withdraw_at = now + (contended ? CONTENDED_OFFER_USEC : OFFER_USEC);
	if (!token_pipe_offer(&build->tokens)) {
		give_back(build, 1, false);
		build->ask_at = now + RETRY_USEC;
	}
}

/* Returns the descriptor of a request that has to wait, or a negative number. */
static int ask_and_offer(Build *build, usec_t now)
{
	while (now >= build->ask_at && build->n_held < PERMITS_MAX - 1 &&
	       token_pipe_count(&build->tokens) < (is_fifo(build) ? FIFO_OFFERS : 1)) {
		int r = prepare_permit(build, build->n_held);

		if (!build->asked_at)
			build->asked_at = now;
		if (r >= 0)
			r = memgov_permit_poll(build->permits[build->n_held], 0, NULL);
		if (r == 0)
			return memgov_permit_get_fd(build->permits[build->n_held]);
		if (r < 0)
			build->ask_at = now + RETRY_USEC;
		else
			offer(build, now);
	}
	return -1;
}

/* Only a token that was taken can come back. One that is still on offer keeps its permit. */
static void collect_returns(Build *build)
{
	size_t written = token_pipe_drain(build->tokens.return_fd);
	size_t taken = sub_sat(build->n_held - 1, token_pipe_count(&build->tokens));

	give_back(build, min_u64(written, taken), true);
}

/* In a FIFO a busy build takes its own tokens straight back, so keep trying until one is caught. */
static void withdraw(Build *build, usec_t now)
{
	size_t count;

	if (!is_fifo(build))
		collect_returns(build);
	if (now < build->withdraw_at)
		return;
	count = token_pipe_drain(build->tokens.offer_fd);
	give_back(build, count, is_fifo(build));
	if (count > 0)
		build->withdraw_at = 0;
}

/* The largest process stands for one job, so that its size is learned, and the rest share. */
static void report_use(Build *build)
{
	const Footprint *use = &build->meter.latest;
	size_t n_busy = max_u64(sub_sat(build->n_held, token_pipe_count(&build->tokens)), 1);

	memgov_permit_report_use(build->permits[0], n_busy > 1 ? use->largest_bytes : use->bytes);
	for (size_t i = 1; i < build->n_held; i++)
		memgov_permit_report_use(
			build->permits[i],
			i < n_busy ? (use->bytes - use->largest_bytes) / (n_busy - 1) : 0);
}

static void serve(Build *build, Child *child, int news_fd)
{
	build->meter = meter_begin();
	while (!child->ended) {
		usec_t now = clock_now(), until = build->meter.due_at;
		struct pollfd fds[3] = { { child->signal_fd, POLLIN, 0 }, { news_fd, POLLIN, 0 } };
		struct epoll_event news;

		withdraw(build, now);
		fds[2] = (struct pollfd){ ask_and_offer(build, now), POLLIN, 0 };
		/* Nothing says when an offer is taken. */
		if (token_pipe_count(&build->tokens) > 0)
			until = min_u64(until, now + LOOK_USEC);
		poll_until(fds, ELEMENTSOF(fds), until);
		epoll_wait(news_fd, &news, 1, 0);
		child_handle_signals(child);
		if (meter_update(&build->meter, getpid(), false))
			report_use(build);
	}
	if (child->status == 0)
		memgov_permit_set_outcome(build->permits[0], build->meter.peak.largest_bytes,
					  false);
}

static int run_build(Build *build, Child *child)
{
	bool fifo =
		build->style ? streq(build->style, "fifo") : build_tool_wants_fifo(build->argv[0]);
	/* Edge-triggered, since a FIFO with an offer in it is readable all the time. */
	struct epoll_event written = { .events = EPOLLIN | EPOLLET };
	_cleanup_close_ int news_fd = epoll_create1(EPOLL_CLOEXEC);
	int r = token_pipe_open(&build->tokens, fifo);

	build_tool_warn(build->argv, fifo);
	if (r >= 0 &&
	    epoll_ctl(news_fd, EPOLL_CTL_ADD,
		      fifo ? build->tokens.offer_fd : build->tokens.return_fd, &written) < 0)
		r = negative_errno();
	if (r >= 0)
		r = build_tool_set_environment(build->tokens.auth);
	if (r < 0)
		cli_error_errno(r, "cannot make the jobserver's pipe");
	else
		r = child_start(child, build->argv, build->permits[0]);
	if (r >= 0) {
		serve(build, child, news_fd);
		child_done(child);
	}
	token_pipe_close(&build->tokens);
	return r;
}

static int parse_option(Build *build, int option)
{
	if (option == 'm') {
		build->stated = true;
		return cli_parse_size("--memory", optarg, &build->bytes);
	}
	if (option == 's' && !streq(optarg, "pipe") && !streq(optarg, "fifo"))
		return -cli_error("--style: '%s' is neither pipe nor fifo", optarg);
	if (option != 's' && option != 'p' && option != 'n')
		return patience_parse_option(&build->patience, option);
	*(option == 's' ? &build->style : option == 'p' ? &build->pool : &build->name) = optarg;
	return 0;
}

static int run(int argc, char *argv[])
{
	static const struct option options[] = {
		{ "memory", required_argument, NULL, 'm' },
		{ "name", required_argument, NULL, 'n' },
		{ "pool", required_argument, NULL, 'p' },
		{ "style", required_argument, NULL, 's' },
		PATIENCE_OPTIONS,
		{ 0 },
	};
	_cleanup_(build_done)
		Build build = { .pool = "build", .patience = PATIENCE_DEFAULT, .n_held = 1 };
	Child child = { .pid = -1 };
	int r;

	for (int option; (option = cli_next_leading_option(argc, argv, options)) >= 0;)
		if (parse_option(&build, option) < 0)
			return cli_help_or_usage(option, help) ? EXIT_OWN_FAILURE : EXIT_SUCCESS;
	build.argv = argv + optind;
	if (cli_check_arguments(argc, argv, 1, INT_MAX) != CLI_GO_ON ||
	    patience_connect(&build.patience, &build.client) < 0)
		return EXIT_OWN_FAILURE;
	r = prepare_permit(&build, 0);
	if (r < 0) {
		cli_error_errno(r, "cannot use that pool or name");
		return EXIT_OWN_FAILURE;
	}
	r = wait_for_permit(build.permits[0], build.pool, &build.patience);
	if (r != EXIT_SUCCESS)
		return r;
	if (run_build(&build, &child) < 0)
		return EXIT_OWN_FAILURE;
	memgov_permit_release(build.permits[0]);
	return child_exit_status(&child);
}

const Command command_jobserver = { "jobserver", "run a build with as many jobs as memory allows",
				    run };

/*
 * memgovctl jobserver: a GNU make jobserver whose tokens are permits. spares.h says how tokens are
 * offered, and steps.h how each step comes to have a permit of its own.
 */
#include <unistd.h>

#include "base/clock.h"
#include "ctl/builds/build-tool.h"
#include "ctl/builds/steps.h"
#include "ctl/ceiling/ceiling.h"
#include "ctl/command.h"
#include "host/own.h"

/* Nothing says when a token is taken or a step starts, so it looks this often. */
#define LOOK_USEC (10 * USEC_PER_MSEC)
#define IDLE_LOOK_USEC (50 * USEC_PER_MSEC)
/* Looking takes no more than one part in this of a CPU. */
#define LOOK_DUTY 20
/* A driver with no permit gets this long to exit, or to start a step that can wait in its place. */
#define DRIVER_GRACE_USEC (200 * USEC_PER_MSEC)
#define DISORDER_USEC (250 * USEC_PER_MSEC)

static const char help[] =
	"Usage: memgovctl jobserver [OPTION...] [--] COMMAND [ARGUMENT...]\n\n"
	"Runs a build with as many steps as memory and fairness allow. It serves make,\n"
	"cargo and ninja, also under cmake or a script. Give the build no -j of its own.\n\n"
	"  --limit SIZE     give the build a cgroup of its own, with this ceiling\n"
	"  --memory SIZE    what one step needs; without this, each step's is learned\n"
	"  --name KEY       learn sizes apart from those of other builds\n"
	"  --no-pause       never stop or pause a step that has started\n"
	"  --pool POOL      the pool to take permits from (default: build)\n"
	"  --style STYLE    fifo (the default, which serves all of these) or pipe\n" PATIENCE_HELP
	"\nThe exit status is as for memgovctl run.\n\n"
	"Examples:\n"
	"  memgovctl jobserver -- make\n"
	"  memgovctl jobserver --limit 8G -- cargo build --release\n";

typedef struct Build {
	const JobOptions *options;
	Children children;
	Spares spares;
	Steps steps;
	Drivers drivers;
	Family family;            /* what is no part of a step */
	size_t first;             /* of those, after the keeper */
	WrappedJob rest;          /* the same, as a job, and the command itself */
	memgov_permit *no_permit; /* never asked for: what the rest has while there is no spare */

	usec_t look_at, eager_until;
	usec_t stalled_at;  /* since when it has had no permit, or 0 */
	usec_t disorder_at; /* since when it has had more steps than tokens, or 0 */
	Wait wait;
	bool drivers_stopped, warned;
} Build;

static bool is_step(pid_t pid, const void *steps)
{
	return steps_have(steps, pid);
}

static void read_rest(Build *build)
{
	build->first =
		child_read_family(&build->rest.child, &build->family, is_step, &build->steps);
}

/* Without a driver there are no steps, and the spares in use are what the build runs on. */
static void measure_rest(Build *build, usec_t cost_usec)
{
	Spares *spares = &build->spares;
	size_t n_in_use = min_u64(spares->n_in_use, spares->n_held);
	WrappedJob *rest = &build->rest;

	if (n_in_use == 1 && build->drivers.count == 0) {
		rest->permit = spares->held[0];
		rest->size_bytes = memgov_permit_get_reserved_bytes(rest->permit);
		wrapped_measure_family(rest, &build->family, build->first, cost_usec);
		rest->permit = build->no_permit;
		return;
	}
	meter_update(&rest->meter, &build->family, build->first, cost_usec);
	for (size_t i = 0; i < n_in_use; i++)
		permit_report(spares->held[i], rest->meter.latest.bytes / n_in_use, 0);
	/* Steps too short to be seen never end a permit, so this is their way of taking turns. */
	if (n_in_use > 0 && build->drivers.count > 0 && build->steps.count == 0 &&
	    !build->options->no_pause && permit_get_news(spares->held[0], ANSWER_USEC).wanted) {
		spares_withdraw_idle(spares);
		memgov_permit_free(spares_take(spares));
	}
}

/* One too many is a command that make runs to read its makefile, and more may just have ended. */
static void tell_of_extra_steps(Build *build)
{
	size_t n_steps = build->steps.count, n_tokens = build->spares.n_taken;
	const char *outcome = "each is stopped until it has a permit";

	if (n_steps <= n_tokens + 1) {
		build->disorder_at = 0;
		return;
	}
	if (!build->disorder_at)
		build->disorder_at = clock_now();
	if (build->warned || build->options->patience.quiet ||
	    clock_now() - build->disorder_at < DISORDER_USEC)
		return;
	if (build->options->no_pause)
		outcome = "with --no-pause, nothing holds them back";
	cli_notice("the build has started %zu steps with tokens for %zu; %s", n_steps, n_tokens,
		   outcome);
	build->warned = true;
}

static void look(Build *build)
{
	usec_t began = cpu_clock_now(), cost_usec, interval = IDLE_LOOK_USEC;
	Spares *spares = &build->spares;

	read_rest(build);
	cost_usec = cpu_clock_now() - began;
	build->drivers = steps_find(&build->steps, &build->family, build->first);
	spares_look(spares, build->steps.count);
	if (clock_now() < build->eager_until || (spares->n_in_use > 0 && build->drivers.count > 0))
		interval = LOOK_USEC;
	build->look_at = clock_now() + max_u64(interval, LOOK_DUTY * cost_usec);

	tell_of_extra_steps(build);
	if (clock_now() >= build->rest.meter.due_at) {
		read_rest(build);
		measure_rest(build, cost_usec);
	}
}

static void signal_drivers(Build *build, bool stop)
{
	if (stop || build->drivers_stopped)
		FOREACH_ARRAY(pid, build->drivers.pids, build->drivers.count)
			kill(*pid, stop ? SIGSTOP : SIGCONT);
	build->drivers_stopped = stop;
}

/* A build that holds no permit does nothing until its turn comes, and says why. */
static void follow_stall(Build *build, Demand demand)
{
	const Spares *spares = &build->spares;
	const char *reason = steps_waiting_reason(&build->steps);
	usec_t now = clock_now();

	if (!reason && spares->asked && permit_is_queued(spares->asked))
		reason = memgov_permit_get_reason(spares->asked);
	if (!reason || spares->n_held + demand.n_running > 0 || build->steps.interrupted ||
	    build->options->no_pause) {
		signal_drivers(build, false);
		build->stalled_at = 0;
		return;
	}
	if (!build->stalled_at)
		build->wait.started_at = build->stalled_at = now;
	if (now - build->stalled_at >= DRIVER_GRACE_USEC) {
		signal_drivers(build, true);
		wait_say(&build->wait, reason);
	}
}

static void sleep_until_news(Build *build)
{
	struct pollfd fds[CHILDREN_N_POLLFDS + 2 + 2 * STEPS_MAX], *next = fds + CHILDREN_N_POLLFDS;
	usec_t deadline = build->look_at;

	children_get_pollfds(&build->children, fds, &deadline);
	*next++ = (struct pollfd){ .fd = build->spares.tokens.return_fd, .events = POLLIN };
	*next++ = spares_get_pollfd(&build->spares, &deadline);
	steps_get_pollfds(&build->steps, next, &deadline);
	if (build->spares.n_offered > 0)
		deadline = min_u64(deadline, clock_now() + LOOK_USEC);
	poll_until(fds, (nfds_t)(next - fds) + 2 * build->steps.count, deadline);
}

/* A token has been taken or a step has ended, so another step is about to start. */
static void expect_step(Build *build)
{
	usec_t now = clock_now();

	if (now >= build->eager_until)
		build->look_at = min_u64(build->look_at, now + LOOK_USEC / 4);
	build->eager_until = now + IDLE_LOOK_USEC;
}

static void serve(Build *build)
{
	Spares *spares = &build->spares;
	const Child *child = &build->rest.child;
	size_t n_taken = spares->n_taken;
	bool ended;
	Demand demand;

	if (child->interrupted && !build->steps.interrupted)
		steps_interrupt(&build->steps);
	if (children_is_suspended(&build->children, child)) {
		spares_withdraw_idle(spares);
		children_suspend_self(&build->children);
	}
	ended = steps_update(&build->steps);
	spares_look(spares, build->steps.count);
	if (ended || spares->n_taken > n_taken)
		expect_step(build);
	if (clock_now() >= build->look_at)
		look(build);
	demand = steps_demand(&build->steps);
	demand.looks_seldom = build->drivers.look_seldom;
	spares_update(spares, demand);
	follow_stall(build, demand);
}

/* Steps keep their permits for as long as they take to end. */
static void await_rest(Build *build)
{
	for (; !child_finish(&build->rest.child, &build->children);
	     children_update(&build->children)) {
		struct pollfd fds[CHILDREN_N_POLLFDS];
		usec_t deadline = USEC_INFINITY;

		children_get_pollfds(&build->children, fds, &deadline);
		poll_until(fds, ELEMENTSOF(fds), deadline);
	}
}

static void finish(Build *build)
{
	Child *child = &build->rest.child;
	const Steps *steps = &build->steps;
	WrappedJob *rest = &build->rest;

	build->steps.interrupted |= child->interrupted;
	signal_drivers(build, false);
	await_rest(build);
	steps_done(&build->steps, child->status);
	rest->oom_kills_before = steps->oom_kills;
	if (build->spares.n_held > 0)
		rest->permit = build->spares.held[0];
	/* That is its largest step's, which has been accounted for. */
	child->max_resident_bytes = 0;
	if (child->status != 0 || child->interrupted)
		wrapped_end(rest, child->status, child->interrupted);
	else if (steps->n_finished > 0)
		spares_teach(&build->spares, steps->finished_bytes / steps->n_finished);
	else
		spares_teach(&build->spares, rest->meter.peak.largest_bytes);
}

static int prepare(Build *build, char *const argv[], bool named)
{
	Spares *spares = &build->spares;
	int r = token_pipe_open(&spares->tokens, named);

	if (r >= 0)
		r = build_tool_set_environment(&spares->tokens, spares->n_jobs_max);
	if (r >= 0)
		r = memgov_permit_new(spares->client, build->options->pool, &build->no_permit);
	if (r < 0) {
		cli_error_errno(r, "cannot make the jobserver's pipe");
		return r;
	}
	build->warned = build_tool_warn(argv, &spares->tokens);
	build->wait = wait_begin(&build->options->patience);
	build->rest = wrapped_init(build->options, build->no_permit, argv);
	build->rest.is_step = true;
	build->steps = (Steps){ .spares = spares, .oom_kills = own_oom_kills() };
	/* Only the first check needs an answer, and without one the gate would read as open. */
	(void)memgov_gate_is_closed(spares->client);
	/* Before the build starts, since that may be the only time that it counts them. */
	spares_look(spares, 0);
	spares_update(spares, (Demand){ 0 });
	return 0;
}

static int run_to_end(Build *build, char *const argv[])
{
	const Spares *spares = &build->spares;
	memgov_permit *first = spares->n_held > 0 ? spares->held[0] : build->no_permit;
	Child *child = &build->rest.child;
	int r = children_open(&build->children);

	if (r < 0)
		return r;
	permit_set_shared(first);
	r = wrapped_start(
		&build->rest, &build->children,
		(Launch){ .argv = argv, .permit = first, .resumes = !build->options->no_pause });
	if (r < 0)
		cli_error_errno(r, "cannot start %s", argv[0]);
	for (expect_step(build); r >= 0 && !child->exited; children_update(&build->children)) {
		serve(build);
		sleep_until_news(build);
	}
	if (r >= 0)
		finish(build);
	children_close(&build->children);
	return r;
}

/* An exit status. If that is 0, the command has run. */
static int run_build(Build *build, char *const argv[], bool named)
{
	_cleanup_(memgov_freep) memgov *client = NULL;
	int status = EXIT_OWN_FAILURE;

	if (patience_connect(&build->options->patience, &client) >= 0)
		status = spares_begin(&build->spares, client, build->options, argv);
	if (status == EXIT_SUCCESS) {
		if (prepare(build, argv, named) < 0 || run_to_end(build, argv) < 0)
			status = EXIT_OWN_FAILURE;
		token_pipe_close(&build->spares.tokens);
	}
	spares_done(&build->spares);
	memgov_permit_free(build->no_permit);
	family_done(&build->family);
	return status;
}

static int parse_style(bool *named)
{
	*named = streq(optarg, "fifo");
	if (*named || streq(optarg, "pipe"))
		return 0;
	cli_error("--style: '%s' is neither pipe nor fifo", optarg);
	return -EINVAL;
}

static int run(int argc, char *argv[])
{
	static const struct option known[] = {
		{ "style", required_argument, NULL, 's' },
		JOB_OPTIONS,
		{ 0 },
	};
	JobOptions options = { .pool = "build", .patience = PATIENCE_DEFAULT };
	Build build = { .options = &options };
	bool named = true;
	Ceiling ceiling;
	int status;

	for (int option; (option = cli_next_leading_option(argc, argv, known)) >= 0;)
		if ((option == 's' ? parse_style(&named) : job_options_parse(&options, option)) < 0)
			return cli_help_or_usage(option, help) ? EXIT_OWN_FAILURE : EXIT_SUCCESS;
	if (cli_check_arguments(argc, argv, 1, INT_MAX) != CLI_GO_ON ||
	    job_options_check(&options) < 0 || ceiling_enter(&ceiling, options.limit_bytes) < 0)
		return EXIT_OWN_FAILURE;
	status = run_build(&build, argv + optind, named);
	ceiling_leave(&ceiling);
	return status != EXIT_SUCCESS ? status : child_exit_status(&build.rest.child, argv[optind]);
}

const Command command_jobserver = { "jobserver", "run a build with as many steps as memory allows",
				    run };

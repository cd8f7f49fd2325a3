/* memgovctl run: starts a command when there is room and it is its turn. */
#include <unistd.h>

#include "base/clock.h"
#include "ctl/ceiling/ceiling.h"
#include "ctl/command.h"
#include "ctl/jobs/in-place.h"

static const char help[] =
	"Usage: memgovctl run [OPTION...] [--] COMMAND [ARGUMENT...]\n\n"
	"Waits until there is room for COMMAND and it is its turn, then runs it.\n\n"
	"  --limit SIZE     give it a cgroup of its own, with this ceiling\n" COMMAND_OPTIONS_HELP
	"\n"
	"The exit status is the command's, or 124 (waited too long), 125 (memgovctl\n"
	"failed), 126 (cannot run the command) or 127 (no such command).\n\n"
	"Examples:\n"
	"  memgovctl run --memory 2G -- ./convert big.tiff\n"
	"  memgovctl run --retry-oom 2 -- python3 import.py\n"
	"  memgovctl run --no-learn --memory 4G -- docker build .\n";

static int run_once(WrappedJob *job, char *const argv[])
{
	Children children = { 0 };
	int r = children_open(&children);

	if (r < 0)
		return r;
	r = wrapped_start(job, &children, (Launch){ .argv = argv });
	if (r < 0)
		cli_error_errno(r, "cannot start %s", argv[0]);
	while (r >= 0 && !wrapped_follow(job, &children)) {
		struct pollfd fds[CHILDREN_N_POLLFDS];
		usec_t deadline = wrapped_due_at(job);

		children_get_pollfds(&children, fds, &deadline);
		poll_until(fds, ELEMENTSOF(fds), deadline);
		children_update(&children);
		if (children_is_suspended(&children, &job->child))
			children_suspend_self(&children);
	}
	children_close(&children);
	memgov_permit_release(job->permit);
	return r;
}

/* An exit status. If that is 0, the command has run. */
static int run_job(WrappedJob *job, char *const argv[])
{
	do {
		int status;

		if (wrapped_describe_command(job) < 0)
			return EXIT_OWN_FAILURE;
		status = wait_for_permit(job->permit, job->options->pool, &job->options->patience);
		if (status != EXIT_SUCCESS)
			return status;
		if (job->retries == 0 && in_place_is_needed())
			run_in_place(argv, job);
		if (run_once(job, argv) < 0)
			return EXIT_OWN_FAILURE;
	} while (!job->child.interrupted && wrapped_repeat(job));
	return EXIT_SUCCESS;
}

static int connect_and_run(const JobOptions *options, char *const argv[], WrappedJob *job)
{
	_cleanup_(memgov_freep) memgov *client = NULL;
	_cleanup_(memgov_permit_freep) memgov_permit *permit = NULL;
	int r;

	if (patience_connect(&options->patience, &client) < 0)
		return EXIT_OWN_FAILURE;
	r = memgov_permit_new(client, options->pool, &permit);
	if (r < 0) {
		cli_error_errno(r, "cannot use the pool '%s'", options->pool);
		return EXIT_OWN_FAILURE;
	}
	*job = wrapped_init(options, permit, argv);
	return run_job(job, argv);
}

static int run(int argc, char *argv[])
{
	static const struct option known[] = { COMMAND_OPTIONS, { 0 } };
	JobOptions options = { .pool = "job", .patience = PATIENCE_DEFAULT };
	WrappedJob job = { 0 };
	Ceiling ceiling;
	int status;

	for (int option; (option = cli_next_leading_option(argc, argv, known)) >= 0;)
		if (job_options_parse(&options, option) < 0)
			return cli_help_or_usage(option, help) ? EXIT_OWN_FAILURE : EXIT_SUCCESS;
	if (!argv[optind]) {
		cli_usage_error(argv[0], "there is no command to run");
		return EXIT_OWN_FAILURE;
	}
	if (job_options_check(&options) < 0 || ceiling_enter(&ceiling, options.limit_bytes) < 0)
		return EXIT_OWN_FAILURE;
	status = connect_and_run(&options, argv + optind, &job);
	ceiling_leave(&ceiling);
	return status != EXIT_SUCCESS ? status : child_exit_status(&job.child, argv[optind]);
}

const Command command_run = { "run", "start a command when there is room and it is its turn", run };

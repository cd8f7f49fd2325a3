/* memgovctl run: starts a command when there is room and it is its turn. */
#include <unistd.h>

#include "base/clock.h"
#include "ctl/ceiling/ceiling.h"
#include "ctl/command.h"
#include "ctl/jobs/child.h"
#include "ctl/jobs/in-place.h"
#include "host/own.h"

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

/* From this process down, since the command's orphans are its children. */
static void measure(WrappedJob *job, const Child *child)
{
	_cleanup_(family_done) Family family = { 0 };
	usec_t began = cpu_clock_now();

	family_read(&family, getpid(), child_is_keeper, child);
	wrapped_measure(job, &family, 1, cpu_clock_now() - began);
}

static JobResult follow(WrappedJob *job, Child *child)
{
	job->pid = child->pid;
	while (!child->ended) {
		struct pollfd signals = { .fd = child->signals.fd, .events = POLLIN };

		if (poll_until(&signals, 1, wrapped_due_at(job)) > 0)
			child_handle_signals(child);
		if (child_is_suspended(child))
			child_suspend_self(child);
		if (!child->ended && clock_now() >= wrapped_due_at(job))
			measure(job, child);
	}
	/* What it has just written to tmpfs is still there. */
	if (job->measured && own_shared_bytes() > job->meter.shared_bytes + MIB)
		measure(job, child);
	child_done(child);
	return wrapped_end(job, (JobEnd){ child->status, child->signals.interrupted != 0,
					  child->max_resident_bytes });
}

/* An exit status, unless child->ended. */
static int run_job(WrappedJob *job, char *const argv[], Child *child)
{
	JobResult result;

	do {
		int r;

		*child = (Child){ 0 };
		if (wrapped_describe_command(job) < 0)
			return EXIT_OWN_FAILURE;
		r = wait_for_permit(job->permit, job->options->pool, &job->options->patience);
		if (r != EXIT_SUCCESS)
			return r;
		if (job->retries == 0 && in_place_is_needed())
			run_in_place(argv, job);
		wrapped_begin(job);
		if (child_start(child, argv, job->permit, false) < 0)
			return EXIT_OWN_FAILURE;
		result = follow(job, child);
		memgov_permit_release(job->permit);
	} while (wrapped_repeat(job, result));
	return EXIT_SUCCESS;
}

static int connect_and_run(const JobOptions *options, char *const argv[], Child *child)
{
	_cleanup_(memgov_freep) memgov *client = NULL;
	_cleanup_(memgov_permit_freep) memgov_permit *permit = NULL;
	WrappedJob job;
	int r;

	if (patience_connect(&options->patience, &client) < 0)
		return EXIT_OWN_FAILURE;
	r = memgov_permit_new(client, options->pool, &permit);
	if (r < 0) {
		cli_error_errno(r, "cannot use the pool '%s'", options->pool);
		return EXIT_OWN_FAILURE;
	}
	job = wrapped_init(options, permit, argv);
	return run_job(&job, argv, child);
}

static int run(int argc, char *argv[])
{
	static const struct option known[] = { COMMAND_OPTIONS, { 0 } };
	JobOptions options = { .pool = "job", .patience = PATIENCE_DEFAULT };
	Child child = { 0 };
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
	status = connect_and_run(&options, argv + optind, &child);
	ceiling_leave(&ceiling);
	return child.ended ? child_exit_status(&child) : status;
}

const Command command_run = { "run", "start a command when there is room and it is its turn", run };

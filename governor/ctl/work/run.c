/* memgovctl run: starts a command when there is room and it is its turn. */
#include <sys/wait.h>

#include "base/clock.h"
#include "ctl/command.h"
#include "ctl/work/child.h"
#include "ctl/work/in-place.h"

#define RETRIES_MAX 100

static const char help[] =
	"Usage: memgovctl run [OPTION...] [--] COMMAND [ARGUMENT...]\n\n"
	"Waits until there is room for COMMAND and it is its turn, then runs it.\n\n"
	"  --memory SIZE    what it needs at its peak; without this, that is learned\n"
	"  --name KEY       what to learn the size under (default: the command's name)\n"
	"  --no-learn       neither measure nor learn, when the work happens elsewhere\n"
	"  --retry-oom N    run it up to N more times, with more reserved, if OOM-killed\n"
	"  --pool POOL      the pool to take a permit from (default: job)\n"
	"  --lane LANE      a lane, such as a partition or a file\n"
	"  --catch-up       it frees memory, so no gate or cordon holds it\n" PATIENCE_HELP "\n"
	"The exit status is the command's, or 124 (waited too long), 125 (memgovctl\n"
	"failed), 126 (cannot run the command) or 127 (no such command).\n\n"
	"Examples:\n"
	"  memgovctl run --memory 2G -- ./convert big.tiff\n"
	"  ls *.csv | xargs -P0 -n1 memgovctl run --retry-oom 2 -- ./import\n"
	"  memgovctl run --no-learn --memory 4G -- docker build .\n";

typedef struct Job {
	char **argv;
	const char *pool, *lane, *name;
	uint64_t bytes, retries;
	bool stated, no_learn, catch_up;
	Patience patience;
} Job;

static int parse_option(Job *job, int option)
{
	switch (option) {
	case 'm':
		job->stated = true;
		return cli_parse_size("--memory", optarg, &job->bytes);
	case 'r':
		return cli_parse_count("--retry-oom", optarg, RETRIES_MAX, &job->retries);
	case 'p':
		job->pool = optarg;
		return 0;
	case 'l':
		job->lane = optarg;
		return 0;
	case 'n':
		job->name = optarg;
		return 0;
	case 'N':
		job->no_learn = true;
		return 0;
	case 'c':
		job->catch_up = true;
		return 0;
	default:
		return patience_parse_option(&job->patience, option);
	}
}

static int describe(memgov_permit *permit, const Job *job)
{
	unsigned flags = (job->catch_up ? MEMGOV_PERMIT_CATCH_UP : 0) |
			 (job->stated || job->no_learn ? 0 : MEMGOV_PERMIT_LEARN);
	int r = memgov_permit_set_lane(permit, job->lane);

	if (r >= 0)
		r = memgov_permit_set_name(permit, job->name ? job->name : basename(job->argv[0]));
	if (r >= 0)
		r = memgov_permit_set_outer(permit, getenv(PERMIT_VARIABLE));
	if (r >= 0 && (job->stated || job->bytes > 0))
		r = memgov_permit_set_bytes(permit, job->bytes);
	return r < 0 ? r : memgov_permit_set_flags(permit, flags);
}

/* The count is the cgroup's, so the command must also have ended as a victim does. */
static bool was_oom_killed(const Child *child, const Meter *meter, uint64_t kills_before)
{
	int status = child->status;
	bool killed = WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL
					  : WEXITSTATUS(status) == 128 + SIGKILL;
	bool may_have_lost_a_child = status != 0 && meter->peak.n_processes > 1;

	return (killed || may_have_lost_a_child) && !child->interrupted &&
	       own_oom_kills() > kills_before;
}

/* Returns 1 if the command was OOM-killed, and then job->bytes is what to ask for next. */
static int run_once(Job *job, memgov_permit *permit, Child *child)
{
	bool measure = !job->no_learn && memgov_permit_get_id(permit), oom_killed;
	bool counts_kills = job->retries > 0 || (measure && !job->stated);
	uint64_t kills_before = counts_kills ? own_oom_kills() : UINT64_MAX, peak;
	Meter meter = meter_begin();
	int r = child_start(child, job->argv, permit);

	if (r < 0)
		return r;
	while (!child->ended) {
		if (poll_until(&(struct pollfd){ .fd = child->signal_fd, .events = POLLIN }, 1,
			       measure ? meter.due_at : USEC_INFINITY) > 0)
			child_handle_signals(child);
		else if (measure && meter_update(&meter, getpid(), false))
			memgov_permit_report_use(permit, meter.latest.bytes);
	}
	child_done(child);

	/* The kernel's high-water mark catches a spike between two measurements. */
	peak = max_u64(meter.peak.bytes,
		       sub_sat(child->max_resident_bytes, meter.peak.mapped_bytes));
	oom_killed = was_oom_killed(child, &meter, kills_before);
	/* A job that failed early says nothing of its size. */
	if (measure && (child->status == 0 || oom_killed))
		memgov_permit_set_outcome(permit, peak, oom_killed);
	job->bytes = 2 * max_u64(peak, memgov_permit_get_reserved_bytes(permit));
	memgov_permit_release(permit);
	return oom_killed;
}

static int run_job(Job *job, memgov *client, memgov_permit *permit)
{
	Child child;

	for (;; job->retries--) {
		int r = describe(permit, job);

		if (r < 0) {
			cli_error_errno(r, "cannot use that lane or name");
			return EXIT_OWN_FAILURE;
		}
		r = wait_for_permit(permit, job->pool, &job->patience);
		if (r != EXIT_SUCCESS)
			return r;
		if (job->retries == 0 && in_place_is_needed())
			run_in_place(job->argv, client, permit, !job->no_learn);
		r = run_once(job, permit, &child);
		if (r < 0)
			return EXIT_OWN_FAILURE;
		if (r == 0 || job->retries == 0)
			return child_exit_status(&child);
		cli_notice("%s was OOM-killed; it will run again with %s reserved", job->argv[0],
			   format_size(job->bytes).text);
		/* Unlike a stated size, a learned one that is too large runs alone. */
		job->stated = job->no_learn = false;
	}
}

static int run(int argc, char *argv[])
{
	static const struct option options[] = {
		{ "memory", required_argument, NULL, 'm' },
		{ "name", required_argument, NULL, 'n' },
		{ "no-learn", no_argument, NULL, 'N' },
		{ "retry-oom", required_argument, NULL, 'r' },
		{ "pool", required_argument, NULL, 'p' },
		{ "lane", required_argument, NULL, 'l' },
		{ "catch-up", no_argument, NULL, 'c' },
		PATIENCE_OPTIONS,
		{ 0 },
	};
	Job job = { .pool = "job", .patience = PATIENCE_DEFAULT };
	_cleanup_(memgov_freep) memgov *client = NULL;
	_cleanup_(memgov_permit_freep) memgov_permit *permit = NULL;
	int r;

	for (int option; (option = cli_next_leading_option(argc, argv, options)) >= 0;)
		if (parse_option(&job, option) < 0)
			return cli_help_or_usage(option, help) ? EXIT_OWN_FAILURE : EXIT_SUCCESS;
	job.argv = argv + optind;
	if (!job.argv[0]) {
		cli_usage_error(argv[0], "there is no command to run");
		return EXIT_OWN_FAILURE;
	}
	if (patience_connect(&job.patience, &client) < 0)
		return EXIT_OWN_FAILURE;
	r = memgov_permit_new(client, job.pool, &permit);
	if (r >= 0)
		return run_job(&job, client, permit);
	cli_error_errno(r, "cannot use the pool '%s'", job.pool);
	return EXIT_OWN_FAILURE;
}

const Command command_run = { "run", "start a command when there is room and it is its turn", run };

/*
 * memgovctl each: one job for each line of input. Only the next line is ever in the daemon's queue,
 * and the rest stay unread, so that a list of any length costs one process and one request.
 */
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/list.h"
#include "ctl/ceiling/ceiling.h"
#include "ctl/command.h"
#include "ctl/jobs/signals.h"
#include "ctl/jobs/wrapped.h"
#include "ctl/lists/line-command.h"
#include "ctl/lists/lines.h"
#include "ctl/lists/progress.h"

/* Each takes two descriptors, of the 1,024 that a process usually may have. */
#define RUNNING_MAX 480

static const char help[] =
	"Usage: memgovctl each [OPTION...] [--] COMMAND [ARGUMENT...]\n\n"
	"Runs COMMAND once for each line of standard input, as many at a time as there is\n"
	"room for. The line takes the place of each {}, or else is the last argument.\n\n"
	"  -0, --null       lines end with NUL, as from find -print0\n"
	"  --jobs N         run up to N at a time, at most 480; by default, as many as\n"
	"                   keep the CPUs busy\n"
	"  --limit SIZE     give them all one cgroup, with this ceiling\n" COMMAND_OPTIONS_HELP "\n"
	"The exit status is as for xargs: 123 if a job failed, 124 if one exited with 255\n"
	"or waited too long, 125 if one was killed or memgovctl failed, 126 or 127 if\n"
	"COMMAND cannot be run, and 1 if a line was left out.\n\n"
	"Examples:\n"
	"  ls *.csv | memgovctl each --retry-oom 2 -- ./import\n"
	"  find . -name '*.tiff' -print0 | memgovctl each -0 -- convert {} {}.png\n";

typedef struct Item {
	List in_list;
	WrappedJob job;
	char **argv;
	char shown[200];  /* its program and its line */
	const char *line; /* within that */
} Item;

typedef struct Each {
	JobOptions options;
	char *const *pattern;
	uint64_t n_running_max, n_busy_max;

	memgov *client;
	Signals signals;
	Lines lines;
	Progress progress;
	List waiting, running; /* only the first of those waiting has asked */
	size_t n_running;
	Wait wait;
	usec_t explain_at;
	bool needs_an_end; /* nothing can start until a job has ended */
	bool ungoverned;   /* it has been said that jobs go ahead without permits */
	bool stopped;      /* no more jobs start */
	int status;        /* of a failure of its own */
} Each;

static void item_free(Item *item)
{
	list_remove(&item->in_list);
	memgov_permit_free(item->job.permit);
	free(item->argv);
	free(item);
}

static void stop(Each *each, int status)
{
	each->stopped = true;
	each->status = status;
}

static void begin_wait(Each *each)
{
	each->wait = wait_begin(&each->options.patience);
	each->explain_at = clock_now() + wait_slice(&each->wait);
}

static int add_item(Each *each, const char *line)
{
	_cleanup_free_ char **argv = line_command_new(each->pattern, line);
	_cleanup_free_ Item *item = calloc(1, sizeof(Item));
	memgov_permit *permit;
	int r = argv && item ? memgov_permit_new(each->client, each->options.pool, &permit)
			     : -ENOMEM;

	if (r < 0) {
		cli_error_errno(r, "cannot use the pool '%s'", each->options.pool);
		return r;
	}
	item->job = wrapped_init(&each->options, permit, argv);
	item->job.shown = item->shown;
	snprintf(item->shown, sizeof(item->shown), "%s %s", item->job.name.label, line);
	item->line = item->shown + strlen(item->job.name.label) + 1;
	item->argv = TAKE_PTR(argv);
	list_append(&each->waiting, &item->in_list);
	r = wrapped_describe_command(&item->job);
	item = NULL;
	begin_wait(each);
	return r;
}

static Item *first_waiting(const Each *each)
{
	return LIST_FIRST_ITEM(&each->waiting, Item, in_list);
}

/* More jobs would then finish no sooner, and all would be half grown at once. */
static bool are_cpus_full(const Each *each)
{
	uint64_t n_busy = 0;

	LIST_FOREACH(Item, item, &each->running, in_list)
		n_busy += item->job.meter.busy && wrapped_due_at(&item->job) != USEC_INFINITY;
	return n_busy >= each->n_busy_max;
}

static bool may_start(const Each *each)
{
	const Item *next = first_waiting(each);

	if (each->stopped || each->needs_an_end || each->n_running >= each->n_running_max)
		return false;
	/* A request may be granted at any time, and must then not lie unused. */
	return (next && permit_is_asked(next->job.permit)) || !are_cpus_full(each);
}

static void start(Each *each, Item *item)
{
	WrappedJob *job = &item->job;
	pid_t pid;

	wrapped_begin(job);
	pid = line_command_spawn(item->argv, &each->signals.old_mask,
				 memgov_permit_get_id(job->permit));
	if (pid > 0) {
		job->pid = pid;
		list_append(&each->running, &item->in_list);
		each->n_running++;
	} else if (each->n_running > 0 && (pid == -EAGAIN || pid == -ENOMEM || pid == -EMFILE)) {
		memgov_permit_release(job->permit);
		each->needs_an_end = true;
	} else {
		progress_hide(&each->progress);
		cli_error_errno(pid, "cannot run %s", item->argv[0]);
		stop(each, pid == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
	}
}

/* Without permits it runs one job at a time, and does not wait for the daemon before each. */
static void take_refusal(Each *each, Item *item, int error)
{
	bool goes_ahead = patience_goes_ahead(&each->options.patience, error);

	progress_hide(&each->progress);
	if (each->n_running > 0 && (goes_ahead || error == -EDQUOT || error == -EMFILE)) {
		each->needs_an_end = true;
		return;
	}
	if (!goes_ahead || !each->ungoverned) {
		int status =
			wait_end_permit(&each->wait, error, item->job.permit, each->options.pool);

		if (status != EXIT_SUCCESS) {
			stop(each, status);
			return;
		}
	}
	each->ungoverned = true;
	memgov_set_connect_timeout(each->client, 0);
	start(each, item);
}

/* --max-wait and the messages are for when nothing of the list runs. */
static int keep_waiting(Each *each, Item *item)
{
	memgov_permit *permit = item->job.permit;
	usec_t slice;

	if (each->n_running > 0 || clock_now() < each->explain_at)
		return 0;
	slice = wait_slice(&each->wait);
	if (slice == 0)
		return wait_ask_once_more(permit);
	progress_hide(&each->progress);
	wait_explain(&each->wait, memgov_permit_get_reason(permit));
	each->explain_at = clock_now() + wait_slice(&each->wait);
	return 0;
}

static void start_what_can(Each *each)
{
	while (may_start(each)) {
		const char *line = first_waiting(each) ? NULL : lines_next(&each->lines);
		Item *item;
		int r;

		if (line && add_item(each, line) < 0)
			stop(each, EXIT_OWN_FAILURE);
		item = first_waiting(each);
		if (!item || each->stopped)
			return;
		r = memgov_permit_poll(item->job.permit, 0, NULL);
		if (r == 0)
			r = keep_waiting(each, item);
		if (r == 0)
			return;
		if (r < 0) {
			take_refusal(each, item, r);
		} else {
			wait_end(&each->wait, r, "");
			begin_wait(each);
			start(each, item);
			/* So that ends and signals are seen to, however fast grants come. */
			return;
		}
	}
}

static void step_out_of_queue(Each *each)
{
	Item *item = first_waiting(each);

	if (item) {
		memgov_permit_release(item->job.permit);
		permit_keep_place(item->job.permit);
	}
}

static void finish(Each *each, Item *item, int status, const struct rusage *usage)
{
	JobResult result;

	if (status != 0 || item->job.meter.peak.n_processes > 0)
		progress_hide(&each->progress);
	result = wrapped_end(&item->job, (JobEnd){ status, each->signals.interrupted != 0,
						   (uint64_t)usage->ru_maxrss * KIB });
	memgov_permit_release(item->job.permit);
	each->needs_an_end = false;
	if (--each->n_running == 0)
		begin_wait(each);
	if (!each->stopped && wrapped_repeat(&item->job, result) &&
	    wrapped_describe_command(&item->job) >= 0) {
		step_out_of_queue(each);
		list_append(first_waiting(each) ? &first_waiting(each)->in_list : &each->waiting,
			    &item->in_list);
		return;
	}
	each->stopped |= !progress_add(&each->progress, item->line, status);
	item_free(item);
}

static void handle_signals(Each *each)
{
	struct rusage usage;
	Signal signal;
	int status;

	while (signals_next(&each->signals, &signal)) {
		LIST_FOREACH(Item, item, &each->running, in_list)
			signal_pass(&signal, item->job.pid);
		if (signal_is_stop(signal.number)) {
			step_out_of_queue(each);
			signal_stop_self(signal.number);
		}
	}
	each->stopped |= each->signals.interrupted != 0;
	for (pid_t pid; (pid = signals_reap(&each->signals, 0, &status, &usage));)
		LIST_FOREACH(Item, item, &each->running, in_list)
			if (item->job.pid == pid) {
				finish(each, item, status, &usage);
				break;
			}
}

static bool has_lines_left(const Each *each)
{
	return first_waiting(each) || !lines_are_over(&each->lines);
}

static void sleep_until_news(Each *each)
{
	struct pollfd fds[] = { { each->signals.fd, POLLIN, 0 }, { -1, POLLIN, 0 } };
	usec_t deadline = each->progress.on_terminal ? each->progress.show_at : USEC_INFINITY;
	const Item *next = first_waiting(each);
	bool reads = may_start(each) && !next && lines_need_input(&each->lines);

	LIST_FOREACH(Item, item, &each->running, in_list)
		deadline = min_u64(deadline, wrapped_due_at(&item->job));
	if (reads) {
		fds[1].fd = STDIN_FILENO;
	} else if (may_start(each) && has_lines_left(each)) {
		if (next)
			fds[1] = permit_get_pollfd(next->job.permit, &deadline);
		if (!next || !permit_is_asked(next->job.permit))
			deadline = 0;
		else if (each->n_running == 0)
			deadline = min_u64(deadline, each->explain_at);
	}
	if (poll_until(fds, ELEMENTSOF(fds), deadline) <= 0)
		return;
	if (reads && fds[1].revents)
		lines_fill(&each->lines);
	if (fds[0].revents)
		handle_signals(each);
}

static void run_list(Each *each)
{
	for (;;) {
		const Item *next;

		start_what_can(each);
		if (each->stopped)
			step_out_of_queue(each);
		if (each->n_running == 0 && (each->stopped || !has_lines_left(each)))
			break;
		next = first_waiting(each);
		progress_show(&each->progress, each->n_running,
			      next ? memgov_permit_get_reason(next->job.permit) : "");
		sleep_until_news(each);
		LIST_FOREACH(Item, item, &each->running, in_list)
			if (clock_now() >= wrapped_due_at(&item->job)) {
				item->job.meter.n_jobs = each->n_running;
				wrapped_measure_tree(&item->job);
			}
	}
	progress_summarize(&each->progress, each->progress.n_ended > 0 && has_lines_left(each));
	LIST_FOREACH(Item, item, &each->waiting, in_list)
		item_free(item);
}

static int connect_and_run(Each *each)
{
	_cleanup_(memgov_freep) memgov *client = NULL;
	const char *terminal = getenv("TERM");
	int r;

	if (patience_connect(&each->options.patience, &client) < 0)
		return EXIT_OWN_FAILURE;
	r = signals_open(&each->signals);
	if (r < 0) {
		cli_error_errno(r, "cannot take signals");
		return EXIT_OWN_FAILURE;
	}
	each->client = client;
	each->signals.keeper = keeper_start((KeeperDuty){ .hold_fd = -1 });
	each->progress.on_terminal = isatty(STDERR_FILENO) && !each->options.patience.quiet &&
				     !(terminal && streq(terminal, "dumb"));
	run_list(each);
	signals_close(&each->signals);
	each->client = NULL;
	if (each->status != 0)
		return each->status;
	return each->progress.status != 0 ? each->progress.status : each->lines.n_refused > 0;
}

static int parse_option(Each *each, int option)
{
	if (option == '0') {
		each->lines.delimiter = '\0';
		return 0;
	}
	if (option == 'j')
		return cli_parse_count("--jobs", optarg, RUNNING_MAX, &each->n_running_max);
	return job_options_parse(&each->options, option);
}

static uint64_t count_cpus(void)
{
	cpu_set_t cpus;

	return sched_getaffinity(0, sizeof(cpus), &cpus) < 0 ? CPU_SETSIZE : CPU_COUNT(&cpus);
}

static int run(int argc, char *argv[])
{
	static const struct option known[] = {
		{ "null", no_argument, NULL, '0' },
		{ "jobs", required_argument, NULL, 'j' },
		COMMAND_OPTIONS,
		{ 0 },
	};
	/* Not on the stack, so that only the pages that are used of its buffer count. */
	static Each each;
	Ceiling ceiling;
	int status;

	each.options = (JobOptions){ .pool = "job", .patience = PATIENCE_DEFAULT };
	each.lines.delimiter = '\n';
	for (int option; (option = cli_next_option_among(argc, argv, "+:h0", known)) >= 0;)
		if (parse_option(&each, option) < 0)
			return cli_help_or_usage(option, help) ? EXIT_OWN_FAILURE : EXIT_SUCCESS;
	each.pattern = argv + optind;
	each.n_busy_max = each.n_running_max ?: count_cpus() + 1;
	each.n_running_max = each.n_running_max ?: RUNNING_MAX;
	if (cli_check_arguments(argc, argv, 1, INT_MAX) != CLI_GO_ON ||
	    job_options_check(&each.options) < 0 ||
	    ceiling_enter(&ceiling, each.options.limit_bytes) < 0)
		return EXIT_OWN_FAILURE;
	line_command_check(each.pattern);
	status = connect_and_run(&each);
	ceiling_leave(&ceiling);
	return each.signals.interrupted ? signal_end_self(each.signals.interrupted) : status;
}

const Command command_each = { "each", "run a command for each line of input, as room allows",
			       run };

/* One loop that starts a list's jobs, follows them, and passes their output on. */
#include "ctl/lists/job-list.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "ctl/lists/held-output.h"
#include "ctl/lists/line-command.h"
#include "ctl/lists/progress.h"

/* Those that run, and those that have ended but whose output waits for an earlier job's. */
#define ITEMS_MAX 1000
#define OWN_DESCRIPTORS 32
/* How long a job's output waits for processes that outlive it, and a stopped list for its reader.
 */
#define LINGER_USEC USEC_PER_SEC

typedef enum ItemState {
	ITEM_WAITING,
	ITEM_RUNNING,
	ITEM_ENDED,
} ItemState;

typedef struct Item {
	List in_list;
	ItemState state;
	WrappedJob job;
	HeldOutput output;
	char **argv;
	char shown[200]; /* its program and its line */
	char line[];
} Item;

typedef struct JobList {
	const ListOptions *options;
	Lines *lines;
	Joblog *log;
	uint64_t n_items_max, n_busy_max;
	int n_streams; /* of each job, that are held */
	int null_fd;
	struct rlimit open_files; /* as it was, and is for jobs */

	memgov *client;
	Children children;
	Progress progress;
	List items; /* in the order of the lines */
	size_t n_items, n_running;
	Item *sending; /* whose output is being passed on */
	usec_t sent_at;

	Wait wait;
	usec_t explain_at;
	bool needs_an_end; /* nothing can start until a job has ended */
	bool ungoverned;   /* it has been said that jobs go ahead without permits */
	bool stopped;      /* no more jobs start */
	bool abandoned;    /* and those that run are ended, since their work would be lost */
	bool cut_short;    /* a line that was read has not been run */
	int status;        /* of a failure of its own */
} JobList;

static void item_free(JobList *list, Item *item)
{
	list_remove(&item->in_list);
	list->n_items--;
	list->needs_an_end = false;
	memgov_permit_free(item->job.permit);
	output_close(&item->output);
	free(item->argv);
	free(item);
}

static void stop(JobList *list, int status)
{
	list->stopped = true;
	list->status = list->status ?: status;
}

static void abandon(JobList *list)
{
	if (!list->abandoned)
		children_terminate(&list->children);
	list->abandoned = true;
	stop(list, EXIT_OWN_FAILURE);
}

static void begin_wait(JobList *list)
{
	list->wait = wait_begin(&list->options->job.patience);
	list->explain_at = clock_now() + wait_slice(&list->wait);
}

static int add_item(JobList *list, const char *line)
{
	const JobOptions *options = &list->options->job;
	_cleanup_free_ char **argv = line_command_new(list->options->pattern, line);
	_cleanup_free_ Item *owned = calloc(1, sizeof(Item) + strlen(line) + 1);
	memgov_permit *permit;
	int r = argv && owned ? memgov_permit_new(list->client, options->pool, &permit) : -ENOMEM;
	Item *item;

	if (r < 0) {
		cli_error_errno(r, "cannot use the pool '%s'", options->pool);
		return r;
	}
	item = TAKE_PTR(owned);
	item->job = wrapped_init(options, permit, argv);
	item->job.shown = item->shown;
	snprintf(item->shown, sizeof(item->shown), "%s %s", item->job.name.label, line);
	memcpy(item->line, line, strlen(line) + 1);
	item->argv = TAKE_PTR(argv);
	list_append(&list->items, &item->in_list);
	list->n_items++;
	begin_wait(list);
	return wrapped_describe_command(&item->job);
}

/* The only one that asks for a permit. */
static Item *first_waiting(const JobList *list)
{
	LIST_FOREACH(Item, item, &list->items, in_list)
		if (item->state == ITEM_WAITING)
			return item;
	return NULL;
}

/* More jobs would then finish no sooner, and all would be half grown at once. */
static bool are_cpus_full(const JobList *list)
{
	uint64_t n_busy = 0;

	LIST_FOREACH(Item, item, &list->items, in_list)
		n_busy += item->state == ITEM_RUNNING && item->job.meter.busy &&
			  wrapped_due_at(&item->job) != USEC_INFINITY;
	return n_busy >= list->n_busy_max;
}

static bool may_start(const JobList *list)
{
	const Item *next = first_waiting(list);

	if (list->stopped || list->needs_an_end ||
	    list->n_running >= (list->options->n_jobs ?: RUNNING_MAX))
		return false;
	/* A request may be granted at any time, and must then not lie unused. */
	if (next && permit_is_asked(next->job.permit))
		return true;
	/* A slow reader slows the list, or its output would pile up. */
	return !list->sending && (next || list->n_items < list->n_items_max) &&
	       !are_cpus_full(list);
}

static int launch(JobList *list, Item *item)
{
	/* The list is not the job's to read. */
	int stdio[] = { list->null_fd, -1, -1 };
	int r = output_open(&item->output, list->n_streams, stdio + 1);

	if (r >= 0)
		r = wrapped_start(&item->job, &list->children,
				  (Launch){ .argv = item->argv,
					    .stdio = stdio,
					    .open_files = list->open_files });
	closep(&stdio[STDOUT_FILENO]);
	closep(&stdio[STDERR_FILENO]);
	if (r < 0)
		output_close(&item->output);
	return r;
}

static void start(JobList *list, Item *item)
{
	int r = launch(list, item);

	if (r >= 0) {
		item->state = ITEM_RUNNING;
		list->n_running++;
	} else if (list->n_running > 0) {
		memgov_permit_release(item->job.permit);
		list->needs_an_end = true;
	} else {
		progress_hide(&list->progress);
		stop(list, command_report_error(item->argv[0], r));
	}
}

/* Without permits it runs one job at a time, and does not wait for the daemon before each. */
static void take_refusal(JobList *list, Item *item, int error)
{
	const JobOptions *options = &list->options->job;
	bool goes_ahead = patience_goes_ahead(&options->patience, error);

	progress_hide(&list->progress);
	if (list->n_running > 0 && (goes_ahead || error == -EDQUOT || error == -EMFILE)) {
		list->needs_an_end = true;
		return;
	}
	if (!goes_ahead || !list->ungoverned) {
		int status = wait_end_permit(&list->wait, error, item->job.permit, options->pool);

		if (status != EXIT_SUCCESS) {
			stop(list, status);
			return;
		}
	}
	list->ungoverned = true;
	memgov_set_connect_timeout(list->client, 0);
	start(list, item);
}

/* --max-wait and the messages are for when nothing of the list runs. */
static int keep_waiting(JobList *list, memgov_permit *permit)
{
	if (list->n_running > 0 || clock_now() < list->explain_at)
		return 0;
	if (wait_slice(&list->wait) == 0)
		return wait_ask_once_more(permit);
	progress_hide(&list->progress);
	wait_explain(&list->wait, memgov_permit_get_reason(permit));
	list->explain_at = clock_now() + wait_slice(&list->wait);
	return 0;
}

static Item *next_to_start(JobList *list)
{
	const char *line;

	while (!first_waiting(list) && (line = lines_next(list->lines)))
		if (!joblog_skips(list->log, line) && add_item(list, line) < 0)
			stop(list, EXIT_OWN_FAILURE);
	return list->stopped ? NULL : first_waiting(list);
}

/* Only one, so that ends and signals are seen to, however fast grants come. */
static void start_next(JobList *list)
{
	Item *item = may_start(list) ? next_to_start(list) : NULL;
	int r;

	if (!item)
		return;
	r = memgov_permit_poll(item->job.permit, 0, NULL);
	if (r == 0)
		r = keep_waiting(list, item->job.permit);
	if (r < 0) {
		take_refusal(list, item, r);
	} else if (r > 0) {
		wait_end(&list->wait, r, "");
		begin_wait(list);
		start(list, item);
	}
}

static void step_out_of_queue(JobList *list)
{
	Item *item = first_waiting(list);

	if (item) {
		memgov_permit_release(item->job.permit);
		permit_keep_place(item->job.permit);
	}
}

/* With --ungroup, jobs meet a reader that has gone before the list does. */
static bool has_lost_reader(const JobList *list, int status)
{
	struct pollfd fds[] = { { .fd = STDOUT_FILENO }, { .fd = STDERR_FILENO } };

	if (list->n_streams > 0 || status == 0)
		return false;
	return poll(fds, WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE ? 2 : 1, 0) > 0;
}

static void count_result(JobList *list, Item *item)
{
	const WrappedJob *job = &item->job;
	int status = job->child.status;

	if (!list->abandoned)
		list->stopped |= !progress_add(&list->progress, item->line, status);
	if (has_lost_reader(list, status))
		abandon(list);
	if (job->result == JOB_INTERRUPTED && list->log->path)
		output_drop_results(&item->output);
	item->state = ITEM_ENDED;
}

static void finish(JobList *list, Item *item)
{
	WrappedJob *job = &item->job;
	int error = job->child.exec_error;

	memgov_permit_release(job->permit);
	list->needs_an_end = false;
	if (--list->n_running == 0)
		begin_wait(list);
	/* A command that is too long is its line's fault. Any other error would meet every line. */
	if (error == E2BIG)
		command_report_error(job->shown, error);
	if (error != 0 && error != E2BIG) {
		if (list->status == 0)
			stop(list, command_report_error(item->argv[0], error));
		item_free(list, item);
	} else if (!list->stopped && wrapped_repeat(job) && wrapped_describe_command(job) >= 0) {
		step_out_of_queue(list);
		output_close(&item->output);
		item->state = ITEM_WAITING;
	} else {
		memgov_permit_free(TAKE_PTR(job->permit));
		count_result(list, item);
	}
}

static void follow(JobList *list, Item *item)
{
	WrappedJob *job = &item->job;

	/* There may be something to say of it. */
	if (job->child.exited && (job->child.status != 0 || job->meter.peak.n_processes > 0))
		progress_hide(&list->progress);
	job->meter.n_jobs = list->n_running;
	if (wrapped_follow(job, &list->children))
		finish(list, item);
}

static void follow_all(JobList *list)
{
	children_update(&list->children);
	if (list->children.asked_to_stop) {
		step_out_of_queue(list);
		children_suspend_self(&list->children);
	}
	list->stopped |= list->children.signals.interrupted != 0;
	LIST_FOREACH(Item, item, &list->items, in_list)
		if (item->state == ITEM_RUNNING)
			follow(list, item);
}

static usec_t output_due_at(const Item *item)
{
	if (item->state != ITEM_ENDED)
		return USEC_INFINITY;
	return output_is_complete(&item->output) ? 0 : item->job.ended_at + LINGER_USEC;
}

/* The job whose output is next, as far as that is known. */
static Item *next_to_send(const JobList *list)
{
	Item *next = LIST_FIRST_ITEM(&list->items, Item, in_list);

	if (!list->options->keep_order)
		LIST_FOREACH(Item, item, &list->items, in_list)
			if (output_due_at(item) < output_due_at(next))
				next = item;
	return next;
}

/* Only now is it logged, so that --resume skips no job whose output was lost. */
static void retire(JobList *list, Item *item)
{
	if (!list->abandoned) {
		output_relay_rest(&item->output);
		if (joblog_add(list->log, item->line, &item->job) < 0)
			abandon(list);
	}
	item_free(list, item);
	list->sending = NULL;
}

static bool begin_sending(JobList *list)
{
	Item *item = next_to_send(list);

	if (!item || clock_now() < output_due_at(item))
		return false;
	if (WIFSIGNALED(item->job.child.status) ||
	    (item->job.result != JOB_SUCCESS && item->job.result != JOB_FAILED))
		output_end_lines(&item->output);
	if (output_next_fd(&item->output) >= 0)
		progress_hide(&list->progress);
	list->sending = item;
	list->sent_at = clock_now();
	return true;
}

static void send_output(JobList *list)
{
	while (list->sending || begin_sending(list)) {
		HeldOutput *output = &list->sending->output;
		int r = list->abandoned ? 0 : output_send(output);

		if (r < 0 && r != -EPIPE)
			cli_error_errno(r, "cannot write to standard output");
		if (r < 0)
			abandon(list);
		if (!list->abandoned && output_next_fd(output) >= 0)
			return;
		retire(list, list->sending);
	}
}

static void collect(JobList *list, Spool *spool)
{
	int r = spool_collect(spool);

	if (r >= 0 || list->abandoned)
		return;
	progress_hide(&list->progress);
	cli_error_errno(r, "cannot hold a job's output in $TMPDIR or /var/tmp");
	abandon(list);
}

enum {
	POLL_NEXT = CHILDREN_N_POLLFDS,
	POLL_READER,
	POLL_SPOOLS
};

/* What the next job waits for: its line, or its permit. */
static struct pollfd next_pollfd(const JobList *list, usec_t *deadline)
{
	const Item *next = first_waiting(list);

	if (!may_start(list) || (!next && lines_are_over(list->lines)))
		return (struct pollfd){ .fd = -1 };
	if (!next && lines_need_input(list->lines))
		return (struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN };
	if (!next || !permit_is_asked(next->job.permit))
		*deadline = 0;
	else if (list->n_running == 0)
		*deadline = min_u64(*deadline, list->explain_at);
	return next ? permit_get_pollfd(next->job.permit, deadline) : (struct pollfd){ .fd = -1 };
}

static struct pollfd reader_pollfd(const JobList *list, usec_t *deadline)
{
	const Item *next = next_to_send(list);

	if (!list->sending) {
		*deadline = min_u64(*deadline, next ? output_due_at(next) : USEC_INFINITY);
		return (struct pollfd){ .fd = -1 };
	}
	if (list->children.signals.interrupted)
		*deadline = min_u64(*deadline, clock_now() + LINGER_USEC);
	return (struct pollfd){ .fd = output_next_fd(&list->sending->output), .events = POLLOUT };
}

static void sleep_until_news(JobList *list)
{
	static struct pollfd fds[POLL_SPOOLS + 2 * ITEMS_MAX];
	static Spool *spools[ELEMENTSOF(fds)];
	usec_t deadline = USEC_INFINITY;
	size_t count = POLL_SPOOLS;

	if (list->progress.on_terminal && !list->sending)
		deadline = list->progress.show_at;
	children_get_pollfds(&list->children, fds, &deadline);
	fds[POLL_NEXT] = next_pollfd(list, &deadline);
	fds[POLL_READER] = reader_pollfd(list, &deadline);
	LIST_FOREACH(Item, item, &list->items, in_list) {
		if (item->state == ITEM_RUNNING)
			deadline = min_u64(deadline, wrapped_due_at(&item->job));
		FOREACH_ARRAY(spool, item->output.spools, item->output.n_spools)
			if (spool->pipe_fd >= 0 && item != list->sending) {
				spools[count] = spool;
				fds[count++] = (struct pollfd){ spool->pipe_fd, POLLIN, 0 };
			}
	}
	if (poll_until(fds, count, deadline) <= 0)
		return;
	if (fds[POLL_NEXT].fd == STDIN_FILENO && fds[POLL_NEXT].revents)
		lines_fill(list->lines);
	if (fds[POLL_READER].revents)
		list->sent_at = clock_now();
	for (size_t i = POLL_SPOOLS; i < count; i++)
		if (fds[i].revents)
			collect(list, spools[i]);
}

static void wind_down(JobList *list)
{
	LIST_FOREACH(Item, item, &list->items, in_list)
		if (item->state == ITEM_WAITING) {
			item_free(list, item);
			list->cut_short = true;
		}
	/* A reader that takes nothing must not keep a list from ending when it is told to. */
	if (list->children.signals.interrupted && list->n_running == 0 && list->sending &&
	    clock_now() - list->sent_at >= LINGER_USEC)
		abandon(list);
}

static void run_loop(JobList *list)
{
	for (;; follow_all(list)) {
		const Item *next;

		send_output(list);
		start_next(list);
		if (list->stopped)
			wind_down(list);
		if (list->n_items == 0 && (list->stopped || lines_are_over(list->lines)))
			break;
		next = first_waiting(list);
		if (!list->sending)
			progress_show(&list->progress, list->n_running,
				      next ? memgov_permit_get_reason(next->job.permit) : "");
		sleep_until_news(list);
	}
	list->cut_short |= !lines_are_over(list->lines);
	progress_summarize(&list->progress, list->progress.n_ended > 0 && list->cut_short);
}

static uint64_t count_cpus(void)
{
	cpu_set_t cpus;

	return sched_getaffinity(0, sizeof(cpus), &cpus) < 0 ? CPU_SETSIZE : CPU_COUNT(&cpus);
}

/* A job takes three descriptors for its permit and its keeper, and a pipe and a file for each
 * stream. */
static void raise_file_limit(JobList *list)
{
	rlim_t most;

	getrlimit(RLIMIT_NOFILE, &list->open_files);
	most = list->open_files.rlim_max;
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ most, most }) < 0)
		most = list->open_files.rlim_cur;
	list->n_items_max =
		clamp_u64(sub_sat(most, OWN_DESCRIPTORS) / (3 + 2 * list->n_streams), 1, ITEMS_MAX);
}

int job_list_run(const ListOptions *options, Lines *lines, Joblog *log)
{
	_cleanup_close_ int null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	_cleanup_(memgov_freep) memgov *client = NULL;
	JobList list = {
		.options = options,
		.lines = lines,
		.log = log,
		.n_busy_max = options->n_jobs ?: count_cpus() + 1,
		.n_streams = options->ungroup ? 0 : output_count_streams(),
		.null_fd = null_fd,
		.children.as_one = true,
		.progress.on_terminal = isatty(STDERR_FILENO) && !options->job.patience.quiet &&
					!streq(getenv("TERM") ?: "", "dumb"),
	};

	if (null_fd < 0) {
		cli_error_errno(errno, "cannot open /dev/null");
		return EXIT_OWN_FAILURE;
	}
	if (patience_connect(&options->job.patience, &client) < 0 ||
	    children_open(&list.children) < 0)
		return EXIT_OWN_FAILURE;
	list.client = client;
	raise_file_limit(&list);
	run_loop(&list);
	children_close(&list.children);
	if (list.children.signals.interrupted)
		return -list.children.signals.interrupted;
	if (list.status != 0)
		return list.status;
	return list.progress.status ?: lines->n_refused > 0;
}

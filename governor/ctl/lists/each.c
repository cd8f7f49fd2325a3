/* memgovctl each: one job for each line of input. */
#include <fcntl.h>
#include <unistd.h>

#include "ctl/ceiling/ceiling.h"
#include "ctl/command.h"
#include "ctl/lists/job-list.h"
#include "ctl/lists/line-command.h"

static const char help[] =
	"Usage: memgovctl each [OPTION...] [--] COMMAND [ARGUMENT...]\n\n"
	"Runs COMMAND once for each line of standard input, as many at a time as there is\n"
	"room for. The line takes the place of each {}, or else is the last argument.\n\n"
	"  -0, --null       lines end with NUL, as from find -print0\n"
	"  --jobs N         run up to N at a time, at most 480; by default, as many as\n"
	"                   keep the CPUs busy\n"
	"  --keep-order     print the jobs' output in the order of the list\n"
	"  --ungroup        print output as it comes, and not whole when each job ends\n"
	"  --joblog FILE    write a line to FILE for each job that ends\n"
	"  --resume         skip the lines that the job log has as succeeded\n"
	"  --limit SIZE     give them all one cgroup, with this ceiling\n" COMMAND_OPTIONS_HELP "\n"
	"The exit status is as for xargs: 123 if a job failed, 124 if one exited with 255\n"
	"or waited too long, 125 if one was killed or memgovctl failed, 126 or 127 if\n"
	"COMMAND cannot be run, and 1 if a line was left out.\n\n"
	"Examples:\n"
	"  ls *.csv | memgovctl each --retry-oom 2 -- ./import\n"
	"  memgovctl each --joblog night.log --resume -- ./render < frames\n"
	"  find . -name '*.tiff' -print0 | memgovctl each -0 -- convert {} {}.png\n";

typedef struct Each {
	ListOptions options;
	Joblog log;
	bool resume;
	Lines lines;
} Each;

static int parse_option(Each *each, int option)
{
	switch (option) {
	case '0':
		each->lines.null = true;
		return 0;
	case 'j':
		return cli_parse_count("--jobs", optarg, RUNNING_MAX, &each->options.n_jobs);
	case 'k':
		each->options.keep_order = true;
		return 0;
	case 'u':
		each->options.ungroup = true;
		return 0;
	case 'J':
		each->log.path = optarg;
		return 0;
	case 'R':
		each->resume = true;
		return 0;
	default:
		return job_options_parse(&each->options.job, option);
	}
}

static int check_options(const Each *each)
{
	if (each->options.ungroup && each->options.keep_order)
		cli_usage_error("each", "--ungroup and --keep-order do not go together");
	else if (each->resume && !each->log.path)
		cli_usage_error("each", "--resume needs --joblog FILE");
	else
		return job_options_check(&each->options.job);
	return -EINVAL;
}

/* Or a file of its own would take a closed one's number, and be sent the jobs' output. */
static void fill_standard_descriptors(void)
{
	int fd;

	while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
		continue;
	if (fd >= 0)
		close(fd);
}

static int run(int argc, char *argv[])
{
	static const struct option known[] = {
		{ "null", no_argument, NULL, '0' },
		{ "jobs", required_argument, NULL, 'j' },
		{ "keep-order", no_argument, NULL, 'k' },
		{ "ungroup", no_argument, NULL, 'u' },
		{ "joblog", required_argument, NULL, 'J' },
		{ "resume", no_argument, NULL, 'R' },
		COMMAND_OPTIONS,
		{ 0 },
	};
	/* Not on the stack, so that only the pages that are used of its buffer count. */
	static Each each;
	int status = EXIT_OWN_FAILURE;
	Ceiling ceiling;

	each.options.job = (JobOptions){ .pool = "job", .patience = PATIENCE_DEFAULT };
	each.log.fd = -1;
	for (int option; (option = cli_next_option_among(argc, argv, "+:h0", known)) >= 0;)
		if (parse_option(&each, option) < 0)
			return cli_help_or_usage(option, help) ? EXIT_OWN_FAILURE : EXIT_SUCCESS;
	each.options.pattern = argv + optind;
	fill_standard_descriptors();
	if (cli_check_arguments(argc, argv, 1, INT_MAX) != CLI_GO_ON || check_options(&each) < 0 ||
	    ceiling_enter(&ceiling, each.options.job.limit_bytes) < 0)
		return EXIT_OWN_FAILURE;
	line_command_check(each.options.pattern);
	if (joblog_open(&each.log, each.resume) >= 0)
		status = job_list_run(&each.options, &each.lines, &each.log);
	joblog_close(&each.log);
	ceiling_leave(&ceiling);
	return status < 0 ? signal_end_self(-status) : status;
}

const Command command_each = { "each", "run a command for each line of input, as room allows",
			       run };

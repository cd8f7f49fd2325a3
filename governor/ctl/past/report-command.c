/* memgovctl report: waits, losses, and the limit to set for each job. */
#include <stdio.h>
#include <strings.h>

#include "base/clock.h"
#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"
#include "ctl/look/growing.h"
#include "ctl/past/page.h"
#include "ctl/past/sections.h"
#include "ctl/past/selection.h"
#include "ctl/past/snippets.h"
#include "ctl/past/wording.h"

#define JOBS_SHOWN_MAX 50
#define OTHERS_SHOWN_MAX 10
#define PAGE_RUNS_MAX 20000

static const char help[] =
	"Usage: memgovctl report [--since TIME] [--until TIME] [--json] [--html FILE]\n"
	"                        [--format systemd|kubernetes] [NAME|CGROUP]\n\n"
	"The OOM kills. For each job, the most urgent first: its peaks, and the limit to\n"
	"set. Then how long each limit was full, and who waited. --html writes it as\n"
	"one page with charts. --format prints only the advice, as a systemd drop-in or as\n"
	"Kubernetes resources. A template, such as web@, takes its instances as one "
	"job.\n" HELP_TIME "\n"
	"Examples:\n"
	"  memgovctl report --since yesterday --html night.html\n"
	"  memgovctl report --format systemd import.service\n";

typedef void (*AdvicePrinter)(const json_t *job);

typedef struct ReportArguments {
	Selection selection;
	const char *html;
	AdvicePrinter print_advice;
	bool json;
} ReportArguments;

/* Takes over the section. */
static int print_section(ReportSection section)
{
	int status = table_print_section(&section.table);

	if (section.n_left_out > 0)
		cli_printf("and %zu more; --json lists all\n", section.n_left_out);
	table_clear(&section.table);
	return status;
}

static int print_text(const json_t *report)
{
	const json_t *limits = json_object_get(report, "limits");

	cli_printf("%s\n", report_summary(report).text);
	REPLY_FOREACH(service, json_object_get(report, "growing"))
		cli_printf("%s\n", growing_describe(service).text);
	if (print_section(section_kills(report, OTHERS_SHOWN_MAX)) ||
	    print_section(section_jobs(report, JOBS_SHOWN_MAX)) ||
	    print_section(section_limits(report, OTHERS_SHOWN_MAX)) ||
	    print_section(section_waits(report, OTHERS_SHOWN_MAX)))
		return EXIT_FAILURE;
	REPLY_FOREACH(limit, limits)
		if (reply_u64(limit, "estimated_overruns") > 0) {
			putchar('\n');
			cli_printf("%s\n", limit_estimate(limit).text);
		}
	return EXIT_SUCCESS;
}

static int print_all_advice(const json_t *report, AdvicePrinter print)
{
	_cleanup_json_ json_t *jobs = report_rank_jobs(report);
	bool advised = false;

	REPLY_FOREACH(job, jobs) {
		if (job_index > 0)
			putchar('\n');
		print(job);
		advised |= reply_has(job, "advised_bytes");
	}
	return advised ? EXIT_SUCCESS
		       : cli_error("no such job has had a good run with a measured peak");
}

static int write_page(const ReportArguments *a, const json_t *report)
{
	_cleanup_json_ json_t *runs = NULL;
	bool truncated, failed;
	FILE *file;
	int r;

	if (selection_fetch_runs(a->selection, PAGE_RUNS_MAX, &runs, &truncated) < 0)
		return EXIT_FAILURE;
	file = streq(a->html, "-") ? stdout : fopen(a->html, "we");
	if (!file)
		return cli_error_errno(errno, "cannot write %s", a->html);
	r = page_write(file, report, runs, truncated);
	failed = ferror(file);
	if ((file == stdout ? fflush(file) : fclose(file)) != 0 || failed)
		r = negative_errno();
	return r < 0 ? cli_error_errno(r, "cannot write %s", a->html) : EXIT_SUCCESS;
}

static int show(const ReportArguments *a)
{
	json_t *parameters = selection_to_json(&a->selection);
	_cleanup_json_ json_t *report = NULL;

	json_object_set_new(parameters, "series", json_boolean(a->html));
	if (admin_call(VIEW("GetReport"), parameters, &report) < 0)
		return EXIT_FAILURE;
	if (a->selection.until >= wall_clock_now())
		json_object_set_new(report, "growing", growing_fetch(a->selection.subject));
	if (a->html && write_page(a, report) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	if (a->json)
		return cli_print_json(report);
	if (a->print_advice)
		return print_all_advice(report, a->print_advice);
	return a->html ? EXIT_SUCCESS : print_text(report);
}

static int parse_format(const char *text, AdvicePrinter *ret)
{
	if (strcasecmp(text, "systemd") == 0)
		*ret = snippet_print_systemd;
	else if (strcasecmp(text, "kubernetes") == 0)
		*ret = snippet_print_kubernetes;
	else
		return -cli_error("--format: '%s' is neither systemd nor kubernetes", text);
	return 0;
}

static int run(int argc, char *argv[])
{
	static const struct option options[] = {
		OPTION_SINCE,
		OPTION_UNTIL,
		{ "html", required_argument, NULL, 'H' },
		{ "format", required_argument, NULL, 'f' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	ReportArguments a = { .selection = SELECTION_ALL };
	int r = 0;

	for (int option; (option = cli_next_option(argc, argv, options)) >= 0;) {
		if (option == 'S' || option == 'U')
			r = selection_set_time(&a.selection, option, optarg);
		else if (option == 'f')
			r = parse_format(optarg, &a.print_advice);
		else if (option == 'H')
			a.html = optarg;
		else if (option == 'j')
			a.json = true;
		else
			return cli_help_or_usage(option, help);
		if (r < 0)
			return EXIT_USAGE;
	}
	if (a.json && a.print_advice)
		return cli_usage_error(argv[0], "--json and --format cannot be combined");
	r = cli_check_arguments(argc, argv, 0, 1);
	a.selection.subject = argv[optind];
	return r == CLI_GO_ON ? show(&a) : r;
}

const Command command_report = { "report", "waits, losses, and the limit to set for each job",
				 run };

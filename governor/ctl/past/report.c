/* memgovctl report: waits, losses, and the limit to set for each job. */
#include <stdio.h>
#include <strings.h>

#include "base/clock.h"
#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"
#include "ctl/look/growing.h"
#include "ctl/past/page.h"
#include "ctl/past/selection.h"
#include "ctl/past/timestamp.h"
#include "ctl/past/wording.h"
#include "ctl/table.h"

#define JOBS_SHOWN_MAX 50
#define OTHERS_SHOWN_MAX 10
#define PAGE_RUNS_MAX 20000

static const char help[] =
	"Usage: memgovctl report [--since TIME] [--until TIME] [--json] [--html FILE]\n"
	"                        [--format systemd|kubernetes] [NAME|CGROUP]\n\n"
	"For each job: its runs, its median and largest peak, and the limit to set. Then\n"
	"the OOM kills, how long each limit was full, and who waited. --html writes it as\n"
	"one page with charts. --format prints only the advice, as a systemd drop-in or as\n"
	"Kubernetes resources. A template, such as web@, takes its instances as one "
	"job.\n" HELP_TIME "\n"
	"Examples:\n"
	"  memgovctl report --since yesterday --html night.html\n"
	"  memgovctl report --format systemd import.service\n";

typedef void (*AdvicePrinter)(const json_t *job);

typedef struct Arguments {
	Selection selection;
	const char *html;
	AdvicePrinter print_advice;
	bool json;
} Arguments;

static int print_cut(const Table *table, size_t shown, size_t count)
{
	int status = table_print_section(table);

	if (shown < count)
		cli_printf("and %zu more; --json lists all\n", count - shown);
	return status;
}

static void add_job(Table *table, const json_t *job)
{
	table_add(table, "%s", reply_string(job, "name"));
	table_add(table, "%s", reply_string(job, "kind"));
	table_add(table, "%ju", reply_u64(job, "runs"));
	table_add_size(table, reply_u64(job, "median_bytes"));
	table_add_size(table, reply_u64(job, "peak_bytes"));
	table_add_size(table, reply_u64(job, "limit_bytes"));
	table_add(table, "%s", format_advice(reply_u64(job, "advised_bytes")).text);
	table_add(table, "%s", reply_string(job, "confidence"));
	table_add(table, "%s", job_notes(job).text);
}

/* Jobs with a finding go first, so that they are not the ones left out. */
static int print_jobs(const json_t *jobs)
{
	_cleanup_table_ Table table = TABLE_INIT("JOB", "KIND", ">RUNS", ">MEDIAN", ">PEAK",
						 ">LIMIT", ">ADVISED", "CONFIDENCE", "NOTES");
	size_t shown = 0;

	for (int noted = 1; noted >= 0; noted--)
		REPLY_FOREACH(job, jobs)
			if ((json_array_size(json_object_get(job, "findings")) > 0) == noted &&
			    shown < JOBS_SHOWN_MAX) {
				add_job(&table, job);
				shown++;
			}
	return print_cut(&table, shown, json_array_size(jobs));
}

static int print_kills(const json_t *kills)
{
	_cleanup_table_ Table table = TABLE_INIT("OOM KILL", "VICTIM", "AT THE LIMIT", "HELD BY");
	size_t shown = min_u64(json_array_size(kills), OTHERS_SHOWN_MAX);

	for (size_t i = shown; i > 0; i--) {
		const json_t *kill = json_array_get(kills, i - 1);

		table_add(&table, "%s", format_time(reply_u64(kill, "time_usec"), TIME_FULL).text);
		table_add(&table, "%s", kill_victim(kill).text);
		table_add(&table, "%s", kill_limit(kill).text);
		table_add(&table, "%s", kill_holders(kill).text);
	}
	return print_cut(&table, shown, json_array_size(kills));
}

static int print_limits(const json_t *limits)
{
	_cleanup_table_ Table table = TABLE_INIT("LIMIT", ">SIZE", ">PEAK", ">FULL FOR");
	size_t shown = min_u64(json_array_size(limits), OTHERS_SHOWN_MAX);

	for (size_t i = 0; i < shown; i++) {
		const json_t *limit = json_array_get(limits, i);

		table_add(&table, "%s", limit_label(reply_string(limit, "cgroup_name")));
		table_add_size(&table, reply_u64(limit, "limit_bytes"));
		table_add_size(&table, reply_u64(limit, "peak_bytes"));
		table_add(&table, "%s", format_duration(reply_u64(limit, "full_usec")).text);
	}
	return print_cut(&table, shown, json_array_size(limits));
}

static int print_waits(const json_t *groups)
{
	_cleanup_table_ Table table =
		TABLE_INIT("GROUP", ">RUNS", ">HELD", ">WAITED", ">LONGEST", ">PAUSED");
	size_t count = 0;

	REPLY_FOREACH(group, groups) {
		if (reply_u64(group, "held") == 0 || count++ >= OTHERS_SHOWN_MAX)
			continue;
		table_add(&table, "%s", reply_string(group, "cgroup_name"));
		table_add(&table, "%ju", reply_u64(group, "runs"));
		table_add(&table, "%ju", reply_u64(group, "held"));
		table_add_duration(&table, reply_u64(group, "waited_usec"));
		table_add_duration(&table, reply_u64(group, "longest_wait_usec"));
		table_add_duration(&table, reply_u64(group, "paused_usec"));
	}
	return print_cut(&table, OTHERS_SHOWN_MAX, count);
}

static int print_text(const json_t *report)
{
	const json_t *limits = json_object_get(report, "limits");

	cli_printf("%s\n", report_summary(report).text);
	REPLY_FOREACH(service, json_object_get(report, "growing"))
		cli_printf("%s\n", growing_describe(service).text);
	if (print_jobs(json_object_get(report, "jobs")) ||
	    print_kills(json_object_get(report, "kills")) || print_limits(limits) ||
	    print_waits(json_object_get(report, "groups")))
		return EXIT_FAILURE;
	REPLY_FOREACH(limit, limits)
		if (reply_u64(limit, "estimated_overruns") > 0) {
			putchar('\n');
			cli_printf("%s\n", limit_estimate(limit).text);
		}
	return EXIT_SUCCESS;
}

/* The name is never last, where a backslash would continue the line. */
static void print_basis(const json_t *job)
{
	cli_printf("# %s: peak %s, runs %ju, confidence %s\n", reply_string(job, "name"),
		   format_size(reply_u64(job, "peak_bytes")).text, reply_u64(job, "runs"),
		   reply_string(job, "confidence"));
}

static void print_drop_in(const json_t *job)
{
	const char *unit = strrchr(reply_string(job, "cgroup"), '/');
	bool is_unit = streq(reply_string(job, "kind"), "unit") && unit;

	print_basis(job);
	if (endswith(reply_string(job, "name"), "@"))
		cli_printf("# For systemctl%s edit %s.service\n",
			   reply_has(job, "uid") ? " --user" : "", reply_string(job, "name"));
	else if (is_unit)
		cli_printf("# For systemctl%s edit %s\n", reply_has(job, "uid") ? " --user" : "",
			   unit + 1);
	printf("[%s]\nMemoryMax=%juM\n", is_unit && endswith(unit, ".scope") ? "Scope" : "Service",
	       reply_u64(job, "advised_bytes") / MIB);
}

/* Memory cannot be taken back from a pod that has it, so the request equals the limit. */
static void print_resources(const json_t *job)
{
	uintmax_t mib = reply_u64(job, "advised_bytes") / MIB;

	puts("---");
	print_basis(job);
	printf("resources:\n  requests:\n    memory: %juMi\n  limits:\n    memory: %juMi\n", mib,
	       mib);
}

static int print_all_advice(const json_t *report, AdvicePrinter print)
{
	size_t count = 0;

	REPLY_FOREACH(job, json_object_get(report, "jobs")) {
		if (!reply_has(job, "advised_bytes"))
			continue;
		if (count++ > 0)
			putchar('\n');
		print(job);
	}
	return count > 0 ? EXIT_SUCCESS : cli_error("no such job has ended with a measured peak");
}

static int write_page(const Arguments *a, const json_t *report)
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

static int show(const Arguments *a)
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
		*ret = print_drop_in;
	else if (strcasecmp(text, "kubernetes") == 0)
		*ret = print_resources;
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
	Arguments a = { .selection = SELECTION_ALL };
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

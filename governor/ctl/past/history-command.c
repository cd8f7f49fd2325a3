/* memgovctl history: one row for each job that has ended. */
#include <strings.h>
#include <unistd.h>

#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"
#include "ctl/past/selection.h"
#include "ctl/past/timestamp.h"
#include "ctl/table.h"

#define LINES_ON_A_TERMINAL 100
#define LINES_OTHERWISE 10000

static const char help[] =
	"Usage: memgovctl history [--since TIME] [--until TIME] [--lines N] [--json]\n"
	"                         [NAME|CGROUP]\n\n"
	"Lists the commands, builds, units, containers and pods that have ended, oldest\n"
	"first. A service that keeps running gets a row each day. NAME may be a glob.\n"
	"--lines is how many of the latest to show, or \"all\"; the default is 100 on a\n"
	"terminal, and otherwise 10000.\n" HELP_TIME "\n"
	"Examples:\n"
	"  memgovctl history --since yesterday\n"
	"  memgovctl history --json batch.slice\n";

static void add_run(Table *table, const json_t *run)
{
	uint64_t count = reply_u64(run, "count"), ended = reply_u64(run, "ended_usec");

	table_add(table, "%s", format_time(ended, TIME_FULL).text);
	table_add(table, "%s", reply_string(run, "name"));
	if (count > 1)
		table_add(table, "%s x%ju", reply_string(run, "kind"), count);
	else
		table_add(table, "%s", reply_string(run, "kind"));
	table_add(table, "%s", run_result(run));
	table_add(table, "%s", reply_string(run, "by"));
	table_add_size(table, reply_u64(run, "peak_bytes"));
	table_add_size(table, reply_u64(run, "reserved_bytes"));
	table_add_size(table, reply_u64(run, "limit_bytes"));
	table_add_duration(table, reply_u64(run, "waited_usec"));
	table_add_duration(table, sub_sat(ended, reply_u64(run, "started_usec")));
	table_add_duration(table, reply_u64(run, "paused_usec"));
	table_add(table, "%s", reply_string(run, "cgroup"));
}

static int print_runs(const json_t *runs, bool truncated)
{
	_cleanup_table_ Table table =
		TABLE_INIT("ENDED", "NAME", "KIND", "RESULT", "BY", ">PEAK", ">RESERVED", ">LIMIT",
			   ">WAITED", ">RAN", ">PAUSED", "CGROUP");
	int status;

	REPLY_FOREACH(run, runs)
		add_run(&table, run);
	status = table_print(&table);
	if (truncated)
		cli_printf("These are the latest %zu; --lines all shows the rest.\n",
			   json_array_size(runs));
	else if (json_array_size(runs) == 0)
		cli_printf("No such job has ended.\n");
	return status;
}

static int show(const Selection *selection, uint64_t lines, bool json)
{
	_cleanup_json_ json_t *runs = NULL, *whole = NULL;
	bool truncated;

	if (selection_fetch_runs(*selection, lines, &runs, &truncated) < 0)
		return EXIT_FAILURE;
	if (!json)
		return print_runs(runs, truncated);
	whole = json_pack("{s:O s:b}", "jobs", runs, "truncated", truncated);
	return cli_print_json(whole);
}

static int parse_lines(const char *text, uint64_t *ret)
{
	if (strcasecmp(text, "all") != 0)
		return cli_parse_count("--lines", text, UINT32_MAX, ret);
	*ret = UINT64_MAX;
	return 0;
}

static int run(int argc, char *argv[])
{
	static const struct option options[] = {
		OPTION_SINCE,
		OPTION_UNTIL,
		{ "lines", required_argument, NULL, 'n' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	uint64_t lines = isatty(STDOUT_FILENO) ? LINES_ON_A_TERMINAL : LINES_OTHERWISE;
	Selection selection = SELECTION_ALL;
	bool json = false;
	int r = 0;

	for (int option; (option = cli_next_option(argc, argv, options)) >= 0;) {
		if (option == 'S' || option == 'U')
			r = selection_set_time(&selection, option, optarg);
		else if (option == 'n')
			r = parse_lines(optarg, &lines);
		else if (option == 'j')
			json = true;
		else
			return cli_help_or_usage(option, help);
		if (r < 0)
			return EXIT_USAGE;
	}
	r = cli_check_arguments(argc, argv, 0, 1);
	selection.subject = argv[optind];
	return r == CLI_GO_ON ? show(&selection, lines, json) : r;
}

const Command command_history = { "history", "list the jobs that have ended", run };

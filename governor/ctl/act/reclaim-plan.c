/* memgovctl reclaim and plan */
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"
#include "ctl/table.h"

#define BAR_WIDTH 30
#define REFRESH_MSEC 100
/* The daemon resumes the plan after a restart. */
#define RESTART_USEC (30 * USEC_PER_SEC)

static const char reclaim_help[] =
	"Usage: memgovctl reclaim GLOB --to SIZE|PERCENT [--no-wait] [--json]\n\n"
	"Has the kernel reclaim from each cgroup that GLOB matches, until it holds no more\n"
	"than SIZE, or than PERCENT of what it holds now. Cache counts. memgovd works\n"
	"through them as Governor.MaxInFlight and MaxPerRound allow, and goes on if this\n"
	"command is interrupted. The exit status is 0 if every step got there.\n\n"
	"Examples:\n"
	"  memgovctl reclaim 'batch.slice/*.service' --to 200M\n"
	"  memgovctl reclaim postgresql.service --to 50%\n";

static const char plan_help[] = "Usage: memgovctl plan [cancel] [--json]\n\n"
				"Shows the latest plan of memgovctl reclaim, or cancels it.\n\n"
				"Example:\n"
				"  memgovctl set Governor.MaxInFlight=0 && memgovctl plan\n";

static uint64_t count(const json_t *plan, const char *state)
{
	return reply_u64(json_object_get(plan, "counts"), state);
}

static int print_plan(const json_t *plan)
{
	_cleanup_table_ Table table =
		TABLE_INIT("CGROUP", "STATE", ">FROM", ">NOW", ">TARGET", "NOTE");

	if (json_array_size(json_object_get(plan, "steps")) == 0) {
		cli_printf("There is no plan.\n");
		return EXIT_SUCCESS;
	}
	REPLY_FOREACH(step, json_object_get(plan, "steps")) {
		table_add(&table, "%s", reply_string(step, "cgroup"));
		table_add(&table, "%s", reply_string(step, "state"));
		table_add(&table, "%s", format_size(reply_u64(step, "initial_bytes")).text);
		table_add(&table, "%s", format_size(reply_u64(step, "current_bytes")).text);
		table_add(&table, "%s", format_size(reply_u64(step, "target_bytes")).text);
		table_add(&table, "%s", reply_string(step, "error"));
	}
	if (table_print(&table) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	cli_printf("%ju done, %ju failed, %ju timed out, %ju cancelled, %ju to go%s\n",
		   count(plan, "done"), count(plan, "failed"), count(plan, "timed_out"),
		   count(plan, "cancelled"), count(plan, "pending") + count(plan, "running"),
		   reply_bool(plan, "paused") && !reply_bool(plan, "finished")
			   ? "; paused by MaxInFlight=0"
			   : "");
	return EXIT_SUCCESS;
}

static void draw_bar(const json_t *plan)
{
	static const char full[BAR_WIDTH + 1] = "##############################";
	uint64_t wanted = reply_u64(plan, "wanted_bytes"), freed = reply_u64(plan, "freed_bytes");

	fputs("\r\033[K", stderr);
	if (!reply_bool(plan, "finished"))
		fprintf(stderr, "[%-*.*s] %s of %s, %ju to go%s", BAR_WIDTH,
			(int)mul_div(freed, BAR_WIDTH, max_u64(wanted, 1)), full,
			format_size(freed).text, format_size(wanted).text,
			count(plan, "pending") + count(plan, "running"),
			reply_bool(plan, "paused") ? " (paused)" : "");
}

static int follow(void)
{
	_cleanup_admin_ Admin admin = ADMIN_INIT;

	for (usec_t heard_at = clock_now();; poll(NULL, 0, REFRESH_MSEC)) {
		_cleanup_json_ json_t *reply = NULL;
		int r = admin_ask(&admin, "GetPlan", json_pack("{s:b}", "steps", false), &reply);
		const json_t *plan = json_object_get(reply, "plan");

		if (r < 0 && clock_now() - heard_at > RESTART_USEC)
			return admin_report(&admin, r);
		if (r < 0) {
			admin_close(&admin);
			continue;
		}
		heard_at = clock_now();
		if (isatty(STDERR_FILENO))
			draw_bar(plan);
		if (reply_bool(plan, "finished"))
			return EXIT_SUCCESS;
	}
}

/* strict: anything short of a plan that is all done is a failure. */
static int show(const char *method, bool json, bool strict)
{
	_cleanup_json_ json_t *reply = NULL;
	const json_t *plan;

	if (admin_call(method, json_object(), &reply) < 0)
		return EXIT_FAILURE;
	plan = json_object_get(reply, "plan");
	if (json ? cli_print_json(plan) : print_plan(plan))
		return EXIT_FAILURE;
	return strict &&
	       count(plan, "done") != max_u64(json_array_size(json_object_get(plan, "steps")), 1);
}

static json_t *parse_goal(const char *glob, const char *text)
{
	uint64_t bytes;
	uint32_t ppm;

	if (parse_percent(text, &ppm) >= 0 && ppm <= PPM_WHOLE)
		return json_pack("{s:o s:I}", "glob", admin_name(glob), "to_ppm", (json_int_t)ppm);
	if (parse_size(text, &bytes) >= 0)
		return json_pack("{s:o s:I}", "glob", admin_name(glob), "to_bytes",
				 (json_int_t)bytes);
	return NULL;
}

static int reclaim(int argc, char *argv[])
{
	static const struct option options[] = {
		{ "to", required_argument, NULL, 't' },
		{ "no-wait", no_argument, NULL, 'n' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	bool wait = true, json = false;
	const char *to = "";
	json_t *goal;
	int r;

	for (int option; (option = cli_next_option(argc, argv, options)) >= 0;) {
		if (option == 't')
			to = optarg;
		else if (option == 'n')
			wait = false;
		else if (option == 'j')
			json = true;
		else
			return cli_help_or_usage(option, reclaim_help);
	}
	r = cli_check_arguments(argc, argv, 1, 1);
	if (r != CLI_GO_ON)
		return r;
	goal = parse_goal(argv[optind], to);
	if (!goal)
		return cli_usage_error(argv[0],
				       "--to needs a size such as 200M, or a share up to 100%%");
	if (admin_call("Reclaim", goal, NULL) < 0 || (wait && follow() != EXIT_SUCCESS))
		return EXIT_FAILURE;
	return show("GetPlan", json, wait);
}

static int plan(int argc, char *argv[])
{
	bool json = false;
	int r = cli_parse_simple(argc, argv, plan_help, 0, 1, &json);

	if (r != CLI_GO_ON)
		return r;
	if (argv[optind] && !streq(argv[optind], "cancel"))
		return cli_usage_error(argv[0], "unexpected argument '%s'", argv[optind]);
	return show(argv[optind] ? "CancelPlan" : "GetPlan", json, false);
}

const Command command_reclaim = { "reclaim", "reclaim memory from cgroups, a few at a time",
				  reclaim };
const Command command_plan = { "plan", "show or cancel that plan", plan };

/* memgovctl events: follows changes, through restarts of the daemon, or shows past ones. */
#include <stdio.h>

#include "base/clock.h"
#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"
#include "ctl/past/selection.h"
#include "ctl/past/timestamp.h"
#include "wire/protocol.h"

#define KIND_WIDTH 10
#define RECONNECT_MSEC 500

static const char help[] =
	"Usage: memgovctl events [--permits] [--json] [CGROUP]\n"
	"       memgovctl events --since TIME [--until TIME] [--json] [CGROUP]\n\n"
	"Prints a line whenever a gate, a limit, a drain or the policy changes, or memgov\n"
	"acts. --permits adds each request, grant and release. With a time, it prints what\n"
	"has already happened, and exits.\n" HELP_TIME "\n"
	"Examples:\n"
	"  memgovctl events --since yesterday\n"
	"  memgovctl events --json ingest.slice | jq .kind\n";

static int print_event(const json_t *event, const char *time_format)
{
	bool named = reply_has(event, "cgroup") && !reply_has(event, "limit");
	const char *mood = reply_bool(event, "observed") ? "would " : "";

	cli_printf("%s %s%-*s %s%s%s\n",
		   format_time(reply_u64(event, "time_usec"), time_format).text, mood,
		   KIND_WIDTH - (int)strlen(mood), reply_string(event, "kind"),
		   named ? reply_string(event, "cgroup") : "", named ? ": " : "",
		   reply_string(event, "text"));
	return fflush(stdout) != 0;
}

static int follow(json_t *parameters, bool json)
{
	for (bool heard = false;; poll(NULL, 0, RECONNECT_MSEC)) {
		_cleanup_admin_ Admin admin = ADMIN_INIT;
		int r = admin_send(&admin, "io.memgov.Monitor.Subscribe", json_incref(parameters),
				   true);

		while (r >= 0 || r == -EINTR) {
			_cleanup_json_ json_t *event = NULL;

			r = admin_receive(&admin, USEC_INFINITY, &event);
			heard |= r >= 0;
			if (r >= 0 &&
			    (json ? cli_print_json_line(event) : print_event(event, "%T")))
				return EXIT_FAILURE;
		}
		if (!heard)
			return admin_report(&admin, r);
		if (r == -ECONNRESET)
			cli_notice("lost memgovd; events are missed until it is back");
	}
}

static int show_past(Selection selection, bool json)
{
	size_t count;

	do {
		_cleanup_json_ json_t *page = NULL;

		if (admin_call("io.memgov.Monitor.ListEvents", selection_to_json(&selection),
			       &page) < 0)
			return EXIT_FAILURE;
		REPLY_FOREACH(event, json_object_get(page, "events")) {
			if (json ? cli_print_json_line(event) : print_event(event, TIME_FULL))
				return EXIT_FAILURE;
			selection.since = reply_u64(event, "time_usec") + 1;
		}
		count = json_array_size(json_object_get(page, "events"));
	} while (count == VIEW_PAGE_MAX);
	return EXIT_SUCCESS;
}

static int run(int argc, char *argv[])
{
	static const struct option options[] = {
		OPTION_SINCE,
		OPTION_UNTIL,
		{ "permits", no_argument, NULL, 'p' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	_cleanup_json_ json_t *parameters = NULL;
	bool permits = false, json = false, past = false;
	Selection selection = SELECTION_ALL;
	int r;

	for (int option; (option = cli_next_option(argc, argv, options)) >= 0;) {
		if (option == 'p' || option == 'j')
			*(option == 'p' ? &permits : &json) = true;
		else if (option != 'S' && option != 'U')
			return cli_help_or_usage(option, help);
		else if (selection_set_time(&selection, option, optarg) < 0)
			return EXIT_USAGE;
		else
			past = true;
	}
	r = cli_check_arguments(argc, argv, 0, 1);
	if (r != CLI_GO_ON)
		return r;
	selection.subject = argv[optind];
	if (past && permits)
		return cli_usage_error(argv[0], "past permits are listed by memgovctl history");
	if (past)
		return show_past(selection, json);
	parameters = json_pack("{s:o* s:b}", "cgroup",
			       argv[optind] ? admin_name(argv[optind]) : NULL, "permits", permits);
	return follow(parameters, json);
}

const Command command_events = { "events", "follow changes as they happen, or list past ones",
				 run };

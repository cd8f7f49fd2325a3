/* memgovctl events: follows changes, through restarts of the daemon. */
#include <stdio.h>

#include "base/clock.h"
#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"

#define RECONNECT_MSEC 500

static const char help[] =
	"Usage: memgovctl events [--permits] [--json] [CGROUP]\n\n"
	"Prints a line whenever a gate, a limit, a drain or the policy changes, or memgov\n"
	"acts. --permits adds each request, grant and release.\n\n"
	"Example:\n"
	"  memgovctl events --json ingest.slice | jq .kind\n";

static int print_event(const json_t *event)
{
	time_t seconds = (time_t)(reply_u64(event, "time_usec") / USEC_PER_SEC);
	bool named = reply_has(event, "cgroup") && !reply_has(event, "limit");
	char time[16] = "";
	struct tm local;

	if (localtime_r(&seconds, &local))
		strftime(time, sizeof(time), "%T", &local);
	cli_printf("%s %s%-10s %s%s%s\n", time, reply_bool(event, "observed") ? "would " : "",
		   reply_string(event, "kind"), named ? reply_string(event, "cgroup") : "",
		   named ? ": " : "", reply_string(event, "text"));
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
			if (r >= 0 && (json ? cli_print_json_line(event) : print_event(event)))
				return EXIT_FAILURE;
		}
		if (!heard)
			return admin_report(&admin, r);
		if (r == -ECONNRESET)
			cli_notice("lost memgovd; events are missed until it is back");
	}
}

static int run(int argc, char *argv[])
{
	static const struct option options[] = {
		{ "permits", no_argument, NULL, 'p' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	_cleanup_json_ json_t *parameters = NULL;
	bool permits = false, json = false;
	int r;

	for (int option; (option = cli_next_option(argc, argv, options)) >= 0;) {
		if (option != 'p' && option != 'j')
			return cli_help_or_usage(option, help);
		*(option == 'p' ? &permits : &json) = true;
	}
	r = cli_check_arguments(argc, argv, 0, 1);
	if (r != CLI_GO_ON)
		return r;
	parameters = json_pack("{s:o* s:b}", "cgroup",
			       argv[optind] ? admin_name(argv[optind]) : NULL, "permits", permits);
	return follow(parameters, json);
}

const Command command_events = { "events", "follow changes as they happen", run };

/* memgovctl health: one verdict, with the exit status of a monitoring plugin. */
#include <stdarg.h>
#include <stdio.h>

#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"
#include "ctl/look/growing.h"

#define LONG_WAIT_USEC (300 * USEC_PER_SEC)

typedef enum Level {
	LEVEL_OK,
	LEVEL_WARNING,
	LEVEL_CRITICAL,
	LEVEL_UNKNOWN,
} Level;

static const char *const level_names[] = { "OK", "WARNING", "CRITICAL" };

static const char help[] =
	"Usage: memgovctl health [--max-wait TIME] [--json]\n\n"
	"Exits with:\n"
	"  0  all is well; a closed gate is memgov doing its job\n"
	"  1  degraded or bypassed, a gate is stuck, a service is growing steadily, or a\n"
	"     request has waited longer than TIME (default: 5min)\n"
	"  2  memgovd does not answer, or work is stuck behind a gate or in a pause\n"
	"  3  it cannot tell\n\n"
	"Example:\n"
	"  memgovctl health || memgovctl why\n";

typedef struct Verdict {
	Level level;
	json_t *problems;
} Verdict;

_printf_(3, 4) static void find(Verdict *verdict, Level level, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	/* The worst goes first, since a monitor shows only one line. */
	json_array_insert_new(verdict->problems,
			      level > verdict->level ? 0 : json_array_size(verdict->problems),
			      json_vsprintf(format, arguments));
	va_end(arguments);
	verdict->level = level > verdict->level ? level : verdict->level;
}

static void judge(Verdict *verdict, const json_t *status, usec_t max_wait)
{
	uint64_t n_long = 0;

	REPLY_FOREACH(line, json_object_get(status, "degraded"))
		find(verdict, LEVEL_WARNING, "%s", json_string_value(line));
	if (reply_bool(status, "bypass"))
		find(verdict, LEVEL_WARNING, "Bypass is on.");
	REPLY_FOREACH(limit, json_object_get(status, "limits")) {
		uint64_t waiting = reply_u64(limit, "waiting");

		if (reply_bool(limit, "stuck"))
			find(verdict, waiting > 0 ? LEVEL_CRITICAL : LEVEL_WARNING,
			     "The gate of %s (%s) is stuck, with %ju waiting.",
			     reply_string(limit, "cgroup"), reply_string(limit, "kind"), waiting);
	}
	REPLY_FOREACH(restraint, json_object_get(status, "restraints"))
		if (reply_bool(restraint, "stuck") && !reply_bool(restraint, "observed"))
			find(verdict, LEVEL_CRITICAL, "%s is %s and stuck.",
			     reply_string(restraint, "cgroup"), reply_string(restraint, "kind"));
	REPLY_FOREACH(permit, json_object_get(status, "permits"))
		n_long +=
			!reply_bool(permit, "granted") && reply_u64(permit, "age_usec") > max_wait;
	if (n_long > 0)
		find(verdict, LEVEL_WARNING, "Requests that have waited longer than %s: %ju.",
		     format_duration(max_wait).text, n_long);
}

static void find_growing(Verdict *verdict)
{
	_cleanup_json_ json_t *services = growing_fetch(NULL);

	REPLY_FOREACH(service, services)
		find(verdict, LEVEL_WARNING, "%s", growing_describe(service).text);
}

static int report(usec_t max_wait, bool json)
{
	_cleanup_json_ json_t *status = NULL, *problems = json_array(), *result = NULL;
	_cleanup_admin_ Admin admin = ADMIN_INIT;
	Verdict verdict = { LEVEL_OK, problems };
	int r = admin_ask(&admin, "GetStatus", json_object(), &status);
	char text[512];

	if (r == -EACCES || r == -EPERM || r == -ENOMEM) {
		admin_report(&admin, r);
		return LEVEL_UNKNOWN;
	}
	if (r < 0) {
		admin_describe(&admin, r, text, sizeof(text));
		find(&verdict, LEVEL_CRITICAL, "%s", text);
	}
	judge(&verdict, status, max_wait);
	if (r >= 0)
		find_growing(&verdict);
	if (json) {
		result = json_pack("{s:s s:O}", "status", level_names[verdict.level], "problems",
				   problems);
		return cli_print_json(result) ? LEVEL_UNKNOWN : (int)verdict.level;
	}
	if (verdict.level == LEVEL_OK)
		cli_printf("OK: sensing by %s\n", reply_string(status, "sensing"));
	REPLY_FOREACH(problem, problems)
		cli_printf("%s%s%s\n", problem_index == 0 ? level_names[verdict.level] : "",
			   problem_index == 0 ? ": " : "", json_string_value(problem));
	return (int)verdict.level;
}

static int run(int argc, char *argv[])
{
	static const struct option options[] = {
		{ "max-wait", required_argument, NULL, 'w' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	usec_t max_wait = LONG_WAIT_USEC;
	bool json = false;

	for (int option; (option = cli_next_option(argc, argv, options)) >= 0;) {
		json |= option == 'j';
		if (option != 'j' &&
		    (option != 'w' || cli_parse_duration("--max-wait", optarg, &max_wait) < 0))
			return cli_help_or_usage(option, help) ? LEVEL_UNKNOWN : LEVEL_OK;
	}
	return cli_check_arguments(argc, argv, 0, 0) == CLI_GO_ON ? report(max_wait, json)
								  : LEVEL_UNKNOWN;
}

const Command command_health = { "health", "one verdict, with a monitoring exit status", run };

/* memgovctl health: one verdict, with the exit status of a monitoring plugin. */
#include <stdarg.h>
#include <stdio.h>

#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"
#include "ctl/look/growing.h"
#include "ctl/past/endings.h"
#include "ctl/past/timestamp.h"
#include "ctl/past/wording.h"

#define LONG_WAIT_USEC (300 * USEC_PER_SEC)
#define RECENT_USEC (3600 * USEC_PER_SEC)

typedef enum Severity {
	SEVERITY_OK,
	SEVERITY_WARNING,
	SEVERITY_CRITICAL,
	SEVERITY_UNKNOWN,
} Severity;

static const char *const severity_names[] = { "OK", "WARNING", "CRITICAL" };

static const char help[] =
	"Usage: memgovctl health [--max-wait TIME] [--kills-within TIME] [--json]\n\n"
	"Exits with:\n"
	"  0  all is well; a closed gate is memgov doing its job\n"
	"  1  degraded or bypassed, a gate is stuck, a service is growing steadily, a\n"
	"     request has waited longer than --max-wait (5min), or there was an OOM kill\n"
	"     within --kills-within (1h)\n"
	"  2  memgovd does not answer, or work is stuck behind a gate or in a pause\n"
	"  3  it cannot tell\n\n"
	"Example:\n"
	"  memgovctl health || memgovctl why\n";

typedef struct Diagnosis {
	Severity severity;
	json_t *problems;
} Diagnosis;

_printf_(3, 4) static void find(Diagnosis *diagnosis, Severity severity, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	/* The worst goes first, since a monitor shows only one line. */
	json_array_insert_new(diagnosis->problems,
			      severity > diagnosis->severity ? 0
							     : json_array_size(diagnosis->problems),
			      json_vsprintf(format, arguments));
	va_end(arguments);
	diagnosis->severity = severity > diagnosis->severity ? severity : diagnosis->severity;
}

static void judge(Diagnosis *diagnosis, const json_t *status, usec_t max_wait)
{
	uint64_t n_long = 0;

	REPLY_FOREACH(line, json_object_get(status, "degraded"))
		find(diagnosis, SEVERITY_WARNING, "%s", json_string_value(line));
	if (reply_bool(status, "bypass"))
		find(diagnosis, SEVERITY_WARNING, "Bypass is on.");
	REPLY_FOREACH(limit, json_object_get(status, "limits")) {
		uint64_t waiting = reply_u64(limit, "waiting");

		if (reply_bool(limit, "stuck"))
			find(diagnosis, waiting > 0 ? SEVERITY_CRITICAL : SEVERITY_WARNING,
			     "The gate of %s (%s) is stuck, with %ju waiting.", reply_cgroup(limit),
			     reply_string(limit, "kind"), waiting);
	}
	REPLY_FOREACH(restraint, json_object_get(status, "restraints"))
		if (reply_bool(restraint, "stuck") && !reply_bool(restraint, "observed"))
			find(diagnosis, SEVERITY_CRITICAL, "%s is %s and stuck.",
			     reply_cgroup(restraint), reply_string(restraint, "kind"));
	REPLY_FOREACH(permit, json_object_get(status, "permits"))
		n_long +=
			!reply_bool(permit, "granted") && reply_u64(permit, "age_usec") > max_wait;
	if (n_long > 0)
		find(diagnosis, SEVERITY_WARNING, "Requests that have waited longer than %s: %ju.",
		     format_duration(max_wait).text, n_long);
}

static void find_growing(Diagnosis *diagnosis)
{
	_cleanup_json_ json_t *services = growing_fetch(NULL);

	REPLY_FOREACH(service, services)
		find(diagnosis, SEVERITY_WARNING, "%s", growing_describe(service).text);
}

static void find_kills(Diagnosis *diagnosis, usec_t span)
{
	_cleanup_json_ json_t *kills = endings_fetch_kills(NULL, span);
	const json_t *latest = json_array_get(kills, 0);
	size_t count = json_array_size(kills);

	if (latest)
		find(diagnosis, SEVERITY_WARNING,
		     "%zu OOM kill%s in the last %s, %sby %s at %s: %s.", count, plural(count),
		     format_duration(span).text, count > 1 ? "the latest " : "",
		     kill_author(latest), format_time(reply_u64(latest, "time_usec"), "%T").text,
		     kill_victim(latest).text);
}

static int report(usec_t max_wait, usec_t kills_within, bool json)
{
	_cleanup_json_ json_t *status = NULL, *problems = json_array(), *result = NULL;
	_cleanup_admin_ Admin admin = ADMIN_INIT;
	Diagnosis diagnosis = { SEVERITY_OK, problems };
	int r = admin_ask(&admin, "GetStatus", json_object(), &status);
	char text[512];

	if (r == -EACCES || r == -EPERM || r == -ENOMEM) {
		admin_report(&admin, r);
		return SEVERITY_UNKNOWN;
	}
	if (r < 0) {
		admin_describe(&admin, r, text, sizeof(text));
		find(&diagnosis, SEVERITY_CRITICAL, "%s", text);
	}
	judge(&diagnosis, status, max_wait);
	if (r >= 0) {
		find_kills(&diagnosis, kills_within);
		find_growing(&diagnosis);
	}
	if (json) {
		result = json_pack("{s:s s:O}", "status", severity_names[diagnosis.severity],
				   "problems", problems);
		return cli_print_json(result) ? SEVERITY_UNKNOWN : (int)diagnosis.severity;
	}
	if (diagnosis.severity == SEVERITY_OK)
		cli_printf("OK: sensing by %s\n", reply_string(status, "sensing"));
	REPLY_FOREACH(problem, problems)
		cli_printf("%s%s%s\n", problem_index == 0 ? severity_names[diagnosis.severity] : "",
			   problem_index == 0 ? ": " : "", json_string_value(problem));
	return (int)diagnosis.severity;
}

static int run(int argc, char *argv[])
{
	static const struct option options[] = {
		{ "max-wait", required_argument, NULL, 'w' },
		{ "kills-within", required_argument, NULL, 'k' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	usec_t max_wait = LONG_WAIT_USEC, kills_within = RECENT_USEC;
	bool json = false;

	for (int option; (option = cli_next_option(argc, argv, options)) >= 0;) {
		int r = 0;

		if (option == 'w')
			r = cli_parse_duration("--max-wait", optarg, &max_wait);
		else if (option == 'k')
			r = cli_parse_duration("--kills-within", optarg, &kills_within);
		else if (option == 'j')
			json = true;
		else
			return cli_help_or_usage(option, help) ? SEVERITY_UNKNOWN : SEVERITY_OK;
		if (r < 0)
			return SEVERITY_UNKNOWN;
	}
	return cli_check_arguments(argc, argv, 0, 0) == CLI_GO_ON
		       ? report(max_wait, kills_within, json)
		       : SEVERITY_UNKNOWN;
}

const Command command_health = { "health", "one verdict, with a monitoring exit status", run };

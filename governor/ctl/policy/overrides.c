/* memgovctl set, unset and bypass: changes that last until they are undone, lapse, or a reboot. */
#include <limits.h>

#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"
#include "policy/missing-unit.h"

static const char set_help[] =
	"Usage: memgovctl set [--for TIME] SECTION.KEY=VALUE...\n\n"
	"Overrides keys of the policy, all or none, until they are unset, TIME has passed\n"
	"or the machine restarts.\n\n"
	"Examples:\n"
	"  memgovctl set Governor.ThrottleAt=85% Governor.ResumeAt=80%\n"
	"  memgovctl set --for 1h Pool.parser.Max=2 Group.ingest.Weight=4\n";

static const char unset_help[] =
	"Usage: memgovctl unset SECTION.KEY...\n\n"
	"Removes overrides. Each key falls back to the files, then to its default.\n\n"
	"Example:\n"
	"  memgovctl unset Governor.ThrottleAt Governor.ResumeAt\n";

static const char bypass_help[] =
	"Usage: memgovctl bypass on|off [--for TIME]\n\n"
	"The off switch. While it is on, every request is granted, every workload sees an\n"
	"open gate, and nothing is paused or clamped.\n\n"
	"Example:\n"
	"  memgovctl bypass on --for 10min\n";

/* *ret_duration stays NULL without --for. */
static int parse_timed(int argc, char *argv[], const char *help, int most, json_t **ret_duration)
{
	static const struct option options[] = {
		{ "for", required_argument, NULL, 'f' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	usec_t duration = USEC_INFINITY;

	for (int option; (option = cli_next_option(argc, argv, options)) >= 0;)
		if (option != 'f' || cli_parse_duration("--for", optarg, &duration) < 0)
			return cli_help_or_usage(option, help);
	if (duration != USEC_INFINITY) {
		*ret_duration = json_integer((json_int_t)duration);
		if (!*ret_duration)
			return cli_error_errno(ENOMEM, "--for");
	}
	return cli_check_arguments(argc, argv, 1, most);
}

static void warn_of_missing_unit(const char *assignment)
{
	const char *equals = strchr(assignment, '='), *key = equals;
	char name[32];
	UnitWarning warning;

	while (key > assignment && key[-1] != '.')
		key--;
	snprintf(name, sizeof(name), "%.*s", (int)(equals - key), key);
	if (setting_lacks_unit(name, equals + 1, &warning))
		cli_notice("warning: %s", warning.text);
}

static int set(int argc, char *argv[])
{
	_cleanup_json_ json_t *duration = NULL;
	int r = parse_timed(argc, argv, set_help, INT_MAX, &duration);

	if (r != CLI_GO_ON)
		return r;
	for (int i = optind; i < argc; i++)
		if (!strchr(argv[i], '='))
			return cli_usage_error(argv[0], "'%s' is not SECTION.KEY=VALUE", argv[i]);
	for (int i = optind; i < argc; i++)
		warn_of_missing_unit(argv[i]);
	return admin_call("Set",
			  json_pack("{s:o s:O*}", "assignments", admin_names(argv + optind),
				    "for_usec", duration),
			  NULL) < 0;
}

static int unset(int argc, char *argv[])
{
	int r = cli_parse_simple(argc, argv, unset_help, 1, INT_MAX, NULL);

	if (r != CLI_GO_ON)
		return r;
	return admin_call("Unset", json_pack("{s:o}", "keys", admin_names(argv + optind)), NULL) <
	       0;
}

static int bypass(int argc, char *argv[])
{
	_cleanup_json_ json_t *duration = NULL, *reply = NULL;
	int r = parse_timed(argc, argv, bypass_help, 1, &duration);
	json_int_t n_jobs = 0, need_bytes = 0;
	bool on;

	if (r != CLI_GO_ON)
		return r;
	on = streq(argv[optind], "on");
	if (!on && (duration || !streq(argv[optind], "off")))
		return cli_usage_error(argv[0], "say on, on --for TIME, or off");
	if (admin_call("Bypass", json_pack("{s:b s:O*}", "enable", on, "for_usec", duration),
		       &reply) < 0)
		return EXIT_FAILURE;
	json_unpack(reply, "{s?I s?I}", "released", &n_jobs, "need_bytes", &need_bytes);
	if (n_jobs > 0)
		cli_printf("Releasing %lld waiting or paused job%s at once, with a need of %s\n",
			   n_jobs, n_jobs == 1 ? "" : "s", format_size((uint64_t)need_bytes).text);
	return EXIT_SUCCESS;
}

const Command command_set = { "set", "override keys of the policy", set };
const Command command_unset = { "unset", "remove overrides", unset };
const Command command_bypass = { "bypass", "the off switch: grant, open and thaw everything",
				 bypass };

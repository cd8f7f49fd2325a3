/* memgovctl config and reload: the policy in force. */
#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"

static const char config_help[] =
	"Usage: memgovctl config [--json]\n\n"
	"Shows the policy in force, and where each value comes from: a file and line,\n"
	"an override, or the built-in defaults.\n\n"
	"Example:\n"
	"  memgovctl config | grep -v built-in\n";

static const char reload_help[] =
	"Usage: memgovctl reload\n\n"
	"Makes memgovd read its policy files again. If one is invalid, this says where,\n"
	"and the old policy stays. Overrides stay too.\n\n"
	"Example:\n"
	"  memgovctl check && memgovctl reload\n";

static int config(int argc, char *argv[])
{
	_cleanup_json_ json_t *reply = NULL;
	const char *section = "";
	bool json = false;
	int r = cli_parse_simple(argc, argv, config_help, 0, 0, &json);

	if (r != CLI_GO_ON)
		return r;
	if (admin_call("GetConfig", json_object(), &reply) < 0)
		return EXIT_FAILURE;
	if (json)
		return cli_print_json(reply);
	REPLY_FOREACH(setting, json_object_get(reply, "settings")) {
		const char *key = reply_string(setting, "key"),
			   *value = reply_string(setting, "value");
		bool lapses = reply_has(setting, "expires_in_usec");

		if (!streq(section, reply_string(setting, "section"))) {
			if (*section)
				cli_printf("\n");
			section = reply_string(setting, "section");
			cli_printf("[%s]\n", section);
		}
		cli_printf("%s=%-*s  # %s%s%s\n", key, (int)sub_sat(32, strlen(key)), value,
			   reply_string(setting, "origin"), lapses ? ", lapses in " : "",
			   lapses ? format_duration(reply_u64(setting, "expires_in_usec")).text
				  : "");
	}
	return EXIT_SUCCESS;
}

static int reload(int argc, char *argv[])
{
	int r = cli_parse_simple(argc, argv, reload_help, 0, 0, NULL);

	return r != CLI_GO_ON ? r : admin_call("Reload", json_object(), NULL) < 0;
}

const Command command_config = { "config", "show the policy in force, with each value's origin",
				 config };
const Command command_reload = { "reload", "read the policy files again", reload };

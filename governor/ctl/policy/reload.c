/* memgovctl reload */
#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"

static const char help[] =
	"Usage: memgovctl reload\n\n"
	"Makes memgovd read its policy files again. If one is invalid, this says where,\n"
	"and the old policy stays. Overrides stay too.\n\n"
	"Example:\n"
	"  memgovctl check && memgovctl reload\n";

static int run(int argc, char *argv[])
{
	int r = cli_parse_simple(argc, argv, help, 0, 0, NULL);

	return r != CLI_GO_ON ? r : admin_call("Reload", json_object(), NULL) < 0;
}

const Command command_reload = { "reload", "read the policy files again", run };

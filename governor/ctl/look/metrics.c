/* memgovctl metrics */
#include <stdio.h>

#include "base/file.h"
#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"

static const char help[] =
	"Usage: memgovctl metrics [--json]\n\n"
	"Prints the metrics in Prometheus's text format. --json wraps that in an object.\n"
	"To have them scraped instead, set Governor.MetricsListen.\n\n"
	"Example:\n"
	"  memgovctl metrics | grep memgov_gate_closed\n";

static int run(int argc, char *argv[])
{
	_cleanup_admin_ Admin admin = ADMIN_INIT;
	_cleanup_json_ json_t *wrapped = NULL;
	_cleanup_free_ char *text = NULL;
	size_t size = 0;
	/* All or nothing, since half a scrape would pass for series that have gone. */
	_cleanup_(fclosep) FILE *whole = open_memstream(&text, &size);
	bool json = false;
	int r = cli_parse_simple(argc, argv, help, 0, 0, &json);

	if (r != CLI_GO_ON)
		return r;
	r = whole ? admin_send(&admin, "io.memgov.Monitor.GetMetrics", json_object(), true)
		  : -ENOMEM;
	for (bool more = true; r >= 0 && more; more = r > 0) {
		_cleanup_json_ json_t *piece = NULL;

		r = admin_receive(&admin, ADMIN_TIMEOUT, &piece);
		if (fputs(reply_string(piece, "text"), whole) < 0 || fflush(whole) != 0)
			r = -ENOMEM;
	}
	if (r < 0)
		return admin_report(&admin, r);
	if (!json)
		return fputs(text, stdout) < 0;
	wrapped = json_pack("{s:s}", "text", text);
	return cli_print_json(wrapped);
}

const Command command_metrics = { "metrics", "print Prometheus metrics", run };

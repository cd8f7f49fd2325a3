/* memgovctl record */
#include <fcntl.h>
#include <signal.h>

#include "base/file.h"
#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"

static const char help[] =
	"Usage: memgovctl record [--for TIME] [--force] FILE\n\n"
	"Writes memgovd's samples, requests and decisions to FILE, for memgovctl replay,\n"
	"until TIME has passed or it is interrupted. --force replaces a FILE that exists.\n\n"
	"Example:\n"
	"  memgovctl record --for 1h nightly.memgov\n";

static volatile sig_atomic_t interrupted;

static void on_signal(int number)
{
	interrupted = true;
}

static int write_entries(FILE *file, const json_t *reply)
{
	REPLY_FOREACH(entry, json_object_get(reply, "entries"))
		if (json_dumpf(entry, file, JSON_COMPACT) < 0 || fputc('\n', file) < 0)
			return negative_errno();
	return fflush(file) == 0 ? 0 : negative_errno();
}

/* The file is made only once the daemon has answered. */
static int record(const char *path, int flags, usec_t duration)
{
	_cleanup_admin_ Admin admin = ADMIN_INIT;
	_cleanup_(fclosep) FILE *file = NULL;
	int r = admin_send(&admin, "io.memgov.Monitor.Record",
			   duration == USEC_INFINITY
				   ? json_object()
				   : json_pack("{s:I}", "for_usec", (json_int_t)duration),
			   true);

	for (bool more = true; r >= 0 && more;) {
		_cleanup_json_ json_t *reply = NULL;
		/* After a signal, one more batch brings it up to that moment. */
		bool last = interrupted;

		r = admin_receive(&admin, ADMIN_TIMEOUT, &reply);
		if (r == -EINTR && !last)
			r = 1;
		if (!reply)
			continue;
		more = r > 0 && !last;
		if (!file) {
			int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0600);

			file = fd < 0 ? NULL : fdopen(fd, "w");
			if (!file)
				return cli_error_errno(errno, "cannot make %s", path);
			cli_notice("recording to %s; Ctrl-C ends it", path);
		}
		r = write_entries(file, reply);
		if (r < 0)
			return cli_error_errno(r, "cannot write %s", path);
	}
	return r < 0 && r != -EINTR ? admin_report(&admin, r) : EXIT_SUCCESS;
}

static int run(int argc, char *argv[])
{
	static const struct option options[] = {
		{ "for", required_argument, NULL, 'f' },
		{ "force", no_argument, NULL, 'F' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	usec_t duration = USEC_INFINITY;
	int flags = O_EXCL, r;

	for (int option; (option = cli_next_option(argc, argv, options)) >= 0;) {
		if (option == 'F')
			flags = O_TRUNC;
		else if (option != 'f' || cli_parse_duration("--for", optarg, &duration) < 0)
			return cli_help_or_usage(option, help);
	}
	r = cli_check_arguments(argc, argv, 1, 1);
	if (r != CLI_GO_ON)
		return r;
	signal(SIGINT, on_signal);
	signal(SIGTERM, on_signal);
	return record(argv[optind], flags, duration);
}

const Command command_record = { "record", "capture samples, requests and decisions", run };

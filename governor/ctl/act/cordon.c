/* memgovctl drain and resume */
#include "base/clock.h"
#include "ctl/admin.h"
#include "ctl/command.h"
#include "ctl/jobs/waiting.h"

#define FIRST_ANSWER_USEC (5 * USEC_PER_SEC)

static const char drain_help[] =
	"Usage: memgovctl drain [OPTION...] CGROUP\n\n"
	"Holds a group's new work, lets its running work finish, asks its participants to\n"
	"flush, and returns once nothing is left. The cordon stays until memgovctl resume.\n\n"
	"  --no-cordon      let new work run; any that does voids the drain\n"
	"  --max-wait TIME  give up with status 124 after this long\n"
	"  --json\n\n"
	"The exit status is 0 only if the group is drained.\n\n"
	"Example:\n"
	"  memgovctl drain ingest.service --max-wait 5min && systemctl stop ingest\n";

static const char resume_help[] =
	"Usage: memgovctl resume CGROUP\n\n"
	"Lifts a group's cordon and barrier, and forgets its lost participants.\n\n"
	"Example:\n"
	"  memgovctl resume ingest.service\n";

static int follow(Admin *admin, usec_t max_wait, bool json)
{
	usec_t deadline = add_sat(clock_now(), max_wait);
	_cleanup_json_ json_t *last = NULL;
	int r;

	do {
		usec_t left = sub_sat(deadline, clock_now());
		json_t *reply = NULL;

		r = admin_receive(admin, last ? left : max_u64(left, FIRST_ANSWER_USEC), &reply);
		if (r >= 0) {
			json_decref(last);
			last = reply;
		}
		if (r > 0 && !json)
			cli_notice("not drained yet: %s", reply_string(last, "reason"));
	} while (r > 0 || r == -EINTR);

	if (r < 0 && (r != -ETIMEDOUT || !last))
		return admin_report(admin, r);
	if (json)
		cli_print_json(last);
	else if (reply_bool(last, "drained"))
		cli_printf("%s is drained\n", reply_string(last, "cgroup"));
	else
		cli_error("%s is not drained: %s", reply_string(last, "cgroup"),
			  reply_string(last, "reason"));
	return reply_bool(last, "drained") ? EXIT_SUCCESS : r < 0 ? EXIT_TIMED_OUT : EXIT_FAILURE;
}

static int drain(int argc, char *argv[])
{
	static const struct option options[] = {
		{ "no-cordon", no_argument, NULL, 'n' },
		{ "max-wait", required_argument, NULL, 'w' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	_cleanup_admin_ Admin admin = ADMIN_INIT;
	usec_t max_wait = USEC_INFINITY;
	bool cordon = true, json = false;
	int r;

	for (int option; (option = cli_next_option(argc, argv, options)) >= 0;) {
		if (option == 'n')
			cordon = false;
		else if (option == 'j')
			json = true;
		else if (option != 'w' || cli_parse_duration("--max-wait", optarg, &max_wait) < 0)
			return cli_help_or_usage(option, drain_help);
	}
	r = cli_check_arguments(argc, argv, 1, 1);
	if (r != CLI_GO_ON)
		return r;
	r = admin_send(&admin, "Drain",
		       json_pack("{s:o s:b}", "cgroup", admin_name(argv[optind]), "cordon", cordon),
		       true);
	return r < 0 ? admin_report(&admin, r) : follow(&admin, max_wait, json);
}

static int resume(int argc, char *argv[])
{
	int r = cli_parse_simple(argc, argv, resume_help, 1, 1, NULL);

	if (r != CLI_GO_ON)
		return r;
	return admin_call("Resume", json_pack("{s:o}", "cgroup", admin_name(argv[optind])), NULL) <
	       0;
}

const Command command_drain = { "drain", "hold a group's new work, and wait until none is left",
				drain };
const Command command_resume = { "resume", "let a drained group work again", resume };

/* memgovctl why: in plain sentences, what holds work up. */
#include <ctype.h>

#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"

#define SIZE(object, field) format_size(reply_u64(object, field)).text

static const char help[] =
	"Usage: memgovctl why [--json] [PID|CGROUP]\n\n"
	"Says what holds a process or a cgroup up, who holds the memory or the permits,\n"
	"and which line of policy is responsible. With neither, covers the whole host.\n\n"
	"Examples:\n"
	"  memgovctl why\n"
	"  memgovctl why nightly-import.service\n"
	"  memgovctl why 4711\n";

static void print_permits(const json_t *permits, uint64_t count)
{
	REPLY_FOREACH(p, permits) {
		bool used = reply_u64(p, "used_bytes") > 0;

		cli_printf("    process %ju%s%s%s in %s, %s%s%s, for %s\n", reply_u64(p, "pid"),
			   reply_has(p, "name") ? " (" : "", reply_string(p, "name"),
			   reply_has(p, "name") ? ")" : "", reply_string(p, "cgroup"),
			   used ? SIZE(p, "used_bytes") : "", used ? " used of " : "",
			   SIZE(p, "reserved_bytes"),
			   format_duration(reply_u64(p, "age_usec")).text);
	}
	if (count > json_array_size(permits))
		cli_printf("    and %ju more\n", count - json_array_size(permits));
}

static void print_finding(const json_t *finding)
{
	const char *text = reply_string(finding, "text");
	uint64_t waiting = reply_u64(finding, "waiting"), holding = reply_u64(finding, "holding");
	const json_t *users = json_object_get(finding, "users");

	cli_printf("\n");
	if (streq(reply_string(finding, "obstacle"), "enforcement"))
		cli_printf("%s%s.\n", reply_string(finding, "cgroup"),
			   startswith(text, "it") ?: text);
	else if (waiting == 0)
		cli_printf("%c%s. Workloads there that ask are held.\n",
			   toupper((unsigned char)*text), text + !!*text);
	else
		cli_printf("%ju request%s because %s:\n", waiting,
			   waiting == 1 ? " waits" : "s wait, the first", text);
	print_permits(json_object_get(finding, "waiters"), waiting);
	if (reply_u64(finding, "ahead") > 0)
		cli_printf("  It is number %ju in its group's queue.\n",
			   reply_u64(finding, "ahead") + 1);
	if (json_array_size(users) > 0)
		cli_printf("  The memory is held by:\n");
	REPLY_FOREACH(user, users)
		cli_printf("    %s, %s\n", reply_string(user, "cgroup"), SIZE(user, "usage_bytes"));
	if (holding > 0)
		cli_printf("  Permits are held by:\n");
	print_permits(json_object_get(finding, "holders"), holding);
	REPLY_FOREACH(s, json_object_get(finding, "settings"))
		cli_printf("  Policy: %s=%s in [%s], %s\n", reply_string(s, "key"),
			   reply_string(s, "value"), reply_string(s, "section"),
			   reply_string(s, "origin"));
}

static void print_answer(const json_t *answer, bool whole_host)
{
	const json_t *findings = json_object_get(answer, "findings"),
		     *limit = json_object_get(answer, "tightest");
	uint64_t holding = reply_u64(answer, "holding");

	if (!whole_host)
		cli_printf("%s is in the group %s, by [Group %s]%s.\n",
			   reply_string(answer, "cgroup"), reply_string(answer, "group"),
			   reply_string(answer, "section"),
			   reply_bool(answer, "observe") ? ", which is only observed" : "");
	if (reply_bool(answer, "bypass"))
		cli_printf("Bypass is on.\n");
	if (json_array_size(findings) == 0)
		cli_printf("memgov holds nothing up%s. The nearest limit is %s, at %s of %s.\n",
			   whole_host ? "" : " here",
			   streq(reply_string(limit, "kind"), "host")
				   ? "the host"
				   : reply_string(limit, "cgroup"),
			   SIZE(limit, "usage_bytes"), SIZE(limit, "limit_bytes"));
	else if (whole_host)
		cli_printf("On this host:\n");
	if (holding > 0 && json_array_size(findings) == 0) {
		cli_printf("  Permits are held by:\n");
		print_permits(json_object_get(answer, "holders"), holding);
	}
	REPLY_FOREACH(finding, findings)
		print_finding(finding);
	if (reply_bool(answer, "truncated"))
		cli_printf("\nThere is more; name a cgroup to narrow it down.\n");
}

static int run(int argc, char *argv[])
{
	_cleanup_json_ json_t *answer = NULL;
	bool json = false;
	int r = cli_parse_simple(argc, argv, help, 0, 1, &json);
	const char *subject = argv[optind];
	uint64_t pid;

	if (r != CLI_GO_ON)
		return r;
	if (admin_call(
		    "io.memgov.Monitor.Explain",
		    subject && parse_u64(subject, &pid) >= 0
			    ? json_pack("{s:I}", "pid", (json_int_t)pid)
			    : json_pack("{s:o*}", "cgroup", subject ? admin_name(subject) : NULL),
		    &answer) < 0)
		return EXIT_FAILURE;
	if (json)
		return cli_print_json(answer);
	print_answer(answer, !subject);
	return EXIT_SUCCESS;
}

const Command command_why = { "why", "say what holds a process or a cgroup up", run };

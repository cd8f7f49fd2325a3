/* memgovctl why: in plain sentences, what holds work up. */
#include <ctype.h>

#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"
#include "ctl/past/endings.h"

#define RECENT_KILLS_USEC (86400 * USEC_PER_SEC)

#define SIZE(object, field) format_size(reply_u64(object, field)).text

static const char help[] =
	"Usage: memgovctl why [--all] [--json] [PID|CGROUP]\n\n"
	"Says what holds a process or a cgroup up, who holds the memory or the permits,\n"
	"and which line of policy is responsible. With neither, covers the whole host.\n"
	"It gives the cause that holds up the most work, and with --all every cause. Of a\n"
	"unit or a job that has ended, it tells the last run, and of an OOM kill who made it\n"
	"and why.\n\n"
	"Examples:\n"
	"  memgovctl why\n"
	"  memgovctl why nightly-import.service\n"
	"  memgovctl why 4711\n";

static void print_permits(const json_t *permits, uint64_t count)
{
	REPLY_FOREACH(p, permits) {
		bool used = reply_u64(p, "used_bytes") > 0;

		cli_printf("    ");
		/* A unit or a container is no one process. */
		if (reply_u64(p, "pid") > 0)
			cli_printf("process %ju%s%s%s in ", reply_u64(p, "pid"),
				   reply_has(p, "name") ? " (" : "", reply_string(p, "name"),
				   reply_has(p, "name") ? ")" : "");
		cli_printf("%s, %s%s%s, for %s", reply_cgroup(p), used ? SIZE(p, "used_bytes") : "",
			   used ? " used of " : "", SIZE(p, "reserved_bytes"),
			   format_duration(reply_u64(p, "age_usec")).text);
		if (reply_u64(p, "claim_bytes") > reply_u64(p, "owned_bytes"))
			cli_printf("; it owns %s and claims %s", SIZE(p, "owned_bytes"),
				   SIZE(p, "claim_bytes"));
		cli_printf("\n");
	}
	if (count > json_array_size(permits))
		cli_printf("    and %ju more\n", count - json_array_size(permits));
}

static void print_finding(const json_t *finding)
{
	const char *text = reply_string(finding, "text");
	uint64_t waiting = reply_u64(finding, "waiting"), holding = reply_u64(finding, "holding");
	const json_t *users = json_object_get(finding, "users");
	const json_t *others = json_object_get(finding, "others");
	bool restrained = streq(reply_string(finding, "obstacle"), "enforcement");

	cli_printf("\n");
	if (restrained && startswith(text, "it "))
		cli_printf("%s%s.\n", reply_cgroup(finding), text + strlen("it"));
	else if (restrained)
		cli_printf("In %s, %s.\n", reply_cgroup(finding), text);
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
		cli_printf("    %s, %s\n", reply_cgroup(user), SIZE(user, "usage_bytes"));
	if (holding > 0)
		cli_printf("  Permits are held by:\n");
	print_permits(json_object_get(finding, "holders"), holding);
	if (reply_u64(others, "granted") > 0)
		cli_printf("  Others hold %ju permit%s here, with %s reserved and %s in use.\n",
			   reply_u64(others, "granted"), plural(reply_u64(others, "granted")),
			   SIZE(others, "reserved_bytes"), SIZE(others, "used_bytes"));
	REPLY_FOREACH(s, json_object_get(finding, "settings"))
		cli_printf("  Policy: %s=%s in [%s], %s\n", reply_string(s, "key"),
			   reply_string(s, "value"), reply_string(s, "section"),
			   reply_string(s, "origin"));
}

static void print_findings(const json_t *findings, bool all)
{
	const json_t *limit = json_object_get(json_array_get(findings, 0), "limit");
	size_t n_restrained = 0, n_others = 0;

	REPLY_FOREACH(finding, findings) {
		bool same_limit =
			limit && reply_u64(limit, "id") ==
					 reply_u64(json_object_get(finding, "limit"), "id");

		if (all || finding_index == 0)
			print_finding(finding);
		else if (same_limit && streq(reply_string(finding, "obstacle"), "enforcement"))
			n_restrained++;
		else
			n_others++;
	}
	if (n_restrained + n_others > 0)
		cli_printf("\n");
	if (n_restrained > 0)
		cli_printf("%zu more %s held back for the same limit. ", n_restrained,
			   n_restrained == 1 ? "is" : "are");
	if (n_others > 0)
		cli_printf("There %s %zu lesser finding%s. ", n_others == 1 ? "is" : "are",
			   n_others, plural(n_others));
	if (n_restrained + n_others > 0)
		cli_printf("--all shows everything.\n");
}

static void print_answer(const json_t *answer, bool whole_host, bool all)
{
	const json_t *findings = json_object_get(answer, "findings"),
		     *limit = json_object_get(answer, "tightest");
	uint64_t holding = reply_u64(answer, "holding");

	if (!whole_host)
		cli_printf("%s is in the group %s, by [Group %s]%s.\n", reply_cgroup(answer),
			   reply_string(answer, "group"), reply_string(answer, "section"),
			   reply_bool(answer, "observe") ? ", which is only observed" : "");
	if (reply_bool(answer, "bypass"))
		cli_printf("Bypass is on.\n");
	if (json_array_size(findings) == 0)
		cli_printf("memgov holds nothing%s up%s. The nearest limit is %s, at %s of %s.\n",
			   reply_bool(answer, "own_only") ? " of yours" : "",
			   whole_host ? "" : " here",
			   streq(reply_string(limit, "kind"), "host") ? "the host"
								      : reply_cgroup(limit),
			   SIZE(limit, "usage_bytes"), SIZE(limit, "limit_bytes"));
	else if (whole_host)
		cli_printf(reply_bool(answer, "own_only") ? "Of your work:\n" : "On this host:\n");
	if (holding > 0 && json_array_size(findings) == 0) {
		cli_printf("  Permits are held by:\n");
		print_permits(json_object_get(answer, "holders"), holding);
	}
	print_findings(findings, all);
	if (all && reply_bool(answer, "truncated"))
		cli_printf("\nThere is more; name a cgroup to narrow it down.\n");
}

static json_t *make_question(const char *subject)
{
	uint64_t pid;

	if (subject && parse_u64(subject, &pid) >= 0)
		return json_pack("{s:I}", "pid", (json_int_t)pid);
	return json_pack("{s:o*}", "cgroup", subject ? admin_name(subject) : NULL);
}

static int explain(const char *subject, bool all, bool json)
{
	_cleanup_admin_ Admin admin = ADMIN_INIT;
	_cleanup_json_ json_t *answer = NULL;
	int r = admin_ask(&admin, VIEW("Explain"), make_question(subject), &answer);

	if (r >= 0)
		json_object_set_new(answer, "kills",
				    endings_fetch_kills(subject, RECENT_KILLS_USEC));
	else if (subject && (admin_refused(&admin, r, "UnknownCgroup") ||
			     admin_refused(&admin, r, "UnknownProcess")))
		answer = endings_fetch(subject);
	if (!answer)
		return admin_report(&admin, r);
	if (json)
		return cli_print_json(answer);
	if (r >= 0)
		print_answer(answer, !subject, all);
	endings_print(answer);
	return EXIT_SUCCESS;
}

static int run(int argc, char *argv[])
{
	static const struct option options[] = {
		{ "all", no_argument, NULL, 'a' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	bool all = false, json = false;
	int r;

	for (int option; (option = cli_next_option(argc, argv, options)) >= 0;) {
		if (option != 'a' && option != 'j')
			return cli_help_or_usage(option, help);
		*(option == 'a' ? &all : &json) = true;
	}
	r = cli_check_arguments(argc, argv, 0, 1);
	return r == CLI_GO_ON ? explain(argv[optind], all, json) : r;
}

const Command command_why = { "why", "say what holds a process or a cgroup up", run };

/* memgovctl check: validates policy files without a daemon, and shows what they match here. */
#include <limits.h>
#include <unistd.h>

#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"
#include "ctl/policy/matches.h"
#include "ctl/policy/paths.h"

static const char help[] =
	"Usage: memgovctl check [--json] [PATH...]\n\n"
	"Checks policy files, and lists the cgroups of this machine that each [Group]\n"
	"section matches. A PATH is a file or a directory; without one, it checks the\n"
	"standard directories. It needs no daemon, and exits with 1 if there is a problem.\n"
	"It warns of a section that matches nothing, and of thresholds that have no limit.\n\n"
	"Examples:\n"
	"  memgovctl check\n"
	"  memgovctl check /etc/memgov.conf.d new-rules.conf\n";

static void print_matches(json_t *matches)
{
	const char *name;
	json_t *cgroups;

	json_object_foreach(matches, name, cgroups) {
		size_t count = json_array_size(cgroups);
		bool builtin = startswith(name, "builtin-");

		if (count == 0)
			continue;
		cli_printf("[Group %s] matches %zu cgroup%s\n", name, count, plural(count));
		if (!builtin)
			REPLY_FOREACH(cgroup, cgroups)
				cli_printf("  %s\n", json_string_value(cgroup));
	}
}

static int print_json(const PolicyFiles *files, const Problems *problems, json_t *matches,
		      json_t *warnings)
{
	_cleanup_json_ json_t *report =
		json_pack("{s:b s:[] s:[] s:O s:O}", "valid", problems->count == 0, "files",
			  "problems", "matches", matches, "warnings", warnings);
	_cleanup_json_ json_t *list = policy_files_to_json(files);
	int r = 0;

	REPLY_FOREACH(file, list)
		r |= json_array_append(json_object_get(report, "files"),
				       json_object_get(file, "path"));
	FOREACH_ARRAY(line, problems->lines, problems->count)
		r |= json_array_append_new(json_object_get(report, "problems"), json_string(*line));
	if (r < 0 || !report)
		return cli_error_errno(ENOMEM, "cannot report");
	return cli_print_json(report) || problems->count > 0;
}

static int run(int argc, char *argv[])
{
	_cleanup_(problems_clear) Problems problems = { 0 };
	_cleanup_(policy_files_freep) PolicyFiles *files = NULL;
	_cleanup_(policy_freep) Policy *policy = NULL;
	_cleanup_json_ json_t *matches = json_object(), *warnings = json_array();
	bool json = false;
	int r = cli_parse_simple(argc, argv, help, 0, INT_MAX, &json);

	if (r != CLI_GO_ON)
		return r;
	r = policy_paths_read(argv + optind, &problems, &files);
	if (r < 0 && r != -EINVAL)
		return EXIT_FAILURE;
	if (r >= 0)
		r = policy_build(files, NULL, (unsigned)sysconf(_SC_NPROCESSORS_ONLN), &problems,
				 &policy);
	if (r >= 0)
		r = policy_find_matches(policy, matches, warnings);
	if (r < 0 && problems.count == 0)
		return cli_error_errno(r, "cannot check the policy");
	if (json)
		return print_json(files, &problems, matches, warnings);
	problems_print(&problems);
	if (r < 0)
		return EXIT_FAILURE;
	print_matches(matches);
	REPLY_FOREACH(warning, warnings)
		cli_printf("Warning: %s\n", json_string_value(warning));
	cli_printf("The policy is valid.\n");
	return EXIT_SUCCESS;
}

const Command command_check = { "check", "validate policy files, and list what they match", run };

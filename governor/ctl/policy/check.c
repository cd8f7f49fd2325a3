/* memgovctl check: validates policy files without a daemon, and shows what they match here. */
#include <limits.h>

#include "base/file.h"
#include "base/text.h"
#include "core/governor.h"
#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"
#include "ctl/policy/files.h"
#include "host/cgroup.h"

#define DEPTH_MAX 32

static const char help[] =
	"Usage: memgovctl check [--json] [PATH...]\n\n"
	"Checks policy files, and lists the cgroups of this machine that each [Group]\n"
	"section matches. A PATH is a file or a directory; without one, it checks the\n"
	"standard directories. It needs no daemon, and exits with 1 if there is a problem.\n\n"
	"Examples:\n"
	"  memgovctl check\n"
	"  memgovctl check /etc/memgov.conf.d new-rules.conf\n";

/* The core says which matches count, since built-in sections do not apply inside other groups. */
typedef struct Walk {
	const Policy *policy;
	Governor *governor;
	json_t *matches; /* {SECTION: [CGROUP]} */
	Node *node;
	int fd;
	unsigned depth;
} Walk;

static int add_section(const Setting *setting, void *userdata)
{
	const char *name = startswith(setting->section, "Group ");

	return name && json_object_set_new(userdata, name, json_array()) < 0 ? -ENOMEM : 0;
}

static int add_match(const char *name, void *userdata)
{
	const Walk *walk = userdata;

	if (!node_is_group(walk->node))
		return 0;
	return json_array_append_new(json_object_get(walk->matches, name),
				     json_string(walk->node->path));
}

static int visit(const char *name, uint64_t id, void *userdata)
{
	const Walk *above = userdata;
	Walk walk = *above;
	_cleanup_close_ int fd = cgroup_open_at(above->fd, name, &id);
	char raw[PATH_MAX] = "/", path[PATH_MAX];
	int r;

	if (above->node && (fd < 0 || ++walk.depth > DEPTH_MAX))
		return 0;
	if (above->node)
		snprintf(raw, sizeof(raw), "%s/%s", above->node->parent ? above->node->path : "",
			 name);
	text_escape_into(path, sizeof(path), raw);
	walk.fd = fd;
	r = governor_add_node(walk.governor, above->node, id, path, 1, &walk.node);
	if (r >= 0)
		r = policy_each_match(walk.policy, path, add_match, &walk);
	if (r >= 0 && fd >= 0)
		r = cgroup_each_child(fd, visit, &walk);
	return r == -ENOENT || r == -ENODEV || r == -EACCES ? 0 : r;
}

static void ignore(const Event *event, void *userdata)
{
}

static int find_matches(const Policy *policy, json_t *matches)
{
	_cleanup_(governor_freep) Governor *governor = NULL;
	bool has_memory;
	_cleanup_close_ int fd = cgroup_mount_open(&has_memory);
	int r = policy_each_setting(policy, add_section, matches);

	if (r >= 0)
		r = governor_new(policy_rules(policy), ignore, NULL, &governor);
	return r < 0 ? r : visit(".", 1, &(Walk){ policy, governor, matches, NULL, fd, 0 });
}

static void print_matches(json_t *matches)
{
	const char *name;
	json_t *cgroups;

	json_object_foreach(matches, name, cgroups) {
		size_t count = json_array_size(cgroups);
		bool builtin = startswith(name, "builtin-");

		if (count == 0 && builtin)
			continue;
		if (count == 0)
			cli_printf("[Group %s] matches no cgroup just now\n", name);
		else
			cli_printf("[Group %s] matches %zu cgroup%s\n", name, count,
				   count == 1 ? "" : "s");
		if (!builtin)
			REPLY_FOREACH(cgroup, cgroups)
				cli_printf("  %s\n", json_string_value(cgroup));
	}
}

static int add_path(const char *path, const char *text, size_t size, void *userdata)
{
	return json_array_append_new(userdata, json_string(path));
}

static int print_json(const PolicyFiles *files, const Problems *problems, json_t *matches)
{
	_cleanup_json_ json_t *report =
		json_pack("{s:b s:[] s:[] s:O}", "valid", problems->count == 0, "files", "problems",
			  "matches", matches);
	int r = policy_files_each(files, add_path, json_object_get(report, "files"));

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
	_cleanup_json_ json_t *matches = json_object();
	bool json = false;
	int r = cli_parse_simple(argc, argv, help, 0, INT_MAX, &json);

	if (r != CLI_GO_ON)
		return r;
	r = policy_paths_read(argv + optind, &problems, &files);
	if (r < 0 && r != -EINVAL)
		return EXIT_FAILURE;
	if (r >= 0)
		r = policy_build(files, NULL, 0, (unsigned)sysconf(_SC_NPROCESSORS_ONLN), &problems,
				 &policy);
	if (r >= 0)
		r = find_matches(policy, matches);
	if (r < 0 && problems.count == 0)
		return cli_error_errno(r, "cannot check the policy");
	if (json)
		return print_json(files, &problems, matches);
	problems_print(&problems);
	if (r < 0)
		return EXIT_FAILURE;
	print_matches(matches);
	cli_printf("The policy is valid.\n");
	return EXIT_SUCCESS;
}

const Command command_check = { "check", "validate policy files, and list what they match", run };

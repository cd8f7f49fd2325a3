/* The core says which matches count, since built-in sections do not apply inside other groups. */
#include "ctl/policy/matches.h"

#include <limits.h>

#include "base/file.h"
#include "base/text.h"
#include "core/governor.h"
#include "host/cgroup.h"
#include "host/memory.h"
#include "policy/missing-unit.h"

#define DEPTH_MAX 32

typedef struct Matches {
	const Policy *policy;
	Governor *governor;
	json_t *by_section, *warnings;
	json_t *warned; /* the origins of the warnings so far, as keys */
} Matches;

/* One cgroup of the walk. */
typedef struct Place {
	Matches *found;
	struct Place *above;
	Node *node;
	int fd;
	unsigned depth;
	bool limit_above; /* here or in an ancestor */
	bool limit_below; /* in a descendant that has been visited */
} Place;

/* One for each line of policy, however many cgroups it concerns. */
static _printf_(3, 4) int warn(Matches *found, const char *origin, const char *format, ...)
{
	char text[PATH_MAX];
	va_list arguments;

	if (json_object_get(found->warned, origin))
		return 0;
	va_start(arguments, format);
	text_vformat(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (json_object_set(found->warned, origin, json_true()) < 0 ||
	    json_array_append_new(found->warnings, json_sprintf("%s: %s", origin, text)) < 0)
		return -ENOMEM;
	return 0;
}

static int add_section(const Setting *setting, void *userdata)
{
	const char *name = startswith(setting->section, "Group ");

	return name && json_object_set_new(userdata, name, json_array()) < 0 ? -ENOMEM : 0;
}

static int add_match(const char *name, void *userdata)
{
	const Place *place = userdata;

	if (!node_is_group(place->node))
		return 0;
	return json_array_append_new(json_object_get(place->found->by_section, name),
				     json_string(place->node->path));
}

static bool has_limit(int fd)
{
	MemorySettings settings;

	return fd >= 0 && memory_read_settings(fd, &settings) >= 0 &&
	       memory_limit(&settings) != BYTES_UNLIMITED;
}

static int check_thresholds(const Place *place)
{
	static const char *const keys[] = { "ThrottleAt", "ResumeAt", "StallThrottleAt",
					    "StallResumeAt" };
	const Node *node = place->node;
	Setting setting;

	/* The root's limit is the host's memory, and a reported heap brings its own. */
	if (!node->parent || !node_is_group(node) || node->group->rules.usage_reported ||
	    place->limit_above || place->limit_below)
		return 0;
	FOREACH_ARRAY(key, keys, ELEMENTSOF(keys))
		if (policy_group_setting(place->found->policy, node->path, *key, &setting) >= 0 &&
		    startswith(setting.section, "Group "))
			return warn(place->found, setting.origin,
				    "%s= does nothing for %s, which has no memory limit, and none "
				    "above it; give it a MemoryMax=",
				    setting.key, node->path);
	return 0;
}

static int visit_child(const char *name, uint64_t id, void *userdata);

static int visit(Place *place, uint64_t id, const char *path)
{
	Matches *found = place->found;
	int r = governor_add_node(found->governor, place->above ? place->above->node : NULL, id,
				  path, 1, &place->node);

	if (r >= 0)
		r = policy_each_match(found->policy, path, add_match, place);
	if (r >= 0 && place->fd >= 0)
		r = cgroup_each_child(place->fd, visit_child, place);
	if (r >= 0)
		r = check_thresholds(place);
	return cgroup_is_gone(r) || r == -EACCES ? 0 : r;
}

static int visit_child(const char *name, uint64_t id, void *userdata)
{
	Place *above = userdata;
	_cleanup_close_ int fd = cgroup_open_at(above->fd, name, &id);
	Place place = { above->found, above, .fd = fd, .depth = above->depth + 1 };
	char raw[PATH_MAX], path[PATH_MAX];
	bool limited = has_limit(fd);
	int r;

	if (fd < 0 || place.depth > DEPTH_MAX)
		return 0;
	snprintf(raw, sizeof(raw), "%s/%s", above->depth > 0 ? above->node->path : "", name);
	text_escape_into(path, sizeof(path), raw);
	place.limit_above = above->limit_above || limited;
	r = visit(&place, id, path);
	above->limit_below |= limited || place.limit_below;
	return r;
}

static int check_match(const Setting *setting, void *userdata)
{
	const char *name = startswith(setting->section, "Group ");
	Matches *found = userdata;
	bool may_be_too_shallow;

	if (!name || !streq(setting->key, "Match") || startswith(name, "builtin-") ||
	    json_array_size(json_object_get(found->by_section, name)) > 0)
		return 0;
	may_be_too_shallow = strstr(setting->value, "/*") && !strstr(setting->value, "**");
	return warn(found, setting->origin, "[%s] matches no cgroup just now%s", setting->section,
		    may_be_too_shallow ? "; * stays within one name, and ** crosses sub-slices"
				       : "");
}

static int check_value(const Setting *setting, void *userdata)
{
	UnitWarning warning;

	if (!setting_lacks_unit(setting->key, setting->value, &warning))
		return 0;
	return warn(userdata, setting->origin, "%s", warning.text);
}

static void ignore(const Event *event, void *userdata)
{
}

int policy_find_matches(const Policy *policy, json_t *matches, json_t *warnings)
{
	_cleanup_(governor_freep) Governor *governor = NULL;
	json_auto_t *warned = json_object();
	Matches found = { policy, .by_section = matches, .warnings = warnings, .warned = warned };
	bool has_memory;
	_cleanup_close_ int fd = cgroup_mount_open(&has_memory);
	int r = policy_each_setting(policy, add_section, matches);

	if (r >= 0)
		r = policy_each_setting(policy, check_value, &found);
	if (r >= 0)
		r = governor_new(policy_rules(policy), ignore, NULL, &governor);
	found.governor = governor;
	if (r >= 0)
		r = visit(&(Place){ &found, .fd = fd }, 1, "/");
	return r < 0 ? r : policy_each_setting(policy, check_match, &found);
}

/* Finding cgroups in the tree: by id, and by the names that people use. */
#include <limits.h>

#include "daemon/names.h"

Cgroup *tree_find_record_name(const Manager *m, const char *name)
{
	uint64_t id;

	return parse_u64(name, &id) < 0 ? NULL : tree_find_id(m, id);
}

json_t *cgroup_ids_to_json(const Node *node)
{
	json_auto_t *ids = json_array();

	for (; node; node = node->parent)
		if (json_array_append_new(ids, json_integer((json_int_t)node->id)) < 0)
			return NULL;
	return TAKE_PTR(ids);
}

const char *cgroup_system_unit(const Cgroup *cgroup)
{
	const char *name = strrchr(cgroup->path, '/') + 1;

	if (!strchr(name, '.'))
		return NULL;
	for (const Node *above = cgroup->node->parent; above->parent; above = above->parent)
		if (!endswith(above->path, ".slice"))
			return NULL;
	/* systemd puts an underscore before a name that could be taken for a control file. */
	return *name == '_' ? name + 1 : name;
}

static bool is_named(const Node *node, const char *name)
{
	const char *rest = startswith(strrchr(node->path, '/') + 1, name);

	return (rest && (!*rest || streq(rest, ".service"))) ||
	       cgroup_is_called(cgroup_of(node), name);
}

/* The system unit of this name, or else the only cgroup, container or pod that has it. */
static Cgroup *find_by_name(const Manager *m, const char *name)
{
	Cgroup *found = NULL;
	size_t count = 0;

	MAP_FOREACH(Node, node, &m->governor->nodes) {
		if (!is_named(node, name))
			continue;
		found = cgroup_of(node);
		if (!container_at(found) && cgroup_system_unit(found))
			return found;
		count++;
	}
	return count == 1 ? found : NULL;
}

/* For a path that holds escapes, as status prints it. */
static Cgroup *find_by_shown_path(const Manager *m, const char *path)
{
	MAP_FOREACH(Node, node, &m->governor->nodes)
		if (streq(node->path, path))
			return cgroup_of(node);
	return NULL;
}

Cgroup *tree_resolve(Tree *tree, const char *name)
{
	const char *inside = startswith(name, "/sys/fs/cgroup");
	char path[PATH_MAX];
	Cgroup *cgroup;
	size_t length;

	if (inside && (!*inside || *inside == '/'))
		name = *inside ? inside : "/";
	length = (size_t)snprintf(path, sizeof(path), "/%s", name + strspn(name, "/"));
	if (!*name || length >= sizeof(path))
		return NULL;
	while (length > 1 && path[length - 1] == '/')
		path[--length] = '\0';

	cgroup = tree_find_nearest(tree, path);
	if (streq(cgroup->path, path))
		return cgroup;
	return find_by_shown_path(cgroup->manager, path) ?: find_by_name(cgroup->manager, name);
}

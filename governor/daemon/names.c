/* Names are looked up when a container starts, since its runtime forgets them when it ends. */
#include "daemon/names.h"

#include "daemon/features.h"
#include "host/program.h"

/* One a second. A pod's file may be written at any time, so those are never given up. */
#define ATTEMPTS_MAX 10
#define ID_PREFIX_MIN 4

typedef struct Names {
	List fresh;       /* of Container: to be looked up at the next round of decisions */
	List undescribed; /* and at the next tick */
} Names;

static const Cgroup *parent_of(const Cgroup *cgroup)
{
	return cgroup->node->parent ? cgroup_of(cgroup->node->parent) : NULL;
}

Container *container_at(const Cgroup *cgroup)
{
	return map_get(&cgroup->manager->containers, cgroup->id);
}

const Cgroup *cgroup_container(const Cgroup *cgroup)
{
	const Cgroup *outermost = NULL;

	for (; cgroup; cgroup = parent_of(cgroup))
		if (container_at(cgroup))
			outermost = cgroup;
	return outermost;
}

bool cgroup_is_pod(const Cgroup *cgroup)
{
	const Container *container = container_at(cgroup);

	return container && container->id.kind == CONTAINER_POD;
}

static bool is_in_pod(const Cgroup *cgroup)
{
	const Cgroup *parent = parent_of(cgroup);

	return parent && cgroup_is_pod(parent);
}

/* crun keeps a container's processes, and a copy of its limit, in a cgroup of this name. */
static bool is_inside_of_container(const Cgroup *cgroup)
{
	return endswith(cgroup->path, "/container") && container_at(parent_of(cgroup));
}

const char *cgroup_name(const Cgroup *cgroup)
{
	const Container *container;

	if (is_inside_of_container(cgroup))
		cgroup = parent_of(cgroup);
	if (is_in_pod(cgroup) && (!cgroup->node->limit || cgroup_repeats_limit(cgroup)))
		cgroup = parent_of(cgroup);
	container = container_at(cgroup);
	return container ? container->info.name : cgroup->node->path;
}

bool cgroup_repeats_limit(const Cgroup *cgroup)
{
	const Limit *own = cgroup->node->limit, *outer;

	if (!own || (!is_inside_of_container(cgroup) && !is_in_pod(cgroup)))
		return false;
	outer = cgroup->node->parent->limit;
	return outer && outer->limit_bytes == own->limit_bytes;
}

static bool is_probed(const Cgroup *cgroup)
{
	const Container *container = container_at(cgroup);

	if (cgroup_is_pod(cgroup))
		return !container->described || container->pod.probed;
	return container && container->info.probed;
}

bool cgroup_may_be_probed(const Cgroup *cgroup)
{
	/* conmon carries a container's output and its checks, and has a scope beside it. */
	if (strstr(cgroup->path, "-conmon-"))
		return true;
	cgroup = cgroup_container(cgroup) ?: cgroup;
	NODE_FOREACH(node, cgroup->node)
		if (is_probed(cgroup_of(node)))
			return true;
	return false;
}

bool cgroup_is_called(const Cgroup *cgroup, const char *name)
{
	const Container *container = container_at(cgroup);

	return container &&
	       (streq(container->info.name, name) ||
		(strlen(name) >= ID_PREFIX_MIN && startswith(container->id.text, name)));
}

static void name_by_id(Container *container)
{
	char *name = container->info.name;
	size_t size = sizeof(container->info.name);

	if (container->id.kind == CONTAINER_POD)
		snprintf(name, size, "pod%s", container->id.text);
	else if (is_in_pod(container->cgroup))
		snprintf(name, size, "%.*s/%.*s", CONTAINER_NAME_MAX - CONTAINER_SHORT_ID - 1,
			 cgroup_name(parent_of(container->cgroup)), CONTAINER_SHORT_ID,
			 container->id.text);
	else
		snprintf(name, size, "%.*s", CONTAINER_SHORT_ID, container->id.text);
}

static void refresh_pod(Container *pod)
{
	if (pod_read(pod->cgroup->manager->runtime_fd, pod->id.text, &pod->pod) < 0)
		return;
	pod->described = true;
	memcpy(pod->info.name, pod->pod.name, sizeof(pod->info.name));
	LIST_FOREACH(Node, child, &pod->cgroup->node->children, in_parent)
		if (container_at(cgroup_of(child)))
			name_by_id(container_at(cgroup_of(child)));
}

/* At once, for its name, and again when its program has started. */
static void refresh_container(Container *container)
{
	int fd = container->cgroup->fd, r;
	Program program;
	bool started = cgroup_find_program(fd, &program) >= 0;

	if (!started && container->n_attempts > 0)
		return;
	r = container_describe(&container->id, cgroup_any_process(fd), &container->info);
	container->described = started && r >= 0;
	container->n_attempts++;
}

void container_refresh(Container *container)
{
	if (container->id.kind == CONTAINER_POD)
		refresh_pod(container);
	else if (!container->described)
		refresh_container(container);
	if (container->described || container->n_attempts >= ATTEMPTS_MAX)
		list_remove(&container->in_undescribed);
}

/* Without memory for it, the cgroup goes by its path. */
static void container_add(Cgroup *cgroup)
{
	ContainerId id = container_id_parse(cgroup->path);
	_cleanup_free_ Container *container =
		id.kind == CONTAINER_NONE ? NULL : malloc(sizeof(Container));

	if (is_inside_of_container(cgroup))
		cgroup->node->label = cgroup->node->parent->label;
	if (!container || map_put(&cgroup->manager->containers, cgroup->id, container) < 0)
		return;
	*container = (Container){ .cgroup = cgroup, .id = id };
	cgroup->node->label = container->info.name;
	name_by_id(TAKE_PTR(container));
}

static void container_free(Container *container)
{
	list_remove(&container->in_undescribed);
	container->cgroup->node->label = NULL;
	map_remove(&container->cgroup->manager->containers, container->cgroup->id);
	free(container);
}

static void on_event(Manager *m, void *state, const Event *event)
{
	Names *names = state;
	Container *container;

	if (event->kind == EVENT_NODE_ADDED)
		container_add(cgroup_of(event->node));
	if (event->kind != EVENT_NODE_REMOVED && event->kind != EVENT_NODE_POPULATED)
		return;
	container = container_at(cgroup_of(event->node));
	if (!container)
		return;
	if (event->kind == EVENT_NODE_REMOVED)
		container_free(container);
	else if (event->node->populated && !container->described && !is_in_pod(container->cgroup))
		list_append(&names->fresh, &container->in_undescribed);
}

static void act(Manager *m, void *state)
{
	Names *names = state;

	LIST_FOREACH(Container, container, &names->fresh, in_undescribed) {
		list_append(&names->undescribed, &container->in_undescribed);
		container_refresh(container);
	}
}

static void tick(Manager *m, void *state)
{
	LIST_FOREACH(Container, container, &((Names *)state)->undescribed, in_undescribed)
		container_refresh(container);
}

static void stop(Manager *m, void *state)
{
	MAP_FOREACH(Node, node, &m->governor->nodes)
		node->label = NULL;
	MAP_FOREACH(Container, container, &m->containers)
		free(container);
	map_clear(&m->containers);
}

const Feature feature_names = {
	.name = "names",
	.state_size = sizeof(Names),
	.stop = stop,
	.event = on_event,
	.act = act,
	.tick = tick,
};

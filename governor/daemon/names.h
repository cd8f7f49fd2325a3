/* What people call a cgroup, and what is known of the container or pod that it is. */
#pragma once

#include "daemon/sense/tree.h"
#include "host/pod.h"

typedef struct Container {
	Cgroup *cgroup;
	ContainerId id;
	bool described;     /* by its runtime, or for a pod by its file */
	ContainerInfo info; /* its name is the short id until then */
	Pod pod;

	/* Private */
	unsigned n_attempts;
	List in_undescribed;
} Container;

/* The container or pod that this very cgroup is, or NULL. Known until EVENT_NODE_REMOVED. */
Container *container_at(const Cgroup *cgroup);
/* The outermost container or pod that holds it, itself included, or NULL. */
const Cgroup *cgroup_container(const Cgroup *cgroup);
bool cgroup_is_pod(const Cgroup *cgroup);

/*
 * A container's name, a pod's namespace/name, or else the path. Printable. It lasts until the next
 * settle, and may be asked for in any event hook.
 */
const char *cgroup_name(const Cgroup *cgroup);

/* Whether its limit only repeats that of the container or pod around it, and goes unmentioned. */
bool cgroup_repeats_limit(const Cgroup *cgroup);

/*
 * Whether a probe, a health check or a timeout runs on while it is held still. It does no I/O.
 * The answer can change until a second after a container has started, and whenever a pod is first
 * heard of.
 */
bool cgroup_may_be_probed(const Cgroup *cgroup);

/* Describes it now, and reads a pod's file again. */
void container_refresh(Container *container);

/* Whether this is the name, or the start of the id, of the container or pod at this cgroup. */
bool cgroup_is_called(const Cgroup *cgroup, const char *name);

/* One reading of a cgroup, or of the host for the root. */
#pragma once

#include "daemon/sense/cgroup-state.h"

/* What is known of the host. A reading of the root brings it up to date, and every other uses it.
 */
typedef struct Host {
	Probe probe;
	HostEvents events;
	uint64_t swap_free_bytes;
} Host;

int cgroup_read(Cgroup *cgroup, Host *host, usec_t now, Sample *sample);
/* Takes in OOM kills and hits of the limit. Returns whether there has been an OOM kill. */
bool cgroup_read_events(Cgroup *cgroup, Host *host, usec_t now);

/* The true root has no memory settings. That of a container's cgroup namespace has. */
static inline bool cgroup_is_namespace_root(const Cgroup *cgroup)
{
	return cgroup->depth == 0 && cgroup->settings.present;
}

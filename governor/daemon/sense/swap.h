/* How much of a cgroup's anonymous memory swap can really take. */
#pragma once

#include "daemon/sense/cgroup-state.h"

/* After a change to cgroup->settings.swap_max_bytes. The limits above are then read again. */
void swap_cap_changed(Cgroup *cgroup);

/* Lowers the sample's swappable_bytes to what free swap and every cap above and below allow. */
int swap_limit_sample(Cgroup *cgroup, uint64_t free_bytes, usec_t now, Sample *sample);

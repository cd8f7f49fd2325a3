/* One reading of a cgroup, or of the host for the root. */
#pragma once

#include "daemon/tree.h"

/* A reading of the host sets *swap_free_bytes, and every other uses it. */
int cgroup_read(Cgroup *cgroup, uint64_t *swap_free_bytes, Sample *sample);
/* Brings cgroup->oom_kills up to date, and returns whether it has changed. */
bool cgroup_read_oom_kills(Cgroup *cgroup);

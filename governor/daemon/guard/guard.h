/* Marks and ends the jobs that the core blames. */
#pragma once

#include "daemon/tree.h"

/* Whether its operator has said that no process of the cgroup is to be ended. */
bool cgroup_is_exempt(const Cgroup *cgroup);

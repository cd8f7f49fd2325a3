/* Carries out RestartAt=. What it knows of a service outlives the service's cgroups. */
#pragma once

#include "core/leaks/restart.h"
#include "daemon/sense/tree.h"

/* All zeros to begin with. */
typedef struct Restarter {
	Map by_name;
	List units;
} Restarter;

/* Above what size the cgroup is restarted, or BYTES_UNLIMITED if it never is. */
uint64_t cgroup_restart_at(const Cgroup *cgroup);

/* Call it once a second for each cgroup that has such a size, with what it holds. */
void restarter_check(Restarter *restarter, Cgroup *cgroup, uint64_t bytes, usec_t now);
/* Forgets services that have long been gone, or with USEC_INFINITY all. */
void restarter_forget(Restarter *restarter, usec_t now);
void restarter_report(const Restarter *restarter, json_t *degraded);

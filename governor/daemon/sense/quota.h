/*
 * A tenant is whoever can make cgroups in some subtree. Each has a quota of cgroups and of the
 * daemon's time, so that one with thousands of cgroups costs the others nothing.
 */
#pragma once

#include "daemon/sense/cgroup-state.h"

/* Between these, its quota depends on what the others have left. */
#define TENANT_CGROUPS_MIN 128
#define TENANT_CGROUPS_MAX 16384
/* Less for a user, since each is read at start, before anything is protected. */
#define DELEGATED_CGROUPS_MAX 1024

/* Notices that the cgroup has been given to a user, which happens after it is made. */
void quota_check_owner(Cgroup *cgroup);

/*
 * The top of the tenant that answers for what happens in this cgroup: the outermost cgroup that
 * belongs to a user, or else the outermost group, since a tenant may be able to make groups inside
 * its own. The root stands for all the rest, and has no quota.
 */
Cgroup *tenant_of(Cgroup *cgroup);

/* Whether one more of its cgroups may be followed, when there is room for n_free in all. */
bool tenant_has_room(const Cgroup *tenant, uint64_t n_free);

bool tenant_has_time(const Cgroup *tenant, usec_t now);
/* Around work that is done for a tenant. */
usec_t tenant_start_work(void);
void tenant_end_work(Cgroup *tenant, usec_t started);

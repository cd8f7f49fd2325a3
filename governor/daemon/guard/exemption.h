/* What operators write to keep a workload alive. It binds every way in which memgov ends a job. */
#pragma once

#include "daemon/sense/cgroup-state.h"

/* An oom_score_adj below 0, PID 1 and the daemon itself. */
bool process_is_exempt(pid_t pid, int score);

/*
 * ManagedOOMPreference=avoid or omit. As for systemd-oomd, it counts where the cgroup belongs to
 * root or to the owner of the limit's cgroup. limit may be NULL.
 */
bool cgroup_asks_to_be_spared(const Cgroup *cgroup, const Limit *limit);

/* A mask of Enforce: no kill if all its processes are exempt, and no requeue if any is. */
unsigned cgroup_exemptions(const Cgroup *cgroup);

/* Who owns its directory. */
uid_t cgroup_uid(const Cgroup *cgroup);

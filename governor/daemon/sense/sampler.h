/* Decides when each cgroup is read: on a trip of its wire, on a timer, or not at all while idle. */
#pragma once

#include "daemon/sense/cgroup-state.h"

/* Loads the tripwire if it can. */
int sampler_new(Manager *m, Sampler **ret);
void sampler_free(Sampler *sampler);
void sampler_event(Sampler *sampler, const Event *event);
void sampler_tick(Sampler *sampler);
/* After thresholds and intervals have changed. */
void sampler_reschedule(Sampler *sampler);
void sampler_report(const Sampler *sampler, json_t *notes, json_t *degraded);

/* "bpf", "poll" or "host" */
const char *sampler_sensing(const Sampler *sampler);
/* Samples the limits whose figures are not fresh, for as long as the loop can spare. */
void sampler_refresh(Sampler *sampler);

/* The same before a change of policy, which is worth a longer pause. */
void sampler_refresh_thoroughly(Sampler *sampler);

/* For the root. Other cgroups start with their first cgroup_refresh_settings(). */
void cgroup_start_sampling(Cgroup *cgroup);
void cgroup_stop_sampling(Cgroup *cgroup);

/*
 * Reads the cgroup now and tells the core; the result is in cgroup->node. Any cgroup may be read:
 * one without the memory controller reads as empty. Never from an event hook.
 */
void cgroup_sample(Cgroup *cgroup, usec_t now);
/* Samples each limit at or above it whose figures are not fresh. */
void cgroup_refresh_path(Cgroup *cgroup);
/* Has the next tick look at it, as after cgroup->events_changed has been set. */
void cgroup_check_soon(Cgroup *cgroup);
/* Reads its limits again, and samples it if they matter. */
int cgroup_refresh_settings(Cgroup *cgroup);

/*
 * From now on, also samples the cgroup once budget_bytes have been charged since its latest sample,
 * and at least every interval. BYTES_UNLIMITED and USEC_INFINITY ask for nothing. Without BPF, a
 * budget shortens the polling interval instead. May be called from an event hook.
 */
void cgroup_set_extra_watch(Cgroup *cgroup, uint64_t budget_bytes, usec_t interval);

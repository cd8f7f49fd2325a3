/* Follows the cgroup tree as it changes, and keeps the core's nodes in step with it. */
#pragma once

#include "daemon/manager.h"
#include "daemon/quota.h"
#include "daemon/strain.h"
#include "daemon/swap.h"
#include "host/cgroup.h"
#include "host/memory.h"
#include "host/tripwire.h"

/* Cgroups deeper than this, or past their tenant's quota, count as their nearest ancestor. */
#define TREE_DEPTH_MAX 32

/* The daemon's side of a Node. It is freed right after that node's EVENT_NODE_REMOVED. */
struct Cgroup {
	Manager *manager;
	Node *node;
	uint64_t id;
	int fd; /* its directory; -1 for the root of a host without cgroup v2 */
	MemorySettings settings;

	/* tree.c */
	int watch;       /* of inotify, or -1 */
	int held_fds[2]; /* see hold_event_files() */
	unsigned depth;
	bool seen;
	bool crowded; /* it has children that are past the quota */
	List in_rescan, in_full;
	Cgroup *counted_in; /* its tenant when it was adopted; NULL for the root's */
	Quota quota;

	/* backlog.c */
	List in_backlog;
	List backlog, in_tenants; /* if it is a tenant's top */

	/* reading.c */
	Strain strain;
	SwapCap swap_cap;

	/* sampler.c */
	Probe probe;
	Wire *wire;                 /* NULL: it is polled */
	uint64_t charged_at_sample; /* the wire's count when the latest sample began */
	uint64_t charged_at_tick;
	uint64_t allocation_rate; /* gross bytes a second, if it has a wire */
	uint64_t growth_rate;     /* net bytes a second between the last two samples */
	uint64_t budget_floor_bytes;
	uint64_t extra_budget_bytes; /* see cgroup_set_extra_watch() */
	usec_t extra_interval;
	uint64_t peak_mark_bytes; /* with a wire, read it when its use may have got here; or 0 */
	uint64_t oom_kills;
	usec_t read_at, due_at, checked_at;
	List in_checks;
	bool keeps_probe, active, events_changed;
	bool outdated; /* a relative's settings have changed since its latest sample */
	sd_event_source *timer;

	/* enforce/ */
	struct High *high;

	/* drain-record.c */
	json_t *expected; /* if it is a group: who an earlier daemon's participants were */

	/* trim.c */
	usec_t trimmed_at, trim_unit_at;
	List in_trim;

	/* server.c */
	List connections;
	uint32_t n_group_connections;
	usec_t views_paid_until; /* see viewer.c */

	char path[]; /* as the kernel spells it; node->path is the one to show */
};

static inline Cgroup *cgroup_of(const Node *node)
{
	return node->userdata;
}

int tree_new(Manager *m, Tree **ret);
/* Adopts every cgroup. */
int tree_scan(Tree *tree);
void tree_free(Tree *tree);
void tree_event(Tree *tree, const Event *event);
void tree_tick(Tree *tree);
void tree_report(const Tree *tree, json_t *notes, json_t *degraded);

/* Takes in what has happened so far. This may remove cgroups, so look them up afterwards. */
void tree_refresh(Tree *tree);
/* The same for an operator, who is also to see what tenants did when they were out of time. */
void tree_catch_up(Tree *tree);
/* Why the group at this cgroup is not drained, or NULL. Looks again before saying that it is. */
const char *cgroup_undrained_reason(Cgroup *cgroup);

Cgroup *tree_find_id(const Manager *m, uint64_t id);
/* The cgroup whose id a record has for its name, or NULL. */
Cgroup *tree_find_record_name(const Manager *m, const char *name);
/* The cgroup at this kernel path, or else its nearest ancestor that is followed. Refreshes. */
Cgroup *tree_find_nearest(Tree *tree, const char *path);
/* What an operator means by a path or a unit's name; NULL if none, or several. Refreshes. */
Cgroup *tree_resolve(Tree *tree, const char *name);

/* The ids of the cgroups on its path, its own first. NULL when out of memory. */
json_t *cgroup_ids_to_json(const Node *node);

/* The name of the system unit that this cgroup is, or NULL. A delegated subtree names none. */
const char *cgroup_system_unit(const Cgroup *cgroup);

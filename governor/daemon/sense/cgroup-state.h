/* What the daemon keeps for each cgroup that it follows. */
#pragma once

#include "daemon/manager.h"
#include "host/cgroup.h"
#include "host/memory.h"
#include "host/tripwire.h"

/* Every cgroup has one of these, for when it is a tenant's top. */
typedef struct Quota {
	bool delegated;
	bool was_reached;
	uint32_t n_cgroups;
	usec_t owes_until; /* when it will have made up for the time that it has had */
} Quota;

/* Running totals as the kernel has them, or their change in some time. */
typedef struct Symptoms {
	usec_t stall_usec;
	uint64_t refaulted_bytes;
} Symptoms;

typedef struct Strain {
	uint64_t hits;
	usec_t full_until, full_below_until;

	/* What it has caused as a limit. */
	Symptoms seen;
	usec_t seen_at;
	usec_t stall_usec;
	uint64_t recent_bytes, reread_bytes;
	usec_t reread_since;

	/* What it suffers, for a limit above it. */
	Symptoms surveyed, per_second;
	usec_t surveyed_at;
} Strain;

typedef struct SwapCap {
	bool below; /* some descendant may have a cap of its own */

	/* If it has a cap: the anonymous memory that this keeps in, as last read for an ancestor.
	 */
	uint64_t kept_bytes;
	uint64_t charged_bytes; /* the wire's count then */
	usec_t read_at;
} SwapCap;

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

static inline Cgroup *tree_find_id(const Manager *m, uint64_t id)
{
	const Node *node = map_get(&m->governor->nodes, id);

	return node ? cgroup_of(node) : NULL;
}

/*
 * A cap, memory.swap.max, holds for a whole subtree. Those above a limit bound what it can swap,
 * and so do those below: a slice whose services all have MemorySwapMax=0 can swap nothing, whatever
 * its own setting. Nothing here is read on a host without free swap.
 */
#include "daemon/sense/swap.h"

#define READS_MAX 64
#define FRESH_USEC (100 * USEC_PER_MSEC)
#define STALE_USEC (5 * USEC_PER_SEC)

typedef struct Walk {
	usec_t now;
	unsigned reads_left;
} Walk;

void swap_cap_changed(Cgroup *cgroup)
{
	cgroup->swap_cap.read_at = 0;
	for (const Node *node = cgroup->node->parent; node; node = node->parent) {
		cgroup_of(node)->swap_cap.below = true;
		cgroup_of(node)->outdated = true;
	}
	NODE_FOREACH(node, cgroup->node)
		cgroup_of(node)->outdated = true;
}

static uint64_t charged_since_read(const Cgroup *cgroup)
{
	return cgroup->wire ? wire_charged(cgroup->wire) - cgroup->swap_cap.charged_bytes : 0;
}

static bool needs_reading(const Cgroup *cgroup, usec_t now)
{
	usec_t age = sub_sat(now, cgroup->swap_cap.read_at);

	if (age > STALE_USEC || charged_since_read(cgroup) > 0)
		return true;
	return !cgroup->wire && cgroup->node->populated && age > FRESH_USEC;
}

static uint64_t kept_below(Cgroup *cgroup, Walk *walk);

/* What cannot be read keeps its last figure. */
static void read_kept(Cgroup *cgroup, Walk *walk)
{
	_cleanup_(probe_close) Probe probe = PROBE_CLOSED;
	SwapCap *cap = &cgroup->swap_cap;
	uint64_t charged = charged_since_read(cgroup), room;
	Sample sample;

	walk->reads_left--;
	if (probe_read_cgroup(&probe, cgroup->fd, &sample) < 0 ||
	    memory_read_swap_room(cgroup->fd, &cgroup->settings, &room) < 0)
		return;
	if (room > 0)
		room = min_u64(room, sub_sat(sample.swappable_bytes, kept_below(cgroup, walk)));
	cap->kept_bytes = sample.swappable_bytes - room;
	cap->charged_bytes += charged;
	cap->read_at = walk->now;
}

/* The anonymous memory that caps on its descendants keep out of swap. */
static uint64_t kept_below(Cgroup *cgroup, Walk *walk)
{
	uint64_t bytes = 0;

	if (!cgroup->swap_cap.below)
		return 0;
	cgroup->swap_cap.below = false;
	LIST_FOREACH(Node, node, &cgroup->node->children, in_parent) {
		Cgroup *child = cgroup_of(node);
		bool capped = child->settings.swap_max_bytes != BYTES_UNLIMITED;

		if (capped && walk->reads_left > 0 && needs_reading(child, walk->now))
			read_kept(child, walk);
		/* Where there was no time to look, all that has been charged may be there. */
		if (capped)
			bytes += child->swap_cap.kept_bytes + charged_since_read(child);
		else
			bytes += kept_below(child, walk);
		cgroup->swap_cap.below |= capped || child->swap_cap.below;
	}
	return bytes;
}

int swap_limit_sample(Cgroup *cgroup, uint64_t free_bytes, usec_t now, Sample *sample)
{
	uint64_t room = min_u64(sample->swappable_bytes, free_bytes), kept = 0;

	for (const Cgroup *above = cgroup; room > 0; above = cgroup_of(above->node->parent)) {
		uint64_t allowed;
		int r = memory_read_swap_room(above->fd, &above->settings, &allowed);

		if (r < 0)
			return r;
		room = min_u64(room, allowed);
		if (above->depth == 0)
			break;
	}
	if (room > 0)
		kept = kept_below(cgroup, &(Walk){ now, READS_MAX });
	sample->swappable_bytes = min_u64(room, sub_sat(sample->swappable_bytes, kept));
	return 0;
}

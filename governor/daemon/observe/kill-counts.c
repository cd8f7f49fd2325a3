/*
 * A kill is counted in the victim's cgroup and in each above it. The walk goes down wherever there
 * are more kills than have been told, and tells them on the way back up: what is still untold at a
 * cgroup happened there, or in a child that has since been removed.
 *
 * The limit that was hit is the nearest one at or above the victim whose own `oom` count rose.
 */
#include "daemon/observe/kill-counts.h"

#include "base/clock.h"
#include "host/memory.h"
#include "host/victims.h"

#define GONE_USEC (2 * USEC_PER_SEC)

typedef struct Told {
	uint64_t kills, own_ooms;
	bool ran_out; /* during this walk */
} Told;

static Told *ensure_told(KillCounts *counts, const Node *node)
{
	Told *told = map_get(&counts->by_cgroup, node->id);

	if (told)
		return told;
	told = calloc(1, sizeof(Told));
	if (told && map_put(&counts->by_cgroup, node->id, told) >= 0)
		return told;
	free(told);
	return NULL;
}

static int read_counts(const Node *node, OomCounts *ret)
{
	*ret = (OomCounts){ 0 };
	if (!node->parent)
		return host_read_oom_kills(&ret->kills);
	return cgroup_of(node)->settings.present ? oom_counts_read(cgroup_of(node)->fd, ret) : 0;
}

/* The only child of this slice to have gone just now, or NULL. */
static const struct Gone *find_gone(const KillCounts *counts, const Node *parent)
{
	const struct Gone *found = NULL;

	/* Anything else may have had processes of its own. */
	if (!endswith(parent->path, ".slice"))
		return NULL;
	FOREACH_ARRAY(gone, counts->gone, ELEMENTSOF(counts->gone)) {
		if (!gone->path || gone->parent_id != parent->id ||
		    clock_now() - gone->time > GONE_USEC)
			continue;
		if (found)
			return NULL;
		found = gone;
	}
	return found;
}

static void tell(KillCounts *counts, const Node *node, uint64_t count)
{
	const struct Gone *gone = find_gone(counts, node);
	CountedKill kill = { .node = node, .count = count };

	for (const Node *above = node; above; above = above->parent) {
		Told *told = map_get(&counts->by_cgroup, above->id);

		told->kills += count;
		if (!kill.limit && told->ran_out)
			kill.limit = above;
	}
	if (gone) {
		kill.gone_path = gone->path;
		kill.gone_max_bytes = gone->max_bytes;
	}
	if (!kill.limit && (!gone || gone->max_bytes == BYTES_UNLIMITED))
		kill.limit = counts->manager->governor->root;
	if (!counts->silent)
		counts->handler(&kill, counts->userdata);
}

static void walk(KillCounts *counts, const Node *node)
{
	Told *told = map_get(&counts->by_cgroup, node->id);
	OomCounts now;

	if (read_counts(node, &now) < 0 || now.kills <= (told ? told->kills : 0))
		return;
	told = ensure_told(counts, node);
	if (!told)
		return;
	told->ran_out = now.own_ooms > told->own_ooms;
	told->own_ooms = now.own_ooms;
	LIST_FOREACH(Node, child, &node->children, in_parent)
		walk(counts, child);
	if (now.kills > told->kills)
		tell(counts, node, now.kills - told->kills);
}

void kill_counts_check(KillCounts *counts)
{
	walk(counts, counts->manager->governor->root);
}

void kill_counts_start(KillCounts *counts)
{
	counts->silent = true;
	kill_counts_check(counts);
	counts->silent = false;
}

void kill_counts_event(KillCounts *counts, const Event *event)
{
	struct Gone *gone;

	if (event->kind != EVENT_NODE_REMOVING || !event->node->parent)
		return;
	free(map_remove(&counts->by_cgroup, event->node->id));
	gone = &counts->gone[counts->n_gone++ % ELEMENTSOF(counts->gone)];
	free(gone->path);
	*gone = (struct Gone){ strdup(event->node->path), event->node->parent->id,
			       cgroup_of(event->node)->settings.max_bytes, event->time };
}

void kill_counts_clear(KillCounts *counts)
{
	MAP_FOREACH(Told, told, &counts->by_cgroup)
		free(told);
	map_clear(&counts->by_cgroup);
	FOREACH_ARRAY(gone, counts->gone, ELEMENTSOF(counts->gone))
		free(TAKE_PTR(gone->path));
}

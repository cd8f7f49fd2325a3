/* Which cgroups are workloads, and under which limits. */
#include "base/clock.h"
#include "daemon/enforce/enforcer.h"
#include "daemon/sampler.h"

/* A unit is acted on whole. A slice, or any other group that has cgroups in it, stands for those.
 */
static bool could_be_workload(const Node *node)
{
	if (!node->parent || !node->group->rules.enforce || endswith(node->path, ".slice"))
		return false;
	return endswith(node->path, ".service") || endswith(node->path, ".scope") ||
	       !node_is_group(node) || list_is_empty(&node->children);
}

static bool is_workload(const Node *node)
{
	if (!node->populated || !cgroup_of(node)->settings.present || !could_be_workload(node))
		return false;
	for (node = node->parent; node; node = node->parent)
		if (could_be_workload(node))
			return false;
	return true;
}

static bool holds(const Cgroup *cgroup, uint64_t id)
{
	const Cgroup *other = tree_find_id(cgroup->manager, id);

	return other && node_is_within(other->node, cgroup->node);
}

static int workload_new(Enforcer *e, Cgroup *cgroup)
{
	Workload *w;

	if (!e->history)
		e->history = calloc(1, sizeof(History));
	w = e->history ? calloc(1, sizeof(Workload)) : NULL;
	if (!w)
		return -ENOMEM;
	w->enforcer = e;
	w->cgroup = cgroup;
	w->vital = holds(cgroup, e->own_cgroup_id) || holds(cgroup, e->init_cgroup_id) ||
		   streq(cgroup->path, "/system.slice/dbus.service") ||
		   streq(cgroup->path, "/system.slice/dbus-broker.service");
	list_append(&e->workloads, &w->in_enforcer);
	cgroup->workload = w;
	workload_ask_if_pausable(w);
	return 0;
}

void workload_free(Workload *w)
{
	workload_leave_arenas(w, false);
	w->cgroup->workload = NULL;
	sd_bus_slot_unref(w->call);
	list_remove(&w->in_enforcer);
	list_remove(&w->in_restrained);
	free(w);
}

void arena_invalidate(Enforcer *e, Arena *arena)
{
	if (arena && !list_is_linked(&arena->in_undecided))
		list_append(&e->undecided, &arena->in_undecided);
	manager_decide_later(e->manager);
}

static void entry_free(Entry *entry, bool finished)
{
	Workload *w = entry->workload;
	uint64_t peak =
		ladder_remove(&entry->arena->ladder, &entry->contender, finished, clock_now());

	if (peak > 0)
		history_learn(w->enforcer->history, w->cgroup->path, peak);
	arena_invalidate(w->enforcer, entry->arena);
	list_remove(&entry->in_workload);
	free(entry);
}

void workload_leave_arenas(Workload *w, bool finished)
{
	LIST_FOREACH(Entry, entry, &w->entries, in_workload)
		entry_free(entry, finished);
}

void arena_free(Arena *arena)
{
	LIST_FOREACH(Contender, c, &arena->ladder.contenders, in_ladder)
		entry_free(ENTRY_OF(c), false);
	ladder_done(&arena->ladder);
	list_remove(&arena->in_undecided);
	arena->cgroup->arena = NULL;
	free(arena);
}

static int enter(Workload *w, Cgroup *limit, bool started)
{
	_cleanup_free_ Entry *entry = NULL;

	LIST_FOREACH(Entry, known, &w->entries, in_workload)
		if (known->arena == limit->arena)
			return 0;
	if (!limit->arena)
		limit->arena = calloc(1, sizeof(Arena));
	if (!limit->arena)
		return -ENOMEM;
	limit->arena->cgroup = limit;
	arena_invalidate(w->enforcer, limit->arena);
	entry = calloc(1, sizeof(Entry));
	if (!entry ||
	    ladder_add(&limit->arena->ladder, &entry->contender, started, clock_now()) < 0)
		return -ENOMEM;
	entry->arena = limit->arena;
	entry->workload = w;
	list_append(&w->entries, &TAKE_PTR(entry)->in_workload);
	return 0;
}

int cgroup_place(Enforcer *e, Cgroup *cgroup)
{
	bool started = cgroup->just_started;
	Workload *w = cgroup->workload;
	int r;

	cgroup->just_started = false;
	if (e->manager->governor->bypass || !is_workload(cgroup->node)) {
		if (!w)
			return 0;
		workload_leave_arenas(w, !cgroup->node->populated);
		workload_apply(w);
		if (!w->change.recorded)
			workload_free(w);
		return 0;
	}
	r = w ? 0 : workload_new(e, cgroup);
	for (const Node *node = cgroup->node; r >= 0 && node; node = node->parent)
		if (node->limit)
			r = enter(cgroup->workload, cgroup_of(node), started);
	if (w)
		workload_apply(w);
	return r;
}

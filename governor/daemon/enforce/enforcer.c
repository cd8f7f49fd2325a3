/* Keeps workloads and arenas in step with the cgroup tree, and has arenas decide after a sample. */
#include "daemon/enforce/enforcer.h"

#include <limits.h>

#include "base/clock.h"
#include "base/file.h"
#include "daemon/features.h"
#include "daemon/log.h"
#include "daemon/sampler.h"
#include "host/cgroup.h"

/* By then inotify has reported a write, or has merged it with another. */
#define OWN_WRITE_USEC (2 * USEC_PER_SEC)

static void place_later(Enforcer *e, const Node *node)
{
	Cgroup *cgroup = cgroup_of(node);

	if (cgroup->workload || node->group->rules.enforce)
		list_append(&e->unplaced, &cgroup->in_unplaced);
}

static void forget_cgroup(Cgroup *cgroup)
{
	list_remove(&cgroup->in_unplaced);
	if (cgroup->arena)
		arena_free(cgroup->arena);
	if (!cgroup->workload)
		return;
	workload_leave_arenas(cgroup->workload, true);
	workload_forget_change(cgroup->workload);
	workload_free(cgroup->workload);
}

static void on_event(Manager *m, void *state, const Event *event)
{
	Cgroup *cgroup = event->node ? cgroup_of(event->node) : NULL;
	Enforcer *e = state;

	if (event->kind == EVENT_RULES_SET || event->kind == EVENT_BYPASS_SET)
		e->all_unplaced = true;
	if (!cgroup || (event->limit && event->limit->kind == LIMIT_HEAP))
		return;
	if (event->kind == EVENT_SAMPLED && cgroup->arena) {
		arena_invalidate(e, cgroup->arena);
	} else if (event->kind == EVENT_NODE_POPULATED) {
		cgroup->just_started = e->started && event->node->populated;
		place_later(e, event->node);
	} else if (event->kind == EVENT_NODE_ADDED && event->node->parent) {
		place_later(e, event->node->parent);
	} else if (event->kind == EVENT_LIMIT_ADDED || event->kind == EVENT_LIMIT_REMOVED) {
		arena_invalidate(e, cgroup->arena);
		NODE_FOREACH(node, event->node)
			place_later(e, node);
	} else if (event->kind == EVENT_NODE_REMOVED) {
		forget_cgroup(cgroup);
	}
}

/* One that is only empty stays, with the peaks that it has seen. */
static void close_arena(Enforcer *e, Arena *arena)
{
	cgroup_set_extra_watch(arena->cgroup, BYTES_UNLIMITED, USEC_INFINITY);
	list_remove(&arena->in_undecided);
	if (arena->cgroup->node->limit)
		return;
	LIST_FOREACH(Contender, c, &arena->ladder.contenders, in_ladder)
		place_later(e, ENTRY_OF(c)->workload->cgroup->node);
	arena_free(arena);
}

static void act(Manager *m, void *state)
{
	Enforcer *e = state;
	Arena *arena;

	if (e->all_unplaced)
		NODE_FOREACH(node, m->governor->root)
			place_later(e, node);
	e->all_unplaced = false;
	for (Cgroup *cgroup; (cgroup = LIST_FIRST_ITEM(&e->unplaced, Cgroup, in_unplaced));) {
		list_remove(&cgroup->in_unplaced);
		if (cgroup_place(e, cgroup) < 0)
			e->short_of_memory = true;
	}
	/* One a round, so that permits and slots are served in between. */
	arena = LIST_FIRST_ITEM(&e->undecided, Arena, in_undecided);
	if (!arena)
		return;
	if (arena->cgroup->node->limit && arena->ladder.n_contenders > 0)
		arena_decide(e, arena);
	else
		close_arena(e, arena);
	manager_decide_later(m);
}

static void tick(Manager *m, void *state)
{
	Enforcer *e = state;
	unsigned n_retries = 0;

	e->all_unplaced |= e->short_of_memory;
	e->short_of_memory = false;
	if (e->leftovers && list_is_empty(&e->restrained))
		e->leftovers = undo_leftovers(m->runtime_fd) < 0;
	if (list_is_empty(&e->workloads))
		return;
	tree_refresh(m->tree);
	LIST_FOREACH(Workload, w, &e->workloads, in_enforcer) {
		if (clock_now() - w->wrote_at > OWN_WRITE_USEC)
			w->n_own_writes = 0;
		if (w->pausable == PAUSABLE_UNKNOWN && n_retries++ < RETRY_BATCH_MAX)
			workload_ask_if_pausable(w);
		/* This tries again an undo that failed. */
		if (w->change.recorded)
			place_later(e, w->cgroup->node);
	}
	if (!list_is_empty(&e->restrained))
		enforcer_ask_who_is_stopping(e);
}

static void adjust_sample(Manager *m, void *state, Cgroup *cgroup, Sample *sample)
{
	cgroup_hide_own_effects(cgroup, sample);
}

static void file_changed(Manager *m, void *state, Cgroup *cgroup, const char *file)
{
	if (cgroup->workload)
		workload_file_changed(cgroup->workload, file);
	/* Its children may just have gained the memory controller. */
	if (file && streq(file, "cgroup.subtree_control"))
		LIST_FOREACH(Node, child, &cgroup->node->children, in_parent)
			place_later(state, child);
}

static int start(Manager *m, void *state)
{
	Enforcer *e = state;

	e->manager = m;
	e->random_state = clock_now();
	e->records_fd = undo_records_open(m->runtime_fd);
	/* Before the tree is read, where a clamp would pass for a limit. */
	e->leftovers = undo_leftovers(m->runtime_fd) < 0;
	return e->records_fd;
}

static uint64_t cgroup_id_of_pid(Manager *m, pid_t pid)
{
	char path[PATH_MAX];

	return cgroup_path_of_pid(pid, path, sizeof(path)) < 0
		       ? 0
		       : tree_find_nearest(m->tree, path)->id;
}

static int restore(Manager *m, void *state)
{
	Enforcer *e = state;

	e->own_cgroup_id = cgroup_id_of_pid(m, getpid());
	e->init_cgroup_id = cgroup_id_of_pid(m, 1);
	e->started = true;
	return 0;
}

static void stop(Manager *m, void *state)
{
	Enforcer *e = state;

	LIST_FOREACH(Workload, w, &e->workloads, in_enforcer) {
		workload_leave_arenas(w, false);
		workload_apply(w);
		workload_free(w);
	}
	MAP_FOREACH(Node, node, &m->governor->nodes)
		if (cgroup_of(node)->arena)
			arena_free(cgroup_of(node)->arena);
	sd_bus_slot_unref(e->stopping_call);
	free(e->history);
	closep(&e->records_fd);
}

static void report(Manager *m, void *state, json_t *notes, json_t *degraded)
{
	const Enforcer *e = state;

	if (e->leftovers)
		report_add(
			degraded,
			"Something that an earlier daemon paused or clamped cannot be released.");
	if (e->bus_error < 0)
		report_add(degraded,
			   "Services cannot be paused, since systemd cannot be asked about their "
			   "watchdogs: %s.",
			   strerror(-e->bus_error));
}

const Feature feature_enforce = {
	.name = "enforcement",
	.state_size = sizeof(Enforcer),
	.start = start,
	.restore = restore,
	.stop = stop,
	.event = on_event,
	.act = act,
	.tick = tick,
	.adjust_sample = adjust_sample,
	.file_changed = file_changed,
	.report = report,
};

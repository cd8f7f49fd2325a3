/* One decision for one limit: gathers the facts, consults the ladder, and carries that out. */
#include "base/clock.h"
#include "daemon/enforce/enforcer.h"
#include "daemon/enforce/reclaim.h"
#include "daemon/sampler.h"

/* Nothing signals a free, so even a workload that is charged nothing is read this often. */
#define ACTIVE_READING_USEC USEC_PER_SEC
#define IDLE_READING_USEC (10 * USEC_PER_SEC)

static void refresh(Cgroup *cgroup, bool active, usec_t now)
{
	bool charged = !cgroup->wire || wire_charged(cgroup->wire) != cgroup->charged_at_sample;

	if (charged || !cgroup->read_at ||
	    sub_sat(now, cgroup->read_at) >= (active ? ACTIVE_READING_USEC : IDLE_READING_USEC))
		cgroup_sample(cgroup, now);
}

static unsigned allowed_actions(const Workload *w, usec_t now)
{
	unsigned allowed = w->cgroup->node->group->rules.enforce;

	if (w->vital || now < w->left_alone_until || !backoff_allows(&w->backoff, now) ||
	    w->cgroup->node->sample_failed)
		return 0;
	return w->pausable == PAUSABLE_YES ? allowed : allowed & ~(unsigned)ENFORCE_PAUSE;
}

static void gather_contender(const Enforcer *e, Entry *entry, usec_t now)
{
	const Workload *w = entry->workload;
	const Node *node = w->cgroup->node, *top = entry->arena->cgroup->node;
	ContenderFacts *facts = &entry->contender.facts;

	if (node != top)
		refresh(w->cgroup, entry->contender.active, now);
	*facts = (ContenderFacts){
		.usage_bytes = node->sample.usage_bytes,
		.reclaimable_bytes = sub_sat(node->sample.current_bytes, node->sample.usage_bytes) +
				     node->sample.swappable_bytes,
		.ceiling_bytes = BYTES_UNLIMITED,
		.protected_bytes = node == top ? 0 : BYTES_UNLIMITED,
		.history_bytes = history_recall(e->history, w->cgroup->path),
		.allowed = allowed_actions(w, now),
		.weight = node->group->rules.weight,
		.max_pause = node->group->rules.max_pause,
	};
	for (; node != top; node = node->parent) {
		facts->ceiling_bytes = min_u64(facts->ceiling_bytes, node->sample.limit_bytes);
		facts->protected_bytes =
			min_u64(facts->protected_bytes, node->sample.protected_bytes);
	}
	LIST_FOREACH(Entry, other, &w->entries, in_workload)
		facts->paused_elsewhere |=
			other != entry && other->contender.restraint == RESTRAINT_PAUSE;
}

static bool has_bystanders(const Node *node)
{
	if (!node->populated || cgroup_of(node)->workload)
		return false;
	if (!node->parent || list_is_empty(&node->children))
		return true;
	LIST_FOREACH(Node, child, &node->children, in_parent)
		if (has_bystanders(child))
			return true;
	return false;
}

static void carry_out(Entry *entry)
{
	const Contender *c = &entry->contender;
	Workload *w = entry->workload;
	const Node *node = w->cgroup->node;

	if (c->kill)
		workload_kill(w, entry);
	if (c->reclaim_bytes > 0)
		reclaim_for_limit(w->cgroup, sub_sat(node->sample.current_bytes, c->reclaim_bytes));
}

void arena_decide(Enforcer *e, Arena *arena)
{
	Cgroup *cgroup = arena->cgroup;
	const Node *node = cgroup->node;
	Ladder *ladder = &arena->ladder;
	usec_t now = clock_now();
	bool watching;

	ladder->facts = (LadderFacts){
		.limit_bytes = node->limit->limit_bytes,
		.throttle_bytes = node->limit->throttle_bytes,
		.resume_bytes = node->limit->resume_bytes,
		.usage_bytes = node->limit->usage_bytes,
		.current_bytes =
			node->parent ? node->sample.current_bytes : node->sample.usage_bytes,
		.stuck_after = node->group->rules.gate.stuck_after,
	};
	watching = ladder_needs_contenders(ladder);
	if (watching) {
		ladder->facts.has_bystanders = has_bystanders(node);
		LIST_FOREACH(Contender, c, &ladder->contenders, in_ladder)
			gather_contender(e, ENTRY_OF(c), now);
	}
	list_remove(&arena->in_undecided);
	ladder_decide(ladder, now);
	cgroup_set_extra_watch(cgroup, ladder->budget_bytes, ladder->interval);
	if (!watching)
		return;
	/* Every pause first, since the others can wait. */
	LIST_FOREACH(Contender, c, &ladder->contenders, in_ladder)
		if (c->restraint == RESTRAINT_PAUSE)
			workload_apply(ENTRY_OF(c)->workload);
	LIST_FOREACH(Contender, c, &ladder->contenders, in_ladder) {
		carry_out(ENTRY_OF(c));
		workload_apply(ENTRY_OF(c)->workload);
	}
}

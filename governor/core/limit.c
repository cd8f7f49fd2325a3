/* Limits as they come and go: the host's, those of cgroups, and reported heaps. */
#include "core/internal.h"

static void limit_add(Governor *g, Limit *limit, Node *node, LimitKind kind, uint64_t id)
{
	*limit = (Limit){
		.id = id,
		.kind = kind,
		.node = node,
		.gate.changed_at = g->now,
		.budget_bytes = BYTES_UNLIMITED,
		.interval = USEC_INFINITY,
		.free_bytes = BYTES_MAX,
		.slack_bytes = BYTES_MAX,
	};
	list_append(&g->limits, &limit->in_governor);
}

void limit_remove(Governor *g, Limit *limit)
{
	Node *node = limit->node;
	Limit *host = g->root->limit;

	gate_open(g, limit);
	RUNNING_FOREACH(job, node)
		job_release(g, job, limit);
	if (limit->filling)
		NODE_FOREACH(below, node)
			node_place_later(g, below);
	EMIT(g, .kind = EVENT_LIMIT_REMOVED, .limit = limit);
	if (limit == node->limit)
		node->limit = NULL;
	list_remove(&limit->in_node);
	list_remove(&limit->in_governor);
	list_remove(&limit->in_changed);
	list_remove(&limit->in_reviews);
	list_remove(&limit->in_fresh_heaps);
	LIST_FOREACH(Queue, queue, &limit->blocked, in_blocked) {
		queue->blocked_on = host;
		list_append(&host->blocked, &queue->in_blocked);
	}
	limit_changed(g, host);
}

/* Takes in new figures. Waiters that a lower limit leaves no hope for are told. */
static void limit_update(Governor *g, Limit *limit, uint64_t limit_bytes, uint64_t usage_bytes,
			 bool added)
{
	bool lowered = added || limit_bytes < limit->limit_bytes;

	limit->limit_bytes = limit_bytes;
	limit->usage_bytes = usage_bytes;
	if (added)
		EMIT(g, .kind = EVENT_LIMIT_ADDED, .limit = limit);
	gate_judge(g, limit);
	guard_note_sample(g, limit);
	limit_changed(g, limit);
	limit_review_later(g, limit);
	if (lowered && limit->kind != LIMIT_HEAP)
		NODE_FOREACH(node, limit->node)
			LIST_FOREACH(Job, job, &node->jobs, in_node)
				job_refuse_if_hopeless(g, job);
}

void limit_sync(Governor *g, Node *node)
{
	const GroupRules *rules = &node->group->rules;
	const Sample *sample = &node->sample;
	bool added = !node->limit;

	if (node->parent && (sample->limit_bytes == BYTES_UNLIMITED || rules->usage_reported)) {
		if (node->limit)
			limit_remove(g, node->limit);
		return;
	}
	if (added) {
		node->limit = &node->own_limit;
		limit_add(g, node->limit, node, node->parent ? LIMIT_CGROUP : LIMIT_HOST, node->id);
	}
	if (node->sampled_at && !node->sample_failed)
		gate_note_stall(node->limit, sample->stall_usec, node->sampled_at);
	limit_update(
		g, node->limit, sample->limit_bytes,
		sub_sat(sample->usage_bytes, rules->gate.count_swap ? sample->swappable_bytes : 0),
		added);
}

int governor_report_heap(Governor *g, Node *node, uint64_t id, uint64_t owner, uint64_t used_bytes,
			 uint64_t limit_bytes, usec_t now, Limit **heap)
{
	Limit *limit = *heap;

	if (!limit) {
		if (node->group->n_heaps >= GROUP_HEAPS_MAX)
			return -EMFILE;
		limit = malloc(sizeof(Limit));
		if (!limit)
			return -ENOMEM;
		g->now = now;
		limit_add(g, limit, node, LIMIT_HEAP, id);
		limit->owner = owner;
		list_append(&node->heaps, &limit->in_node);
		node->group->n_heaps++;
	}
	g->now = limit->reported_at = now;
	limit->stale = false;
	limit->unseen_bytes = 0;
	list_append(&g->fresh_heaps, &limit->in_fresh_heaps);
	EMIT(g, .kind = EVENT_HEAP_REPORTED, .limit = limit,
	     .report = &(Sample){ .limit_bytes = limit_bytes, .usage_bytes = used_bytes });
	limit_update(g, limit, limit_bytes, used_bytes, !*heap);
	*heap = limit;
	return 0;
}

void governor_remove_heap(Governor *g, Limit *heap, usec_t now)
{
	g->now = now;
	EMIT(g, .kind = EVENT_HEAP_REPORTED, .limit = heap);
	heap->node->group->n_heaps--;
	limit_remove(g, heap);
	free(heap);
}

usec_t heaps_deadline(const Governor *g)
{
	const Limit *heap = LIST_FIRST_ITEM(&g->fresh_heaps, Limit, in_fresh_heaps);

	return heap ? heap->reported_at + HEAP_STALE_USEC : USEC_INFINITY;
}

void heaps_expire(Governor *g)
{
	while (heaps_deadline(g) <= g->now) {
		Limit *heap = LIST_FIRST_ITEM(&g->fresh_heaps, Limit, in_fresh_heaps);

		list_remove(&heap->in_fresh_heaps);
		heap->stale = true;
		gate_open(g, heap);
		limit_changed(g, heap);
	}
}

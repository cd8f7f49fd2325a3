/* Telling the caller what has happened, and the next dispatch what to look at. */
#include "core/internal.h"

/* How long a limit is sampled often after someone was last seen waiting for room in it. */
#define WANTED_USEC USEC_PER_SEC

void governor_emit(Governor *g, Event event)
{
	event.time = g->now;
	if (event.job)
		event.node = event.job->node;
	else if (event.limit)
		event.node = event.limit->node;
	else if (event.group)
		event.node = event.group->node;
	else if (event.participant)
		event.node = event.participant->node;
	g->handler(&event, g->userdata);
}

void limit_review_later(Governor *g, Limit *limit)
{
	const Node *node = limit->node;
	bool has_business = node->n_restrainable_below > 0 || node->group->rules.enforce ||
			    limit->budget_bytes != BYTES_UNLIMITED || !node->parent ||
			    node->group->rules.gate.guard == GUARD_YES;

	if (limit->kind != LIMIT_HEAP && has_business && !list_is_linked(&limit->in_reviews))
		list_append(&g->reviews, &limit->in_reviews);
}

void job_review_later(Governor *g, const Job *job)
{
	LIMIT_FOREACH_ABOVE(limit, job->node)
		limit_review_later(g, limit);
}

void node_place_later(Governor *g, Node *node)
{
	bool matters = node->is_workload || node->group->rules.enforce;

	for (const Node *above = node; above; above = above->parent)
		matters |= above->limit && above->limit->filling;
	if (matters)
		list_append(&g->unplaced, &node->in_unplaced);
}

void limit_changed(Governor *g, Limit *limit)
{
	if (!list_is_empty(&limit->blocked) && !list_is_linked(&limit->in_changed))
		list_append(&g->changed, &limit->in_changed);
}

void limit_want(Governor *g, Limit *limit)
{
	bool news = limit->wanted_until <= g->now;

	limit->wanted_until = g->now + WANTED_USEC;
	if (!news)
		return;
	EMIT(g, .kind = EVENT_SAMPLE_PACE, .node = limit->node);
	LIST_FOREACH(Node, node, &g->silent, in_silent)
		if (node != limit->node && node_is_within(node, limit->node))
			EMIT(g, .kind = EVENT_SAMPLE_PACE, .node = node);
}

/* Whom a closed gate holds: modes, protection, Observe=, cordons and the bypass. */
#include "core/internal.h"

bool group_is_throttled(const Governor *g, const Group *group)
{
	if (group->rules.throttle != THROTTLE_BY_MODE)
		return group->rules.throttle == THROTTLE_YES;
	return g->rules->mode == MODE_ALL ||
	       (g->rules->mode == MODE_STATEFUL && group->rules.stateful);
}

bool group_is_protected(const Group *group, const Limit *limit, uint64_t extra_bytes)
{
	const Node *node = group->node;
	uint64_t bytes = add_sat(node->sample.usage_bytes, extra_bytes);

	if (limit->kind == LIMIT_HEAP || node == limit->node || node->sample_failed)
		return false;
	/* For a limit inside the group this reaches the root, which protects nothing. */
	for (; node != limit->node; node = node->parent)
		if (!node->parent || node->sample.protected_bytes == 0 ||
		    bytes > node->sample.protected_bytes)
			return false;
	return true;
}

Limit *node_closed_limit(const Governor *g, const Node *node)
{
	if (group_is_throttled(g, node->group))
		LIMIT_FOREACH_ABOVE(limit, node)
			if (limit->gate.closed && !group_is_protected(node->group, limit, 0))
				return limit;
	return NULL;
}

bool node_is_cordoned(const Node *node)
{
	return node->group->cordoned || node->cordon_kept;
}

void hold_review(Governor *g, Node *node)
{
	const Group *group = node->group;
	bool gated = !g->bypass && node_closed_limit(g, node);
	bool would_hold = gated && group->rules.gate.observe;
	bool held = (gated && !would_hold) || (node_is_cordoned(node) && !g->bypass);

	if (held != node->held) {
		node->held = held;
		EMIT(g, .kind = EVENT_HELD_CHANGED, .node = node);
	}
	if (would_hold && !node->would_hold && node_is_group(node) && node->populated)
		EMIT(g, .kind = EVENT_WOULD_HOLD, .node = node);
	node->would_hold = would_hold;
	if (node_is_group(node) && node->sample.protected_bytes > 0 && node->sampled_at != g->now)
		EMIT(g, .kind = EVENT_SAMPLE_PACE, .node = node);
}

void hold_review_subtree(Governor *g, Node *top)
{
	NODE_FOREACH(node, top)
		hold_review(g, node);
}

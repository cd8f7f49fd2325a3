/*
 * The guard is the last step of the rule, for work that never asked. As a guarded limit fills, the
 * cgroups under it become jobs, so that the one that runs away can be told from those that do not.
 */
#include "core/internal.h"

/* A user's manager holds that user's applications and services, each of which is a job. */
static bool is_unit(const Node *node)
{
	if (endswith(node->path, ".service"))
		return !startswith(strrchr(node->path, '/'), "/user@");
	if (!node->parent || endswith(node->path, ".slice"))
		return false;
	return endswith(node->path, ".scope") || list_is_empty(&node->children) ||
	       (node_is_group(node) && node->group->rules.builtin);
}

bool limit_is_guarded(const Governor *g, const Limit *limit)
{
	const Node *node = limit->node;
	Guard guard = node->group->rules.gate.guard;

	if (g->bypass || guard == GUARD_NO || limit->kind == LIMIT_HEAP || node->sample.soft)
		return false;
	if (guard == GUARD_YES || limit->kind == LIMIT_HOST)
		return true;
	/* Under a unit's own limit, the kernel's choice is as good, unless the unit runs commands.
	 */
	if (node->job || is_unit(node))
		return node->n_commands_below > 0;
	return node->n_running_below > node->n_guarded_below;
}

static void note_rise(const Governor *g, Limit *limit)
{
	uint64_t held = node_held_bytes(limit->node);
	usec_t elapsed = g->now - limit->held_at;

	limit->rise_bytes =
		mul_div(limit->rise_bytes, sub_sat(REST_USEC, elapsed), REST_USEC) +
		mul_div(sub_sat(held, limit->held_bytes), REST_USEC, max_u64(elapsed, REST_USEC));
	if (limit->held_at == 0 || limit->held_bytes == 0)
		limit->rise_bytes = 0;
	limit->rise_bytes = min_u64(limit->rise_bytes, BYTES_MAX);
	if (held + STEP_MIN_BYTES <= limit->held_bytes)
		limit->fell_at = g->now;
	limit->held_bytes = held;
	limit->held_at = g->now;
}

void guard_note_sample(Governor *g, Limit *limit)
{
	uint64_t line = min_u64(percent_of(limit->limit_bytes, FILL_PERCENT), limit->resume_bytes);
	usec_t span = limit->node->group->rules.gate.stuck_after;
	bool filling;

	note_rise(g, limit);
	if (limit->held_bytes > 0 && add_sat(limit->held_bytes, limit->rise_bytes) >= line)
		limit->filling_at = g->now;
	filling = limit->filling_at > 0 && g->now - limit->filling_at < span &&
		  limit_is_guarded(g, limit);
	if (filling == limit->filling)
		return;
	limit->filling = filling;
	NODE_FOREACH(node, limit->node)
		node_place_later(g, node);
}

bool guard_covers(const Node *node)
{
	for (const Node *above = node; above; above = above->parent)
		if (above->limit && above->limit->filling)
			return is_unit(node);
	return false;
}

/*
 * Groups, which the rules define. A change of rules first allocates all that it will
 * need, and only then changes anything.
 */
#include "core/internal.h"

#define REGROUPED "the policy has changed who is in the group"

Group *group_for(const Rules *rules, Node *node, const Group *above, bool above_builtin,
		 GroupRules *ret)
{
	/* Built-in groups do not nest, so a tenant's own services and containers earn no turns. */
	if (rules->match(rules, node->path, ret) &&
	    (!above || !ret->builtin || (above_builtin && !above->node->parent)))
		return &node->own_group;
	return (Group *)above;
}

void group_activate(Governor *g, Node *node, const GroupRules *rules)
{
	node->own_group.rules = *rules;
	if (list_is_linked(&node->own_group.in_governor))
		return;
	list_append(&g->groups, &node->own_group.in_governor);
	EMIT(g, .kind = EVENT_GROUP_ADDED, .group = &node->own_group);
}

static void group_reset(Group *group)
{
	LIST_FOREACH(Queue, queue, &group->queues, in_group)
		queue_free(queue);
	list_remove(&group->in_governor);
	*group = (Group){ .node = group->node, .rules = group->rules };
}

void group_deactivate(Governor *g, Group *group)
{
	EMIT(g, .kind = EVENT_GROUP_REMOVED, .group = group);
	group_reset(group);
}

static int prepare(Governor *g, const Rules *rules)
{
	bool root_builtin = false;
	Lane *lane;

	NODE_FOREACH(node, g->root) {
		GroupRules matched;

		node->next_group =
			group_for(rules, node, node->parent ? node->parent->next_group : NULL,
				  root_builtin, &matched);
		if (!node->parent)
			root_builtin = matched.builtin;
	}
	LIST_FOREACH(Job, job, &g->jobs, in_governor) {
		Node *node = job->node;
		int r = node->next_group == node->group || !job->pool
				? 0
				: lane_ensure(g, node->next_group, job->pool, job->lane, false,
					      &lane);

		if (r < 0)
			return r;
	}
	return pools_prepare(g, rules);
}

static void abandon(Governor *g)
{
	NODE_FOREACH(node, g->root)
		if (!node_is_group(node))
			group_reset(&node->own_group);
	LIST_FOREACH(Pool, pool, &g->pools, in_governor)
		pool_free_if_unused(pool);
}

static void move_node(Governor *g, Node *node)
{
	Group *from = node->group, *to = node->next_group;

	LIST_FOREACH(Job, job, &node->jobs, in_node)
		job_detach(g, job);
	node->group = to;
	LIST_FOREACH(Job, job, &node->jobs, in_node) {
		/* It is there already, so this cannot fail. */
		if (job->pool)
			lane_ensure(g, to, job->pool, job->lane, false, &job->own_lane);
		job_attach(g, job);
	}
	LIST_FOREACH(Limit, heap, &node->heaps, in_node) {
		from->n_heaps--;
		to->n_heaps++;
	}
	LIST_FOREACH(Participant, participant, &from->participants, in_group)
		if (participant->node == node)
			participant_move(participant, from, to);
	/* Nobody knows any more in which cgroup a lost participant was. */
	to->n_lost = (uint32_t)max_u64(to->n_lost, from->n_lost + from->n_expected);
	/* A cordon stays with the cgroups that it was for, and spreads to no others. */
	node->cordon_kept |= from->cordoned;
	if (node == to->node)
		to->cordoned = node->cordon_kept;
	node->cordon_kept &= !to->cordoned;
	barrier_void(from, REGROUPED);
	barrier_void(to, REGROUPED);
}

static void regroup(Governor *g)
{
	NODE_FOREACH(node, g->root) {
		GroupRules rules;

		if (node->next_group == &node->own_group) {
			g->rules->match(g->rules, node->path, &rules);
			group_activate(g, node, &rules);
		}
	}
	NODE_FOREACH(node, g->root)
		if (node->next_group != node->group)
			move_node(g, node);
	LIST_FOREACH(Group, group, &g->groups, in_governor)
		if (!node_is_group(group->node))
			group_deactivate(g, group);
}

static void review_all(Governor *g)
{
	NODE_FOREACH(node, g->root) {
		limit_sync(g, node);
		LIST_FOREACH(Limit, heap, &node->heaps, in_node)
			gate_judge(g, heap);
		hold_review(g, node);
		node_place_later(g, node);
	}
	LIST_FOREACH(Job, job, &g->jobs, in_governor) {
		job_refuse_if_hopeless(g, job);
		job_consider_out_of_turn(g, job);
	}
	LIST_FOREACH(Pool, pool, &g->pools, in_governor) {
		LIST_FOREACH(Queue, queue, &pool->line, in_line) {
			queue->weight = queue->group->rules.weight;
			queue_review(g, queue);
		}
		pool_free_if_unused(pool);
	}
	LIST_FOREACH(Group, group, &g->groups, in_governor)
		barrier_review(g, group);
}

int governor_set_rules(Governor *g, const Rules *rules, usec_t now)
{
	int r = prepare(g, rules);

	if (r < 0) {
		abandon(g);
		return r;
	}
	g->now = now;
	g->rules = rules;
	EMIT(g, .kind = EVENT_RULES_SET);
	LIST_FOREACH(Pool, pool, &g->pools, in_governor)
		LIST_FOREACH(Queue, queue, &pool->ready, in_ready)
			queue_set_ready(queue, false);
	pools_apply(g);
	regroup(g);
	review_all(g);
	return 0;
}

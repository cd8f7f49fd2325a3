/*
 * Groups and pools, which the rules define. A change of rules first allocates all that it will
 * need, and only then changes anything.
 */
#include <stdio.h>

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
		share_free(queue);
	list_remove(&group->in_governor);
	*group = (Group){ .node = group->node, .rules = group->rules };
}

void group_deactivate(Governor *g, Group *group)
{
	EMIT(g, .kind = EVENT_GROUP_REMOVED, .group = group);
	group_reset(group);
}

static Pool *pool_find(const Governor *g, const char *name)
{
	LIST_FOREACH(Pool, pool, &g->pools, in_governor)
		if (streq(pool->name, name))
			return pool;
	return NULL;
}

int pool_ensure(Governor *g, const char *name, Pool **ret)
{
	Pool *pool = pool_find(g, name);

	if (!pool) {
		pool = calloc(1, sizeof(Pool));
		if (!pool)
			return -ENOMEM;
		snprintf(pool->name, sizeof(pool->name), "%s", name);
		pool->retired = true;
		list_append(&g->pools, &pool->in_governor);
	}
	*ret = pool;
	return 0;
}

Pool *pool_find_active(const Governor *g, const char *name)
{
	Pool *pool = pool_find(g, name);

	return pool && !pool->retired ? pool : NULL;
}

void pool_free_if_unused(Pool *pool)
{
	pool_reset_if_idle(pool);
	if (!pool->retired || pool->n_jobs > 0)
		return;
	list_remove(&pool->in_governor);
	list_remove(&pool->in_turn);
	free(pool);
}

int pools_prepare(Governor *g, const Rules *rules)
{
	Pool *pool;
	int r = 0;

	for (size_t i = 0; r >= 0 && i < rules->n_pools; i++)
		r = pool_ensure(g, rules->pools[i].name, &pool);
	return r;
}

void pools_apply(Governor *g)
{
	LIST_FOREACH(Pool, pool, &g->pools, in_governor)
		pool->retired = true;
	FOREACH_ARRAY(rules, g->rules->pools, g->rules->n_pools) {
		Pool *pool = pool_find(g, rules->name);

		pool->retired = false;
		pool->max = rules->max;
		pool->per_lane = rules->per_lane;
		pool->reserve_bytes = rules->reserve_bytes;
	}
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
		int r = node->next_group == node->group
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
	}
	LIST_FOREACH(Job, job, &g->jobs, in_governor) {
		job_refuse_if_hopeless(g, job);
		job_consider_express(g, job);
	}
	LIST_FOREACH(Pool, pool, &g->pools, in_governor) {
		LIST_FOREACH(Queue, queue, &pool->line, in_line) {
			queue->weight = queue->group->rules.weight;
			share_review(g, queue);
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
			share_set_ready(queue, false);
	pools_apply(g);
	regroup(g);
	review_all(g);
	return 0;
}

/* Counts events. A count for which there is no memory is lost: metrics never fail a decision. */
#include "daemon/observe/counters.h"

#include <stdio.h>

const usec_t wait_bucket_bounds[WAIT_BUCKETS] = {
	USEC_PER_MSEC,      10 * USEC_PER_MSEC,  100 * USEC_PER_MSEC, USEC_PER_SEC,
	5 * USEC_PER_SEC,   15 * USEC_PER_SEC,   60 * USEC_PER_SEC,   300 * USEC_PER_SEC,
	900 * USEC_PER_SEC, 3600 * USEC_PER_SEC,
};

void counters_init(Counters *counters)
{
	/* Prometheus sees no increase in a counter that is born at 1, so these start at 0. */
	*counters = (Counters){ .kinds = { "hold", "trim", "reclaim", "clamp", "pause", "park",
					   "requeue", "kill", "stuck", "oom-kill" } };
	while (counters->kinds[counters->n_kinds])
		counters->n_kinds++;
}

static void cgroup_counters_free(CgroupCounters *cgroup)
{
	if (cgroup)
		free(cgroup->actions);
	free(cgroup);
}

void counters_clear(Counters *counters)
{
	MAP_FOREACH(CgroupCounters, cgroup, &counters->cgroups)
		cgroup_counters_free(cgroup);
	map_clear(&counters->cgroups);
	LIST_FOREACH(PoolCounters, pool, &counters->pools, in_counters)
		free(pool);
	counters->pools = (List){ 0 };
}

const CgroupCounters *counters_of_cgroup(const Counters *counters, const Node *node)
{
	static const CgroupCounters zeros;

	return map_get(&counters->cgroups, node->id) ?: &zeros;
}

static CgroupCounters *ensure_cgroup(Counters *counters, const Node *node)
{
	CgroupCounters *cgroup = map_get(&counters->cgroups, node->id);

	if (cgroup)
		return cgroup;
	cgroup = calloc(1, sizeof(*cgroup));
	if (cgroup && map_put(&counters->cgroups, node->id, cgroup) >= 0)
		return cgroup;
	free(cgroup);
	return NULL;
}

static PoolCounters *find_pool(const Counters *counters, const char *name)
{
	LIST_FOREACH(PoolCounters, pool, &counters->pools, in_counters)
		if (streq(pool->name, name))
			return pool;
	return NULL;
}

const PoolCounters *counters_of_pool(const Counters *counters, const Pool *pool)
{
	static const PoolCounters zeros;

	return find_pool(counters, pool->name) ?: &zeros;
}

static PoolCounters *ensure_pool(Counters *counters, const char *name)
{
	PoolCounters *pool = find_pool(counters, name);

	if (pool)
		return pool;
	pool = calloc(1, sizeof(*pool));
	if (pool) {
		snprintf(pool->name, sizeof(pool->name), "%s", name);
		list_append(&counters->pools, &pool->in_counters);
	}
	return pool;
}

void counters_prune(Counters *counters, const Governor *g)
{
	LIST_FOREACH(PoolCounters, counted, &counters->pools, in_counters) {
		bool exists = false;

		LIST_FOREACH(Pool, pool, &g->pools, in_governor)
			exists = exists || streq(pool->name, counted->name);
		if (!exists) {
			list_remove(&counted->in_counters);
			free(counted);
		}
	}
}

static void action_count_add(ActionCount *count, bool observed)
{
	if (observed)
		count->observed++;
	else
		count->done++;
}

void counters_action(Counters *counters, const char *kind, const Node *node, bool observed)
{
	CgroupCounters *group;
	size_t i = 0;

	while (i < counters->n_kinds && !streq(counters->kinds[i], kind))
		i++;
	if (i == ACTION_KINDS_MAX)
		return;
	if (i == counters->n_kinds)
		counters->kinds[counters->n_kinds++] = kind;
	action_count_add(&counters->actions[i], observed);

	group = node ? ensure_cgroup(counters, node->group->node) : NULL;
	if (group && !group->actions)
		group->actions = calloc(ACTION_KINDS_MAX, sizeof(*group->actions));
	if (group && group->actions)
		action_count_add(&group->actions[i], observed);
}

static void count_grant(Counters *counters, const Job *job)
{
	usec_t waited = sub_sat(job->granted_at, job->arrived_at);
	CgroupCounters *group = ensure_cgroup(counters, job->node->group->node);
	PoolCounters *pool = ensure_pool(counters, job->pool->name);
	size_t i = 0;

	if (group) {
		group->grants++;
		group->waited += waited;
	}
	if (!pool)
		return;
	pool->grants++;
	pool->waited += waited;
	while (i < WAIT_BUCKETS && waited > wait_bucket_bounds[i])
		i++;
	if (i < WAIT_BUCKETS)
		pool->buckets[i]++;
}

void counters_event(Counters *counters, const Event *event)
{
	CgroupCounters *cgroup;
	PoolCounters *pool;

	if (event->word)
		counters_action(counters, event->word, event->node, event->observed);
	switch (event->kind) {
	case EVENT_LIMIT_ADDED:
		/* Now, so that closing its gate allocates nothing. */
		ensure_cgroup(counters, event->node);
		break;
	case EVENT_GATE_CHANGED:
		cgroup = map_get(&counters->cgroups, event->node->id);
		if (!cgroup || !event->limit->gate.closed)
			break;
		if (event->limit->kind == LIMIT_HEAP)
			cgroup->heap_closings++;
		else
			cgroup->closings++;
		break;
	case EVENT_TRIM:
		counters_action(counters, "trim", NULL, false);
		break;
	case EVENT_WOULD_HOLD:
		counters_action(counters, "hold", event->node, true);
		break;
	case EVENT_GRANTED:
		count_grant(counters, event->job);
		break;
	case EVENT_JOB_ENDED:
		if (event->job->granted || !event->job->pool)
			break;
		pool = ensure_pool(counters, event->job->pool->name);
		if (pool)
			pool->abandoned++;
		break;
	case EVENT_NODE_REMOVED:
		cgroup_counters_free(map_remove(&counters->cgroups, event->node->id));
		break;
	default:
		break;
	}
}

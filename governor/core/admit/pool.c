/* Pools as they come and go. One that the rules no longer name lasts until its last job ends. */
#include <stdio.h>

#include "core/internal.h"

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
	if (pool->n_jobs > 0)
		return;
	LIST_FOREACH(Queue, queue, &pool->line, in_line)
		queue_free(queue);
	pool->brief_usec = 0;
	if (!pool->retired)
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
		pool->elastic = rules->builtin_max;
		pool->per_lane = rules->per_lane;
		pool->reserve_bytes = rules->reserve_bytes;
	}
}

void pool_wake(Governor *g, Pool *pool)
{
	if (pool->n_ready > 0 && pool->n_granted < pool->max && !list_is_linked(&pool->in_turn))
		list_append(&g->turns, &pool->in_turn);
}

/* Walks the catalogue. Between pieces it keeps only ids, so nothing that it holds can dangle. */
#include "daemon/observe/scrape.h"

#include "daemon/names.h"
#include "daemon/observe/series.h"
#include "daemon/sense/sampler.h"

#define PIECE_BYTES 16384

struct Scrape {
	Manager *manager;
	const Counters *counters;
	uint64_t *chosen; /* cgroups, by id */
	size_t n_chosen;
	uint64_t n_omitted;

	const Metric *metric;
	size_t position; /* in chosen */
	char *piece;
};

/* A cgroup's heaps come and go with connections, so the worst one speaks for them all. */
static const Limit *worst_heap(const Node *node)
{
	const Limit *worst = NULL;
	uint64_t worst_rank = 0;

	LIST_FOREACH(Limit, heap, &node->heaps, in_node) {
		uint64_t ppm = mul_div(heap->usage_bytes, PPM_WHOLE, max_u64(heap->limit_bytes, 1));
		uint64_t rank = (uint64_t)(heap->gate.stuck + heap->gate.closed) << 32 |
				min_u64(ppm, UINT32_MAX);

		if (!heap->stale && (!worst || rank > worst_rank)) {
			worst = heap;
			worst_rank = rank;
		}
	}
	return worst;
}

static bool node_is_urgent(const Node *node)
{
	const Limit *heap = worst_heap(node);

	return !node->parent || (node->limit && node->limit->gate.closed) ||
	       (heap && heap->gate.closed) ||
	       (node_is_group(node) &&
		(node->group->n_waiting > 0 || node->group->cordoned || node->group->barrier));
}

static void choose_cgroups(Scrape *scrape, bool urgent)
{
	const Node *root = scrape->manager->governor->root;

	for (const Node *node = root; node; node = node_walk_next(root, node)) {
		if (!node->limit && list_is_empty(&node->heaps) && !node_is_group(node))
			continue;
		if (node_is_urgent(node) != urgent)
			continue;
		if (scrape->n_chosen < SCRAPE_CGROUPS_MAX)
			scrape->chosen[scrape->n_chosen++] = node->id;
		else
			scrape->n_omitted++;
	}
}

int scrape_new(Manager *m, const Counters *counters, Scrape **ret)
{
	_cleanup_(scrape_freep) Scrape *scrape = calloc(1, sizeof(*scrape));

	if (!scrape)
		return -ENOMEM;
	tree_refresh(m->tree);
	sampler_refresh(m->sampler);
	manager_decide(m);

	*scrape = (Scrape){ .manager = m, .counters = counters, .metric = metric_catalogue };
	scrape->chosen =
		calloc(min_u64(m->governor->nodes.count, SCRAPE_CGROUPS_MAX), sizeof(uint64_t));
	if (!scrape->chosen)
		return -ENOMEM;
	choose_cgroups(scrape, true);
	choose_cgroups(scrape, false);
	*ret = TAKE_PTR(scrape);
	return 0;
}

void scrape_free(Scrape *scrape)
{
	if (!scrape)
		return;
	free(scrape->chosen);
	free(scrape->piece);
	free(scrape);
}

static void write_cgroup(Subject *subject, uint64_t id)
{
	const Node *node = map_get(&subject->manager->governor->nodes, id);

	if (!node)
		return;
	if (subject->metric->scope == SCOPE_GROUP) {
		subject->group = node->group;
		if (node_is_group(node))
			subject->metric->write(subject);
		return;
	}
	subject->limit = node->limit;
	if (subject->limit && !cgroup_repeats_limit(cgroup_of(node)))
		subject->metric->write(subject);
	subject->limit = worst_heap(node);
	if (subject->limit)
		subject->metric->write(subject);
}

/* Writes the series of one more cgroup, or of all else. False once the metric is complete. */
static bool write_step(Scrape *scrape, FILE *out)
{
	const Governor *g = scrape->manager->governor;
	const Metric *metric = scrape->metric;
	Subject subject = { .out = out,
			    .metric = metric,
			    .manager = scrape->manager,
			    .counters = scrape->counters,
			    .n_omitted = scrape->n_omitted };

	if (scrape->position == 0)
		fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help,
			metric->name, metric->type);
	if (metric->scope == SCOPE_DAEMON) {
		metric->write(&subject);
		return false;
	}
	if (metric->scope == SCOPE_POOL) {
		LIST_FOREACH(Pool, pool, &g->pools, in_governor) {
			subject.pool = pool;
			metric->write(&subject);
		}
		return false;
	}
	write_cgroup(&subject, scrape->chosen[scrape->position++]);
	return scrape->position < scrape->n_chosen;
}

ssize_t scrape_next(Scrape *scrape, const char **ret)
{
	size_t length = 0;
	bool failed;
	FILE *out;

	free(TAKE_PTR(scrape->piece));
	out = open_memstream(&scrape->piece, &length);
	if (!out)
		return -ENOMEM;
	while (scrape->metric->name && !ferror(out) && ftell(out) < PIECE_BYTES)
		if (!write_step(scrape, out)) {
			scrape->metric++;
			scrape->position = 0;
		}
	failed = ferror(out);
	if (fclose(out) != 0 || failed || !scrape->piece)
		return -ENOMEM;
	*ret = scrape->piece;
	return (ssize_t)length;
}

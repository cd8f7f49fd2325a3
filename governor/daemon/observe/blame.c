/* Walks down from a limit, into whatever could hold one of the largest users. */
#include "daemon/observe/blame.h"

#include "base/clock.h"
#include "daemon/names.h"
#include "daemon/sense/sampler.h"

#define BLAME_BUDGET_USEC (50 * USEC_PER_MSEC)

static uint64_t usage(const Node *node)
{
	return node->sample.usage_bytes;
}

static bool ranks(const Blame *blame, uint64_t bytes)
{
	return bytes > (blame->count < BLAME_MAX ? 0 : blame->bytes[BLAME_MAX - 1]);
}

static void insert(Blame *blame, const Node *node, uint64_t bytes)
{
	size_t i;

	if (!ranks(blame, bytes))
		return;
	i = blame->count < BLAME_MAX ? blame->count++ : BLAME_MAX - 1;
	for (; i > 0 && blame->bytes[i - 1] < bytes; i--) {
		blame->nodes[i] = blame->nodes[i - 1];
		blame->bytes[i] = blame->bytes[i - 1];
	}
	blame->nodes[i] = node;
	blame->bytes[i] = bytes;
}

void blame_include(Blame *blame, const Node *node, uint64_t bytes)
{
	Blame others = *blame;

	blame->count = 0;
	for (size_t i = 0; i < others.count; i++) {
		if (node_is_within(others.nodes[i], node))
			bytes = max_u64(bytes, others.bytes[i]);
		else
			insert(blame, others.nodes[i], others.bytes[i]);
	}
	insert(blame, node, bytes);
}

/* Whatever its children do not account for, as tmpfs left by a unit that has gone, is its own. */
static void search(Blame *blame, const Node *top, usec_t deadline)
{
	uint64_t in_children = 0;

	LIST_FOREACH(Node, child, &top->children, in_parent) {
		usec_t now = clock_now();

		if (now < deadline && cgroup_of(child)->settings.present)
			cgroup_sample(cgroup_of(child), now);
		in_children += usage(child);
		if (ranks(blame, usage(child)))
			search(blame, child, deadline);
	}
	if (top->parent && in_children < usage(top) / 2)
		insert(blame, top, usage(top));
}

Blame blame_find(const Limit *limit)
{
	Blame blame = { .count = 0 };

	if (limit->kind != LIMIT_HEAP)
		search(&blame, limit->node, clock_now() + BLAME_BUDGET_USEC);
	return blame;
}

void blame_format(const Blame *blame, char *text, size_t size)
{
	size_t length = 0;

	text[0] = '\0';
	for (size_t i = 0; i < blame->count && length < size; i++)
		length += (size_t)snprintf(
			text + length, size - length, "%s%s (%s)", i > 0 ? ", " : "",
			cgroup_name(cgroup_of(blame->nodes[i])), format_size(blame->bytes[i]).text);
}

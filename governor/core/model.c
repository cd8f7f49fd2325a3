/* Walking the model, and the names of things in it. */
#include "core/model.h"

#include <stdio.h>

#include "base/text.h"

static const char *const result_names[] = {
	[RESULT_UNKNOWN] = "unknown", [RESULT_SUCCESS] = "success",
	[RESULT_FAILED] = "failed",   [RESULT_OOM_KILLED] = "oom-killed",
	[RESULT_KILLED] = "killed",   [RESULT_REQUEUED] = "requeued",
};

const char *result_name(Result result)
{
	return result_names[result];
}

int result_from_name(const char *name)
{
	for (size_t result = 0; result < ELEMENTSOF(result_names); result++)
		if (streq(name, result_names[result]))
			return (int)result;
	return -EINVAL;
}

const char *job_kind_name(JobKind kind)
{
	static const char *const names[] = {
		[JOB_PERMIT] = "permit",
		[JOB_COMMAND] = "command",
		[JOB_STEP] = "step",
		[JOB_CGROUP] = "cgroup",
	};

	return names[kind];
}

const char *restraint_name(Restraint restraint)
{
	static const char *const names[] = {
		[RESTRAINT_NONE] = "running",
		[RESTRAINT_CLAMP] = "clamped",
		[RESTRAINT_PAUSE] = "paused",
		[RESTRAINT_PARK] = "parked",
	};

	return names[restraint];
}

LimitName limit_name(const Limit *limit)
{
	LimitName name;
	size_t length = (size_t)snprintf(name.text, sizeof(name.text), "%s",
					 limit->kind == LIMIT_HOST   ? "the host"
					 : limit->kind == LIMIT_HEAP ? "the heap reported in "
								     : "");

	if (limit->kind != LIMIT_HOST)
		text_escape_into(name.text + length, sizeof(name.text) - length,
				 limit->node->label ?: limit->node->path);
	return name;
}

const char *limit_kind_name(LimitKind kind)
{
	return kind == LIMIT_HOST ? "host" : kind == LIMIT_CGROUP ? "cgroup" : "heap";
}

Limit *limit_next_above(const Node *node, const Limit *previous)
{
	if (!previous || previous->kind == LIMIT_HEAP) {
		Limit *heap = previous ? LIST_NEXT_ITEM(&node->heaps, previous, Limit, in_node)
				       : LIST_FIRST_ITEM(&node->heaps, Limit, in_node);

		while (heap && heap->stale)
			heap = LIST_NEXT_ITEM(&node->heaps, heap, Limit, in_node);
		if (heap)
			return heap;
	} else {
		node = previous->node->parent;
	}
	while (node && !node->limit)
		node = node->parent;
	return node ? node->limit : NULL;
}

Node *node_walk_next(const Node *top, const Node *node)
{
	Node *next = LIST_FIRST_ITEM(&node->children, Node, in_parent);

	for (; !next && node != top; node = node->parent)
		next = LIST_NEXT_ITEM(&node->parent->children, node, Node, in_parent);
	return next;
}

bool node_is_within(const Node *node, const Node *top)
{
	while (node && node != top)
		node = node->parent;
	return node != NULL;
}

/* As node_walk_next(), but it does not enter a subtree in which nothing runs. */
static const Node *next_with_jobs(const Node *top, const Node *node)
{
	const Node *next = NULL;

	if (node->n_running_below > 0)
		next = LIST_FIRST_ITEM(&node->children, Node, in_parent);
	for (; !next && node != top; node = node->parent)
		next = LIST_NEXT_ITEM(&node->parent->children, node, Node, in_parent);
	return next;
}

Job *job_walk_next(const Node *top, const Job *job)
{
	const Node *node = job ? job->node : top;
	Job *next = job ? LIST_NEXT_ITEM(&node->running, job, Job, in_running)
			: LIST_FIRST_ITEM(&node->running, Job, in_running);

	while (!next && (node = next_with_jobs(top, node)))
		next = LIST_FIRST_ITEM(&node->running, Job, in_running);
	return next;
}

/* A unit is acted on whole. A slice, or another group with cgroups in it, stands for those. */
bool node_could_be_workload(const Node *node)
{
	if (!node->parent || !node->group->rules.enforce || endswith(node->path, ".slice"))
		return false;
	return endswith(node->path, ".service") || endswith(node->path, ".scope") ||
	       !node_is_group(node) || list_is_empty(&node->children);
}

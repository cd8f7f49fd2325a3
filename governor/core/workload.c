/* Cgroups as jobs: which ones Enforce= or the guard makes a job of, and what any such job uses. */
#include <stdio.h>

#include "core/internal.h"

/* Above the number of every permit. The rest of such a job's id is its cgroup's. */
#define FIRST_ID (UINT64_C(1) << 62)

#define RANDOM_DIGITS 32

static bool is_workload(const Node *node)
{
	if (!node->populated || !(node_could_be_workload(node) || guard_covers(node)))
		return false;
	for (node = node->parent; node; node = node->parent)
		if (node_could_be_workload(node) || guard_covers(node) ||
		    (node->job && node->job->pool))
			return false;
	return true;
}

/* As a container's is, or one from systemd-run: no later job will have this name. */
static bool is_named_at_random(const char *unit)
{
	const char *end = strrchr(unit, '.') ?: unit + strlen(unit);

	return end - unit >= RANDOM_DIGITS &&
	       strspn(end - RANDOM_DIGITS, "0123456789abcdef") == RANDOM_DIGITS;
}

/* "import@3.service" is learned as itself, and as one of the "import@.service". */
static int workload_new(Governor *g, Node *node)
{
	const char *unit = strrchr(node->path, '/') + 1, *at = strchr(unit, '@');
	const char *suffix = at ? strrchr(at, '.') : NULL;
	JobSpec spec = { .id = FIRST_ID | node->id,
			 .node = node,
			 .kind = JOB_CGROUP,
			 .name = unit,
			 .sizing = is_named_at_random(unit) ? SIZING_STATED : SIZING_LEARNED };
	char template[LABEL_MAX + 1];
	Job *job;
	int r;

	if (!node_could_be_workload(node))
		spec.sizing = SIZING_STATED;
	if (suffix) {
		snprintf(template, sizeof(template), "%.*s%s", (int)(at + 1 - unit), unit, suffix);
		spec.name = template;
		spec.digest = unit;
	}
	r = job_new(g, &spec, NULL, false, &job);
	if (r < 0)
		return r;
	job->young = node->just_started;
	job->guarded_only = !node_could_be_workload(node);
	job->pausable &= !job->guarded_only;
	job_take_size(job, job_estimate(g, job));
	job_start(g, job, g->now);
	EMIT(g, .kind = EVENT_JOB_FOUND, .job = job);
	return 0;
}

Node *workloads_place(Governor *g)
{
	Node *guarded = NULL;

	for (Node *node; (node = LIST_FIRST_ITEM(&g->unplaced, Node, in_unplaced));) {
		bool is_new;

		node->is_workload = is_workload(node);
		if (node->job && !node->job->pool &&
		    (!node->is_workload ||
		     node->job->guarded_only == node_could_be_workload(node))) {
			/* One that lives on has not shown its size. */
			node->job->young &= !node->populated;
			governor_end_job(g, node->job, NULL, g->now);
		}
		is_new = node->is_workload && !node->job;
		/* Without memory it stays on the list, for the next dispatch. */
		if (is_new && workload_new(g, node) < 0)
			return NULL;
		node->just_started = false;
		list_remove(&node->in_unplaced);
		if (is_new && node->job && !node->job->guarded_only)
			return node;
		if (is_new)
			guarded = node;
	}
	/* There may be thousands of those, and the caller knows which of them are worth reading. */
	return guarded;
}

/* A cgroup that never asked does not answer for the commands in it, nor for what permits own. */
static uint64_t inner_bytes(const Job *job)
{
	uint64_t bytes = 0;

	RUNNING_FOREACH(inner, job->node)
		if (inner == job || inner->borrowed)
			continue;
		else if (inner->pausable)
			bytes += inner->used_bytes;
		else
			bytes += min_u64(inner->reports ? inner->used_bytes : BYTES_MAX,
					 inner->bytes);
	return bytes;
}

void workload_note_sample(Governor *g, Node *node)
{
	Job *job = node->job;
	uint64_t bytes = node_held_bytes(node);

	/* In swap it is no smaller. */
	if (!job || !job->granted || job->restraint == RESTRAINT_PARK || job->moving)
		return;
	if (!job->pool)
		bytes = sub_sat(bytes, inner_bytes(job));
	/* The two are not read at one instant, so a high here may have been a command's. */
	if (!job->pool && node->n_commands_below > 0)
		job->growth.high_bytes = min_u64(job->growth.high_bytes, bytes);
	job_note_use(g, job, bytes);
}

void workload_end(Governor *g, Node *node)
{
	if (node->job)
		governor_end_job(g, node->job, NULL, g->now);
}

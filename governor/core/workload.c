/* Cgroups as jobs: which ones Enforce= makes a job of, and what any such job uses. */
#include <stdio.h>

#include "core/internal.h"

/* Above the number of every permit. The rest of such a job's id is its cgroup's. */
#define FIRST_ID (UINT64_C(1) << 62)

/* About how long a cgroup has had processes by the time that is known. */
#define UNSEEN_USEC (100 * USEC_PER_MSEC)
#define RANDOM_DIGITS 32

static bool is_workload(const Node *node)
{
	if (!node->populated || !node_could_be_workload(node))
		return false;
	for (node = node->parent; node; node = node->parent)
		if (node_could_be_workload(node) || (node->job && node->job->pool))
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

	if (suffix) {
		snprintf(template, sizeof(template), "%.*s%s", (int)(at + 1 - unit), unit, suffix);
		spec.name = template;
		spec.digest = unit;
	}
	r = job_new(g, &spec, NULL, false, &job);
	if (r < 0)
		return r;
	job->young = node->just_started;
	if (job->young)
		job->bytes = job->promised_bytes = job_estimate(g, job).bytes;
	job_start(g, job, g->now);
	if (job->young)
		growth_start(&job->growth, sub_sat(g->now, UNSEEN_USEC));
	EMIT(g, .kind = EVENT_JOB_FOUND, .job = job);
	return 0;
}

Node *workloads_place(Governor *g)
{
	for (Node *node; (node = LIST_FIRST_ITEM(&g->unplaced, Node, in_unplaced));) {
		bool is_new;

		node->is_workload = is_workload(node);
		is_new = node->is_workload && !node->job;
		/* Without memory it stays on the list, for the next dispatch. */
		if (is_new && workload_new(g, node) < 0)
			return NULL;
		if (!node->is_workload && node->job && !node->job->pool) {
			/* One that lives on has not shown its size. */
			node->job->young &= !node->populated;
			governor_end_job(g, node->job, NULL, g->now);
		}
		node->just_started = false;
		list_remove(&node->in_unplaced);
		if (is_new && node->job && node->job->young)
			return node;
	}
	return NULL;
}

void workload_note_sample(Governor *g, Node *node)
{
	Job *job = node->job;

	/* In swap it is no smaller. */
	if (!job || !job->granted || job->restraint == RESTRAINT_PARK || job->moving)
		return;
	/* One that never asked answers only for what the permits in it do not cover. */
	job_note_use(g, job,
		     sub_sat(node_held_bytes(node), job->pool ? 0 : node->below.claimed_bytes));
}

void workload_end(Governor *g, Node *node)
{
	if (node->job)
		governor_end_job(g, node->job, NULL, g->now);
}

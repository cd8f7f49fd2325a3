/*
 * How a cgroup's work came out is known only after its job has ended: systemd says so once the
 * cgroup is empty. Until then, what the run has shown is kept here, and counts for nothing.
 */
#include "core/internal.h"

/* Past this, the oldest is given up. */
#define AWAITED_MAX 4096

typedef struct AwaitedRun {
	uint64_t cgroup_id;
	Size size;
	const char *name, *digest;
	List in_governor;
	char scope[]; /* and after it, the name and the digest */
} AwaitedRun;

static void forget(Governor *g, AwaitedRun *run)
{
	map_remove(&g->awaited_by_cgroup, run->cgroup_id);
	list_remove(&run->in_governor);
	free(run);
}

void result_await(Governor *g, const Job *job, const char *scope, Size size)
{
	const char *name = job->name ?: "", *digest = job->digest ?: "";
	AwaitedRun *run = map_get(&g->awaited_by_cgroup, job->node->id);
	char *end;

	/* A service is empty for a moment between two of its commands. */
	if (run) {
		if (size.peak_bytes > run->size.peak_bytes)
			run->size = size;
		return;
	}
	if (g->awaited_by_cgroup.count == AWAITED_MAX)
		forget(g, LIST_FIRST_ITEM(&g->awaited, AwaitedRun, in_governor));
	run = malloc(sizeof(AwaitedRun) + strlen(scope) + strlen(name) + strlen(digest) + 3);
	if (!run || map_put(&g->awaited_by_cgroup, job->node->id, run) < 0) {
		free(run);
		return;
	}
	*run = (AwaitedRun){ .cgroup_id = job->node->id, .size = size };
	run->name = end = stpcpy(run->scope, scope) + 1;
	run->digest = end = stpcpy(end, name) + 1;
	stpcpy(end, digest);
	list_append(&g->awaited, &run->in_governor);
}

/* Where nobody can tell, a run that got to half of the known size did not fail at once. */
static bool is_complete(const Governor *g, const AwaitedRun *run, Result result)
{
	Size known = sizes_find(&g->sizes, run->scope, run->name, run->digest);

	return result == RESULT_SUCCESS ||
	       (result == RESULT_UNKNOWN && run->size.peak_bytes >= known.peak_bytes / 2);
}

void governor_report_result(Governor *g, uint64_t cgroup_id, Result result, usec_t now)
{
	AwaitedRun *run = map_get(&g->awaited_by_cgroup, cgroup_id);

	g->now = now;
	EMIT(g, .kind = EVENT_RESULT_REPORTED, .number = cgroup_id,
	     .outcome = &(Outcome){ .result = result });
	if (!run)
		return;
	if (is_complete(g, run, result)) {
		sizes_note(&g->sizes, run->scope, run->name, NULL, run->size);
		if (*run->digest)
			sizes_note(&g->sizes, run->scope, run->name, run->digest, run->size);
	}
	forget(g, run);
}

void results_done(Governor *g)
{
	LIST_FOREACH(AwaitedRun, run, &g->awaited, in_governor)
		forget(g, run);
	map_clear(&g->awaited_by_cgroup);
}

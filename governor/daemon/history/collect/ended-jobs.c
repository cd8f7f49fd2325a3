/* A result may turn up inside an event hook, where the core cannot be called. */
#include "daemon/history/collect/ended-jobs.h"

#include "base/clock.h"

typedef struct EndedJob {
	uint64_t cgroup_id;
	Result result;
	List in_list;
} EndedJob;

void ended_jobs_add(List *list, const Job *job)
{
	EndedJob *ended;

	LIST_FOREACH(EndedJob, earlier, list, in_list)
		if (earlier->cgroup_id == job->node->id)
			return;
	ended = calloc(1, sizeof(EndedJob));
	if (!ended)
		return;
	ended->cgroup_id = job->node->id;
	list_append(list, &ended->in_list);
}

bool ended_jobs_settle(List *list, Result result, List *settled)
{
	bool any = !list_is_empty(list);

	LIST_FOREACH(EndedJob, ended, list, in_list) {
		ended->result = result;
		list_append(settled, &ended->in_list);
	}
	return any;
}

bool ended_jobs_report(List *list, Governor *g)
{
	bool any = !list_is_empty(list);

	LIST_FOREACH(EndedJob, ended, list, in_list)
		governor_report_result(g, ended->cgroup_id, ended->result, clock_now());
	ended_jobs_clear(list);
	return any;
}

void ended_jobs_clear(List *list)
{
	LIST_FOREACH(EndedJob, ended, list, in_list) {
		list_remove(&ended->in_list);
		free(ended);
	}
}

/* A row for each run of a service, a scope, a container or a pod, whether or not it takes part. */
#pragma once

#include "daemon/history/collect/run.h"
#include "daemon/history/collect/systemd-results.h"

typedef struct UnitRuns {
	Manager *manager;
	HistoryStore *store; /* NULL: no history is kept, and only results are followed */
	SystemdResults results;
	char boot[SD_ID128_STRING_MAX];
	bool scanned; /* the cgroups that were there at the start are all known */
	Map by_cgroup;
	List unread, growing, due, ended;
	List settled;           /* jobs whose result the core has yet to be told */
	sd_event_source *timer; /* for those growing */
	bool timer_is_set;
} UnitRuns;

void unit_runs_start(UnitRuns *units, Manager *m, HistoryStore *store);
void unit_runs_restore(UnitRuns *units);
void unit_runs_stop(UnitRuns *units);
void unit_runs_event(UnitRuns *units, const Event *event);
void unit_runs_act(UnitRuns *units);
void unit_runs_tick(UnitRuns *units);

/* The first process of a PID namespace in this cgroup has ended, with this status of wait(). */
void unit_runs_note_exit(UnitRuns *units, const Node *node, int status);
/* A process in this cgroup was OOM-killed. If memgov did it, pids are all that it ended. */
void unit_runs_note_kill(UnitRuns *units, const Node *node, bool by_memgov, const pid_t *pids,
			 size_t n_pids);
void unit_runs_note_leak(UnitRuns *units, const Node *node, bool leaks);
/* A cgroup's job has ended. The core is told how the unit at this other cgroup, if any, came out.
 */
void unit_runs_note_job_end(UnitRuns *units, const Job *job, const Node *unit_node);
/* The run of the unit that this very cgroup is, or NULL. What is added to it gets saved. */
Run *unit_runs_at(UnitRuns *units, const Node *node);
/* The cgroup of the unit that holds this one, itself included, or NULL. */
const Node *unit_runs_find_around(const UnitRuns *units, const Node *node);

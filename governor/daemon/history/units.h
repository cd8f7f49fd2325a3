/* A row for each run of a service, a scope, a container or a pod, whether or not it takes part. */
#pragma once

#include "daemon/history/results.h"
#include "daemon/history/run.h"

typedef struct Units {
	Manager *manager;
	Store *store; /* NULL: no history is kept, and only results are followed */
	Results results;
	char boot[SD_ID128_STRING_MAX];
	bool scanned; /* the cgroups that were there at the start are all known */
	Map by_cgroup;
	List unread, growing, due, ended;
	List settled;           /* jobs whose result the core has yet to be told */
	sd_event_source *timer; /* for those growing */
	bool timer_is_set;
} Units;

void units_start(Units *units, Manager *m, Store *store);
void units_restore(Units *units);
void units_stop(Units *units);
void units_event(Units *units, const Event *event);
void units_act(Units *units);
void units_tick(Units *units);

/* The first process of a PID namespace in this cgroup has ended, with this status of wait(). */
void units_note_exit(Units *units, const Node *node, int status);
/* A process in this cgroup was OOM-killed. If memgov did it, pids are all that it ended. */
void units_note_kill(Units *units, const Node *node, bool by_memgov, const pid_t *pids,
		     size_t n_pids);
void units_note_leak(Units *units, const Node *node, bool leaks);
/* A cgroup's job has ended. The core is told how the unit at this other cgroup, if any, came out.
 */
void units_note_job_end(Units *units, const Job *job, const Node *unit_node);
/* The run of the unit that this very cgroup is, or NULL. What is added to it gets saved. */
Run *units_run_at(Units *units, const Node *node);
/* The cgroup of the unit that holds this one, itself included, or NULL. */
const Node *units_find_around(const Units *units, const Node *node);

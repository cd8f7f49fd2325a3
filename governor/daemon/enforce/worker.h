/* One blocking reclaim, on a thread of its own. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "core/enforce/plan.h"
#include "daemon/tree.h"

typedef struct Worker {
	Plan *plan;
	Step *step;
	usec_t deadline;
	List in_reclaimer;

	/* Shared with the thread */
	pthread_t thread;
	int dir_fd, done_fd, result;
	uint64_t target_bytes;
	_Atomic uint64_t current_bytes;
	atomic_bool stop, done;
} Worker;

/* It adds to the eventfd done_fd when it has ended. */
int worker_start(Plan *plan, Step *step, const Cgroup *cgroup, int done_fd, Worker **ret);
/* Does not wait. Call it again until the worker is done, since a signal can come too early. */
void worker_interrupt(Worker *worker);
/* Waits for the thread, frees the worker and returns what cgroup_reclaim() did. */
int worker_finish(Worker *worker);

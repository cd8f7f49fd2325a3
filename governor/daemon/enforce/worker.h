/* One piece of work on a cgroup that may block, on a thread of its own. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "daemon/sense/tree.h"

typedef struct Worker Worker;

typedef struct Task {
	/* On the thread, which touches nothing but its worker. */
	int (*work)(Worker *worker);
	/* On the loop, after which the worker is freed. */
	void (*done)(Worker *worker, int result);
	void *userdata;
	uint64_t arguments[2];
} Task;

struct Worker {
	Task task;
	int dir_fd; /* its own descriptor of the cgroup */
	atomic_bool stop;
	_Atomic uint64_t progress;

	/* Private */
	pthread_t thread;
	int done_fd, result;
	sd_event_source *source;
};

int worker_start(const Cgroup *cgroup, Task task, Worker **ret);
/* Does not wait. Call it again until the worker is done, since a signal can come too early. */
void worker_interrupt(Worker *worker);
/* Interrupts it, waits for it and frees it, with no call of done(). Takes NULL, and returns it. */
Worker *worker_cancel(Worker *worker);

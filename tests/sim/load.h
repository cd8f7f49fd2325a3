/* A load: jobs under one limit, described so that the simulator and a guest can both play it. */
#pragma once

#include <stdio.h>

#include "tests/sim/world.h"

/* What one process faults in each second, as measured in a guest on the counted clock. */
#define SMALL_PAGES_RATE (800 * MIB)
#define HUGE_PAGES_RATE (3300 * MIB)

typedef enum TaskKind {
	TASK_COMMAND, /* memgovctl run; this and the next two share one service, the runner */
	TASK_STEP,    /* a step of a build */
	TASK_PERMIT,  /* work inside the runner's own process, under a permit of the library */
	TASK_UNIT, /* a service of its own that ends; with a stated size it asks to be admitted */
	TASK_SERVICE, /* one with Restart=always, which keeps its last phase for ever */
} TaskKind;

/* It goes to this size, and then works for a time. A rate of 0 is as fast as it can. */
typedef struct Phase {
	uint64_t bytes, rate;
	usec_t work;
} Phase;

typedef struct Task {
	TaskKind kind;
	char name[48];
	usec_t start;
	uint64_t stated_bytes; /* 0: none */
	unsigned n_processes;  /* they hold equal parts */
	bool huge_pages;
	bool hot;        /* it uses all its pages while it works; otherwise it sleeps */
	bool repeatable; /* --retry-oom, or Restart=on-failure */
	bool runaway;    /* it is the one that should die, if any must */
	Phase *phases;
	size_t n_phases;
} Task;

typedef struct Load {
	uint64_t limit_bytes, swap_bytes;
	bool on_host;       /* the limit is the host's. Otherwise it is that of work.slice. */
	const char *policy; /* keys for the group that matches work.slice, or NULL */
	bool runner_stops;  /* one kill ends the runner, as OOMPolicy=stop does; not so a shell */
	unsigned width; /* tasks that have begun and not ended, as with xargs -P; 0: any number */
	unsigned n_cpus;
	Task *tasks; /* they begin in this order */
	size_t n_tasks;
} Load;

void load_done(Load *load);
/* The pointer is good until the next call. */
Task *load_add(Load *load, Task task);
void task_add_phase(Task *task, uint64_t bytes, uint64_t rate, usec_t work);

uint64_t task_peak_bytes(const Task *task);
/* The size that someone who knew its peak would state. */
uint64_t task_true_size(const Task *task);
uint64_t task_top_rate(const Task *task);
/* No schedule takes less: the most of bytes times time over the limit, the width, and one task. */
usec_t load_bound(const Load *load);

/* One line of JSON, for tests/support/loads.py. */
void load_print(const Load *load, FILE *file);

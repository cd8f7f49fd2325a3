/*
 * The daemon is a list of features around one core. Each keeps its own state, hears what happens
 * through these hooks, and may serve Varlink methods. Any hook may be NULL.
 */
#pragma once

#include <jansson.h>

#include "core/event.h"

typedef struct Manager Manager;
typedef struct Cgroup Cgroup;
typedef struct Connection Connection;
typedef struct Victim Victim;

/* Its interface is described in wire/. io.memgov is served to workloads, all others to operators.
 */
typedef struct Method {
	const char *name; /* with its interface: "io.memgov.Acquire" */
	/* Answers or defers the call (see connection.h). A negative errno answers with Failed. */
	int (*call)(Connection *connection, void *state, json_t *parameters);
} Method;

typedef struct Feature {
	const char *name;
	size_t state_size; /* zeroed memory that every hook gets as state */

	/* Before the first cgroup is adopted. stop follows even if start failed. */
	int (*start)(Manager *m, void *state);
	/* Once every cgroup is known, and before the first client: take back an earlier run's
	 * records. */
	int (*restore)(Manager *m, void *state);
	/* While the connections are still there. */
	void (*stopping)(Manager *m, void *state);
	/* After the last connection is gone, while the model is still whole. */
	void (*stop)(Manager *m, void *state);

	/* From inside the core, so no governor_*() call that changes anything may be made. */
	void (*event)(Manager *m, void *state, const Event *event);
	/* After every batch of events, outside the core. Runs very often: return fast when idle. */
	void (*act)(Manager *m, void *state);
	/* About once a second. */
	void (*tick)(Manager *m, void *state);

	/* The workloads of this very cgroup are to be asked to free memory. */
	void (*trim)(Manager *m, void *state, Cgroup *cgroup);

	/* May correct a reading before the core sees it. cgroup->settings is what is on disk. */
	void (*adjust_sample)(Manager *m, void *state, Cgroup *cgroup, Sample *sample);
	/* Someone wrote to this file of the cgroup, or the kernel changed it. NULL: any may have.
	 */
	void (*file_changed)(Manager *m, void *state, Cgroup *cgroup, const char *file);
	/* A cgroup that has gone is about to be forgotten: take in any unread news of it. */
	void (*forgetting)(Manager *m, void *state);
	/* After that, the connections from it and below are closed: take in any unread calls. */
	void (*hanging_up)(Manager *m, void *state, Cgroup *cgroup);
	/* BPF has reported that a process was killed for want of memory. */
	void (*killed)(Manager *m, void *state, const Victim *victim);
	/* The connection is about to be freed. At shutdown, m->stopping is set. */
	void (*disconnected)(Manager *m, void *state, Connection *connection);
	/* Appends sentences to the arrays that status and health show. */
	void (*report)(Manager *m, void *state, json_t *notes, json_t *degraded);

	const Method *methods; /* ends with a NULL name */
} Feature;

/*
 * Whose work a job is, and so what a caller may be shown. An operator sees everything. A user sees
 * the jobs that they started and all in their slice. Whoever is in a container sees that container,
 * whatever their user id, since ids in there mean nothing on the host.
 */
#pragma once

#include <limits.h>

#include "daemon/serve/connection.h"

#define OWNER_NONE ((uid_t)-1)

typedef struct Viewer {
	bool all;
	uid_t uid;          /* their jobs, wherever those run; or OWNER_NONE */
	char top[PATH_MAX]; /* everything at and below this path; or "" */
	const Node *node;   /* where the caller is; NULL for an operator */
} Viewer;

/* The user in whose slice it is, or OWNER_NONE. */
uid_t cgroup_owner(const Node *node);
/* For a process of this user id in this cgroup. */
uid_t process_owner(const Node *node, uid_t uid);
uid_t job_owner(const Job *job);

/* Answers the call and returns false if the caller's group has been asking too often. */
bool viewer_admit(Connection *connection, Viewer *ret);

bool viewer_owns_path(const Viewer *viewer, const char *path);
bool viewer_owns_job(const Viewer *viewer, const Job *job);
/* Also those on the way down to the caller or to one of their jobs, whose limits they are under. */
bool viewer_knows_cgroup(const Viewer *viewer, const Node *node);
/* connection_resolve_cgroup(), with no difference between another's cgroup and none. */
Cgroup *viewer_resolve_cgroup(const Viewer *viewer, Connection *connection, const char *name);

/* The jobs of others, as one total. */
typedef struct Others {
	uint64_t n_granted, n_waiting, reserved_bytes, used_bytes;
} Others;

void others_add(Others *others, const Job *job);
/* NULL for an operator, and when out of memory. */
json_t *others_describe(const Viewer *viewer, const Others *others);

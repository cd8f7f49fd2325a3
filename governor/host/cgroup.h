/* The cgroup v2 tree: finding it, walking it and asking who is in it. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/*
 * Opens the root of the v2 hierarchy, where systemd mounts it on a unified or a hybrid host.
 * -ENOMEDIUM if there is none.
 */
int cgroup_mount_open(bool *ret_has_memory);

/* Whether this error from a cgroup's file means that it was removed, before or after the open. */
static inline bool cgroup_is_gone(int error)
{
	return error == -ENOENT || error == -ENODEV;
}

/* Opens a child, or "." for the cgroup itself. The id is never used again in this boot. */
int cgroup_open_at(int dir_fd, const char *name, uint64_t *ret_id);

/* Stops at, and returns, the first negative result. */
int cgroup_each_child(int dir_fd, int (*visit)(const char *name, uint64_t id, void *userdata),
		      void *userdata);
/* The processes of this very cgroup, in the same way. */
int cgroup_each_process(int dir_fd, int (*visit)(pid_t pid, void *userdata), void *userdata);
int cgroup_each_thread(int dir_fd, int (*visit)(pid_t thread, void *userdata), void *userdata);

/* Whether any process lives in the cgroup or below it: 1 or 0. */
int cgroup_is_populated(int dir_fd);

/* The v2 path of a process. -ENODATA if it has none, -ESRCH if it is gone. */
int cgroup_path_of_pid(pid_t pid, char *buffer, size_t size);
/* The same, from the text of /proc/PID/cgroup. */
int cgroup_path_parse(const char *text, char *buffer, size_t size);

/*
 * Making and removing a cgroup with libcgroup, in a part of the hierarchy that systemd does not
 * manage. Paths are from the hierarchy's root, which is "". These say why they fail.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define CGROUP_MOUNT "/sys/fs/cgroup"
#define CEILING_PREFIX "memgov-limit-"

typedef struct Ceiling {
	char path[PATH_MAX]; /* empty if there is nothing to remove, as with a scope */
	char home[PATH_MAX]; /* where its processes go when it is removed */
} Ceiling;

/* Makes ceiling->path, which is a child or else a sibling of origin, and moves this process there.
 */
int subtree_enter(Ceiling *ceiling, const char *origin, bool is_child, uint64_t bytes);
void subtree_leave(const Ceiling *ceiling);

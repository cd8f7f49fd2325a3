/* --limit: a cgroup of the caller's own with a memory.max, below every limit that it was under. */
#pragma once

#include <limits.h>
#include <stdint.h>

/* Paths of cgroups, from the root of the hierarchy. */
typedef struct Ceiling {
	char path[PATH_MAX]; /* empty if there is nothing to remove, as with a scope */
	char home[PATH_MAX]; /* where its processes go when it is removed */
} Ceiling;

/* Moves this process there, unless bytes is 0. Says why it fails. */
int ceiling_enter(Ceiling *ceiling, uint64_t bytes);
void ceiling_leave(Ceiling *ceiling);

/*
 * The caller's own surroundings: the nearest cgroup above it that has the memory controller, or
 * else the host. That cgroup is looked up once, so move to another before the first call.
 */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

/* The path of the very cgroup that it is in now. */
int own_cgroup_path(char *buffer, size_t size);

/* How many processes the OOM killer has ended there. */
uint64_t own_oom_kills(void);
/* What tmpfs and shared memory hold there. */
uint64_t own_shared_bytes(void);

typedef struct OwnLimit {
	uint64_t bytes;
	char name[PATH_MAX]; /* a cgroup's path, or "the host" */
} OwnLimit;

/* The lowest memory.max above the caller, or the host's memory. */
void own_limit(OwnLimit *ret);

/*
 * Holds processes still by moving them into a frozen child of the cgroup that each is in.
 *
 * The cgroup itself is never frozen. systemd and container runtimes start processes there, and
 * systemd 257 sleeps until a process that it has started in a frozen cgroup is thawed. Nor can a
 * thaw here undo an operator's freeze. The child has no controller, so memory stays charged where
 * it was.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Every child named "memgov-paused-NUMBER" at or below one cgroup. The descriptor is borrowed. */
typedef struct Freezer {
	int dir_fd;
	uint64_t number;
} Freezer;

/* Whether a cgroup of this name is such a child, and so a part of its parent. */
bool freezer_has_name(const char *name);

/*
 * Moves in top and its descendants, or with 0 every process. Returns how many it moved. After a
 * failure some may be frozen.
 */
int freezer_fill(Freezer freezer, pid_t top);
/* The same in two steps. Moving is the slow one, and the processes run on until the second. */
int freezer_gather(Freezer freezer, pid_t top);
int freezer_freeze(Freezer freezer);
/* Thaws them, moves them back and removes the children. Returns whether there were any. */
int freezer_empty(Freezer freezer);
/* Whether every process has stopped. One in a long system call, as MAP_POPULATE is, has not. */
bool freezer_is_still(Freezer freezer);
int freezer_kill(Freezer freezer);

typedef int (*ProcessVisitor)(pid_t pid, void *userdata);

/* These stop at, and return, the first negative result. */
int freezer_each_inside(Freezer freezer, ProcessVisitor visit, void *userdata);
/* Every process at or below the cgroup. */
int cgroup_each_process_below(int dir_fd, ProcessVisitor visit, void *userdata);
/* The processes at or below the cgroup that no freezer holds. */
int freezer_each_outside(int dir_fd, ProcessVisitor visit, void *userdata);

/*
 * Holds processes still by moving them into a frozen child of the cgroup that each is in.
 *
 * The cgroup itself is never frozen. systemd and container runtimes start processes there, and
 * systemd 257 sleeps until a process that it has started in a frozen cgroup is thawed. Nor can a
 * thaw here undo an operator's freeze. The child has no controller, so memory stays charged where
 * it was.
 */
#pragma once

#include "base/map.h"
#include "host/activity.h"

/* Every child named "memgov-paused-NUMBER" at or below one cgroup. The descriptor is borrowed. */
typedef struct Freezer {
	int dir_fd;
	uint64_t number;
	uid_t user; /* whose command it holds */
} Freezer;

/* Whether this child of a cgroup is one that memgov made, and so a part of its parent. */
bool freezer_is_at(int dir_fd, const char *name);

/*
 * Moves in those of top and its descendants that belong to the user, or with 0 every process.
 * Returns how many it moved. After a failure some may be frozen.
 */
int freezer_fill(Freezer freezer, pid_t top);
/* The same in two steps. Moving is the slow one, and the processes run on until the second. */
int freezer_gather(Freezer freezer, pid_t top);
int freezer_freeze(Freezer freezer);
/* Moves them back and removes the children. Returns whether there were any. A failure thaws too. */
int freezer_empty(Freezer freezer);
/* Whether every process has stopped. One in a long system call, as MAP_POPULATE is, has not. */
bool freezer_is_still(Freezer freezer);
/*
 * Slows each thread that has yet to stop, if its process has grown since the first call, and
 * returns whether there is one. seen is its memory of them, to be cleared for each freeze. Call it
 * again now and then, since one that is killed is slow to exit until then.
 */
bool freezer_slow_stragglers(Freezer freezer, Map *seen);
/* freezer_empty() does this too. */
void freezer_restore_pace(Freezer freezer);

/*
 * The signals that wait for its processes. It also lets out any that a runtime has put among them:
 * in a container that has cgroups of its own, `exec` joins the cgroup of the first process.
 */
PendingSignals freezer_poll(Freezer freezer);
bool freezer_holds_any(Freezer freezer);
/* Whether a process at or below the cgroup is running beside those that are held. */
bool freezer_has_visitor(Freezer freezer);

typedef int (*ProcessVisitor)(pid_t pid, void *userdata);

/* These stop at, and return, the first negative result. */
int freezer_each_inside(Freezer freezer, ProcessVisitor visit, void *userdata);
/* Every process at or below the cgroup. */
int cgroup_each_process_below(int dir_fd, ProcessVisitor visit, void *userdata);

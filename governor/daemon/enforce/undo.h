/*
 * Changes to a cgroup that can always be taken back. The record is written first and removed last,
 * so whenever the daemon dies, it names every write that may have been made.
 */
#pragma once

#include "daemon/tree.h"
#include "host/control.h"

/* All zeros: none. */
typedef struct Change {
	bool recorded;
	Knob knob;
	uint64_t before, after;
} Change;

int undo_records_open(int runtime_fd);

/* change->recorded may be set even on failure, and then it must be undone. */
int change_make(Change *change, int records_fd, const Cgroup *cgroup, Knob knob, uint64_t before,
		uint64_t after);
/* Leaves alone a value that someone else has set since. On failure, call it again later. */
int change_undo(Change *change, int records_fd, const Cgroup *cgroup);
/* For one that is no longer ours, or whose cgroup is gone. */
void change_forget(Change *change, int records_fd, const Cgroup *cgroup);

/* Undoes or drops whatever an earlier daemon left. Goes on past a failure, logs it and returns it.
 */
int undo_leftovers(int runtime_fd);

/*
 * Changes to a cgroup that can always be taken back. The record is written first and removed last,
 * so whenever the daemon dies, it names every write that may have been made.
 */
#pragma once

#include <jansson.h>

#include "daemon/tree.h"
#include "host/control.h"

/* All zeros: none. */
typedef struct Change {
	bool recorded;
	Knob knob;
	uint64_t before, after;
} Change;

/* It borrows from the JSON that it was parsed from. */
typedef struct UndoRecord {
	const char *path;
	const json_t *ids; /* of the cgroup, then of each ancestor up to the root */
	Change change;
} UndoRecord;

int undo_records_open(int runtime_fd);
/* -EBADMSG if record is NULL or damaged. */
int undo_record_parse(json_t *record, UndoRecord *ret);

/* change->recorded may be set even on failure, and then it must be undone. */
int change_make(Change *change, int records_fd, const Cgroup *cgroup, Knob knob, uint64_t before,
		uint64_t after);
/* Leaves alone a value that someone else has set since. On failure, call it again later. */
int change_undo(Change *change, int records_fd, const Cgroup *cgroup);
/* For one that is no longer ours, or whose cgroup is gone. */
void change_forget(Change *change, int records_fd, const Cgroup *cgroup);

/* Undoes or drops what an earlier daemon left. Goes on past a failure, logs it and returns it. */
int undo_leftovers(int runtime_fd);

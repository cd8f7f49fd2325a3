/*
 * Changes to a cgroup that can always be taken back. The record is written first and removed last,
 * so whenever the daemon dies, it names every write that may have been made.
 */
#pragma once

#include <jansson.h>

#include "daemon/tree.h"

#define OOM_SCORE_FIRST 1000

typedef enum ChangeKind {
	CHANGE_PAUSE,  /* after is the number of a freezer (see host/freezer.h) */
	CHANGE_HIGH,   /* of memory.high */
	CHANGE_SCORE,  /* of its processes' oom_score_adj, which was not negative */
	CHANGE_FREEZE, /* of cgroup.freeze, as only earlier releases made */
} ChangeKind;

/* All zeros: none. */
typedef struct Change {
	bool recorded;
	ChangeKind kind;
	uint64_t before, after;
	uint64_t earlier; /* a value of ours that is being replaced by after, or 0 */
	const Job *job;   /* of a pause that the next daemon is to take over, or NULL */
} Change;

/* It borrows from the JSON that it was parsed from. */
typedef struct UndoRecord {
	const char *path;
	const json_t *ids; /* of the cgroup, then of each ancestor up to the root */
	const json_t *job; /* its figures, or NULL */
	Change change;
} UndoRecord;

const char *change_file(ChangeKind kind);
int undo_records_open(int runtime_fd);
/* -EBADMSG if record is NULL or damaged. */
int undo_record_parse(json_t *record, UndoRecord *ret);

/* Records what the caller is about to do, or to do in place of the change that it has made. */
int change_make(Change *change, int records_fd, const Cgroup *cgroup, Change wanted);
/* Leaves alone a value that someone else has set since. On failure, call it again later. */
int change_undo(Change *change, int records_fd, const Cgroup *cgroup);
/* For one that is no longer ours, or whose cgroup is gone. */
void change_forget(Change *change, int records_fd, const Cgroup *cgroup);

/* Whether a job's pause is to stay in force. */
typedef bool (*PauseKeeper)(const UndoRecord *record, void *userdata);

/*
 * Undoes or drops what an earlier daemon left, but for the pauses that keep(), if there is one,
 * wants. Returns how many those are. Goes on past a failure, logs it and returns it.
 */
int undo_leftovers(int runtime_fd, PauseKeeper keep, void *userdata);

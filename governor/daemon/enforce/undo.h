/*
 * Changes to a cgroup that can always be taken back. The record is written first and removed last,
 * so whenever the daemon dies, it names every write that may have been made.
 */
#pragma once

#include <jansson.h>

#include "daemon/sense/tree.h"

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
	const Job *job;   /* that a pause holds still, or NULL */
} Change;

/* It borrows from the JSON that it was parsed from. */
typedef struct UndoRecord {
	const char *path;
	const json_t *ids;   /* of the cgroup, then of each ancestor up to the root */
	const json_t *job;   /* its figures, or NULL */
	uint64_t need_bytes; /* of that job */
	Change change;
} UndoRecord;

/* Whether this value of its file is the change's own, and not someone else's. */
static inline bool change_has_set(const Change *change, uint64_t value)
{
	return value == change->after || (value == change->earlier && value > 0);
}

const char *change_file(ChangeKind kind);
int undo_records_open(int runtime_fd);
/* -EBADMSG if record is NULL or damaged. */
int undo_record_parse(json_t *record, UndoRecord *ret);

/* Records what the caller is about to do, or to do in place of the change that it has made. */
int change_make(Change *change, int records_fd, const Cgroup *cgroup, Change wanted);
/* Makes an earlier daemon's change of this kind and number ours. Returns whether there was one. */
bool change_take_over(Change *change, int records_fd, const Cgroup *cgroup, Change wanted);
/* Leaves alone a value that someone else has set since. On failure, call it again later. */
int change_undo(Change *change, int records_fd, const Cgroup *cgroup);
/* For one that is no longer ours, or whose cgroup is gone. */
void change_forget(Change *change, int records_fd, const Cgroup *cgroup);

/* Whether a job's pause is to stay in force. */
typedef bool (*PauseKeeper)(const UndoRecord *record, void *userdata);

/*
 * Undoes or drops what an earlier daemon left, but for the pauses that keep(), if there is one,
 * wants. Goes on past a failure, logs it and returns it.
 */
int undo_leftovers(int runtime_fd, PauseKeeper keep, void *userdata);
/* The same for this process's own changes too. It says first what jobs that releases. */
int undo_everything(int runtime_fd);
/* Whether any change is on record. */
bool undo_is_due(int runtime_fd);

/* Warns that these jobs are about to be let go, whatever the room. */
void log_release(uint64_t n_jobs, uint64_t need_bytes);

static inline uint64_t job_need_bytes(const Job *job)
{
	return max_u64(job->bytes, job->used_bytes);
}

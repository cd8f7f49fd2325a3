/*
 * How run, each and jobserver start, signal and end commands, so that these can hardly tell that
 * they are wrapped. They share the wrapper's terminal and process group.
 */
#pragma once

#include <poll.h>

#include "base/list.h"
#include "base/units.h"
#include "ctl/jobs/keeper.h"
#include "host/family.h"

typedef struct Child {
	List in_children;
	pid_t pid;
	Helper keeper;
	bool keeper_is_free, keeper_is_known; /* to the daemon, which may mark or move it */
	sigset_t missed; /* signals that the process group may have had before it was there */
	int stopped_by;  /* the signal that has stopped it, or 0 */
	usec_t due_at;   /* for children_update() and child_finish(), if nothing comes before */

	bool interrupted; /* it has been asked to end */
	bool exited;      /* the command has, though not yet all that it started */
	bool was_zombie, reaped;
	int status; /* as from wait() */
	int exec_error;
	uint64_t max_resident_bytes;

	bool ends_whole; /* nothing that it started is to outlive it */
	bool group_had_term, all_had_term;
	usec_t kill_at;
} Child;

typedef struct Children {
	TakenSignals signals;
	int news_fds[2]; /* the pipe from the keepers */
	List all;
	Helper idle_keepers[8]; /* a list of short jobs would spend much of its time on new ones */
	size_t n_idle;
	bool as_one;       /* signals that end, stop or continue a job go to all of its processes */
	int asked_to_stop; /* the signal that has asked this process to, until SIGCONT */
	usec_t asked_at;
} Children;

/* From now on, signals to this process are for its children. Says why it fails. */
int children_open(Children *children);
/* Signals act on this process again. */
void children_close(Children *children);

#define CHILDREN_N_POLLFDS 2
/* What to sleep on before children_update(). Brings *deadline forward. */
void children_get_pollfds(const Children *children, struct pollfd *fds, usec_t *deadline);
/* Notices stops and exits, and passes signals on. */
void children_update(Children *children);
/* As if this process had been sent SIGTERM. */
void children_terminate(Children *children);
/* Whether job control has stopped this one. The shell learns that only once the wrapper stops. */
bool children_is_suspended(const Children *children, const Child *child);
/* Stops this process, and returns once it is continued. */
void children_suspend_self(Children *children);

int child_start(Child *child, Children *children, const Launch *launch);
/* Reads all of its processes. Returns the index of the first, which follows the keeper. */
size_t child_read_family(const Child *child, Family *family, FamilyFilter leave_out,
			 const void *userdata);
/* Call it once the child has exited, and again until it returns true: then the job is over. */
bool child_finish(Child *child, Children *children);
/* The command's exit status. If a signal ended it, that signal ends this process too. */
int child_exit_status(const Child *child, const char *program);

/* The command that run and jobserver start, so that it can hardly tell that it is wrapped. */
#pragma once

#include <memgov.h>

#include "base/units.h"
#include "ctl/jobs/signals.h"
#include "host/family.h"

typedef struct Child {
	pid_t pid;
	Signals signals; /* its fd is readable when child_handle_signals() has work */
	bool ended;
	int status; /* as from wait() */
	uint64_t max_resident_bytes;
	int stopped_by;    /* the signal that has stopped it, or 0 */
	int asked_to_stop; /* the same for a signal to this process, until SIGCONT */
	usec_t asked_at;
} Child;

/* Becomes the command, inside the permit if that is held. Exits with 126 or 127 otherwise. */
_Noreturn void command_exec(char *const argv[], const memgov_permit *permit);

/*
 * The same in a child, which shares the terminal and the process group. Says why it fails.
 * will_stop says that the caller is going to stop some of its processes.
 */
int child_start(Child *child, char *const argv[], memgov_permit *permit, bool will_stop);
/* Passes signals on, and notices the end. */
void child_handle_signals(Child *child);
/* Whether job control has stopped it. The shell learns that only once this process stops too. */
bool child_is_suspended(const Child *child);
/* Stops this process, and returns once it is continued. */
void child_suspend_self(Child *child);
/* Whether a child of this process is no part of the command. A FamilyFilter. */
bool child_is_keeper(pid_t pid, const void *child);
/* Signals act on this process again. */
void child_done(Child *child);
/* The command's exit status. If a signal ended it, that signal ends this process too. */
int child_exit_status(const Child *child);

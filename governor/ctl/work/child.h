/* The command that run and jobserver start: its signals, its memory and its end. */
#pragma once

#include <signal.h>

#include "ctl/work/waiting.h"
#include "host/footprint.h"

typedef struct Meter {
	Footprint latest, peak; /* each field of peak on its own */
	usec_t due_at, interval;
} Meter;

Meter meter_begin(void);
/* Measures if it is time to, and then returns true. */
bool meter_update(Meter *meter, pid_t root, bool count_root);

typedef struct Child {
	pid_t pid;
	int signal_fd; /* readable when child_handle_signals() has work */
	sigset_t old_mask;
	bool ended, interrupted;
	int status; /* as from wait() */
	uint64_t max_resident_bytes;
} Child;

/* Becomes the command, handing it the permit if that is held. Exits with 126 or 127 otherwise. */
_Noreturn void command_exec(char *const argv[], memgov_permit *permit);

/* The same in a child, which shares the terminal and the process group. Says why it fails. */
int child_start(Child *child, char *const argv[], memgov_permit *permit);
/* Passes signals on, and notices the end. */
void child_handle_signals(Child *child);
/* Signals act on this process again. */
void child_done(Child *child);
/* The command's exit status. If a signal ended it, that signal ends this process too. */
int child_exit_status(const Child *child);

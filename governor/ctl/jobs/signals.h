/* Taking every signal that can be caught, so as to pass each on to commands just once. */
#pragma once

#include <signal.h>
#include <sys/resource.h>

#include "ctl/jobs/witness.h"

typedef struct TakenSignals {
	int fd; /* readable when signals_next() has one */
	sigset_t old_mask;
	bool ignored_children; /* SIGCHLD was ignored, as it is to be for commands again */
	Helper witness;
	int interrupted; /* the latest signal that asks the work to end, or 0 */
} TakenSignals;

typedef struct Signal {
	int number;
	bool to_group; /* whatever shares this process group has had it too */
	bool queued;   /* by sigqueue(), with this value */
	union sigval value;
} Signal;

int signals_open(TakenSignals *signals);
/* Signals act on this process again. Any that are still pending were the command's, and go. */
void signals_close(TakenSignals *signals);
/* In a child that is about to become a command: as if the wrapper had never been. */
void signals_restore(const TakenSignals *signals);

/* The next signal to pass on. News of children is none: call signals_reap() afterwards. */
bool signals_next(TakenSignals *signals, Signal *ret);
void signal_pass(const Signal *signal, pid_t pid);
/* wait4() for any child but the witness, without blocking. 0 if there is none. */
pid_t signals_reap(TakenSignals *signals, int *ret_status, struct rusage *ret_usage);

bool signal_asks_to_end(int number);
bool signal_is_stop(int number);
/* Stops this process as that signal does, and returns once it is continued. */
void signal_stop_self(int number);
/* Ends this process by that signal. If that cannot be, returns the status to exit with. */
int signal_end_self(int number);

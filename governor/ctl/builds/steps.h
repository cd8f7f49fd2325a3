/*
 * The steps of a build, each a job with a permit, a name and a size of its own.
 *
 * A token does not say what it is taken for, so a step is known only once it has started: as a
 * child of a driver, such as make, that has no other driver below it. It then asks for its permit,
 * in exchange for a spare one if there is any, and is stopped with SIGSTOP while it has to wait.
 * The permit ends with the step. So it does not matter whether a driver gives its tokens back, or
 * takes any.
 */
#pragma once

#include "base/list.h"
#include "ctl/builds/spares.h"

/* Beyond this many, steps run as part of the rest of the build. Each takes three descriptors. */
#define STEPS_MAX 256

typedef struct Steps {
	Spares *spares;
	List all;
	size_t count;
	bool interrupted;     /* so a step that ends has not finished, and none is to be stopped */
	usec_t unanswered_at; /* since when the daemon has been away, or 0 */
	uint64_t oom_kills;   /* those that have been put down to a step, or came before */
	uint64_t n_finished, finished_bytes; /* the sum of their peaks */
} Steps;

/* What a look at the processes outside the steps shows. */
typedef struct Drivers {
	pid_t pids[64];
	size_t count;
	bool look_seldom;
} Drivers;

/* Whether this is the top process of a known step. */
bool steps_have(const Steps *steps, pid_t pid);
/* Takes on the new ones in a family that was read without those, from the index first on. */
Drivers steps_find(Steps *steps, const Family *family, size_t first);
/* Follows their requests, their memory and their ends. Returns whether any has ended. */
bool steps_update(Steps *steps);
Demand steps_demand(const Steps *steps);
/* Fills in two descriptors for each step, and brings *deadline forward. */
void steps_get_pollfds(const Steps *steps, struct pollfd *fds, usec_t *deadline);
/* Why the oldest waiting step waits, or NULL. */
const char *steps_waiting_reason(const Steps *steps);

/* Lets all that wait go on, so that they can act on a signal. */
void steps_interrupt(Steps *steps);
/* At the build's end, with its status. */
void steps_done(Steps *steps, int status);

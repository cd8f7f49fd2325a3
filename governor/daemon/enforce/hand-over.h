/*
 * Passing holds, pauses and brakes from one daemon to the next. Lifting them for a restart would
 * kill most jobs, so they stay, and a small process of its own lifts them if no daemon has taken
 * over in time.
 */
#pragma once

#include <stdbool.h>

#include "base/units.h"

#define LOCK_FILE "lock"
#define HAND_OVER_USEC (10 * USEC_PER_SEC)

/* Whether the undo is left to another when this daemon stops: as its unit says, or in Kubernetes.
 */
bool hand_over_is_arranged(void);
/* Where none will, starts `memgovd --undo-later`, once. That waits for this process to end. */
void hand_over_arrange(const char *runtime_dir);
/* For the unit's ExecStopPost=. Returns whether a restart is to follow, and the undo can wait. */
bool hand_over_begin(const char *runtime_dir);
/* For how long, at most, nobody has been watching. Call it before hand_over_accept(). */
usec_t hand_over_gap(const char *runtime_dir);
/* This daemon has taken over, or has left nothing to undo. */
void hand_over_accept(int runtime_fd);
/* The wait of `memgovd --undo-later`. Returns whether there is nothing left for it to do. */
bool hand_over_await(const char *runtime_dir);

/*
 * Passing pauses from one daemon to the next. Thawing every job for a restart would kill most of
 * them, so they stay paused, and a small process of its own releases them if no daemon has taken
 * over within ten seconds.
 */
#pragma once

#include <stdbool.h>

#define LOCK_FILE "lock"

/* Whether a service manager will run `memgovd --undo` when this daemon ends, as its unit says. */
bool hand_over_is_arranged(void);
/* Where none will: starts `memgovd --undo-later`, which waits for the descriptor that is returned.
 */
int hand_over_arrange(const char *runtime_dir);
/* This daemon has taken over. */
void hand_over_accept(int runtime_fd);

/* `memgovd --undo`. As the unit's ExecStopPost=, it leaves the pauses if a restart is to follow. */
int hand_over_or_undo(int runtime_fd, const char *runtime_dir);
/* The wait of `memgovd --undo-later`. Returns whether there is nothing left for it to do. */
bool hand_over_await(const char *runtime_dir);

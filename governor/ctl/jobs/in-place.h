/*
 * As a service's main process, run becomes the command and leaves a helper behind to measure it.
 * systemd would ignore READY=1 and WATCHDOG=1 from a child, and LISTEN_PID would name the parent.
 */
#pragma once

#include "ctl/jobs/wrapped.h"

bool in_place_is_needed(void);
_Noreturn void run_in_place(char *const argv[], WrappedJob *job);

/*
 * The witness tells a signal to the wrapper's whole process group, which commands have had already,
 * from one to the wrapper alone. The kernel does not say which it was, but only the first kind
 * reaches this idle process in the same group. A keeper would not do, as it is paused with its job.
 */
#pragma once

#include <stdbool.h>

#include "ctl/jobs/helper.h"

/* All signals must be blocked. If it cannot start, the wrapper does without. */
void witness_start(Helper *witness);
/* Whether it has had this signal too, since it was last asked. */
bool witness_had_signal(Helper *witness, int number);

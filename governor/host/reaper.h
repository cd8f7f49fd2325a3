/* Takes the memory of killed processes back, without waiting for them to run. */
#pragma once

#include <sys/types.h>

/*
 * Takes over an allocated list that ends with 0, and returns at once. It does nothing to a process
 * that is not dying. If it fails, the memory comes back as each exits.
 */
void reap_in_background(pid_t *pids);

/* --limit: a cgroup of the caller's own with a memory.max, below every limit that it was under. */
#pragma once

#include "ctl/ceiling/subtree.h"

/* Moves this process there, unless bytes is 0. Says why it fails. */
int ceiling_enter(Ceiling *ceiling, uint64_t bytes);
void ceiling_leave(Ceiling *ceiling);

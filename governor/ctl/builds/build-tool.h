/* What build tools expect of a jobserver. */
#pragma once

#include <stdint.h>

#include "ctl/builds/token-pipe.h"

/* Whether the children of a process of this name are steps, which do not wait for each other. */
bool build_tool_is_driver(const char *name);
/* Whether it looks for tokens only when one of its steps ends, as ninja does. */
bool build_tool_looks_seldom(const char *name);
/* Says so, and returns true, if the command's version or its own -j leaves the tokens unused. */
bool build_tool_warn(char *const argv[], const TokenPipe *tokens);
/*
 * Names the jobserver in the environment, in place of any other and of any count of jobs. A make
 * that has no way to reach it runs n_jobs at a time.
 */
int build_tool_set_environment(const TokenPipe *tokens, uint64_t n_jobs);

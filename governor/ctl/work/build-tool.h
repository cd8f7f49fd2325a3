/* What build tools expect of a jobserver. */
#pragma once

#include <stdbool.h>

/* Whether this command is best served by fifo:PATH, as opposed to two inherited descriptors. */
bool build_tool_wants_fifo(const char *command);
/* Says so if the command's version or its own -j would leave the jobserver unused. */
void build_tool_warn(char *const argv[], bool fifo);
/* Names the jobserver in MAKEFLAGS, in place of any other and of any count of jobs. */
int build_tool_set_environment(const char *auth);

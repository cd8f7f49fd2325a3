/* Reads the text of one drop-in into a policy. */
#pragma once

#include "policy/section.h"

/* text is as encoding_clean() leaves it. A NULL path marks it as built in. */
int syntax_read(Policy *policy, const char *path, const char *text, Problems *problems);

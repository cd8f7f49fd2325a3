/*
 * Globs over cgroup paths. "*", "?" and "[...]" stay within one name, and a name of "**" stands for
 * any number of names: at least one if it comes last. A backslash is an ordinary character, as it
 * is in unit names.
 */
#pragma once

#include "base/macro.h"

typedef struct Pattern Pattern;

/* The leading slash is optional. -EINVAL comes with a reason. */
int pattern_new(const char *text, Pattern **ret, const char **ret_reason);
void pattern_free(Pattern *pattern);
DEFINE_CLEANUP(Pattern *, pattern_free)

/* Against the first length bytes of an absolute path. Does not allocate. */
bool pattern_matches(const Pattern *pattern, const char *path, size_t length);

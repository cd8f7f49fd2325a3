/* Undoes the ways in which editors save text. */
#pragma once

#include <stddef.h>

/*
 * Turns a file's bytes into lines of printable UTF-8, each with the number it had. Takes UTF-8 and
 * UTF-16, with or without a byte order mark, and any line ending. Tabs and no-break spaces become
 * spaces. Other bytes are escaped just as in cgroup paths, so a pattern still matches the name that
 * it spells. Cleaning the result again changes nothing.
 */
int encoding_clean(const char *data, size_t size, char **ret, size_t *ret_size);

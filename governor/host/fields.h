/* The "key value" and "Key: value" lines of cgroupfs and /proc. Nothing here allocates. */
#pragma once

#include <stdint.h>

/* The value of the line that has this key, or NULL. */
const char *field_find(const char *text, const char *key);

/* Its leading number. -ENODATA if there is no such line, -EBADMSG if it has no number. */
int field_get(const char *text, const char *key, uint64_t *ret);

/* The decimal number that text starts with, or UINT64_MAX for "max". */
int field_parse_number(const char *text, uint64_t *ret);

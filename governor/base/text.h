/* Keeps names that users chose from being anything but text, wherever they are shown. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * Copies text, writing \xNN for each byte that is not part of printable UTF-8: control characters
 * (C0, DEL and C1), line separators, direction overrides and malformed sequences. The result is one
 * line, safe in JSON, logs and terminals, and escaping it again changes nothing. Backslashes stay,
 * since systemd's unit names are full of them.
 *
 * Like snprintf(), returns the full length and always terminates; it cuts between characters.
 */
size_t text_escape_into(char *buffer, size_t size, const char *text);

/* The same in a new string. NULL when out of memory. */
char *text_escape(const char *text);

/* Whether escaping would leave text as it is. */
bool text_is_printable(const char *text);

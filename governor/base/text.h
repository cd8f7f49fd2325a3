/* Keeps names that users chose from being anything but text, wherever they are shown. */
#pragma once

#include <stdarg.h>

#include "base/macro.h"

/*
 * Copies text, writing \xNN for each byte that is not part of printable UTF-8: control characters
 * (C0, DEL and C1), line separators, direction overrides and malformed sequences. The result is one
 * line, safe in JSON, logs and terminals, and escaping it again changes nothing. Backslashes stay,
 * since systemd's unit names are full of them.
 *
 * Like snprintf(), returns the full length and always terminates; it cuts between characters.
 */
size_t text_escape_into(char *buffer, size_t size, const char *text);

/* vsnprintf(), with the result escaped and cut in the same way. */
_printf_(3, 4) void text_format(char *buffer, size_t size, const char *format, ...);
_printf_(3, 0) void text_vformat(char *buffer, size_t size, const char *format, va_list arguments);

/* text_escape_into() a new string. NULL when out of memory. */
char *text_escape(const char *text);

/* Whether escaping would leave text as it is. */
bool text_is_printable(const char *text);

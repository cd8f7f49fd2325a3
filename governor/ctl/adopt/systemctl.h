/* Asking a service manager, through systemctl: linking libsystemd would slow every other command.
 */
#pragma once

#include <stdbool.h>

/*
 * Runs systemctl for the system's manager or the user's, and returns what it printed. arguments
 * ends with NULL. -EPROTO, with *ret still set, if it exits with a failure, which it has explained.
 */
int systemctl(bool user, const char *const arguments[], char **ret);

#define SYSTEMCTL(user, ret, ...) systemctl(user, (const char *const[]){ __VA_ARGS__, NULL }, ret)

/* A value in the output of `systemctl show`. It ends with a newline, or is "" if it is missing. */
const char *shown_value(const char *shown, const char *key);

/* What the name of a systemd unit says about it. */
#pragma once

#include <stdbool.h>

/*
 * Whether other work starts, stops or is reached through this unit, so that it must never wait for
 * room: the bus, logins, container runtimes and their helpers, and memgov itself.
 */
bool unit_is_plumbing(const char *name);

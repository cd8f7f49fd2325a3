/* Reads a connection's calls, and hands each to its method. */
#pragma once

#include "daemon/serve/connection.h"
#include "daemon/serve/server-state.h"

/* Whether this socket serves the interface whose name is the first length bytes. */
bool interface_is_served(const char *name, size_t length, bool admin);

/* Takes over fd. */
int connection_new(Manager *m, int fd, bool admin, Connection **ret);
/* Serves what has come in. The connection may be gone afterwards. */
void connection_serve(Connection *connection);
/* Closes it if it has left a message half sent, or replies unread, for too long. */
void connection_check_stall(Connection *connection, usec_t now);

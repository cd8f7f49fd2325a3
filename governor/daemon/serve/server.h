/* The two Varlink sockets: accepting, caps, and the table of methods. */
#pragma once

#include "daemon/serve/call.h"

/* Less where the daemon may open fewer than 16 descriptors for each. */
#define GROUP_CONNECTIONS_MAX 16384

/* How many connections a group may have, and how many permits and requests. */
uint64_t server_group_cap(const Manager *m);

int server_new(Manager *m, Server **ret);
void server_free(Server *server);
int server_add_methods(Server *server, const Method *methods, void *state);
/* Takes the sockets that systemd passed, and makes the others. Logs why it fails. */
int server_listen(Server *server);
void server_close_all(Server *server);

void server_event(Server *server, const Event *event);
void server_tick(Server *server);

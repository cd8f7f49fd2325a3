/* The two Varlink sockets: accepting, caps, and the table of methods. */
#pragma once

#include "daemon/connection.h"

/* Less where the daemon may open fewer than 16 descriptors for each. */
#define GROUP_CONNECTIONS_MAX 16384

struct Server {
	Manager *manager;
	struct Listener {
		Server *server;
		bool admin;
		sd_event_source *source;
	} listeners[2];
	Map methods; /* of BoundMethod, by name */
	List connections, closing, stalled;
	Connection *serving; /* whose call is on the stack, and so cannot be freed */
	bool served_operator;
	bool served_before; /* in the tick before, when the reply may still have been on its way */
};

typedef struct BoundMethod {
	const Method *method;
	void *state;
} BoundMethod;

/* How many connections a group may have, and how many permits and requests. */
uint64_t server_group_cap(const Manager *m);

int server_new(Manager *m, Server **ret);
void server_free(Server *server);
int server_add_methods(Server *server, const Method *methods, void *state);
/* Takes the sockets that systemd passed, and makes the others. Logs why it fails. */
int server_listen(Server *server);
void server_close_all(Server *server);

void server_event(Server *server, const Event *event);
/* Frees the connections that have been closed. */
void connections_reap(Server *server);
void server_tick(Server *server);

/* Whether this socket serves the interface whose name is the first length bytes. */
bool interface_is_served(const char *name, size_t length, bool admin);

/* Says, at a bounded rate, that a group has run into one of its caps. */
void report_hoarding(const Cgroup *cgroup, const char *reason);

/* For the server alone. Takes over fd. */
int connection_new(Manager *m, int fd, bool admin, Connection **ret);
/* Tells the loop what the connection now waits for. */
void connection_update_events(Connection *connection);
void connection_forget_cgroup(Connection *connection);
/* Serves what has come in. The connection may be gone afterwards. */
void connection_serve(Connection *connection);
/* Closes it if it has left a message half sent, or replies unread, for too long. */
void connection_check_stall(Connection *connection, usec_t now);

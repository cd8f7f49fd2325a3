/* Listens, learns who each caller is, and keeps every group within its share of connections. */
#include "daemon/serve/server.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "base/file.h"
#include "daemon/log.h"
#include "daemon/own-memory.h"
#include "daemon/sense/tree.h"
#include "host/process.h"
#include "wire/protocol.h"

#define BACKLOG 4096

uint64_t server_group_cap(const Manager *m)
{
	return min_u64(GROUP_CONNECTIONS_MAX, m->descriptors_max / 16);
}

static bool admit_operator(Connection *connection)
{
	socklen_t size = sizeof(connection->peer);

	if (getsockopt(connection->stream.fd, SOL_SOCKET, SO_PEERCRED, &connection->peer, &size) ==
		    0 &&
	    (connection->peer.uid == 0 || connection->peer.uid == geteuid()))
		return true;
	connection_error(connection, "org.varlink.service.PermissionDenied", json_object());
	return false;
}

static bool admit_workload(Connection *connection)
{
	Manager *m = connection->manager;
	uint64_t cap = server_group_cap(m);
	char path[PATH_MAX], reason[64];
	Cgroup *cgroup, *group;
	int r = -EMFILE;

	if (manager_can_spare(m, connection->stream.fd))
		r = process_identify_peer(connection->stream.fd, &connection->peer, path,
					  sizeof(path));
	if (r < 0) {
		connection_fail(connection, r);
		return false;
	}
	cgroup = tree_find_nearest(m->tree, path);
	group = cgroup_of(cgroup->node->group->node);
	if (group->n_group_connections >= cap) {
		snprintf(reason, sizeof(reason), "A group may have %ju connections.",
			 (uintmax_t)cap);
		report_hoarding(cgroup, reason);
		connection_refuse(connection, "LimitExceeded", "%s", reason);
		return false;
	}
	connection->cgroup = cgroup;
	list_append(&cgroup->connections, &connection->in_cgroup);
	connection->counted_in = group;
	group->n_group_connections++;
	return true;
}

static int on_listener(sd_event_source *source, int fd, uint32_t revents, void *userdata)
{
	const struct Listener *listener = userdata;
	Manager *m = listener->server->manager;
	int r, client = accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	Connection *connection;

	if (client < 0) {
		if (errno == EAGAIN || errno == ECONNABORTED)
			return 0;
		/* The socket stays readable, so rest until the next tick instead of spinning. */
		log_limited(negative_errno(), "Cannot accept a connection");
		return sd_event_source_set_enabled(source, SD_EVENT_OFF);
	}
	r = connection_new(m, client, listener->admin, &connection);
	if (r < 0)
		log_limited(r, "Cannot serve a connection");
	else if (listener->admin ? admit_operator(connection) : admit_workload(connection))
		connection_serve(connection);
	else
		connection_close(connection);
	return 0;
}

/* Returns -ENOENT unless systemd passed one under this name. */
static int find_passed_socket(const char *name)
{
	char **names = NULL;
	int count = sd_listen_fds_with_names(false, &names), fd = count < 0 ? count : -ENOENT;

	for (int i = 0; i < count; i++) {
		if (streq(names[i], name))
			fd = SD_LISTEN_FDS_START + i;
		free(names[i]);
	}
	free(names);
	return fd >= 0 && fcntl(fd, F_SETFL, O_NONBLOCK) < 0 ? negative_errno() : fd;
}

static int make_socket(const Manager *m, const char *name, mode_t mode)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return negative_errno();
	if ((size_t)snprintf(address.sun_path, sizeof(address.sun_path), "%s/%s",
			     m->options.runtime_dir, name) >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	file_discard_at(m->runtime_fd, name);
	/* Nobody can connect before listen(), so the mode is right in time. */
	if (bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    fchmodat(m->runtime_fd, name, mode, 0) < 0 || listen(fd, BACKLOG) < 0)
		return negative_errno();
	return TAKE_FD(fd);
}

static int start_listener(Server *server, bool admin)
{
	const char *name = admin ? ADMIN_SOCKET : PUBLIC_SOCKET;
	_cleanup_close_ int fd = find_passed_socket(admin ? "admin" : "public");
	struct Listener *listener = &server->listeners[admin];
	Manager *m = server->manager;
	int r;

	*listener = (struct Listener){ .server = server, .admin = admin };
	if (fd == -ENOENT)
		fd = make_socket(m, name, admin ? 0600 : 0666);
	r = fd < 0 ? fd
		   : sd_event_add_io(m->event, &listener->source, fd, EPOLLIN, on_listener,
				     listener);
	if (r < 0)
		return log_error_errno(r, "Cannot listen on %s/%s", m->options.runtime_dir, name);
	fd = -1;
	return sd_event_source_set_io_fd_own(listener->source, true);
}

int server_listen(Server *server)
{
	int r = start_listener(server, false);

	return r < 0 ? r : start_listener(server, true);
}

int server_add_methods(Server *server, const Method *methods, void *state)
{
	for (; methods && methods->name; methods++) {
		_cleanup_free_ BoundMethod *bound = malloc(sizeof(BoundMethod));
		int r = bound ? map_put_string(&server->methods, methods->name, bound) : -ENOMEM;

		if (r < 0)
			return r;
		*TAKE_PTR(bound) = (BoundMethod){ methods, state };
	}
	return 0;
}

void server_event(Server *server, const Event *event)
{
	/* A caller that lives on has moved, and is known by its new cgroup once it reconnects. */
	if (event->kind == EVENT_NODE_REMOVED)
		LIST_FOREACH(Connection, connection, &cgroup_of(event->node)->connections,
			     in_cgroup) {
			connection_forget_cgroup(connection);
			connection_close(connection);
		}
}

void server_tick(Server *server)
{
	usec_t now = clock_now();

	LIST_FOREACH(Connection, connection, &server->stalled, in_stalled)
		connection_check_stall(connection, now);
	FOREACH_ARRAY(listener, server->listeners, ELEMENTSOF(server->listeners))
		sd_event_source_set_enabled(listener->source, SD_EVENT_ON);
	/* An operator's reply can be larger than everything else that the daemon holds. */
	if (server->served_operator || server->served_before)
		own_memory_trim();
	server->served_before = server->served_operator;
	server->served_operator = false;
}

int server_new(Manager *m, Server **ret)
{
	Server *server = calloc(1, sizeof(Server));

	if (!server)
		return -ENOMEM;
	server->manager = m;
	*ret = server;
	return 0;
}

void server_close_all(Server *server)
{
	if (!server)
		return;
	LIST_FOREACH(Connection, connection, &server->connections, in_server)
		connection_close(connection);
	connections_reap(server);
}

void server_free(Server *server)
{
	if (!server)
		return;
	FOREACH_ARRAY(listener, server->listeners, ELEMENTSOF(server->listeners))
		sd_event_source_disable_unref(listener->source);
	MAP_FOREACH(BoundMethod, bound, &server->methods)
		free(bound);
	map_clear(&server->methods);
	free(server);
}

/* A connection's calls, and the caps that keep one client from costing the others. */
#include "daemon/serve/call.h"

#include "base/clock.h"
#include "base/file.h"
#include "daemon/sense/tree.h"
#include "wire/protocol.h"

#define CALLS_PER_TURN 8
/* Calls sent one after another without waiting for any reply. */
#define CALLS_AHEAD_MAX 1024
#define PUBLIC_STALL_USEC (5 * USEC_PER_SEC)
#define ADMIN_STALL_USEC (30 * USEC_PER_SEC)

bool interface_is_served(const char *name, size_t length, bool admin)
{
	if (length == strlen("org.varlink.service") && startswith(name, "org.varlink.service"))
		return true;
	return startswith(name, "io.memgov") && admin == (length > strlen("io.memgov"));
}

/* For a client that is past a cap, after which its input can no longer be followed. */
static void expel(Connection *connection, const char *reason)
{
	if (connection->cgroup)
		report_hoarding(connection->cgroup, reason);
	connection_refuse(connection, "LimitExceeded", "%s", reason);
	connection_close(connection);
}

void connection_check_stall(Connection *connection, usec_t now)
{
	if (connection->closing ||
	    sub_sat(now, connection->stalled_at) <
		    (connection->admin ? ADMIN_STALL_USEC : PUBLIC_STALL_USEC))
		return;
	if (stream_backlog(&connection->stream) > 0 || stream_has_input(&connection->stream))
		connection_close(connection);
	else
		expel(connection, "A message was left unfinished.");
}

static void refuse_method(Connection *connection, const char *name, bool served)
{
	const char *dot = strrchr(name, '.');

	if (served || !dot)
		connection_error(connection, "org.varlink.service.MethodNotFound",
				 json_pack("{s:s}", "method", name));
	else
		connection_error(connection, "org.varlink.service.InterfaceNotFound",
				 json_pack("{s:s%}", "interface", name, (size_t)(dot - name)));
}

static void call(Connection *connection, const json_t *message)
{
	Manager *m = connection->manager;
	const char *name = json_string_value(json_object_get(message, "method"));
	json_t *parameters = json_object_get(message, "parameters");
	const char *dot = name ? strrchr(name, '.') : NULL;
	bool served = dot && interface_is_served(name, (size_t)(dot - name), connection->admin);
	const BoundMethod *bound = served ? map_get_string(&m->server->methods, name) : NULL;
	int r;

	connection->calling = true;
	connection->method = bound ? bound->method->name : NULL;
	connection->oneway = json_is_true(json_object_get(message, "oneway"));
	connection->more = !connection->oneway && json_is_true(json_object_get(message, "more"));
	if (json_is_null(parameters))
		parameters = NULL;
	if (!name || (parameters && !json_is_object(parameters))) {
		connection_invalid_parameter(connection, name ? "parameters" : "method");
		return;
	}
	if (!bound) {
		refuse_method(connection, name, served);
		return;
	}
	if (connection->admin) {
		m->server->served_operator = true;
		tree_catch_up(m->tree);
	}
	r = bound->method->call(connection, bound->state, parameters);
	if (r < 0 && connection->calling)
		connection_fail(connection, r);
}

/* Whether a call was served. */
static bool serve_one(Connection *connection)
{
	_cleanup_json_ json_t *message = NULL;
	int r = stream_receive(&connection->stream, &message);

	if (r == -EMSGSIZE) {
		expel(connection, "The message is too long, or nested too deeply.");
	} else if (r == -EBADMSG) {
		connection_invalid_parameter(connection, "message");
		connection_close(connection);
	} else if (r < 0) {
		connection_close(connection);
	}
	if (r <= 0)
		return false;

	list_remove(&connection->in_stalled);
	connection->calls_ahead =
		stream_has_input(&connection->stream) ? connection->calls_ahead + 1 : 0;
	if (connection->calls_ahead > CALLS_AHEAD_MAX)
		expel(connection, "Too many calls were sent without waiting for a reply.");
	else
		call(connection, message);
	return true;
}

static bool is_idle(const Connection *connection)
{
	return !connection->closing && !connection->calling &&
	       stream_backlog(&connection->stream) == 0;
}

void connection_serve(Connection *connection)
{
	Manager *m = connection->manager;

	m->server->serving = connection;
	for (unsigned turn = 0; turn < CALLS_PER_TURN && is_idle(connection); turn++)
		if (!serve_one(connection) || !stream_has_input(&connection->stream))
			break;
	m->server->serving = NULL;
	connection_update_events(connection);
	if (m->undecided || connection->closing)
		manager_decide(m);
}

static int on_io(sd_event_source *source, int fd, uint32_t revents, void *userdata)
{
	Connection *connection = userdata;
	size_t backlog = stream_backlog(&connection->stream);

	/* Calls sent before a hang-up are still served, unless an open one stands before them. */
	if (stream_flush(&connection->stream) < 0 ||
	    (connection->calling && (revents & (EPOLLHUP | EPOLLERR))))
		connection_close(connection);
	if (stream_backlog(&connection->stream) < backlog)
		list_remove(&connection->in_stalled);
	if (connection->calling && (revents & EPOLLIN))
		connection->input_ahead = true;
	connection_serve(connection);
	return 0;
}

int connection_new(Manager *m, int fd, bool admin, Connection **ret)
{
	_cleanup_close_ int owned_fd = fd;
	_cleanup_free_ Connection *connection = calloc(1, sizeof(Connection));
	int r;

	if (!connection)
		return -ENOMEM;
	r = sd_event_add_io(m->event, &connection->source, fd, EPOLLIN, on_io, connection);
	if (r < 0)
		return r;
	connection->manager = m;
	connection->admin = admin;
	stream_init(&connection->stream, TAKE_FD(owned_fd),
		    admin ? ADMIN_CALL_MAX : PUBLIC_CALL_MAX);
	list_append(&m->server->connections, &connection->in_server);
	*ret = TAKE_PTR(connection);
	return 0;
}

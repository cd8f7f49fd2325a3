/* A connection's replies, and its end. */
#include "daemon/serve/connection.h"

#include <stdarg.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/log.h"
#include "daemon/sense/tree.h"
#include "daemon/serve/server-state.h"
#include "wire/protocol.h"

/* Replies that the socket has not taken yet. */
#define PUBLIC_BACKLOG_MAX (64 * KIB)
#define ADMIN_BACKLOG_MAX (8 * MIB)

void connection_close(Connection *connection)
{
	if (connection->closing)
		return;
	connection->closing = true;
	list_append(&connection->manager->server->closing, &connection->in_server);
	manager_decide_later(connection->manager);
}

static void track_stall(Connection *connection, bool stalled)
{
	if (!stalled) {
		list_remove(&connection->in_stalled);
	} else if (!list_is_linked(&connection->in_stalled)) {
		connection->stalled_at = clock_now();
		list_append(&connection->manager->server->stalled, &connection->in_stalled);
	}
}

/* A hang-up is reported whatever is asked. */
void connection_update_events(Connection *connection)
{
	const Stream *stream = &connection->stream;
	bool writing = stream_backlog(stream) > 0, calling = connection->calling;
	uint32_t events;

	if (connection->closing)
		return;
	/* Input that is already buffered gets its next turn by way of EPOLLOUT. */
	if (writing || (!calling && stream_has_input(stream)))
		events = EPOLLOUT;
	else
		events = calling && connection->input_ahead ? 0 : EPOLLIN;
	track_stall(connection,
		    events == EPOLLOUT || (!calling && stream_has_partial_input(stream)));
	if (sd_event_source_set_io_events(connection->source, events) < 0)
		connection_close(connection);
}

static void end_call(Connection *connection)
{
	connection->calling = connection->more = connection->oneway = false;
	connection->input_ahead = false;
	connection->cancel = NULL;
}

static void send_message(Connection *connection, json_t *message, bool last)
{
	_cleanup_json_ json_t *owned = message;
	size_t cap = connection->admin ? ADMIN_BACKLOG_MAX : PUBLIC_BACKLOG_MAX;

	if (!connection->closing && !connection->oneway &&
	    (!owned || stream_backlog(&connection->stream) > cap ||
	     stream_send(&connection->stream, owned) < 0))
		connection_close(connection);
	if (last)
		end_call(connection);
	connection_update_events(connection);
}

int connection_reply_text(Connection *connection, const char *parameters, size_t length)
{
	if (!connection->closing && !connection->oneway &&
	    stream_send_reply_text(&connection->stream, parameters, length) < 0)
		connection_close(connection);
	end_call(connection);
	connection_update_events(connection);
	return 0;
}

int connection_reply(Connection *connection, json_t *parameters)
{
	_cleanup_json_ json_t *owned = parameters;

	send_message(connection,
		     connection->oneway ? NULL : json_pack("{s:O}", "parameters", owned), true);
	return 0;
}

int connection_notify(Connection *connection, json_t *parameters)
{
	if (connection->more)
		send_message(connection,
			     json_pack("{s:o s:b}", "parameters", parameters, "continues", true),
			     false);
	else
		json_decref(parameters);
	return 0;
}

int connection_error(Connection *connection, const char *name, json_t *parameters)
{
	const char *method = connection->calling ? connection->method : NULL;
	char full[128];

	if (!method)
		method = connection->admin ? "io.memgov.Admin." : "io.memgov.";
	snprintf(full, sizeof(full), "%.*s%s",
		 strchr(name, '.') ? 0 : (int)(strrchr(method, '.') - method + 1), method, name);
	send_message(connection, json_pack("{s:s s:o}", "error", full, "parameters", parameters),
		     true);
	return 0;
}

int connection_refuse(Connection *connection, const char *name, const char *format, ...)
{
	char reason[1024];
	va_list arguments;

	va_start(arguments, format);
	text_vformat(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	return connection_error(connection, name, json_pack("{s:s}", "reason", reason));
}

int connection_fail(Connection *connection, int error)
{
	return connection_error(
		connection, "Failed",
		json_pack("{s:s s:i}", "reason", strerror(-error), "errno", -error));
}

int connection_invalid_parameter(Connection *connection, const char *parameter)
{
	return connection_error(connection, "org.varlink.service.InvalidParameter",
				json_pack("{s:s}", "parameter", parameter));
}

void connection_defer(Connection *connection, CancelHandler cancel, void *userdata)
{
	connection->cancel = cancel;
	connection->cancel_userdata = userdata;
}

static void connection_free(Connection *connection)
{
	list_remove(&connection->in_server);
	list_remove(&connection->in_stalled);
	sd_event_source_disable_unref(connection->source);
	stream_close(&connection->stream);
	free(connection);
}

void connection_forget_cgroup(Connection *connection)
{
	list_remove(&connection->in_cgroup);
	if (connection->counted_in)
		connection->counted_in->n_group_connections--;
	connection->cgroup = connection->counted_in = NULL;
}

static Connection *next_to_free(Server *server)
{
	LIST_FOREACH(Connection, connection, &server->closing, in_server)
		if (connection != server->serving)
			return connection;
	return NULL;
}

void connections_reap(Server *server)
{
	for (Connection *connection; (connection = next_to_free(server));) {
		/* First, so that a grant or a release counts if the client finds it open. */
		shutdown(connection->stream.fd, SHUT_RDWR);
		if (connection->cancel)
			connection->cancel(connection, connection->cancel_userdata);
		MANAGER_CALL(server->manager, disconnected, connection);
		connection_forget_cgroup(connection);
		connection_free(connection);
	}
}

void report_hoarding(const Cgroup *cgroup, const char *reason)
{
	static LogLimit limit;

	if (log_limit_allows(&limit))
		manager_announce(cgroup->manager, (Event){ .word = "hoarding",
							   .node = cgroup->node->group->node,
							   .detail = reason,
							   .alarming = true });
}

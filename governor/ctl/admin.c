/* Calls on the operator's socket, and what their failures mean to a person. */
#include "ctl/admin.h"

#include <limits.h>
#include <poll.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "ctl/cli.h"
#include "wire/protocol.h"

#define ADMIN_INTERFACE "io.memgov.Admin"
#define MONITOR_INTERFACE "io.memgov.Monitor"
#define REPLY_MAX (256 * MIB)
#define BACKLOG_RETRY_MSEC 20

void admin_close(Admin *admin)
{
	stream_close(&admin->stream);
	json_decref(TAKE_PTR(admin->refusal));
}

json_t *admin_name(const char *text)
{
	_cleanup_free_ char *escaped = text_escape(text);

	return escaped ? json_string(escaped) : NULL;
}

/* A Unix socket cannot be polled for room in the listener's backlog. */
static int connect_to(Admin *admin, const char *socket)
{
	usec_t deadline = clock_now() + ADMIN_TIMEOUT;

	for (;;) {
		int r = stream_connect(&admin->stream, runtime_dir_from_environment(), socket,
				       REPLY_MAX);

		if (r != -EAGAIN)
			return r;
		if (clock_now() >= deadline)
			return -ETIMEDOUT;
		poll(NULL, 0, BACKLOG_RETRY_MSEC);
	}
}

/* What follows VIEW()'s prefix, or NULL for any other method. */
static const char *view_name(const char *method)
{
	const char *name = startswith(method, VIEW(""));

	return name && !strchr(name, '.') ? name : NULL;
}

/* In a container the operator's socket is missing. */
static int admin_connect(Admin *admin, const char *method)
{
	int r = connect_to(admin, ADMIN_SOCKET);

	admin->is_public = view_name(method) && (r == -EACCES || r == -EPERM || r == -ENOENT);
	return admin->is_public ? connect_to(admin, PUBLIC_SOCKET) : r;
}

static json_t *full_name(const Admin *admin, const char *method)
{
	const char *view = view_name(method);

	if (!strchr(method, '.'))
		return json_sprintf(ADMIN_INTERFACE ".%s", method);
	if (!view || admin->is_public)
		return json_string(method);
	return json_sprintf("%s.%s", streq(view, "GetStatus") ? ADMIN_INTERFACE : MONITOR_INTERFACE,
			    view);
}

int admin_send(Admin *admin, const char *method, json_t *parameters, bool more)
{
	_cleanup_json_ json_t *owned = parameters, *call = NULL;
	int r = admin->stream.fd < 0 ? admin_connect(admin, method) : 0;

	if (r < 0)
		return r;
	call = json_pack("{s:o, s:O, s:b}", "method", full_name(admin, method), "parameters", owned,
			 "more", more);
	if (!call)
		return -ENOMEM;
	if (json_dumpb(call, NULL, 0, JSON_COMPACT) > ADMIN_CALL_MAX)
		return -E2BIG;
	return stream_send(&admin->stream, call);
}

static int wait_for_socket(Stream *stream, usec_t deadline)
{
	struct pollfd watch = { stream->fd, stream_backlog(stream) ? POLLIN | POLLOUT : POLLIN, 0 };
	int n = poll_until(&watch, 1, deadline);

	if (n <= 0)
		return n < 0 ? negative_errno() : -ETIMEDOUT;
	return watch.revents & POLLOUT ? stream_flush(stream) : 0;
}

int admin_receive(Admin *admin, usec_t timeout, json_t **ret)
{
	usec_t deadline = add_sat(clock_now(), timeout);
	_cleanup_json_ json_t *reply = NULL;
	json_t *parameters;
	int r;

	while ((r = stream_receive(&admin->stream, &reply)) == 0) {
		r = wait_for_socket(&admin->stream, deadline);
		if (r < 0)
			return r;
	}
	if (r < 0)
		return r;
	if (reply_has(reply, "error")) {
		json_decref(admin->refusal);
		admin->refusal = TAKE_PTR(reply);
		return -EREMOTEIO;
	}

	parameters = json_incref(json_object_get(reply, "parameters")) ?: json_object();
	if (!parameters)
		return -ENOMEM;
	*ret = parameters;
	return reply_bool(reply, "continues");
}

int admin_ask(Admin *admin, const char *method, json_t *parameters, json_t **ret)
{
	_cleanup_json_ json_t *reply = NULL;
	int r;

	r = admin_send(admin, method, parameters, false);
	if (r < 0)
		return r;
	do
		r = admin_receive(admin, ADMIN_TIMEOUT, &reply);
	while (r == -EINTR);
	if (r < 0)
		return r;
	if (ret)
		*ret = TAKE_PTR(reply);
	return 0;
}

int admin_call(const char *method, json_t *parameters, json_t **ret)
{
	_cleanup_admin_ Admin admin = ADMIN_INIT;
	int r = admin_ask(&admin, method, parameters, ret);

	if (r < 0)
		admin_report(&admin, r);
	return r;
}

/* Without its interface, as "UnknownCgroup". */
static const char *error_name(const Admin *admin)
{
	const char *error = reply_string(admin->refusal, "error"), *dot = strrchr(error, '.');

	return dot ? dot + 1 : error;
}

bool admin_refused(const Admin *admin, int error, const char *name)
{
	return error == -EREMOTEIO && streq(error_name(admin), name);
}

static void describe_refusal(const Admin *admin, char *text, size_t size)
{
	const json_t *details = json_object_get(admin->refusal, "parameters");
	const char *name = error_name(admin), *cgroup = reply_string(details, "cgroup");

	if (streq(name, "UnknownCgroup"))
		snprintf(text, size, "there is no cgroup or running unit '%s'%s", cgroup,
			 admin->is_public ? " of yours" : "");
	else if (streq(name, "NotAGroup"))
		snprintf(text, size,
			 "%s is part of the group %s; name that, or give it a [Group] section",
			 cgroup, reply_string(details, "group"));
	else if (streq(name, "InvalidPolicy"))
		snprintf(text, size, "refused; the policy in force is unchanged");
	else if (streq(name, "MethodNotFound") || streq(name, "InterfaceNotFound"))
		snprintf(text, size,
			 "the running memgovd cannot do this; restart it after an upgrade");
	else if (streq(name, "InvalidParameter"))
		snprintf(text, size, "memgovd refused the value of '%s'",
			 reply_string(details, "parameter"));
	else if (reply_has(details, "reason"))
		snprintf(text, size, "%s", reply_string(details, "reason"));
	else
		snprintf(text, size, "memgovd refused: %s", reply_string(admin->refusal, "error"));
}

void admin_describe(const Admin *admin, int error, char *text, size_t size)
{
	const char *dir = runtime_dir_from_environment();

	switch (error) {
	case -EREMOTEIO:
		describe_refusal(admin, text, size);
		break;
	case -ENOENT:
	case -ECONNREFUSED:
		snprintf(text, size,
			 "memgovd is not running (nothing listens at %s/" ADMIN_SOCKET
			 "); try systemctl start memgovd",
			 dir);
		break;
	case -EACCES:
	case -EPERM:
		snprintf(text, size, "only root and memgovd's own user may use %s/" ADMIN_SOCKET,
			 dir);
		break;
	case -ECONNRESET:
		snprintf(text, size, "memgovd closed the connection");
		break;
	case -ETIMEDOUT:
		snprintf(text, size, "memgovd did not answer in time");
		break;
	case -E2BIG:
		snprintf(text, size, "the request is longer than %d bytes", ADMIN_CALL_MAX);
		break;
	default:
		snprintf(text, size, "cannot talk to memgovd at %s/" ADMIN_SOCKET ": %s", dir,
			 strerror(-error));
	}
}

int admin_report(const Admin *admin, int error)
{
	const json_t *details = json_object_get(admin->refusal, "parameters");
	const json_t *problems = error == -EREMOTEIO ? json_object_get(details, "problems") : NULL;
	char text[2 * PATH_MAX];

	for (size_t i = 0; i < json_array_size(problems); i++)
		cli_error("%s", json_string_value(json_array_get(problems, i)) ?: "");
	admin_describe(admin, error, text, sizeof(text));
	return cli_error("%s", text);
}

json_t *admin_names(char *const words[])
{
	_cleanup_json_ json_t *names = json_array();

	for (; *words; words++)
		if (json_array_append_new(names, admin_name(*words)) < 0)
			return NULL;
	return TAKE_PTR(names);
}

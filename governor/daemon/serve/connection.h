/*
 * One client's Varlink connection. It serves one call at a time and never blocks. None of these
 * functions frees it or calls into the core: a connection that fails is closed at the next round of
 * decisions, so they are all safe in an event hook.
 */
#pragma once

#include <sys/socket.h>

#include "daemon/manager.h"
#include "wire/stream.h"

typedef void (*CancelHandler)(Connection *connection, void *userdata);

struct Connection {
	Manager *manager;
	bool admin;
	struct ucred peer;
	Cgroup *cgroup; /* the caller's; NULL for an operator, or once that cgroup is removed */

	/* The call being served */
	bool calling, more, oneway;
	const char *method; /* with its interface */
	CancelHandler cancel;
	void *cancel_userdata;

	/* What it holds between calls */
	struct Permit *permit;
	Limit *heap;
	bool watching, trim_is_news;
	List in_news;

	Stream stream;
	sd_event_source *source;
	bool closing, input_ahead;
	unsigned calls_ahead;
	usec_t stalled_at;
	Cgroup *counted_in;
	List in_server, in_cgroup, in_stalled;
};

/* Each takes over parameters, and treats NULL as out of memory. They return 0. */
int connection_reply(Connection *connection, json_t *parameters);
/* The same for parameters that are JSON text already, which it copies. */
int connection_reply_text(Connection *connection, const char *parameters, size_t length);
/* A reply with more to follow. Does nothing unless the caller asked for more. */
int connection_notify(Connection *connection, json_t *parameters);
/* A name without a dot belongs to the method's interface. */
int connection_error(Connection *connection, const char *name, json_t *parameters);

/* An error whose only parameter is `reason`. */
int connection_refuse(Connection *connection, const char *name, const char *format, ...)
	_printf_(3, 4);
/* The error Failed, for a negative errno. */
int connection_fail(Connection *connection, int error);
int connection_invalid_parameter(Connection *connection, const char *parameter);
/* Answers a call that lacks "more", and then returns false. */
bool connection_require_more(Connection *connection);

/* Leaves the call open. If the client goes before the last reply, cancel is called, in a round of
 * decisions. */
void connection_defer(Connection *connection, CancelHandler cancel, void *userdata);
void connection_close(Connection *connection);
/* Frees the connections that have been closed. */
void connections_reap(Server *server);
/* Tells the loop what the connection now waits for. */
void connection_update_events(Connection *connection);
void connection_forget_cgroup(Connection *connection);

/* Says, at a bounded rate, that a group has run into one of its caps. */
void report_hoarding(const Cgroup *cgroup, const char *reason);

typedef struct Parameter {
	const char *name;
	enum {
		PARAMETER_STRING,  /* const char *, which lives as long as the parameters */
		PARAMETER_LABEL,   /* char[LABEL_MAX + 1], made printable */
		PARAMETER_NUMBER,  /* uint64_t */
		PARAMETER_BOOL,    /* bool */
		PARAMETER_STRINGS, /* json_t *, an array of strings */
	} type;
	void *value; /* left alone if the parameter is absent or null */
	bool required;
} Parameter;

/* Answers with InvalidParameter and returns false unless the parameters fit the table. */
bool connection_parse(Connection *connection, json_t *parameters, const Parameter *table,
		      size_t count);

#define CONNECTION_PARSE(connection, parameters, ...)                                              \
	connection_parse(connection, parameters, (const Parameter[]){ __VA_ARGS__ },               \
			 ELEMENTSOF(((const Parameter[]){ __VA_ARGS__ })))
#define REQUIRED(type, name, value)                                                                \
	{                                                                                          \
		name, PARAMETER_##type, value, true                                                \
	}
#define OPTIONAL(type, name, value)                                                                \
	{                                                                                          \
		name, PARAMETER_##type, value, false                                               \
	}

/* The cgroup that an operator names. Answers with UnknownCgroup and returns NULL if there is none.
 */
Cgroup *connection_resolve_cgroup(Connection *connection, const char *name);

static inline const char *gate_word(bool closed)
{
	return closed ? "closed" : "open";
}

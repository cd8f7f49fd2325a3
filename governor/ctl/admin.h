/*
 * A client of the operator's socket. A method without a dot is one of io.memgov.Admin. Calls take
 * over their parameters, which come straight from json_pack(): use json_object() for none, since
 * NULL means that packing failed.
 */
#pragma once

#include "base/units.h"
#include "wire/stream.h"

/*
 * A method that anyone may call. Whoever cannot reach the operator's socket is connected to the
 * public one, and is answered about their own work.
 */
#define VIEW(method) "io.memgov." method

/* How long the daemon may take over a call that does not wait for anything. */
#define ADMIN_TIMEOUT (30 * USEC_PER_SEC)

/*
 * Connects, calls and disconnects. On failure it has told the user why. ret gets the reply's
 * parameters, and may be NULL.
 */
int admin_call(const char *method, json_t *parameters, json_t **ret);

/* For streams, event loops and callers with messages of their own. These print nothing. */
typedef struct Admin {
	Stream stream;
	json_t *refusal; /* the whole reply, after -EREMOTEIO */
	bool is_public;
} Admin;

#define ADMIN_INIT                                                                                 \
	{                                                                                          \
		.stream.fd = -1                                                                    \
	}
#define _cleanup_admin_ _cleanup_(admin_close)

/* Connects unless it is connected, and sends the call. more asks for a stream of replies. */
int admin_send(Admin *admin, const char *method, json_t *parameters, bool more);

/*
 * Gets the next reply's parameters. Returns 1 if more will follow and 0 for the last. The timeout
 * may be 0, for a caller that polls stream.fd, or USEC_INFINITY. Fails with -ETIMEDOUT or -EINTR,
 * after which it can be called again, or with -EREMOTEIO if the daemon replied with an error.
 */
int admin_receive(Admin *admin, usec_t timeout, json_t **ret);

/* admin_send(), then admin_receive() of the one reply. ret may be NULL. */
int admin_ask(Admin *admin, const char *method, json_t *parameters, json_t **ret);

/* Leaves it as ADMIN_INIT does. */
void admin_close(Admin *admin);

/* Whether the daemon refused with this error, such as "UnknownCgroup". */
bool admin_refused(const Admin *admin, int error, const char *name);
/* What a failure of the functions above means, as one line for people. */
void admin_describe(const Admin *admin, int error, char *text, size_t size);
/* Says that on standard error, after each problem of a refused policy. Returns EXIT_FAILURE. */
int admin_report(const Admin *admin, int error);

/* Fields of a reply. One that is missing, null or of another type reads as "", 0 or false. */
static inline const char *reply_string(const json_t *object, const char *field)
{
	return json_string_value(json_object_get(object, field)) ?: "";
}

static inline uint64_t reply_u64(const json_t *object, const char *field)
{
	json_int_t value = json_integer_value(json_object_get(object, field));

	return value > 0 ? (uint64_t)value : 0;
}

static inline bool reply_bool(const json_t *object, const char *field)
{
	return json_is_true(json_object_get(object, field));
}

static inline bool reply_has(const json_t *object, const char *field)
{
	const json_t *value = json_object_get(object, field);

	return value && !json_is_null(value);
}

/* What people call the entry's cgroup: a container's name, or else its path. */
static inline const char *reply_cgroup(const json_t *object)
{
	return reply_string(object, reply_has(object, "cgroup_name") ? "cgroup_name" : "cgroup");
}

/* A name from the command line, escaped as the daemon escapes paths, so that JSON can carry it. */
json_t *admin_name(const char *text);
/* The same for each of these words, as an array. */
json_t *admin_names(char *const words[]);

/* Declares item. array may be NULL. */
#define REPLY_FOREACH(item, array)                                                                 \
	for (size_t item##_index = 0; item##_index != SIZE_MAX; item##_index = SIZE_MAX)           \
		for (const json_t *(item); ((item) = json_array_get(array, item##_index));         \
		     item##_index++)

/* Varlink framing on a non-blocking socket: JSON objects, each followed by a NUL byte. */
#pragma once

#include <jansson.h>

#include "base/macro.h"

#define _cleanup_json_ _cleanup_(json_decrefp)

/* A count for json_pack()'s "I". */
static inline json_int_t json_count(uint64_t value)
{
	return (json_int_t)min_u64(value, INT64_MAX);
}

typedef struct StreamBuffer {
	char *data;
	size_t start, end, capacity;
} StreamBuffer;

/* Holds no buffer while it has nothing to read or write, so an idle connection is cheap. */
typedef struct Stream {
	int fd;
	size_t message_max; /* the longest message that it accepts */
	size_t scanned;     /* bytes of input known to hold no NUL */
	StreamBuffer in, out;
} Stream;

/* Takes over fd. */
void stream_init(Stream *stream, int fd, size_t message_max);
/* Connects to a socket in dir. -EAGAIN if the listener's backlog is full. */
int stream_connect(Stream *stream, const char *dir, const char *name, size_t message_max);
/* Leaves fd at -1, and may be called again. */
void stream_close(Stream *stream);

/*
 * Returns 1 and the next message, or 0 if no whole one has come yet. Fails with -ECONNRESET at the
 * end of the stream, -EMSGSIZE if the message is too long or too deep, and -EBADMSG if it is not a
 * JSON object.
 */
int stream_receive(Stream *stream, json_t **ret);
/* Whether stream_receive() has input that poll() will not announce. */
bool stream_has_input(const Stream *stream);
/* Whether it is waiting for the rest of a message. */
bool stream_has_partial_input(const Stream *stream);

/* Queues the message and writes what the socket takes. */
int stream_send(Stream *stream, const json_t *message);
/* The same for a last reply whose parameters are JSON text already. */
int stream_send_reply_text(Stream *stream, const char *parameters, size_t length);
int stream_flush(Stream *stream);
/* Bytes still queued. While there are any, wait for POLLOUT and flush. */
size_t stream_backlog(const Stream *stream);

/* Parses one message without its NUL, with the errors of stream_receive(). */
int message_parse(const char *text, size_t length, json_t **ret);

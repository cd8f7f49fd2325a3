/*
 * One Varlink call that outlives its connections. Whenever the daemon goes away, the channel
 * connects again and repeats the call. Only channel_sleep() and channel_call() block.
 */
#pragma once

#include <memgov.h>

#include "base/units.h"
#include "client/idle.h"
#include "wire/stream.h"

/* A daemon that has taken a call gets this long to answer, however short the connect timeout. */
#define ANSWER_TIMEOUT_MIN_USEC (5 * USEC_PER_SEC)

/* The way to the daemon, which all the channels of one handle share. */
typedef struct Endpoint {
	char runtime_dir[108];
	_Atomic usec_t connect_timeout_usec;
	IdleConnections idle;
} Endpoint;

typedef struct Channel {
	Endpoint *endpoint;
	Stream stream;
	pid_t pid;       /* who connected */
	unsigned losses; /* counts the connections given up */

	json_t *call;        /* NULL when none is outstanding */
	bool sent, answered; /* on this connection */
	usec_t silent_since; /* USEC_INFINITY while the daemon is known to be there */
	usec_t retry_at, backoff_usec;
	usec_t alarm_at; /* the owner's own reason to wake up */

	bool probes;  /* an answered call fails too, if the daemon then hangs */
	int probe_fd; /* a connection that the daemon has yet to close, or -1 */
	usec_t probe_at;

	int epoll_fd, timer_fd, watched_fd; /* -1 until channel_get_fd() */
	char reason[1024];                  /* the daemon's or the channel's latest explanation */
} Channel;

void channel_init(Channel *channel, Endpoint *endpoint);
void channel_done(Channel *channel);

/* A new call of an io.memgov method. Takes over parameters; NULL if they are, or without memory. */
json_t *call_new(const char *method, json_t *parameters);
/* The same, with a flag set: "more" or "oneway". */
json_t *call_new_flagged(const char *method, const char *flag, json_t *parameters);

/* Takes over call, which channel_step() will send. -ENOMEM if it is NULL. */
int channel_begin(Channel *channel, json_t *call);
/*
 * Returns 1 and the parameters of a reply, or 0 if there is none yet. The last reply and the
 * daemon's errors end the call. -ENOTCONN does not: a further step starts another connect timeout.
 */
int channel_step(Channel *channel, json_t **ret);
/* Waits until a step may make progress. -ETIMEDOUT at the deadline, or -ECANCELED. */
int channel_sleep(Channel *channel, usec_t deadline, memgov_cancel *cancel);
/* Begins a call with one reply and waits for it. ret may be NULL. On failure, ends the channel. */
int channel_call(Channel *channel, json_t *call, usec_t deadline, memgov_cancel *cancel,
		 json_t **ret);
/* Drops the connection and repeats the call after a delay that grows until channel_end(). */
void channel_retry(Channel *channel, json_t *call);
/* Cancels the call, if any, and gives up the connection, for reuse if that is safe. */
void channel_end(Channel *channel);
/* Closes the connection, and so ends whatever the daemon tied to it. */
void channel_disconnect(Channel *channel);

/* Sends a message once, connecting if need be. -ENOTCONN, or -EAGAIN if the daemon is not reading.
 */
int channel_post(Channel *channel, const json_t *message);
/* Like channel_step(), for the reply to a posted message. -ENOTCONN if it will never come. */
int channel_receive(Channel *channel, json_t **ret);

/* When a step is due, even if nothing has come. */
usec_t channel_wake_at(const Channel *channel);
int channel_get_fd(Channel *channel);
/* Makes that descriptor reflect the channel. Call it before returning to the library's user. */
void channel_update_fd(Channel *channel);

void channel_set_reason(Channel *channel, const char *reason);

usec_t deadline_after(uint64_t timeout_usec);

/* Connecting, repeating a call, and sleeping until there is news of it. */
#include "client/channel.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/random.h"
#include "base/text.h"
#include "client/cancel.h"
#include "wire/protocol.h"

#define REPLY_MAX (256 * KIB)
#define BACKOFF_MIN_USEC (10 * USEC_PER_MSEC)
#define BACKOFF_MAX_USEC (500 * USEC_PER_MSEC)
#define PROBE_INTERVAL_MAX_USEC (10 * USEC_PER_SEC)

static const struct {
	const char *name;
	int error;
} errors[] = {
	{ "io.memgov.UnknownPool", ENOENT },
	{ "io.memgov.UnknownPermit", ENOLCK },
	{ "io.memgov.UnknownParticipant", ESTALE },
	{ "io.memgov.TooLarge", EFBIG },
	{ "io.memgov.WouldWait", ETIMEDOUT },
	{ "io.memgov.StaleFlush", ESTALE },
	{ "io.memgov.Cordoned", EBUSY },
	{ "io.memgov.LimitExceeded", EDQUOT },
	{ "io.memgov.Failed", ENOTCONN },
	{ "org.varlink.service.InvalidParameter", EINVAL },
};

usec_t deadline_after(uint64_t timeout_usec)
{
	return timeout_usec == MEMGOV_FOREVER ? USEC_INFINITY : add_sat(clock_now(), timeout_usec);
}

json_t *call_new(const char *method, json_t *parameters)
{
	return json_pack("{s:s+,s:o}", "method", "io.memgov.", method, "parameters", parameters);
}

json_t *call_new_flagged(const char *method, const char *flag, json_t *parameters)
{
	return json_pack("{s:s+,s:o,s:b}", "method", "io.memgov.", method, "parameters", parameters,
			 flag, true);
}

void channel_init(Channel *channel, Endpoint *endpoint)
{
	*channel = (Channel){
		.endpoint = endpoint,
		.alarm_at = USEC_INFINITY,
		.epoll_fd = -1,
		.timer_fd = -1,
		.watched_fd = -1,
		.probe_fd = -1,
	};
	stream_init(&channel->stream, -1, REPLY_MAX);
}

void channel_done(Channel *channel)
{
	/* First, since a forked child shares these with its parent and must not change them. */
	closep(&channel->epoll_fd);
	closep(&channel->timer_fd);
	channel->watched_fd = -1;
	channel_disconnect(channel);
	json_decref(TAKE_PTR(channel->call));
}

void channel_set_reason(Channel *channel, const char *reason)
{
	text_escape_into(channel->reason, sizeof(channel->reason), reason ? reason : "");
}

static void unwatch(Channel *channel)
{
	if (channel->watched_fd >= 0)
		epoll_ctl(channel->epoll_fd, EPOLL_CTL_DEL, TAKE_FD(channel->watched_fd), NULL);
}

void channel_disconnect(Channel *channel)
{
	unwatch(channel);
	stream_close(&channel->stream);
	closep(&channel->probe_fd);
	channel->losses++;
	channel->sent = channel->answered = false;
}

void channel_end(Channel *channel)
{
	Stream *stream = &channel->stream;

	unwatch(channel);
	if (stream->fd >= 0 && !channel->call && stream_backlog(stream) == 0 &&
	    !stream_has_input(stream) && channel->pid == getpid())
		idle_put(&channel->endpoint->idle, TAKE_FD(stream->fd));
	channel_disconnect(channel);
	json_decref(TAKE_PTR(channel->call));
	channel->backoff_usec = 0;
}

int channel_begin(Channel *channel, json_t *call)
{
	if (!call)
		return -ENOMEM;
	channel->call = call;
	channel->sent = channel->answered = false;
	channel->silent_since = clock_now();
	channel->retry_at = 0;
	channel->reason[0] = '\0';
	return 0;
}

static void schedule_retry(Channel *channel)
{
	usec_t now = clock_now(), backoff = channel->backoff_usec;
	uint64_t seed = now ^ (uintptr_t)channel;

	channel_disconnect(channel);
	channel->silent_since = min_u64(channel->silent_since, now);
	/* The jitter keeps a host's waiters from all returning to a new daemon at once. */
	channel->retry_at = now + random_between(&seed, backoff / 2, backoff);
	channel->backoff_usec = clamp_u64(2 * backoff, BACKOFF_MIN_USEC, BACKOFF_MAX_USEC);
}

void channel_retry(Channel *channel, json_t *call)
{
	json_decref(channel->call);
	channel->call = call;
	schedule_retry(channel);
}

static void explain_unreachable(Channel *channel, const char *cause)
{
	char text[sizeof(channel->reason)];

	snprintf(text, sizeof(text), "cannot reach memgovd at %s/" PUBLIC_SOCKET ": %s",
		 channel->endpoint->runtime_dir, cause);
	channel_set_reason(channel, text);
}

static int send_on_stream(Channel *channel, const json_t *message)
{
	int r = stream_send(&channel->stream, message);

	if (r >= 0 && stream_backlog(&channel->stream) > 0)
		return -EAGAIN;
	return r;
}

/* Tries the connection it has, then idle ones, then a new one. */
static int send_message(Channel *channel, const json_t *message)
{
	Stream *stream = &channel->stream;
	int r;

	for (;;) {
		if (stream->fd < 0) {
			channel->pid = getpid();
			stream_init(stream, idle_take(&channel->endpoint->idle), REPLY_MAX);
		}
		if (stream->fd < 0)
			break;
		r = send_on_stream(channel, message);
		if (r != -ECONNRESET)
			return r;
		channel_disconnect(channel);
	}
	r = stream_connect(stream, channel->endpoint->runtime_dir, PUBLIC_SOCKET, REPLY_MAX);
	if (r < 0) {
		explain_unreachable(channel, strerror(-r));
		return r == -EMFILE || r == -ENFILE || r == -ENOMEM ? r : -ENOTCONN;
	}
	r = send_on_stream(channel, message);
	/* A daemon that turns a connection away says why before it closes, so go on to read that.
	 */
	return r == -ECONNRESET ? 0 : r;
}

int channel_post(Channel *channel, const json_t *message)
{
	if (!message)
		return -ENOMEM;
	if (stream_flush(&channel->stream) < 0)
		channel_disconnect(channel);
	if (stream_backlog(&channel->stream) > 0)
		return -EAGAIN;
	return send_message(channel, message);
}

static int error_from_reply(Channel *channel, const char *name, const json_t *parameters)
{
	const char *reason = json_string_value(json_object_get(parameters, "reason"));

	channel_set_reason(channel, reason ? reason : name);
	FOREACH_ARRAY(known, errors, ELEMENTSOF(errors))
		if (streq(known->name, name))
			return -known->error;
	return -EPROTO;
}

static int receive_reply(Channel *channel, json_t **ret, bool *ret_continues)
{
	_cleanup_json_ json_t *reply = NULL;
	json_t *parameters;
	const char *error;
	int r = stream_receive(&channel->stream, &reply);

	if (r == 0 || r == -ENOMEM)
		return r;
	if (r == -EBADMSG || r == -EMSGSIZE)
		return -EPROTO;
	if (r < 0) {
		explain_unreachable(channel, "it closed the connection");
		return -ENOTCONN;
	}
	parameters = json_object_get(reply, "parameters");
	error = json_string_value(json_object_get(reply, "error"));
	if (error)
		return error_from_reply(channel, error, parameters);
	*ret_continues = json_is_true(json_object_get(reply, "continues"));
	*ret = parameters ? json_incref(parameters) : json_null();
	return 1;
}

int channel_receive(Channel *channel, json_t **ret)
{
	bool continues;

	return receive_reply(channel, ret, &continues);
}

static usec_t give_up_at(const Channel *channel)
{
	usec_t timeout = channel->endpoint->connect_timeout_usec;

	return add_sat(channel->silent_since,
		       channel->sent ? max_u64(timeout, ANSWER_TIMEOUT_MIN_USEC) : timeout);
}

static usec_t next_probe_at(const Channel *channel)
{
	return clock_now() + clamp_u64(channel->endpoint->connect_timeout_usec / 3, USEC_PER_SEC,
				       PROBE_INTERVAL_MAX_USEC);
}

/*
 * A daemon that hangs keeps its connections open, and looks like one with nothing to say. So a
 * second connection is made and half closed. A daemon that works closes it too, at once.
 */
static void probe(Channel *channel, usec_t now)
{
	Stream stream;
	char byte;

	channel->probe_at = next_probe_at(channel);
	if (channel->probe_fd >= 0) {
		if (recv(channel->probe_fd, &byte, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN)
			return;
		closep(&channel->probe_fd);
		channel->silent_since = USEC_INFINITY;
	}
	switch (stream_connect(&stream, channel->endpoint->runtime_dir, PUBLIC_SOCKET, REPLY_MAX)) {
	case 0:
		shutdown(stream.fd, SHUT_WR);
		channel->probe_fd = stream.fd;
		channel->silent_since = now;
		break;
	case -EAGAIN: /* It has not accepted connections for a while. */
		channel->silent_since = min_u64(channel->silent_since, now);
		break;
	default: /* That says nothing of the daemon on the first connection. */
		channel->silent_since = USEC_INFINITY;
	}
}

static bool is_probing(const Channel *channel)
{
	return channel->probes && channel->answered;
}

static int check_patience(Channel *channel)
{
	usec_t now = clock_now();

	if (is_probing(channel) && now >= min_u64(channel->probe_at, give_up_at(channel)))
		probe(channel, now);
	if (now < give_up_at(channel))
		return 0;
	if (channel->sent)
		explain_unreachable(channel, "it does not answer");
	/* Never at once, or an owner that carries on would spin under a short connect timeout. */
	channel->silent_since = now + BACKOFF_MAX_USEC;
	return -ENOTCONN;
}

int channel_step(Channel *channel, json_t **ret)
{
	bool continues = false;
	int r = 0;

	if (channel->sent) {
		r = receive_reply(channel, ret, &continues);
	} else if (clock_now() >= channel->retry_at) {
		r = send_message(channel, channel->call);
		channel->sent = r == 0;
	}
	if (r == -ENOTCONN || r == -EAGAIN) {
		schedule_retry(channel);
		r = 0;
	}
	if (r == 0)
		return check_patience(channel);

	if (continues) {
		closep(&channel->probe_fd);
		channel->answered = true;
		channel->silent_since = USEC_INFINITY;
		channel->probe_at = next_probe_at(channel);
		return 1;
	}
	closep(&channel->probe_fd);
	/* After any other failure, there is no telling what is still on the connection. */
	if (r < 0 && r != -ETIMEDOUT && r != -EBUSY && r != -ESTALE)
		channel_disconnect(channel);
	json_decref(TAKE_PTR(channel->call));
	return r;
}

usec_t channel_wake_at(const Channel *channel)
{
	usec_t at = channel->alarm_at;

	if (stream_has_input(&channel->stream))
		return 0;
	if (!channel->call)
		return at;
	at = min_u64(at, give_up_at(channel));
	if (is_probing(channel))
		at = min_u64(at, channel->probe_at);
	return channel->sent ? at : min_u64(at, channel->retry_at);
}

int channel_sleep(Channel *channel, usec_t deadline, memgov_cancel *cancel)
{
	struct pollfd fds[] = {
		{ .fd = channel->stream.fd, .events = POLLIN },
		{ .fd = cancel_get_fd(cancel), .events = POLLIN },
	};
	usec_t now = clock_now(), until = min_u64(deadline, channel_wake_at(channel));
	struct timespec timeout = timespec_from_usec(min_u64(sub_sat(until, now), INT32_MAX));

	if (now >= deadline)
		return cancel_is_triggered(cancel) ? -ECANCELED : -ETIMEDOUT;
	if (ppoll(fds, ELEMENTSOF(fds), until == USEC_INFINITY ? NULL : &timeout, NULL) < 0)
		return errno == EINTR ? 0 : negative_errno();
	return fds[1].revents ? -ECANCELED : 0;
}

int channel_call(Channel *channel, json_t *call, usec_t deadline, memgov_cancel *cancel,
		 json_t **ret)
{
	_cleanup_json_ json_t *reply = NULL;
	int r = channel_begin(channel, call);

	while (r == 0 && (r = channel_step(channel, &reply)) == 0)
		r = channel_sleep(channel, deadline, cancel);
	if (r < 0) {
		channel_end(channel);
		return r;
	}
	if (ret)
		*ret = TAKE_PTR(reply);
	return 0;
}

void channel_update_fd(Channel *channel)
{
	struct epoll_event readable = { .events = EPOLLIN };
	struct itimerspec timer = { 0 };
	usec_t at;

	if (channel->epoll_fd < 0)
		return;
	at = channel_wake_at(channel);
	if (!channel->call) {
		unwatch(channel);
	} else if (channel->sent && channel->watched_fd < 0) {
		if (epoll_ctl(channel->epoll_fd, EPOLL_CTL_ADD, channel->stream.fd, &readable) == 0)
			channel->watched_fd = channel->stream.fd;
		else
			at = min_u64(at, clock_now() + BACKOFF_MAX_USEC);
	}
	/* Setting the timer also clears an expiry. A time of zero would switch it off. */
	if (at < INT64_MAX)
		timer.it_value = timespec_from_usec(max_u64(at, 1));
	timerfd_settime(channel->timer_fd, TFD_TIMER_ABSTIME, &timer, NULL);
}

int channel_get_fd(Channel *channel)
{
	_cleanup_close_ int epoll_fd = -1, timer_fd = -1;
	struct epoll_event readable = { .events = EPOLLIN };

	if (channel->epoll_fd >= 0)
		return channel->epoll_fd;
	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_fd < 0)
		return negative_errno();
	timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (timer_fd < 0 || epoll_ctl(epoll_fd, EPOLL_CTL_ADD, timer_fd, &readable) < 0)
		return negative_errno();
	channel->epoll_fd = TAKE_FD(epoll_fd);
	channel->timer_fd = TAKE_FD(timer_fd);
	channel_update_fd(channel);
	return channel->epoll_fd;
}

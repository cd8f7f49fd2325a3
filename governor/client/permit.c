/*
 * Permits. Acquiring is one round trip on an idle connection, and releasing does not wait.
 *
 * The FIFO is open only while the permit is held. Were it kept with the idle connection, a daemon
 * that died before reading a release would find the permit alive when it came back.
 */
#include "client/permit.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "client/cancel.h"
#include "client/client.h"
#include "wire/protocol.h"

#define KNOWN_FLAGS (MEMGOV_PERMIT_CATCH_UP | MEMGOV_PERMIT_LEARN)
/* Long enough for systemd to restart the daemon. */
#define RELEASE_TIMEOUT_USEC (2 * USEC_PER_SEC)
#define LAST_ANSWER_USEC (500 * USEC_PER_MSEC)

typedef struct Grant {
	int fifo_fd; /* -1 unless held */
	char id[TOKEN_LENGTH + 1];
	pid_t pid;
	uint64_t reserved_bytes, peak_bytes;
	bool borrowed, shared, oom_killed, has_outcome;
	const char *result;

	bool reported; /* and not yet answered, on the connection after this many losses */
	unsigned losses;
	PermitNews news;
} Grant;

struct memgov_permit {
	Channel channel;
	json_t *parameters;
	json_t *request; /* the Acquire call, from queueing until the permit is held */
	json_t *place;   /* in the queue, as the daemon last told it */
	bool keeps_place;
	uint64_t pool_max;
	Grant grant;
};

DEFINE_CLEANUP(memgov_permit *, memgov_permit_free)

static bool is_held(const memgov_permit *permit)
{
	return permit->grant.fifo_fd >= 0;
}

static json_int_t json_bytes(uint64_t bytes)
{
	return (json_int_t)min_u64(bytes, INT64_MAX);
}

int memgov_permit_new(memgov *client, const char *pool, memgov_permit **ret)
{
	_cleanup_(memgov_permit_freep) memgov_permit *permit = calloc(1, sizeof(*permit));
	int r;

	if (!permit)
		return -ENOMEM;
	channel_init(&permit->channel, &client->endpoint);
	permit->channel.probes = true;
	permit->grant.fifo_fd = -1;
	permit->parameters = json_object();
	if (!permit->parameters)
		return -ENOMEM;
	r = parameters_set_label(permit->parameters, "pool", pool);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(permit);
	return 0;
}

void memgov_permit_free(memgov_permit *permit)
{
	if (!permit)
		return;
	memgov_permit_release(permit);
	channel_done(&permit->channel);
	json_decref(permit->parameters);
	json_decref(permit->place);
	free(permit);
}

static int set_parameter(memgov_permit *permit, const char *key, json_t *value)
{
	return json_object_set_new(permit->parameters, key, value) < 0 ? -ENOMEM : 0;
}

int memgov_permit_set_lane(memgov_permit *permit, const char *lane)
{
	return parameters_set_label(permit->parameters, "lane", lane);
}

int memgov_permit_set_name(memgov_permit *permit, const char *name)
{
	return parameters_set_label(permit->parameters, "name", name);
}

int memgov_permit_set_outer(memgov_permit *permit, const char *id)
{
	return parameters_set_label(permit->parameters, "outer", id);
}

int memgov_permit_set_bytes(memgov_permit *permit, uint64_t bytes)
{
	return set_parameter(permit, "bytes", json_integer(json_bytes(bytes)));
}

int memgov_permit_set_flags(memgov_permit *permit, unsigned flags)
{
	int r;

	if (flags & ~(unsigned)KNOWN_FLAGS)
		return -EINVAL;
	r = set_parameter(permit, "catch_up", json_boolean(flags & MEMGOV_PERMIT_CATCH_UP));
	if (r < 0)
		return r;
	return set_parameter(permit, "learn", json_boolean(flags & MEMGOV_PERMIT_LEARN));
}

int permit_set_job(memgov_permit *permit, const PermitJob *job)
{
	int r = parameters_set_label(permit->parameters, "kind", job->kind);

	if (r >= 0)
		r = parameters_set_label(permit->parameters, "digest", job->digest);
	if (r >= 0)
		r = set_parameter(permit, "pausable", json_boolean(job->pausable));
	if (r >= 0)
		r = set_parameter(permit, "repeatable", json_boolean(job->repeatable));
	return r;
}

void permit_unset_bytes(memgov_permit *permit)
{
	json_object_del(permit->parameters, "bytes");
}

void permit_keep_place(memgov_permit *permit)
{
	permit->keeps_place = true;
}

static int begin_request(memgov_permit *permit, bool wait)
{
	_cleanup_json_ json_t *parameters = json_copy(permit->parameters);

	if (!wait && json_object_set_new(parameters, "wait", json_false()) < 0)
		return -ENOMEM;
	if (!permit->keeps_place)
		json_decref(TAKE_PTR(permit->place));
	permit->keeps_place = false;
	if (permit->place && json_object_set(parameters, "place", permit->place) < 0)
		return -ENOMEM;
	permit->request = call_new_flagged("Acquire", "more", TAKE_PTR(parameters));
	return channel_begin(&permit->channel, json_incref(permit->request));
}

static void end_request(memgov_permit *permit)
{
	json_decref(TAKE_PTR(permit->request));
	channel_end(&permit->channel);
}

static bool is_connected(const Channel *channel)
{
	char byte;

	return recv(channel->stream.fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN;
}

/* 1 if the permit is now held, or 0 if the daemon went away before it could know that. */
static int take_grant(memgov_permit *permit, const json_t *reply)
{
	Channel *channel = &permit->channel;
	const char *id = json_string_value(json_object_get(reply, "permit"));
	_cleanup_close_ int fd =
		client_open_public(channel_client(channel),
				   json_string_value(json_object_get(reply, "fifo")), O_WRONLY);

	/* A daemon that exits can close its end of the FIFO before the connection. */
	if (fd == -ENXIO || !is_connected(channel)) {
		channel_retry(channel, json_incref(permit->request));
		return 0;
	}
	if (fd < 0 || !id || strlen(id) != TOKEN_LENGTH) {
		channel_disconnect(channel);
		channel_set_reason(channel, "cannot open the permit's FIFO");
		return fd < 0 && fd != -ENOENT ? fd : -EPROTO;
	}
	permit->grant = (Grant){
		.fifo_fd = TAKE_FD(fd),
		.pid = channel->pid,
		.reserved_bytes = json_integer_value(json_object_get(reply, "reserved_bytes")),
		.borrowed = json_is_true(json_object_get(reply, "borrowed")),
	};
	permit->pool_max = (uint64_t)json_integer_value(json_object_get(reply, "pool_max"));
	memcpy(permit->grant.id, id, sizeof(permit->grant.id));
	json_decref(TAKE_PTR(permit->request));
	channel_set_reason(channel, NULL);
	return 1;
}

/* Puts it in the call too, which the channel repeats if the daemon restarts. */
static void note_place(memgov_permit *permit, json_t *place)
{
	if (!json_is_integer(place))
		return;
	json_decref(permit->place);
	permit->place = json_incref(place);
	json_object_set(json_object_get(permit->request, "parameters"), "place", place);
}

static int permit_step(memgov_permit *permit)
{
	Channel *channel = &permit->channel;

	for (;;) {
		_cleanup_json_ json_t *reply = NULL;
		int r = channel_step(channel, &reply);

		if (r <= 0)
			return r;
		note_place(permit, json_object_get(reply, "place"));
		if (!channel->call)
			return take_grant(permit, reply);
		channel_set_reason(channel, json_string_value(json_object_get(reply, "waiting")));
	}
}

static int permit_wait(memgov_permit *permit, usec_t deadline, memgov_cancel *cancel)
{
	int r = cancel_is_triggered(cancel) ? -ECANCELED : 0;

	while (r == 0 && (r = permit_step(permit)) == 0)
		r = channel_sleep(&permit->channel, deadline, cancel);
	return r;
}

/* Asks without queueing. A daemon that is away is not waited for. */
static int permit_try(memgov_permit *permit, memgov_cancel *cancel)
{
	Channel *channel = &permit->channel;
	usec_t deadline = deadline_after(ANSWER_TIMEOUT_MIN_USEC);
	int r = cancel_is_triggered(cancel) ? -ECANCELED : 0;

	while (r == 0 && (r = permit_step(permit)) == 0) {
		r = channel->sent ? channel_sleep(channel, deadline, cancel) : -ENOTCONN;
		if (r == -ETIMEDOUT) {
			channel_set_reason(channel, "memgovd does not answer");
			return -ENOTCONN;
		}
	}
	return r;
}

int memgov_permit_acquire(memgov_permit *permit, uint64_t timeout_usec, memgov_cancel *cancel)
{
	bool try = timeout_usec == 0 && !permit->request;
	int r = 0;

	if (is_held(permit))
		return -EALREADY;
	if (!permit->request)
		r = begin_request(permit, !try);
	if (r == 0)
		r = try ? permit_try(permit, cancel)
			: permit_wait(permit, deadline_after(timeout_usec), cancel);
	if (r < 0)
		end_request(permit);
	channel_update_fd(&permit->channel);
	return r < 0 ? r : 0;
}

int memgov_permit_poll(memgov_permit *permit, uint64_t timeout_usec, memgov_cancel *cancel)
{
	int r = 0;

	if (is_held(permit))
		return 1;
	if (!permit->request)
		r = begin_request(permit, true);
	if (r == 0)
		r = permit_wait(permit, deadline_after(timeout_usec), cancel);
	if (r == -ETIMEDOUT && permit->channel.call)
		r = 0;
	if (r < 0)
		end_request(permit);
	channel_update_fd(&permit->channel);
	return r;
}

int permit_ask(memgov_permit *permit, usec_t timeout_usec)
{
	Channel *channel = &permit->channel;
	usec_t deadline = deadline_after(timeout_usec);
	int r;

	while ((r = memgov_permit_poll(permit, 0, NULL)) == 0 && channel->sent &&
	       !channel->answered)
		if (channel_sleep(channel, deadline, NULL) < 0)
			break;
	return r;
}

bool permit_is_asked(const memgov_permit *permit)
{
	return permit->request != NULL;
}

bool permit_is_queued(const memgov_permit *permit)
{
	return permit->request && permit->channel.answered;
}

struct pollfd permit_get_pollfd(const memgov_permit *permit, usec_t *deadline)
{
	if (!permit->request)
		return (struct pollfd){ .fd = -1 };
	*deadline = min_u64(*deadline, channel_wake_at(&permit->channel));
	return (struct pollfd){ .fd = permit->channel.stream.fd, .events = POLLIN };
}

uint64_t permit_get_pool_max(const memgov_permit *permit)
{
	return permit->pool_max;
}

static json_t *release_parameters(const memgov_permit *permit)
{
	const Grant *grant = &permit->grant;
	json_t *lane = json_object_get(permit->parameters, "lane");

	if (!grant->has_outcome)
		return json_pack("{s:s,s:O*,s:s*}", "permit", grant->id, "lane", lane, "result",
				 grant->result);
	return json_pack("{s:s,s:O*,s:s*,s:I,s:b}", "permit", grant->id, "lane", lane, "result",
			 grant->result, "peak_bytes", json_bytes(grant->peak_bytes), "oom_killed",
			 grant->oom_killed);
}

static void send_release(memgov_permit *permit)
{
	Channel *channel = &permit->channel;
	_cleanup_json_ json_t *call = NULL;

	/* The daemon stops reading a connection once it finds that a reply cannot be delivered. */
	permit_get_news(permit, LAST_ANSWER_USEC);
	call = call_new_flagged("Release", "oneway", release_parameters(permit));
	if (call && channel->stream.fd >= 0 && stream_send(&channel->stream, call) >= 0) {
		/* Its FIFO is in other hands, where it must not keep a later permit alive. */
		if (permit->grant.shared || permit->grant.reported)
			channel_disconnect(channel);
		return;
	}
	/*
	 * The daemon has restarted or is away. Closing the FIFO tells it all, unless others have
	 * that open or there is something to learn. A new connection counts only while we live.
	 */
	channel_disconnect(channel);
	if (permit->grant.shared || permit->grant.has_outcome || permit->grant.result)
		channel_call(channel, call_new("Release", release_parameters(permit)),
			     deadline_after(RELEASE_TIMEOUT_USEC), NULL, NULL);
}

int permit_get_hold_fd(const memgov_permit *permit)
{
	return permit->grant.fifo_fd;
}

void permit_set_shared(memgov_permit *permit)
{
	permit->grant.shared = true;
}

void permit_inherit(memgov_permit *permit)
{
	permit->grant.pid = permit->channel.pid = getpid();
}

void memgov_permit_release(memgov_permit *permit)
{
	/* A forked child only drops its copies: the permit or the request is still its parent's. */
	if (is_held(permit) ? permit->grant.pid != getpid()
			    : permit->channel.pid != 0 && permit->channel.pid != getpid())
		channel_done(&permit->channel);
	else if (is_held(permit))
		send_release(permit);
	closep(&permit->grant.fifo_fd);
	end_request(permit);
	channel_update_fd(&permit->channel);
}

int memgov_permit_get_fd(memgov_permit *permit)
{
	return channel_get_fd(&permit->channel);
}

const char *memgov_permit_get_reason(const memgov_permit *permit)
{
	return permit->channel.reason;
}

const char *memgov_permit_get_id(const memgov_permit *permit)
{
	return is_held(permit) ? permit->grant.id : NULL;
}

uint64_t memgov_permit_get_reserved_bytes(const memgov_permit *permit)
{
	return is_held(permit) ? permit->grant.reserved_bytes : 0;
}

int memgov_permit_is_borrowed(const memgov_permit *permit)
{
	return is_held(permit) && permit->grant.borrowed;
}

int memgov_permit_report_use(memgov_permit *permit, uint64_t used_bytes)
{
	_cleanup_json_ json_t *call = NULL;

	if (!is_held(permit))
		return -ENOLCK;
	call = call_new_flagged("ReportUse", "oneway",
				json_pack("{s:s,s:I}", "permit", permit->grant.id, "bytes",
					  json_bytes(used_bytes)));
	return channel_post(&permit->channel, call);
}

void permit_report(memgov_permit *permit, uint64_t used_bytes, pid_t pid)
{
	Grant *grant = &permit->grant;
	_cleanup_json_ json_t *call = NULL;

	permit_get_news(permit, 0);
	if (!is_held(permit) || grant->reported)
		return;
	call = call_new("ReportUse", json_pack("{s:s,s:I,s:o*}", "permit", grant->id, "bytes",
					       json_bytes(used_bytes), "pid",
					       pid > 0 ? json_integer(pid) : NULL));
	grant->reported = channel_post(&permit->channel, call) >= 0;
	grant->losses = permit->channel.losses;
	grant->news.followed &= grant->reported;
}

static void take_news(memgov_permit *permit, const json_t *reply)
{
	static const char *const states[] = {
		[PERMIT_RUNNING] = "running", [PERMIT_PAUSED] = "paused",
		[PERMIT_PARKED] = "parked",   [PERMIT_REQUEUED] = "requeued",
		[PERMIT_KILLED] = "killed",
	};
	const char *state = json_string_value(json_object_get(reply, "state"));
	PermitNews *news = &permit->grant.news;

	*news = (PermitNews){
		.wanted = json_is_true(json_object_get(reply, "wanted")),
		.uncontended = json_is_true(json_object_get(reply, "uncontended")),
		.followed = json_is_true(json_object_get(reply, "followed")),
		.peak_bytes = json_integer_value(json_object_get(reply, "peak_bytes")),
	};
	for (size_t i = 0; state && i < ELEMENTSOF(states); i++)
		if (streq(states[i], state))
			news->state = (PermitState)i;
	channel_set_reason(&permit->channel, json_string_value(json_object_get(reply, "reason")));
}

PermitNews permit_get_news(memgov_permit *permit, usec_t timeout_usec)
{
	Channel *channel = &permit->channel;
	Grant *grant = &permit->grant;
	_cleanup_json_ json_t *reply = NULL;
	usec_t deadline;
	int r;

	if (!is_held(permit))
		return (PermitNews){ 0 };
	grant->reported &= grant->losses == channel->losses;
	if (!grant->reported)
		return grant->news;
	deadline = deadline_after(timeout_usec);
	while ((r = channel_receive(channel, &reply)) == 0)
		if (channel_sleep(channel, deadline, NULL) < 0)
			return grant->news;
	grant->reported = false;
	if (r > 0)
		take_news(permit, reply);
	else if (r != -ENOLCK)
		channel_disconnect(channel);
	return grant->news;
}

PermitNews permit_exchange_news(memgov_permit *permit, uint64_t used_bytes, usec_t timeout_usec)
{
	permit_get_news(permit, timeout_usec);
	permit->grant.news.uncontended = false;
	permit_report(permit, used_bytes, 0);
	return permit_get_news(permit, timeout_usec);
}

PermitState permit_get_stop(const memgov_permit *permit)
{
	struct stat fifo;

	if (!is_held(permit) || fstat(permit->grant.fifo_fd, &fifo) < 0)
		return PERMIT_RUNNING;
	switch (fifo.st_mode & ACCESSPERMS) {
	case FIFO_MODE_REQUEUED:
		return PERMIT_REQUEUED;
	case FIFO_MODE_KILLED:
		return PERMIT_KILLED;
	default:
		return PERMIT_RUNNING;
	}
}

void permit_set_result(memgov_permit *permit, const char *result, uint64_t peak_bytes)
{
	permit->grant.result = result;
	if (peak_bytes > 0)
		memgov_permit_set_outcome(permit, peak_bytes, streq(result, "oom-killed"));
}

int memgov_permit_set_outcome(memgov_permit *permit, uint64_t peak_bytes, int oom_killed)
{
	if (!is_held(permit))
		return -ENOLCK;
	permit->grant.has_outcome = true;
	permit->grant.peak_bytes = peak_bytes;
	permit->grant.oom_killed = oom_killed;
	return 0;
}

int memgov_permit_dup_hold_fd(memgov_permit *permit)
{
	int fd;

	if (!is_held(permit))
		return -ENOLCK;
	/* Above the descriptors that shell scripts name, and so overwrite. */
	fd = fcntl(permit->grant.fifo_fd, F_DUPFD_CLOEXEC, 10);
	if (fd < 0)
		return negative_errno();
	permit->grant.shared = true;
	return fd;
}

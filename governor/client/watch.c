/* The gate and trim requests as events, from a Watch call that is kept open. */
#include "base/clock.h"
#include "client/cancel.h"
#include "client/slot.h"

#define HEARTBEAT_CHECK_USEC USEC_PER_SEC

struct memgov_watch {
	Channel channel;
	json_t *call;
	bool known, closed;
	bool told_closed; /* the daemon's last word, which lapses with its heartbeat */
	usec_t alive_at;
	char reason[sizeof(((Channel *)NULL)->reason)];
};

int memgov_watch_new(memgov *client, memgov_watch **ret)
{
	_cleanup_free_ memgov_watch *watch = calloc(1, sizeof(*watch));
	int r;

	if (!watch)
		return -ENOMEM;
	channel_init(&watch->channel, &client->endpoint);
	watch->call = call_new_flagged("Watch", "more", json_object());
	r = channel_begin(&watch->channel, json_incref(watch->call));
	if (r < 0)
		return r;
	*ret = TAKE_PTR(watch);
	return 0;
}

void memgov_watch_free(memgov_watch *watch)
{
	if (!watch)
		return;
	channel_done(&watch->channel);
	json_decref(watch->call);
	free(watch);
}

int memgov_watch_get_fd(memgov_watch *watch)
{
	return channel_get_fd(&watch->channel);
}

int memgov_watch_is_closed(const memgov_watch *watch)
{
	return watch->closed;
}

const char *memgov_watch_get_reason(const memgov_watch *watch)
{
	return watch->closed ? watch->reason : watch->channel.reason;
}

static int set_gate(memgov_watch *watch, bool closed)
{
	bool changed = !watch->known || watch->closed != closed;

	watch->known = true;
	watch->closed = closed;
	watch->channel.alarm_at =
		watch->told_closed ? clock_now() + HEARTBEAT_CHECK_USEC : USEC_INFINITY;
	return changed ? MEMGOV_EVENT_GATE : 0;
}

static int take_reply(memgov_watch *watch, const json_t *reply)
{
	const char *gate = json_string_value(json_object_get(reply, "gate"));

	channel_set_reason(&watch->channel, json_string_value(json_object_get(reply, "reason")));
	memcpy(watch->reason, watch->channel.reason, sizeof(watch->reason));
	channel_set_reason(&watch->channel, NULL);
	watch->told_closed = gate && streq(gate, "closed");
	watch->alive_at = clock_now();
	return set_gate(watch, watch->told_closed) |
	       (json_is_true(json_object_get(reply, "trim")) ? MEMGOV_EVENT_TRIM : 0);
}

/* A daemon that hangs keeps its connections open. Only the slot's heartbeat tells. */
static int check_heartbeat(memgov_watch *watch)
{
	memgov *client = channel_client(&watch->channel);
	GateReading reading = slot_read(client, 0);

	if (reading != GATE_READS_UNKNOWN) {
		watch->alive_at = 0;
		return set_gate(watch, reading == GATE_READS_CLOSED);
	}
	return set_gate(watch, watch->alive_at && clock_now() < watch->alive_at + SLOT_STALE_USEC);
}

static int watch_step(memgov_watch *watch)
{
	Channel *channel = &watch->channel;
	int events = 0, r;

	do {
		_cleanup_json_ json_t *reply = NULL;

		r = channel_step(channel, &reply);
		if (r > 0)
			events |= take_reply(watch, reply);
		if (!channel->call)
			channel_retry(channel, json_incref(watch->call));
	} while (r > 0);

	if (r == -ENOTCONN)
		events |= MEMGOV_EVENT_UNREACHABLE | (watch->known ? 0 : set_gate(watch, false));
	if (clock_now() >= channel->alarm_at)
		events |= check_heartbeat(watch);
	return events != 0 ? events : r;
}

int memgov_watch_poll(memgov_watch *watch, uint64_t timeout_usec, memgov_cancel *cancel)
{
	usec_t deadline = deadline_after(timeout_usec);
	int r = cancel_is_triggered(cancel) ? -ECANCELED : 0;

	while (r == 0 && (r = watch_step(watch)) == 0)
		r = channel_sleep(&watch->channel, deadline, cancel);
	channel_update_fd(&watch->channel);
	return r == -ETIMEDOUT ? 0 : r;
}

/* The slow path of a gate check: heartbeats, and finding the slot. */
#include "client/slot.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"

/* Without a daemon, checks try to connect this often and are otherwise free of system calls. */
#define ASK_INTERVAL_USEC USEC_PER_SEC
#define SLOT_TRUSTED_SECONDS 2

static GateReading read_mapped(memgov *client)
{
	Slot *slot = client_slot(client);
	uint32_t gate = atomic_load_explicit(&slot->gate, memory_order_acquire);
	usec_t heartbeat, now;

	if (gate != SLOT_CLOSED)
		return gate == SLOT_OPEN ? GATE_READS_OPEN : GATE_READS_UNKNOWN;
	heartbeat = atomic_load_explicit(&slot->heartbeat_usec, memory_order_relaxed);
	now = clock_now();
	/* In a time namespace the heartbeat can lie in the future, and must still expire. */
	if (max_u64(now, heartbeat) - min_u64(now, heartbeat) > SLOT_STALE_USEC)
		return GATE_READS_UNKNOWN;
	return GATE_READS_CLOSED;
}

/* A call that a busy daemon has not answered stays open, so that no check waits for it twice. */
static void ask_for_slot(memgov *client, usec_t timeout_usec)
{
	Channel *channel = &client->slot_channel;
	_cleanup_json_ json_t *reply = NULL;
	_cleanup_close_ int fd = -1;
	const char *name;
	usec_t deadline;
	int r = 0;

	if (channel->pid != getpid())
		channel_end(channel);
	if (!channel->call) {
		r = channel_begin(channel, call_new("GetSlot", json_object()));
		client->slot_asked_at = clock_now();
	}
	deadline = client->slot_asked_at + timeout_usec;
	while (r == 0 && (r = channel_step(channel, &reply)) == 0 && channel->sent)
		r = channel_sleep(channel, deadline, NULL);
	if (channel->call && channel->sent)
		return;
	channel_end(channel);
	if (r <= 0)
		return;
	name = json_string_value(json_object_get(reply, "slot"));
	fd = client_open_public(client, name, O_RDONLY);
	if (fd >= 0 && client_map_slot(client, fd) >= 0)
		snprintf(client->slot_name, sizeof(client->slot_name), "%s", name);
}

/*
 * An open slot has no heartbeat, so one whose file is lost would read open for good. Its file is
 * therefore looked for now and then. time() is the cheapest clock, and a jump costs only a look.
 */
static bool slot_is_trusted(const memgov *client)
{
	time_t seen_at = atomic_load_explicit(&client->slot_seen_at, memory_order_relaxed);

	return (uint64_t)(time(NULL) - seen_at) <= SLOT_TRUSTED_SECONDS;
}

static void look_for_file(memgov *client)
{
	_cleanup_close_ int fd = -1;

	if (pthread_mutex_trylock(&client->slot_lock) != 0)
		return;
	client->slot_seen_at = time(NULL);
	if (client->slot_name[0])
		fd = client_open_public(client, client->slot_name, O_PATH);
	if (fd == -ENOENT) {
		client_unmap_slot(client);
		client->slot_name[0] = '\0';
	}
	pthread_mutex_unlock(&client->slot_lock);
}

GateReading slot_read(memgov *client, usec_t timeout_usec)
{
	GateReading reading;

	if (!slot_is_trusted(client))
		look_for_file(client);
	reading = read_mapped(client);
	if (reading != GATE_READS_UNKNOWN || clock_now() < client->slot_retry_at)
		return reading;

	if (timeout_usec > 0)
		pthread_mutex_lock(&client->slot_lock);
	else if (pthread_mutex_trylock(&client->slot_lock) != 0)
		return reading;
	if (read_mapped(client) == GATE_READS_UNKNOWN && clock_now() >= client->slot_retry_at) {
		ask_for_slot(client, timeout_usec);
		/* A caller that did not wait must not keep one that would from the answer. */
		if (read_mapped(client) == GATE_READS_UNKNOWN &&
		    (timeout_usec > 0 || !client->slot_channel.call))
			client->slot_retry_at = clock_now() + ASK_INTERVAL_USEC;
	}
	pthread_mutex_unlock(&client->slot_lock);
	return read_mapped(client);
}

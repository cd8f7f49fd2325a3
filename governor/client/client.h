/* The handle that threads share: where the daemon is, idle connections, and the mapped slot. */
#pragma once

#include <pthread.h>

#include "client/channel.h"
#include "wire/slot-layout.h"

/*
 * It lies at the very end of a page, and the slot is mapped on the next. So the gate is one load
 * from the handle, and a new slot can replace the old under threads that are reading it.
 */
struct memgov {
	Endpoint endpoint;

	pthread_mutex_t slot_lock;
	Channel slot_channel;
	usec_t slot_asked_at;
	_Atomic usec_t slot_retry_at;
	char slot_name[64];          /* as the daemon gave it */
	_Atomic time_t slot_seen_at; /* when its file was last looked for */
};

static inline memgov *channel_client(const Channel *channel)
{
	return CONTAINER_OF(channel->endpoint, memgov, endpoint);
}

static inline Slot *client_slot(memgov *client)
{
	return (Slot *)(client + 1);
}

/* Maps the slot in this file in place of the current one. */
int client_map_slot(memgov *client, int fd);

/* Puts a retired slot in its place, which has the next check ask for a real one. */
void client_unmap_slot(memgov *client);

/* Opens a file that the daemon named relative to its socket. */
int client_open_public(const memgov *client, const char *name, int flags);

/* Sets or, given NULL, removes a parameter that holds a name, made printable. */
int parameters_set_label(json_t *parameters, const char *key, const char *label);

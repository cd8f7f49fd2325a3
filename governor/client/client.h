/* The handle that threads share: where the daemon is, idle connections, and the mapped slot. */
#pragma once

#include <pthread.h>

#include "client/channel.h"
#include "wire/slot.h"

#define IDLE_CONNECTIONS_MAX 16

/*
 * It lies at the very end of a page, and the slot is mapped on the next. So the gate is one load
 * from the handle, and a new slot can replace the old under threads that are reading it.
 */
struct memgov {
	char runtime_dir[108];
	_Atomic usec_t connect_timeout_usec;

	pthread_mutex_t idle_lock;
	pid_t idle_pid; /* a forked child must not talk on its parent's connections */
	int idle_fds[IDLE_CONNECTIONS_MAX];
	size_t idle_count;

	pthread_mutex_t slot_lock;
	Channel slot_channel;
	usec_t slot_asked_at;
	_Atomic usec_t slot_retry_at;
};

static inline Slot *client_slot(memgov *client)
{
	return (Slot *)(client + 1);
}

/* Maps the slot in this file in place of the current one. */
int client_map_slot(memgov *client, int fd);

/* An idle connection, which the daemon may since have closed, or -1. */
int client_take_idle(memgov *client);
/* Takes over fd, a connection with no call outstanding. */
void client_put_idle(memgov *client, int fd);

/* Opens a file that the daemon named relative to its socket. */
int client_open_public(const memgov *client, const char *name, int flags);

/* Sets or, given NULL, removes a parameter that holds a name, made printable. */
int parameters_set_label(json_t *parameters, const char *key, const char *label);

/* Reading the mapped slot, and asking for another when it is no longer written. */
#pragma once

#include <time.h>

#include "client/client.h"

typedef enum GateReading {
	GATE_READS_OPEN,
	GATE_READS_CLOSED,
	GATE_READS_UNKNOWN, /* there is no slot, or its heartbeat has stopped */
} GateReading;

#define SLOT_TRUSTED_SECONDS 2

/*
 * An open slot has no heartbeat, so one whose file is lost would read open for good. Its file is
 * therefore looked for now and then. time() is the cheapest clock, and a jump costs only a look.
 */
static inline bool slot_is_trusted(const memgov *client)
{
	time_t seen_at = atomic_load_explicit(&client->slot_seen_at, memory_order_relaxed);

	return (uint64_t)(time(NULL) - seen_at) <= SLOT_TRUSTED_SECONDS;
}

/* If it has to ask the daemon for a slot, waits up to timeout_usec for the answer. */
GateReading slot_read(memgov *client, usec_t timeout_usec);

/* Reading the mapped slot, and asking for another when it is no longer written. */
#pragma once

#include "client/client.h"

typedef enum GateReading {
	GATE_READS_OPEN,
	GATE_READS_CLOSED,
	GATE_READS_UNKNOWN, /* there is no slot, or its heartbeat has stopped */
} GateReading;

/* If it has to ask the daemon for a slot, waits up to timeout_usec for the answer. */
GateReading slot_read(memgov *client, usec_t timeout_usec);

/* How systemd says that its services and scopes have ended. */
#pragma once

#include "daemon/manager.h"

/* time is when the unit's state changed, on the monotonic clock. */
typedef void (*ResultHandler)(const char *unit, Result result, usec_t time, void *userdata);

typedef struct SystemdResults {
	Manager *manager;
	ResultHandler handler;
	void *userdata;

	sd_bus_slot *match;
	usec_t attempted_at;
	/* A change comes as two signals: the service's with the result, then the unit's. */
	char *path;
	Result result;
} SystemdResults;

/* Subscribes, and again after the bus was lost. Call it now and then. */
void systemd_results_listen(SystemdResults *results);
bool systemd_results_are_heard(const SystemdResults *results);
void systemd_results_clear(SystemdResults *results);

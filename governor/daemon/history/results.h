/* How systemd says that its services and scopes have ended. */
#pragma once

#include "daemon/manager.h"

/* time is when the unit's state changed, on the monotonic clock. */
typedef void (*ResultHandler)(const char *unit, Result result, usec_t time, void *userdata);

typedef struct Results {
	Manager *manager;
	ResultHandler handler;
	void *userdata;

	sd_bus_slot *match;
	usec_t attempted_at;
	/* A change comes as two signals: the service's with the result, then the unit's. */
	char *path;
	Result result;
} Results;

/* Subscribes, and again after the bus was lost. Call it now and then. */
void results_listen(Results *results);
bool results_are_heard(const Results *results);
void results_clear(Results *results);

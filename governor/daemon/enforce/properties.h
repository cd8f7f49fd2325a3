/* Asking PID 1 about a unit. Every call is asynchronous. */
#pragma once

#include "daemon/manager.h"

/* A timeout that is off is 0. The strings belong to the reply, and are empty if it lacks them. */
typedef struct UnitProperties {
	const char *active_state, *type, *restart;
	usec_t changed_at, started_at, active_at;
	usec_t start_timeout, job_timeout, job_running_timeout, runtime_max, watchdog;
	int refuses_start, refuses_stop;
} UnitProperties;

/* With no property, it asks for all of them, which costs systemd more. */
int unit_ask(Manager *m, sd_bus_slot **slot, const char *unit, const char *property,
	     sd_bus_message_handler_t handler, void *userdata);
/* Reads the reply to a call for all of them. */
int unit_read_properties(sd_bus_message *reply, UnitProperties *ret);

/* Whether systemd has a clock running against a unit, so that holding it still could end it. */
#pragma once

#include "daemon/tree.h"

/* All zeros: none is under way. */
typedef struct TimeoutQuery {
	sd_bus_slot *call;
	void (*found)(void *userdata, const char *why);
	void *userdata;
} TimeoutQuery;

/*
 * Returns why the unit must not be held, if that is plain at once. Otherwise returns NULL, and
 * calls found later if there is a timeout or systemd does not answer.
 */
const char *timeout_query_begin(TimeoutQuery *query, const Cgroup *cgroup,
				void (*found)(void *userdata, const char *why), void *userdata);
void timeout_query_cancel(TimeoutQuery *query);

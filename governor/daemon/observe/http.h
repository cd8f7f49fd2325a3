/* The HTTP endpoint that Prometheus scrapes. It runs on the event loop, and serves only /metrics.
 */
#pragma once

#include "daemon/observe/scrape.h"

typedef struct HttpEndpoint HttpEndpoint;

/* address is a value of MetricsListen=. */
int endpoint_new(Manager *m, const Counters *counters, const char *address, HttpEndpoint **ret);
void endpoint_free(HttpEndpoint *endpoint);

/* Closes connections that have been open for too long, however busy they seem. */
void endpoint_tick(HttpEndpoint *endpoint);
/* True while it is serving, which can lead to a settle: it must not be freed from there. */
bool endpoint_is_busy(const HttpEndpoint *endpoint);

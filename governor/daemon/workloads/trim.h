/* Requests to free memory that no gate has made. */
#pragma once

#include "daemon/sense/tree.h"

/* Asks the workloads in and below the cgroup, as often as TrimInterval= allows. */
void trim_request(const Cgroup *cgroup, usec_t now);

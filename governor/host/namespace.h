/* Cgroup namespaces. */
#pragma once

#include <stdbool.h>

/*
 * Whether /sys/fs/cgroup starts somewhere other than our cgroup namespace does, as when the host's
 * is mounted into a container. The paths in /proc/PID/cgroup then name nothing in it.
 */
bool namespace_differs_from_mount(void);

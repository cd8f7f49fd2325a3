/* The only writes that memgov makes to cgroups. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>

typedef enum Knob {
	KNOB_FREEZE, /* cgroup.freeze: 0 or 1 */
	KNOB_HIGH,   /* memory.high: bytes, or BYTES_UNLIMITED */
} Knob;

int knob_read(int dir_fd, Knob knob, uint64_t *ret);
int knob_write(int dir_fd, Knob knob, uint64_t value);

int cgroup_read_current(int dir_fd, uint64_t *ret_bytes);
int cgroup_take_process(int dir_fd, pid_t pid);

/*
 * Blocks until memory.current is at most target_bytes. -ENODATA if nothing more can be reclaimed.
 * To interrupt it, set *stop and send the thread a signal that has a handler.
 */
int cgroup_reclaim(int dir_fd, uint64_t target_bytes, const atomic_bool *stop,
		   _Atomic uint64_t *current_bytes);

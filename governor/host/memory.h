/* Readings of the memory controller and of the host. Nothing here allocates. */
#pragma once

#include "core/model.h"

/* What someone has written to a cgroup. It changes only by a write, which inotify reports. */
typedef struct MemorySettings {
	bool present; /* the controller is enabled here */
	uint64_t max_bytes, high_bytes;
	uint64_t swap_max_bytes; /* 0 also if memory.zswap.writeback keeps pages off the disk */
	uint64_t protected_bytes;
} MemorySettings;

#define MEMORY_SETTINGS_NONE                                                                       \
	((MemorySettings){ .max_bytes = BYTES_UNLIMITED,                                           \
			   .high_bytes = BYTES_UNLIMITED,                                          \
			   .swap_max_bytes = BYTES_UNLIMITED })

static inline uint64_t memory_limit(const MemorySettings *settings)
{
	return min_u64(settings->max_bytes, settings->high_bytes);
}

int memory_read_settings(int dir_fd, MemorySettings *ret);
/* Whether memory_read_settings() reads the file of this name. */
bool memory_is_setting(const char *file);
int memory_read_oom_kills(int dir_fd, uint64_t *ret);
/* How often the cgroup has run into its own memory.high or memory.max. */
int memory_read_hits(int dir_fd, uint64_t *ret);
/* Leaves *bytes alone if the kernel does not count swap. */
int memory_read_swap_used(int dir_fd, uint64_t *bytes);
/* What memory.swap.max still allows. */
int memory_read_swap_room(int dir_fd, const MemorySettings *settings, uint64_t *ret_bytes);

/* The files behind a sample. They are opened on first use, and kept until closed. */
typedef struct Probe {
	int current_fd, stat_fd, pressure_fd;
	uint64_t any_swap_free_bytes; /* of the host, by the latest reading: zram too */
	uint64_t refaulted_bytes; /* by the latest reading: all cache ever evicted and read again */
} Probe;

#define PROBE_CLOSED ((Probe){ .current_fd = -1, .stat_fd = -1, .pressure_fd = -1 })

void probe_close(Probe *probe);

/*
 * These fill in usage, current, stall and, as swappable, all memory that swap could take if it had
 * room. The host also has its limit filled in.
 */
int probe_read_cgroup(Probe *probe, int dir_fd, Sample *ret);
int probe_read_host(Probe *probe, Sample *ret, uint64_t *ret_swap_free_bytes);

/* Running totals. */
typedef struct HostEvents {
	uint64_t oom_kills;
	uint64_t hits; /* times that the host as a whole, and no cgroup's limit, forced reclaim */
	uint64_t refaulted_bytes;
} HostEvents;

int host_read_events(HostEvents *ret);
int host_read_oom_kills(uint64_t *ret);

/* The parsers behind them. */
int memory_parse_stat(const char *text, uint64_t current_bytes, Sample *sample);
int memory_parse_meminfo(const char *text, Sample *sample);
int memory_parse_vmstat(const char *text, HostEvents *ret);
/* What the cache of ZFS can give back. MemAvailable leaves it out. */
uint64_t memory_parse_arcstats(const char *text);
int memory_parse_pressure(const char *text, usec_t *ret_stall);
/* Free bytes on swap devices other than zram, which only moves memory about. */
uint64_t memory_parse_swaps(const char *text);

/* Policy as the core sees it: every layer merged, every default filled in, every value valid. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/units.h"

#define COUNT_UNLIMITED UINT32_MAX

/* The longest name of a pool or a group section, in bytes. */
#define RULES_NAME_MAX 63

/* A level of usage: a share of the limit, or the room left below it ("2G free"). */
typedef struct Threshold {
	enum {
		THRESHOLD_SHARE,
		THRESHOLD_FREE,
	} kind;
	uint64_t value; /* parts per million, or bytes */
} Threshold;

/* Which limits the guard watches. */
typedef enum Guard {
	GUARD_AUTO, /* the host, and each limit under which memgov has a job */
	GUARD_YES,
	GUARD_NO,
} Guard;

/* What [Governor] sets and a group may override. */
typedef struct GateRules {
	Threshold throttle_at, resume_at;
	uint32_t stall_throttle_ppm, stall_resume_ppm; /* both 0: stall is not judged */
	usec_t check_interval;
	usec_t trim_interval; /* USEC_INFINITY: never ask */
	usec_t stuck_after;
	Guard guard;
	bool count_swap;
	bool count_active_cache; /* for whoever takes the samples */
	bool observe;
} GateRules;

typedef enum Mode {
	MODE_ALL,
	MODE_STATEFUL,
	MODE_OFF,
} Mode;

typedef enum Throttle {
	THROTTLE_BY_MODE,
	THROTTLE_YES,
	THROTTLE_NO,
} Throttle;

typedef enum Enforce {
	ENFORCE_RECLAIM = 1 << 0,
	ENFORCE_CLAMP = 1 << 1,
	ENFORCE_PAUSE = 1 << 2,
	ENFORCE_KILL = 1 << 3,
	ENFORCE_PARK = 1 << 4,
	ENFORCE_REQUEUE = 1 << 5,
} Enforce;

typedef struct GroupRules {
	const char *name; /* of the last section that matched */
	bool builtin;     /* no operator's section matched */
	GateRules gate;
	bool stateful;
	Throttle throttle;
	uint32_t weight;
	uint32_t max_permits;        /* or COUNT_UNLIMITED */
	uint64_t max_reserved_bytes; /* or BYTES_UNLIMITED */
	bool usage_reported;
	unsigned enforce; /* a mask of Enforce */
	usec_t max_pause;
	bool admit;
	uint64_t size_bytes;   /* what one admitted job needs; 0: learn it */
	int trim_signal;       /* 0: none */
	const char *trim_unit; /* NULL: none */
	/* RestartAt=, as a size or as a share of the service's own limit. Both 0: off. */
	uint64_t restart_at_bytes;
	uint32_t restart_at_ppm;
} GroupRules;

typedef struct PoolRules {
	const char *name;
	uint32_t max, per_lane; /* or COUNT_UNLIMITED */
	uint64_t reserve_bytes;
	bool builtin_max; /* no operator has set Max= */
} PoolRules;

/* Strings and arrays belong to whoever made the Rules, and live as long as they do. */
typedef struct Rules {
	Mode mode;
	GateRules gate;
	uint32_t max_in_flight, max_per_round;
	const char *metrics_listen; /* NULL: no HTTP endpoint */

	const PoolRules *pools;
	size_t n_pools;

	/*
	 * Whether any section matches this cgroup, and if so what they say together. The path is
	 * absolute, and "/" always matches. Does no I/O and does not allocate.
	 */
	bool (*match)(const struct Rules *rules, const char *path, GroupRules *ret);
} Rules;

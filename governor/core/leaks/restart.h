/* RestartAt=: when a service that holds too much is asked to free memory, and when it is restarted.
 */
#pragma once

#include "core/rules.h"

#define RESTART_DELAY_MAX_USEC (USEC_PER_SEC * 86400)

/* Of one service, through all its restarts. All zeros to begin with. */
typedef struct Restarts {
	usec_t above_since;  /* or 0 */
	uint64_t peak_bytes; /* since then */
	usec_t restarted_at; /* or 0 */
	usec_t delay;        /* the least time from then to the next */
	bool delayed;        /* it is due, and waits only for that */
} Restarts;

/* One reading, which is to be taken about once a second. */
typedef struct ServiceUse {
	uint64_t bytes;       /* without page cache */
	uint64_t limit_bytes; /* its own, or BYTES_UNLIMITED */
	uint64_t full_bytes;  /* where ThrottleAt= is in that */
} ServiceUse;

typedef enum Remedy {
	REMEDY_NONE,
	REMEDY_TRIM,
	REMEDY_RESTART,
} Remedy;

/* BYTES_UNLIMITED if it is off, or is a share of no limit. */
uint64_t restart_at_bytes(const GroupRules *rules, uint64_t limit_bytes);
Remedy restarts_judge(Restarts *restarts, const GroupRules *rules, const ServiceUse *use,
		      usec_t now);
/* The service is being restarted. */
void restarts_count(Restarts *restarts, const GroupRules *rules, usec_t now);

/* Asking systemd for a transient scope around this process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct TransientScope {
	bool user; /* of the user's manager, and not the system's */
	const char *name, *slice;
	const char *part_of; /* a unit of the same manager whose stop also stops it, or NULL */
	uint64_t memory_max_bytes, tasks_max;
} TransientScope;

/* Returns once this process is in it. Says why it fails. */
int scope_enter(const TransientScope *scope);

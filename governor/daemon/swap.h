/* How much of a cgroup's anonymous memory swap can really take. */
#pragma once

#include "core/model.h"

typedef struct Cgroup Cgroup;

typedef struct SwapCap {
	bool below; /* some descendant may have a cap of its own */

	/* If it has a cap: the anonymous memory that this keeps in, as last read for an ancestor.
	 */
	uint64_t kept_bytes;
	uint64_t charged_bytes; /* the wire's count then */
	usec_t read_at;
} SwapCap;

/* After a change to cgroup->settings.swap_max_bytes. The limits above are then read again. */
void swap_cap_changed(Cgroup *cgroup);

/* Lowers the sample's swappable_bytes to what free swap and every cap above and below allow. */
int swap_limit_sample(Cgroup *cgroup, uint64_t free_bytes, usec_t now, Sample *sample);

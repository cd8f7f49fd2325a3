/* Makes the entries of a recording. Each function appends to an array, or fails with -ENOMEM. */
#pragma once

#include "core/event.h"
#include "policy/policy.h"

typedef struct PolicySources {
	const PolicyFiles *files;
	json_t *overrides;
	unsigned n_cpus;
} PolicySources;

/* Call it after a dispatch has finished. */
int recording_begin(json_t *entries, const Governor *g, PolicySources sources, usec_t now);
int recording_add_event(json_t *entries, const Governor *g, PolicySources sources,
			const Event *event);
/* So that a quiet stretch at the end is part of the recording. */
int recording_add_time(json_t *entries, usec_t now);

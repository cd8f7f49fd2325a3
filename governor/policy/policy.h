/*
 * Policy: built-in defaults, then drop-in files, then runtime overrides, merged and checked into
 * Rules. Reading the files and building from them are separate steps, so that an override can be
 * tried against the files as they were when last loaded, whatever is on disk now.
 */
#pragma once

#include "policy/files.h"
#include "policy/resolve.h"

/* "governor.throttleat" becomes "Governor.ThrottleAt". -EINVAL comes with problems. */
int policy_key_normalize(const char *key, Problems *problems, char **ret);

/*
 * overrides is {KEY: {"value": TEXT}}, with keys as policy_key_normalize() spells them. It and
 * files may be NULL, and nothing of them is kept. -EINVAL comes with problems.
 */
int policy_build(const PolicyFiles *files, json_t *overrides, unsigned n_cpus, Problems *problems,
		 Policy **ret);
void policy_free(Policy *policy);
DEFINE_CLEANUP(Policy *, policy_free)

const Rules *policy_rules(const Policy *policy);

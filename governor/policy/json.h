/* A policy's sources as JSON, for records and recordings. */
#pragma once

#include <jansson.h>

#include "policy/policy.h"

/* [{"path": ..., "text": ...}], or NULL when out of memory. files may be NULL. */
json_t *policy_files_to_json(const PolicyFiles *files);
/* *ret is NULL for an empty array. */
int policy_files_from_json(const json_t *array, PolicyFiles **ret);

/* policy_build() with overrides as {KEY: {"value": TEXT}}, which may be NULL. */
int policy_build_json(const PolicyFiles *files, json_t *overrides, unsigned n_cpus,
		      Problems *problems, Policy **ret);

/* A policy held against this machine's cgroups: what each section matches, and what looks wrong. */
#pragma once

#include <jansson.h>

#include "policy/policy.h"

/* Fills matches, {SECTION: [CGROUP]}, and appends "FILE:LINE: cause" to the array warnings. */
int policy_find_matches(const Policy *policy, json_t *matches, json_t *warnings);

/* From the merged sections to the Rules that the core sees. */
#pragma once

#include "policy/section.h"

/* Fills in policy->rules. */
int resolve_rules(Policy *policy, unsigned n_cpus);

/*
 * The core's workings as entries: whose turn it is, what each group has been served, what each
 * limit has seen, and how cgroups have grown. A recording begins with them, and a daemon leaves
 * them to the next.
 */
#pragma once

#include "recording/format.h"

/* Turns come before the jobs that wait for them. */
int workings_add_turns(json_t *entries, const Governor *g, usec_t now);
/* The rest comes after. Unless whole, it leaves out what no waiting or paused job depends on. */
int workings_add_rest(json_t *entries, const Governor *g, bool whole, usec_t now);

/* Returns whether the entry is of these kinds. What it names need not exist any more. */
int workings_load(Governor *g, const char *kind, const json_t *entry, usec_t now);

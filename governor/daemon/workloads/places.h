/*
 * A caller that asks again may name the place in line that it was told before. It gets that place
 * only if the daemon has kept it, and only once. A place is kept for a job that was waiting when
 * the daemon ended, for one that was requeued, and for the latest request that each process
 * withdrew.
 */
#pragma once

#include "daemon/sense/tree.h"

/* The place that the caller is to have: the one that it claims, a later one, or 0 for the last. */
usec_t place_check(const Cgroup *cgroup, pid_t pid, usec_t claimed);
/* For a job that has not had its turn, and whose process may ask again. */
void place_keep(const Job *job);

/* What the next daemon needs to know, or NULL when out of memory. */
json_t *places_save(const Manager *m);
/* record is the one that held that, or NULL if there was no earlier daemon. */
void places_load(Manager *m, const json_t *record);

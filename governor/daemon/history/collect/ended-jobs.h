/* Lists of the jobs of cgroups that have ended, until the core has been told how they came out. */
#pragma once

#include "core/governor.h"

/* Its result is unknown until it is settled. A cgroup is listed once. */
void ended_jobs_add(List *list, const Job *job);
/* Gives them all this result, and moves them to settled. Returns whether there were any. */
bool ended_jobs_settle(List *list, Result result, List *settled);
/* Tells the core, and empties the list. Returns whether there were any. */
bool ended_jobs_report(List *list, Governor *g);
void ended_jobs_clear(List *list);

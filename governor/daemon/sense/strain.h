/* Strain: the stall and the rereading of files that a limit causes, as against any other. */
#pragma once

#include "daemon/sense/cgroup-state.h"

/* Takes in how often the cgroup has hit its own limit, ever. */
void strain_note_hits(Cgroup *cgroup, uint64_t hits, usec_t now);

/* Whether anything has been suffered since the last strain_account(). */
bool strain_has_grown(const Strain *strain, Symptoms totals);

/* Sets the sample's stall to what this limit has caused, and adds reread cache to its usage. */
void strain_account(Cgroup *cgroup, Symptoms totals, usec_t now, Sample *sample);

/* Strain: the stall and the rereading of files that a limit causes, as against any other. */
#pragma once

#include "core/model.h"

typedef struct Cgroup Cgroup;

/* Running totals as the kernel has them, or their change in some time. */
typedef struct Symptoms {
	usec_t stall_usec;
	uint64_t refaulted_bytes;
} Symptoms;

typedef struct Strain {
	uint64_t hits;
	usec_t full_until, full_below_until;

	/* What it has caused as a limit. */
	Symptoms seen;
	usec_t seen_at;
	usec_t stall_usec;
	uint64_t recent_bytes, reread_bytes;
	usec_t reread_since;

	/* What it suffers, for a limit above it. */
	Symptoms surveyed, per_second;
	usec_t surveyed_at;
} Strain;

/* Takes in how often the cgroup has hit its own limit, ever. */
void strain_note_hits(Cgroup *cgroup, uint64_t hits, usec_t now);

/* Whether anything has been suffered since the last strain_account(). */
bool strain_has_grown(const Strain *strain, Symptoms totals);

/* Sets the sample's stall to what this limit has caused, and adds reread cache to its usage. */
void strain_account(Cgroup *cgroup, Symptoms totals, usec_t now, Sample *sample);

/*
 * Carrying the core's workings over to another core: the next daemon's, or a replay's. They are
 * handed out as named numbers, which the caller stores in any way it likes and need not understand.
 * The names are part of the stored formats. Loading takes any numbers without harm.
 */
#pragma once

#include "core/governor.h"

typedef struct Figures {
	int (*put)(void *userdata, const char *name, int64_t value);
	int64_t (*get)(void *userdata, const char *name); /* 0 for one that is missing */
	void *userdata;
} Figures;

/* Each stops at, and returns, the first negative result of put(). */
int job_save(const Job *job, Figures figures);
int limit_save(const Limit *limit, Figures figures);
int node_save(const Node *node, Figures figures);

/* Load a job right after adding or restoring it, nodes after their jobs, and limits last. */
void governor_load_job(Governor *g, Job *job, Figures figures, usec_t now);
void governor_load_node(Governor *g, Node *node, Figures figures, usec_t now);
void governor_load_limit(Governor *g, Limit *limit, Figures figures, usec_t now);

/* A lane's turn in its pool, and the credit of its group there. */
typedef struct Turn {
	const Node *node;
	const char *pool, *lane; /* lane is empty for jobs that name none */
	int64_t credit_usec;
	usec_t brief_usec; /* the pool's */
} Turn;

/* In order. Stops at, and returns, the first negative result. */
int governor_turns_each(const Governor *g, int (*visit)(const Turn *turn, void *userdata),
			void *userdata);
int governor_load_turn(Governor *g, const Turn *turn);

/* Makes jobs of the cgroups that Enforce= covers, so that they can be loaded. */
void governor_find_jobs(Governor *g, usec_t now);
/*
 * Ends the loading. The other core had n_waiting jobs that will ask again. For a moment nothing is
 * granted until they have, so that the quickest to reconnect does not pass the oldest.
 */
void governor_loaded(Governor *g, uint32_t n_waiting, usec_t now);

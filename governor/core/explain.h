/* Why something waits: as data for those who want the figures, and as one plain sentence. */
#pragma once

#include "core/model.h"

typedef enum Obstacle {
	OBSTACLE_NONE,
	OBSTACLE_CORDON,
	OBSTACLE_GATE,
	OBSTACLE_ROOM,
	OBSTACLE_UNMEASURED,
	OBSTACLE_POOL_MAX,
	OBSTACLE_PER_LANE,
	OBSTACLE_MAX_PERMITS,
	OBSTACLE_MAX_RESERVED,
	OBSTACLE_PAUSED, /* jobs that have started are waiting for room themselves */
	OBSTACLE_UNSAFE, /* they may need all the room that is left */
	OBSTACLE_QUEUE,  /* it could go, but another goes first */
} Obstacle;

typedef struct Explanation {
	Obstacle obstacle;
	const Limit *limit; /* if a limit is the cause */
	char text[512];
} Explanation;

typedef struct Standing {
	uint64_t owned_bytes, claim_bytes;
} Standing;

/* What it owns and claims, or would if it were granted now. */
Standing job_standing(const Governor *g, const Job *job);
/* Why node->held is true. */
void node_explain(const Governor *g, const Node *node, Explanation *ret);
/* Why the request is not granted yet. Costs no more with many waiters than with few. */
void job_explain(const Governor *g, const Job *job, Explanation *ret);
/* How many requests of its group and pool arrived earlier and still wait. Linear in those. */
uint32_t job_position(const Job *job);
/* Why it is restrained, or was stopped. */
void restraint_explain(const Governor *g, const Job *job, Explanation *ret);
/* Whether others are owed the room or the permit that it holds. */
bool job_is_wanted(const Governor *g, const Job *job);
/* The waiter of a group that holds nothing and has waited far longer than jobs take, or NULL. */
const Job *group_starved_job(const Governor *g, const Group *group);
/* Whether it has been paused for longer than MaxPause=, as it may be while others work. */
bool job_is_held_long(const Governor *g, const Job *job);
/* Why governor_add_job() or EVENT_REFUSED gave -EFBIG for this size. */
void size_explain(const Governor *g, const Node *node, uint64_t bytes, Explanation *ret);

/* Whether the barrier cannot be reached without another drain or a resume. */
bool group_drain_is_hopeless(const Group *group);
/* NULL if the group is drained, else the reason that it is not. */
const char *group_undrained_reason(const Group *group);

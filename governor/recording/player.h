/* Runs a recording through the core again, under its own policy or another. */
#pragma once

#include <stdio.h>

#include "core/model.h"
#include "policy/policy.h"

#define RECORDING_LINE_MAX (8 * MIB)

typedef enum Side {
	SIDE_RECORDED,
	SIDE_REPLAYED,
} Side;

/* What became of one request, on each side. */
typedef struct Fate {
	const char *cgroup, *pool;
	usec_t arrived_at;
	usec_t granted_at[2]; /* 0: never */
	usec_t left_at;       /* when it was withdrawn or released, as recorded; or 0 */
	bool refused;         /* in the replay */
} Fate;

/* Each may fail with a negative errno, which ends the replay. */
typedef struct Audience {
	int (*span)(void *userdata, usec_t start, usec_t end);
	int (*usage)(void *userdata, const Limit *limit, usec_t time);
	int (*gate)(void *userdata, Side side, const Limit *limit, bool closed, usec_t time);
	int (*held)(void *userdata, Side side, const Node *node, bool held, usec_t time);
	/* node is NULL if the job's cgroup is gone. */
	int (*paused)(void *userdata, Side side, uint64_t job_id, const Node *node, bool paused,
		      usec_t time);
	/* The job was requeued or ended, or under Observe= would have been. name may be NULL. */
	int (*stopped)(void *userdata, Side side, uint64_t job_id, const Node *node,
		       const char *name, usec_t time);
	int (*fate)(void *userdata, const Fate *fate); /* at the end */
	void *userdata;
} Audience;

/*
 * The file is read twice. other is NULL for the recording's own policy, as it changed. -EINVAL is
 * for a policy, and comes with problems. -EBADMSG and -EPROTONOSUPPORT are for the line *ret_line.
 */
int recording_play(FILE *file, const PolicyFiles *other, const Audience *audience,
		   Problems *problems, size_t *ret_line);

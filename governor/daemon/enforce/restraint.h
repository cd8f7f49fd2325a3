/* What enforcement is doing to a cgroup, for those who explain it. */
#pragma once

#include "daemon/tree.h"

typedef struct RestraintInfo {
	const char *kind;     /* "paused" or "clamped" */
	bool observed;        /* under Observe=: it only would be */
	bool stuck;           /* nothing has freed memory for it in a long time */
	const Node *workload; /* what is restrained: the cgroup asked about, or an ancestor */
	const Node *limit;    /* whose limit it is restrained for */
	usec_t since;
	char reason[512]; /* one printable sentence, with the figures */
} RestraintInfo;

/* False if the cgroup runs freely. Reads no file, and is safe in any hook. */
bool enforce_describe(const Cgroup *cgroup, RestraintInfo *ret);

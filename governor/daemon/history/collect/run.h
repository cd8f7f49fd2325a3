/* One run of a job, as it is added up on the loop and then handed to the store. */
#pragma once

#include "daemon/history/store/store.h"
#include "daemon/sense/tree.h"

typedef struct Run {
	json_t *place; /* its names and its limits: see run_locate() */
	Result result;
	usec_t since; /* when it first asked, or was first seen */
	usec_t waited, paused;
	uint64_t peak_bytes, reserved_bytes, stated_bytes;
	uint64_t count; /* of the steps or permits that it sums; 0 if it never started */
	uint64_t oom_kills;
	json_t *pauses;          /* or NULL */
	uint64_t searched_bytes; /* its size when it was last searched for a runtime */
	bool by_memgov;          /* one of its kills was */
	bool leaked;             /* it was growing steadily when last seen */
	bool stopped;            /* by memgov, which is then its result */
	bool inside_another;     /* its memory is in another row too */
} Run;

/*
 * Notes where it runs, which must be done while that cgroup exists. A command is known by the unit
 * around it too, so that two services' jobs of one name stay apart.
 */
void run_locate(Run *run, const Node *node, const char *kind, const char *name, const char *unit,
		uid_t owner);
void run_add_pause(Run *run, usec_t from, usec_t until);
/* key may be NULL: see writes.h. */
void run_write(const Run *run, HistoryStore *store, Write write, const char *key, usec_t until);
/* Whether it has grown enough that a runtime may have started in it. True once for each step. */
bool run_wants_search(Run *run, uint64_t bytes);
/* After run_locate(). Takes over processes: see write_runtime(). */
void run_search_for_runtime(const Run *run, HistoryStore *store, json_t *processes);
void run_clear(Run *run);

/* For a whole, from the results of its parts. Anything known says more than RESULT_UNKNOWN. */
Result result_worse(Result a, Result b);

/* The unit that this cgroup is, as history names it: without ".service". */
typedef struct RunName {
	char text[LABEL_MAX + 1];
} RunName;

RunName run_name_of(const Cgroup *cgroup);

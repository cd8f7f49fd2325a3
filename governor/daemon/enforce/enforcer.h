/*
 * Enforce=. A workload is a cgroup that may be acted on, an arena is a limit with workloads under
 * it, and an entry is one workload's standing in one arena's ladder.
 */
#pragma once

#include "core/enforce/backoff.h"
#include "core/enforce/history.h"
#include "core/enforce/ladder.h"
#include "daemon/enforce/undo.h"

typedef struct Enforcer {
	Manager *manager;
	int records_fd;
	uint64_t own_cgroup_id, init_cgroup_id;
	uint64_t random_state;
	History *history; /* made with the first workload */
	List workloads;
	List restrained; /* of Workload: those with a change in force, or wanted */
	List undecided;  /* of Arena */
	List unplaced;   /* of Cgroup: whether it is a workload, and where, may have changed */
	bool started, leftovers, all_unplaced, short_of_memory;
	int bus_error;
	sd_bus_slot *stopping_call;
} Enforcer;

typedef struct Arena {
	Cgroup *cgroup;
	Ladder ladder;
	List in_undecided;
} Arena;

typedef enum Pausable {
	PAUSABLE_UNKNOWN,
	PAUSABLE_YES,
	PAUSABLE_NO,
} Pausable;

typedef struct Workload {
	Enforcer *enforcer;
	Cgroup *cgroup;
	List entries; /* none once it has ended, while its change is still to be undone */
	bool vital;   /* it holds the daemon, PID 1 or the bus */
	Pausable pausable;
	sd_bus_slot *call;
	usec_t left_alone_until;
	Backoff backoff;

	Restraint restraint; /* in force, or under Observe= announced */
	usec_t restrained_at;
	bool observed, stuck, asked_about_oomd;
	Change change;
	unsigned n_own_writes; /* to cgroup.freeze, which inotify has yet to report */
	usec_t wrote_at;
	List in_enforcer, in_restrained;
} Workload;

typedef struct Entry {
	Contender contender;
	Arena *arena;
	Workload *workload;
	List in_workload;
} Entry;

#define ENTRY_OF(c) CONTAINER_OF(c, Entry, contender)

/* placement.c */
/* Makes the cgroup a workload in the arena of each limit above it, or ends it being one. */
int cgroup_place(Enforcer *e, Cgroup *cgroup);
void workload_leave_arenas(Workload *w, bool finished);
void workload_free(Workload *w);
void arena_free(Arena *arena);
void arena_invalidate(Enforcer *e, Arena *arena);

/* arena.c */
void arena_decide(Enforcer *e, Arena *arena);

/* restraint.c */
/* Makes the cgroup agree with the strongest verdict of its entries. */
void workload_apply(Workload *w);
/* Lifts its restraint, and keeps the ladders off it for a while. */
void workload_leave_alone(Workload *w, usec_t duration, const char *why);
void workload_file_changed(Workload *w, const char *file);
void workload_kill(Workload *w, const Entry *entry);
/* For a cgroup that is gone, so there is nothing to undo. */
void workload_forget_change(Workload *w);
void cgroup_hide_own_effects(Cgroup *cgroup, Sample *sample);

/* units.c */
void workload_ask_if_pausable(Workload *w);
void workload_ask_about_oomd(Workload *w);
void enforcer_ask_who_is_stopping(Enforcer *e);

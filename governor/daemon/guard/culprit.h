/*
 * Marks and ends the jobs that the core blames. The core says which job; this finds which of its
 * processes.
 *
 *   exemption.c  what operators write to keep a workload alive
 *   choice.c     which processes answer for the growth
 *   suspects.c   reading a job's processes
 *   marks.c      telling the kernel whom to end if memory runs out first
 *   ending.c     ending them, and saying so
 *   guard.c      the feature, which hears the core's events
 */
#pragma once

#include "daemon/enforce/enforcer.h"
#include "daemon/guard/choice.h"
#include "host/victims.h"

/* How often a job is read again for children that were born while it was being dealt with. */
#define PASSES_OVER_FORKS 8

/* The daemon's side of a job that is, or has just been, a victim. */
typedef struct Culprit {
	Manager *manager;
	Job *job;
	uint64_t limit_id; /* for whose sake it is blamed */

	List suspects;
	Map by_pid;
	usec_t first_look, last_look, look_usec;
	usec_t ran_at_first, ran_at_growth; /* see running_usec() */
	uint64_t first_ticks;               /* the first look, as /proc counts a process's start */
	uint64_t tmpfs_before, grown_bytes;
	uint64_t usage_at_look; /* the limit's */
	int judgement;          /* of suspects_choose() */
	bool has_ended_some;

	Change mark;
	uint64_t armed_for; /* a limit's id, or 0 */

	usec_t ending_since; /* 0: no ending is under way */
	usec_t kill_at;      /* when SIGKILL follows SIGTERM; 0: it has been sent */
	uint64_t room_at_term;
	bool struck; /* BPF has ended a process, and that has yet to be told */
	bool must_stop;
	List in_guard;
} Culprit;

/* Declares item. The body may remove it. */
#define SUSPECT_FOREACH(item, culprit)                                                             \
	LIST_FOREACH(Suspect, item, &(culprit)->suspects, in_suspects)

/* NULL if it has gone. */
static inline Limit *culprit_limit(const Culprit *c)
{
	const Cgroup *cgroup = tree_find_id(c->manager, c->limit_id);

	return cgroup ? cgroup->node->limit : NULL;
}

static inline Suspect *suspect_parent(const Culprit *c, const Suspect *s)
{
	Suspect *parent = map_get(&c->by_pid, (uint64_t)s->process.parent);

	return parent && parent->process.started_ticks <= s->process.started_ticks ? parent : NULL;
}

/* suspects.c */
/* A command's first process, or 0. */
pid_t culprit_top(const Culprit *c);
/* Whether its whole tree answers for it. Not if it has steps, which it must outlive. */
bool culprit_is_one_command(const Culprit *c);
/* Reads its processes and judges them. Returns how many are new. Safe in an event hook. */
size_t culprit_look(Culprit *c);
/* For a process that BPF has ended, and that /proc may no longer show. */
void culprit_add_struck(Culprit *c, const Victim *victim);
/*
 * Chooses all the rest of each cgroup that has a chosen process and asks to die whole. Returns
 * whether there is one.
 */
bool culprit_choose_groups(Culprit *c);
void culprit_drop(Culprit *c, Suspect *s);

/* marks.c */
/* Makes the kernel's view agree with the latest look. */
void culprit_mark(Culprit *c);
void culprit_unmark(Culprit *c);

/* ending.c */
/* Ends the chosen processes. Fails as suspects_choose() does. */
int culprit_end(Culprit *c);
/* Returns whether they have all gone. */
bool culprit_follow_ending(Culprit *c);
/* Under Observe=. */
void culprit_rehearse(Culprit *c);

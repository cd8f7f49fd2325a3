/* Which of a job's processes answer for its growth. There is no I/O here. */
#pragma once

#include "base/list.h"
#include "core/model.h"
#include "host/family.h"

typedef enum Verdict {
	VERDICT_INNOCENT,
	VERDICT_GROWING, /* it grows much as the chosen ones do, but they are enough */
	VERDICT_CHOSEN,  /* it is marked, and goes if the job is ended */
} Verdict;

/* One process of a job that the core blames. */
typedef struct Suspect {
	Process process;
	uid_t uid;
	uint64_t bytes;       /* that it holds, or has put into tmpfs */
	uint64_t grown_bytes; /* the part of those that it has taken since the job was blamed */
	bool exempt;
	bool honest; /* it belongs to a command that is within what it owns */
	bool ended;

	Verdict verdict;
	uint64_t blamed_bytes;

	/* suspects.c */
	uint64_t own_bytes, own_before; /* anonymous memory and swap */
	uint64_t mapped_before, written_before;
	uint64_t mapped_bytes, written_bytes; /* of tmpfs, and to anything but a disk */
	uint64_t collected_bytes;             /* see read_writing() */
	bool writes_tmpfs, runs_writers, catches_term, present;
	int score;    /* its own oom_score_adj, whatever mark it has */
	bool marked;  /* as last seen or written */
	Job *command; /* the innermost other job whose tree it is in, or NULL */
	List in_suspects;

	/* marks.c and ending.c */
	uint64_t allowance; /* see victim_watch_allow() */
	bool has_allowance, stopped, told;
} Suspect;

typedef struct Excess {
	uint64_t used_bytes, owned_bytes; /* the job's */
	bool may_guess; /* from the processes' ages, if none has been seen to grow */
} Excess;

/*
 * Gives each suspect its verdict, and reorders them. -EPERM if most of the growth is exempt, and
 * -ESRCH if no process accounts for it. Then all are innocent.
 */
int suspects_choose(Suspect **suspects, size_t count, Excess excess);
/*
 * While those chosen are on their way out, the kernel cannot choose them, and the rest may run the
 * limit out again. This is the one that it should take then, or NULL.
 */
const Suspect *suspects_next_in_line(const List *suspects);

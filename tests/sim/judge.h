/* Plays one load with memgov and without, and says what memgov did wrong. */
#pragma once

#include "tests/sim/machine.h"

typedef enum Fault {
	FAULT_TOUCHED = 1 << 0, /* a job within its stated size was paused, requeued or lost */
	FAULT_HARMED = 1 << 1,  /* a job was lost that lives without memgov */
	FAULT_LOST = 1 << 2,    /* any job was lost, other than a runaway */
	FAULT_SLOWER = 1 << 3,  /* it fits, and took over 1.1 of its time and half a second more */
	FAULT_SLOW = 1 << 4,    /* it fits, and took over 1.25 of its time and half a second more */
} Fault;

#define N_FAULTS 5

typedef struct Score {
	usec_t took;
	unsigned n_lost;
	double paused_share;
	unsigned faults; /* a mask of Fault */
} Score;

typedef struct Verdict {
	unsigned n_tasks;
	Score alone, first, learned;
	/* Only from judge_peers(). best_count is 0 if every count loses a job. */
	Score peaks, fixed;
	unsigned best_count;
} Verdict;

/* settings has the load, and whatever else the governed machine is to have. */
Verdict judge_load(Machine settings);
void judge_peers(const Load *load, Verdict *verdict);

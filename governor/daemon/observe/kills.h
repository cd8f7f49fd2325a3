/* The one place where a process that died for want of memory is told of, whoever ended it. */
#pragma once

#include "daemon/history/history.h"
#include "host/victims.h"

typedef struct Telling {
	bool observed;   /* under Observe=, it only would have been ended */
	int terminal_fd; /* the victim's, or negative */
} Telling;

/*
 * Fills in the rest of the kill, whose owner is so far the process's user. limit is NULL if that
 * has gone. Reads cgroups, so never from an event hook.
 */
void kills_tell(Kills *kills, Kill *kill, const Node *limit, Telling telling);
/* With no more than what BPF knows. */
void kills_tell_victim(Kills *kills, const Victim *victim);
/* Takes in what BPF has reported so far. */
void kills_catch_up(Kills *kills);
/* NULL without BPF. */
VictimWatch *kills_watch(const Kills *kills);

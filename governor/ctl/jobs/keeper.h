/*
 * The keeper is a small second process in the wrapper's process group, with two jobs.
 *
 * It keeps the permit if the wrapper is killed, for just as long as the command runs. Were the
 * descriptor given to the command, any server that the command left behind would keep it too.
 *
 * And it tells a signal to the whole group, which the command has had already, from one to the
 * wrapper alone. The kernel does not say which it was, but only the first kind reaches the keeper.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

typedef struct Keeper {
	pid_t pid; /* 0 if there is none */
	int fd;
} Keeper;

typedef struct KeeperDuty {
	pid_t command; /* or 0 */
	int hold_fd;   /* or negative */
	bool resumes;  /* the wrapper stops the command's processes, which must not stay so */
} KeeperDuty;

/* All signals must be blocked. If it cannot start, the wrapper does without. */
Keeper keeper_start(KeeperDuty duty);
/* Whether the keeper has had this signal too, since it was last asked. */
bool keeper_had_signal(Keeper *keeper, int number);
void keeper_stop(Keeper *keeper);

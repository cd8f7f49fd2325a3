/*
 * Every command is the child of a keeper: a small process that stands for the job.
 *
 * It inherits the command's orphans, so all that the job starts stays below one process, however it
 * detaches. That is the process which the daemon is told of.
 *
 * And it keeps the permit if the wrapper is killed, for just as long as the command runs. Were the
 * descriptor given to the command, any server that the command left behind would keep it too.
 */
#pragma once

#include <memgov.h>
#include <sys/resource.h>

#include "ctl/jobs/signals.h"

typedef struct Launch {
	char *const *argv;
	const memgov_permit *permit;
	const int *stdio;         /* its three, each negative to inherit it; or NULL */
	struct rlimit open_files; /* its limit on them, or zeros for the wrapper's */
	bool resumes; /* the wrapper stops the command's processes, which must not stay so */
} Launch;

/* What a keeper writes whenever its command stops, goes on or ends. */
typedef struct KeeperNews {
	pid_t command;
	int status;     /* as from wait() */
	int exec_error; /* the errno that kept the command from running, or 0 */
	bool is_free;   /* nothing is left below the keeper, so it can take another command */
	uint64_t max_resident_bytes;
} KeeperNews;

/* It lives until it is stopped, or until both its command and the wrapper have ended. */
int keeper_start(Helper *keeper, const TakenSignals *signals, int news_fd);
/* Returns the command's pid. That it cannot be run comes later, as news. */
pid_t keeper_launch(const Helper *keeper, const Launch *launch);

/* Says that a program cannot be run, and returns the exit status for that. */
int command_report_error(const char *program, int error);

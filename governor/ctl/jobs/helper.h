/* The small processes that a wrapper forks to run beside its commands. */
#pragma once

#include <sys/types.h>

typedef struct Helper {
	pid_t pid; /* 0 if there is none, or it has been collected */
	int fd;    /* a socket between the two */
} Helper;

/* Returns 0 in the helper, which ps then shows by that title, and 1 in the wrapper. */
int helper_fork(Helper *helper, const char *title);
/* Kills and collects it. */
void helper_stop(Helper *helper);

/* For a helper. These close all but two descriptors, which may be negative. */
void helper_close_all(int fd, int other_fd);
/* The same, for just those that a command would not inherit. */
void helper_close_own(int fd, int other_fd);

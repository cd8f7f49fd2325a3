/* Connections with no call outstanding, which threads share. They make a call cheap. */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#define IDLE_CONNECTIONS_MAX 16

typedef struct IdleConnections {
	pthread_mutex_t lock;
	pid_t pid; /* a forked child must not talk on its parent's connections */
	int fds[IDLE_CONNECTIONS_MAX];
	size_t count;
} IdleConnections;

/* One that the daemon may since have closed, or -1. */
int idle_take(IdleConnections *idle);
/* Takes over fd. */
void idle_put(IdleConnections *idle, int fd);
void idle_done(IdleConnections *idle);

/* A stack of descriptors under a lock. */
#include "client/idle.h"

#include "base/file.h"

static void close_idle(IdleConnections *idle)
{
	while (idle->count > 0)
		close(idle->fds[--idle->count]);
}

static void lock_idle(IdleConnections *idle)
{
	pid_t pid = getpid();

	pthread_mutex_lock(&idle->lock);
	if (idle->pid != pid)
		close_idle(idle);
	idle->pid = pid;
}

int idle_take(IdleConnections *idle)
{
	int fd = -1;

	/* Newest first: a request then follows its thread's last release on the same connection. */
	lock_idle(idle);
	if (idle->count > 0)
		fd = idle->fds[--idle->count];
	pthread_mutex_unlock(&idle->lock);
	return fd;
}

void idle_put(IdleConnections *idle, int fd)
{
	lock_idle(idle);
	if (idle->count < IDLE_CONNECTIONS_MAX)
		idle->fds[idle->count++] = TAKE_FD(fd);
	pthread_mutex_unlock(&idle->lock);
	closep(&fd);
}

void idle_done(IdleConnections *idle)
{
	close_idle(idle);
	pthread_mutex_destroy(&idle->lock);
}

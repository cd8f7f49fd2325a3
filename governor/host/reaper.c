/*
 * A killed process frees nothing until it runs, and at a full limit it may be waiting for the disk,
 * or for a CPU that the other growers have. process_mrelease() does that work in the caller, which
 * takes seconds for a large process and needs the lock on its mappings. Hence the thread.
 */
#include "host/reaper.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "host/family.h"

#ifndef __NR_process_mrelease
#define __NR_process_mrelease 448 /* NOLINT: Linux 5.15, newer than some build hosts' headers */
#endif

static void *reap(void *userdata)
{
	_cleanup_free_ pid_t *pids = userdata;

	for (const pid_t *pid = pids; *pid != 0; pid++) {
		_cleanup_close_ int pidfd = proc_open_pidfd(*pid);

		if (pidfd >= 0)
			syscall(__NR_process_mrelease, pidfd, 0);
	}
	return NULL;
}

void reap_in_background(pid_t *pids)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, reap, pids) == 0)
		pthread_detach(thread);
	else
		free(pids);
}

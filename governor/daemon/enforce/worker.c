/* The thread has its own descriptor of the cgroup, and touches nothing else of the daemon's. */
#include "daemon/enforce/worker.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/file.h"
#include "host/control.h"

#define STEP_DEADLINE_USEC (60 * USEC_PER_SEC)
#define INTERRUPT_SIGNAL SIGRTMIN

/* The kernel's reclaim loop ends when any signal is pending. */
static void on_interrupt(int number)
{
}

static void *work(void *userdata)
{
	Worker *worker = userdata;

	worker->result = cgroup_reclaim(worker->dir_fd, worker->target_bytes, &worker->stop,
					&worker->current_bytes);
	worker->done = true;
	eventfd_write(worker->done_fd, 1);
	return NULL;
}

int worker_start(Plan *plan, Step *step, const Cgroup *cgroup, int done_fd, Worker **ret)
{
	_cleanup_close_ int fd = fcntl(cgroup->fd, F_DUPFD_CLOEXEC, 0);
	_cleanup_free_ Worker *worker = NULL;
	int r;

	if (fd < 0)
		return negative_errno();
	worker = malloc(sizeof(Worker));
	if (!worker)
		return -ENOMEM;
	*worker = (Worker){
		.plan = plan,
		.step = step,
		.deadline = clock_now() + STEP_DEADLINE_USEC,
		.dir_fd = fd,
		.done_fd = done_fd,
		.target_bytes = step->target_bytes,
		.current_bytes = step->current_bytes,
	};
	sigaction(INTERRUPT_SIGNAL, &(struct sigaction){ .sa_handler = on_interrupt }, NULL);
	r = -pthread_create(&worker->thread, NULL, work, worker);
	if (r < 0)
		return r;
	fd = -1;
	*ret = TAKE_PTR(worker);
	return 0;
}

void worker_interrupt(Worker *worker)
{
	worker->stop = true;
	pthread_kill(worker->thread, INTERRUPT_SIGNAL);
}

int worker_finish(Worker *worker)
{
	int result;

	pthread_join(worker->thread, NULL);
	worker->step->current_bytes = worker->current_bytes;
	list_remove(&worker->in_reclaimer);
	closep(&worker->dir_fd);
	result = worker->result;
	free(worker);
	return result;
}

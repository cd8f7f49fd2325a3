/* The thread tells the loop through an eventfd that it has ended. */
#include "daemon/enforce/worker.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/file.h"

#define INTERRUPT_SIGNAL SIGRTMIN

/* The kernel's reclaim loops end when any signal is pending. */
static void on_interrupt(int number)
{
}

static void *work(void *userdata)
{
	Worker *worker = userdata;

	worker->result = worker->task.work(worker);
	eventfd_write(worker->done_fd, 1);
	return NULL;
}

static void worker_free(Worker *worker)
{
	sd_event_source_disable_unref(worker->source);
	closep(&worker->dir_fd);
	closep(&worker->done_fd);
	free(worker);
}
DEFINE_CLEANUP(Worker *, worker_free)

static int on_done(sd_event_source *source, int fd, uint32_t revents, void *userdata)
{
	_cleanup_(worker_freep) Worker *worker = userdata;

	pthread_join(worker->thread, NULL);
	worker->task.done(worker, worker->result);
	return 0;
}

int worker_start(const Cgroup *cgroup, Task task, Worker **ret)
{
	_cleanup_(worker_freep) Worker *worker = malloc(sizeof(Worker));
	int r;

	if (!worker)
		return -ENOMEM;
	*worker = (Worker){
		.task = task,
		.dir_fd = fcntl(cgroup->fd, F_DUPFD_CLOEXEC, 0),
		.done_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
	};
	if (worker->dir_fd < 0 || worker->done_fd < 0)
		return negative_errno();
	r = sd_event_add_io(cgroup->manager->event, &worker->source, worker->done_fd, EPOLLIN,
			    on_done, worker);
	if (r >= 0)
		r = sd_event_source_set_priority(worker->source, PRIORITY_SENSE);
	if (r < 0)
		return r;
	sigaction(INTERRUPT_SIGNAL, &(struct sigaction){ .sa_handler = on_interrupt }, NULL);
	r = -pthread_create(&worker->thread, NULL, work, worker);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(worker);
	return 0;
}

void worker_interrupt(Worker *worker)
{
	worker->stop = true;
	pthread_kill(worker->thread, INTERRUPT_SIGNAL);
}

Worker *worker_cancel(Worker *worker)
{
	if (worker) {
		worker_interrupt(worker);
		pthread_join(worker->thread, NULL);
		worker_free(worker);
	}
	return NULL;
}

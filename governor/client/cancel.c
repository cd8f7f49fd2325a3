/* Cancellation: an eventfd, since a signal handler may write to one and a wait can poll it. */
#include "client/cancel.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/file.h"

struct memgov_cancel {
	int fd;
	/* Spares a system call until the first trigger. The eventfd alone holds the state. */
	atomic_bool ever_triggered;
};

int memgov_cancel_new(memgov_cancel **ret)
{
	_cleanup_free_ memgov_cancel *cancel = calloc(1, sizeof(*cancel));

	if (!cancel)
		return -ENOMEM;
	cancel->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (cancel->fd < 0)
		return negative_errno();
	*ret = TAKE_PTR(cancel);
	return 0;
}

void memgov_cancel_free(memgov_cancel *cancel)
{
	if (cancel)
		closep(&cancel->fd);
	free(cancel);
}

void memgov_cancel_trigger(memgov_cancel *cancel)
{
	int saved = errno;

	cancel->ever_triggered = true;
	eventfd_write(cancel->fd, 1);
	errno = saved;
}

void memgov_cancel_reset(memgov_cancel *cancel)
{
	eventfd_t count;

	eventfd_read(cancel->fd, &count);
}

bool cancel_is_triggered(const memgov_cancel *cancel)
{
	return cancel && cancel->ever_triggered &&
	       poll(&(struct pollfd){ .fd = cancel->fd, .events = POLLIN }, 1, 0) > 0;
}

int cancel_get_fd(const memgov_cancel *cancel)
{
	return cancel ? cancel->fd : -1;
}

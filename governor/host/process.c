/* Every look at /proc/PID is made under a pidfd, so that a reused number is noticed. */
#include "host/process.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "host/cgroup.h"
#include "host/fields.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5, newer than Debian 12's headers */
#endif

#define FAMILY_DEPTH_MAX 16

static bool has_exited(int pidfd)
{
	return poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, 0) != 0;
}

static int open_peer(int socket_fd, pid_t pid)
{
	socklen_t size = sizeof(int);
	int pidfd;

	/* Without it, the number could be reused between connect() and here. */
	if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &size) < 0)
		pidfd = errno == ENOPROTOOPT ? proc_open_pidfd(pid) : negative_errno();
	return pidfd == -EINVAL ? -ESRCH : pidfd;
}

int process_identify_peer(int socket_fd, struct ucred *ret, char *path, size_t path_size)
{
	socklen_t size = sizeof(struct ucred);
	_cleanup_close_ int pidfd = -1;
	struct ucred peer;
	int r = -ENODATA;

	if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
		return negative_errno();
	if (peer.pid > 0) {
		pidfd = open_peer(socket_fd, peer.pid);
		if (pidfd < 0)
			return pidfd;
		r = cgroup_path_of_pid(peer.pid, path, path_size);
		if (has_exited(pidfd))
			return -ESRCH;
	}
	if (r == -ENODATA)
		snprintf(path, path_size, "/");
	else if (r < 0)
		return r;
	*ret = peer;
	return 0;
}

static ssize_t read_status(pid_t pid, char *text, size_t size)
{
	char name[32];

	snprintf(name, sizeof(name), "/proc/%d/status", pid);
	return file_read_text_at(AT_FDCWD, name, text, size);
}

bool process_descends_from(pid_t descendant, pid_t pid)
{
	uint64_t current = (uint64_t)descendant;
	char status[1024];

	for (int depth = 0; current != (uint64_t)pid; depth++)
		if (current <= 1 || depth == FAMILY_DEPTH_MAX ||
		    read_status((pid_t)current, status, sizeof(status)) < 0 ||
		    field_get(status, "PPid", &current) < 0)
			return false;
	return true;
}

static bool is_in_cgroup(pid_t pid, const char *cgroup_path)
{
	char path[PATH_MAX];

	return cgroup_path_of_pid(pid, path, sizeof(path)) >= 0 && streq(path, cgroup_path);
}

static bool mask_has(const char *status, const char *key, int signal)
{
	const char *mask = field_find(status, key);

	return mask && (strtoull(mask, NULL, 16) >> (signal - 1) & 1);
}

int process_signal_if_ready(pid_t pid, const char *cgroup_path, int signal)
{
	_cleanup_close_ int pidfd = proc_open_pidfd(pid);
	char status[4096];
	uint64_t parent;
	ssize_t length;

	if (pidfd < 0)
		return pidfd;
	length = read_status(pid, status, sizeof(status));
	if (length < 0)
		return (int)length;
	if (!is_in_cgroup(pid, cgroup_path))
		return 0;

	/*
	 * A blocked signal is how signalfd looks, but also how any process looks for a moment
	 * around fork(). So that is trusted only in a main process, whose parent is outside.
	 */
	if (!mask_has(status, "SigCgt", signal) &&
	    !(mask_has(status, "SigBlk", signal) && field_get(status, "PPid", &parent) >= 0 &&
	      !is_in_cgroup((pid_t)parent, cgroup_path)))
		return 0;
	return syscall(__NR_pidfd_send_signal, pidfd, signal, NULL, 0) < 0 ? negative_errno() : 1;
}

int process_signal(const Process *process, int signal)
{
	_cleanup_close_ int pidfd = proc_open_pidfd(process->pid);

	if (pidfd < 0)
		return pidfd;
	if (!process_is_alive(process))
		return -ESRCH;
	return syscall(__NR_pidfd_send_signal, pidfd, signal, NULL, 0) < 0 ? negative_errno() : 0;
}

/* Through its own descriptors, since in a container /dev/pts/0 is not the host's. */
int process_open_terminal(const Process *process)
{
	for (int stream = STDERR_FILENO; process->terminal != 0 && stream >= 0; stream--) {
		_cleanup_close_ int fd = -1;
		struct statx status;
		char path[48];
		int terminal;

		snprintf(path, sizeof(path), "/proc/%d/fd/%d", process->pid, stream);
		fd = open(path, O_PATH | O_CLOEXEC);
		if (fd < 0 ||
		    statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status) < 0 ||
		    !S_ISCHR(status.stx_mode) ||
		    makedev(status.stx_rdev_major, status.stx_rdev_minor) != process->terminal ||
		    !process_is_alive(process))
			continue;
		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
		terminal = open(path, O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
		return terminal < 0 ? negative_errno() : terminal;
	}
	return -ENOTTY;
}

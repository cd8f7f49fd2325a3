/* Forking a helper, and shedding what it has of its wrapper. */
#include "ctl/jobs/helper.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "host/family.h"

/* So that pkill memgovctl, with or without -f, reaches the wrapper alone. */
static void change_name(const char *title)
{
	char *start = program_invocation_name;
	size_t length = proc_own_arguments_length();

	prctl(PR_SET_NAME, title);
	memset(start, 0, length);
	snprintf(start, length, "%s", title);
}

int helper_fork(Helper *helper, const char *title)
{
	int ends[2], r;
	pid_t pid;

	*helper = (Helper){ .fd = -1 };
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return negative_errno();
	pid = fork();
	r = pid < 0 ? negative_errno() : pid > 0;
	if (r >= 0)
		*helper = (Helper){ pid, TAKE_FD(ends[r]) };
	closep(&ends[0]);
	closep(&ends[1]);
	if (pid == 0)
		change_name(title);
	return r;
}

void helper_stop(Helper *helper)
{
	if (helper->pid > 0) {
		kill(helper->pid, SIGKILL);
		waitpid(helper->pid, NULL, 0);
	}
	closep(&helper->fd);
	helper->pid = 0;
}

void helper_close_all(int fd, int other_fd)
{
	int low = fd < other_fd ? fd : other_fd, high = fd < other_fd ? other_fd : fd;

	if (low > 0)
		syscall(__NR_close_range, 0, low - 1, 0);
	if (high > low + 1)
		syscall(__NR_close_range, low < 0 ? 0 : low + 1, high - 1, 0);
	syscall(__NR_close_range, high + 1, ~0U, 0);
}

void helper_close_own(int fd, int other_fd)
{
	_cleanup_(closedirp) DIR *all = opendir("/proc/self/fd");

	for (const struct dirent *entry; all && (entry = readdir(all));) {
		int one = (int)strtol(entry->d_name, NULL, 10);

		if (one != fd && one != other_fd && one != dirfd(all) &&
		    fcntl(one, F_GETFD) == FD_CLOEXEC)
			close(one);
	}
}

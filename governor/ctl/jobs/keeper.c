/* The keeper's process, and the wrapper's end of its socket. */
#include "ctl/jobs/keeper.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "host/family.h"

#define TITLE "(keeper)"
/* systemd and timeout(1) signal the wrapper first, and then everything else. */
#define GRACE_USEC (10 * USEC_PER_MSEC)
#define ANSWER_USEC (2 * USEC_PER_SEC)

/* So that pkill memgovctl, with or without -f, is not taken for a signal to the group. */
static void change_name(void)
{
	char *start = program_invocation_name;
	size_t length = proc_own_arguments_length();

	prctl(PR_SET_NAME, TITLE);
	memset(start, 0, length);
	snprintf(start, length, TITLE);
}

static void close_all_but(int a, int b)
{
	int low = a < b ? a : b, high = a < b ? b : a;

	if (low > 0)
		syscall(__NR_close_range, 0, low - 1, 0);
	if (high > low + 1)
		syscall(__NR_close_range, low < 0 ? 0 : low + 1, high - 1, 0);
	syscall(__NR_close_range, high + 1, ~0U, 0);
}

static bool take_signal(int number)
{
	struct timespec grace = timespec_from_usec(number < SIGRTMIN ? GRACE_USEC : 0);
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	return sigtimedwait(&set, NULL, &grace) == number;
}

static _Noreturn void keep(int fd, KeeperDuty duty)
{
	struct pollfd end = { .events = POLLIN };
	unsigned char number;

	change_name();
	close_all_but(fd, duty.hold_fd);
	end.fd = duty.command ? proc_open_pidfd(duty.command) : -1;
	while (read(fd, &number, 1) == 1)
		send(fd, &(bool){ take_signal(number) }, 1, MSG_NOSIGNAL);
	if (end.fd >= 0 && duty.resumes && poll(&end, 1, 0) == 0)
		family_signal(duty.command, SIGCONT);
	while (end.fd >= 0 && poll(&end, 1, -1) < 0 && errno == EINTR)
		continue;
	_exit(EXIT_SUCCESS);
}

Keeper keeper_start(KeeperDuty duty)
{
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return (Keeper){ 0, -1 };
	pid = fork();
	if (pid == 0)
		keep(ends[1], duty);
	closep(&ends[1]);
	if (pid < 0)
		closep(&ends[0]);
	return (Keeper){ pid < 0 ? 0 : pid, ends[0] };
}

bool keeper_had_signal(Keeper *keeper, int number)
{
	struct pollfd answer = { .fd = keeper->fd, .events = POLLIN };
	bool had;

	if (keeper->pid == 0)
		return false;
	if (send(keeper->fd, &(unsigned char){ (unsigned char)number }, 1, MSG_NOSIGNAL) == 1 &&
	    poll_until(&answer, 1, clock_now() + ANSWER_USEC) > 0 && read(keeper->fd, &had, 1) == 1)
		return had;
	/* A late answer would be taken for that to the next question. */
	keeper_stop(keeper);
	return false;
}

void keeper_stop(Keeper *keeper)
{
	if (keeper->pid > 0) {
		kill(keeper->pid, SIGKILL);
		waitpid(keeper->pid, NULL, 0);
	}
	closep(&keeper->fd);
	keeper->pid = 0;
}

/* Starting a command, and following its stops and its end. */
#include "ctl/jobs/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "ctl/jobs/waiting.h"

/* A command that has not stopped by then has another use for the signal. */
#define STOP_USEC (5 * USEC_PER_SEC)

void command_exec(char *const argv[], const memgov_permit *permit)
{
	if (memgov_permit_get_id(permit))
		setenv(PERMIT_VARIABLE, memgov_permit_get_id(permit), true);
	execvp(argv[0], argv);
	cli_error_errno(errno, "cannot run %s", argv[0]);
	_exit(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* These say which process the rest of the environment is meant for. */
static void readdress_environment(pid_t wrapper)
{
	static const char *const names[] = { "LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID" };

	FOREACH_ARRAY(name, names, ELEMENTSOF(names)) {
		const char *value = getenv(*name);

		if (!value || !streq(value, format_u64((uint64_t)wrapper).text))
			continue;
		setenv(*name, format_u64((uint64_t)getpid()).text, true);
		if (streq(*name, "LISTEN_PID"))
			unsetenv("LISTEN_PIDFDID");
	}
}

static int fork_command(Child *child, char *const argv[], memgov_permit *permit, bool will_stop)
{
	_cleanup_close_ int hold_fd = memgov_permit_dup_hold_fd(permit);
	pid_t wrapper = getpid();
	int ready[2], r = 0;
	char byte;

	if (pipe2(ready, O_CLOEXEC) < 0)
		return negative_errno();
	child->pid = fork();
	if (child->pid == 0) {
		closep(&ready[1]);
		readdress_environment(wrapper);
		/* Not before the keeper is there, and not at all if the wrapper has been killed. */
		if (read(ready[0], &byte, 1) != 1)
			_exit(EXIT_OWN_FAILURE);
		signals_restore(&child->signals);
		command_exec(argv, permit);
	}
	if (child->pid < 0)
		r = negative_errno();
	else
		child->signals.keeper =
			keeper_start((KeeperDuty){ child->pid, hold_fd, will_stop });
	if (r >= 0 && write(ready[1], "", 1) < 0)
		r = negative_errno();
	closep(&ready[0]);
	closep(&ready[1]);
	return r;
}

int child_start(Child *child, char *const argv[], memgov_permit *permit, bool will_stop)
{
	int r;

	*child = (Child){ .pid = -1 };
	/* Orphans stay in the tree that is measured. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	r = signals_open(&child->signals);
	if (r >= 0) {
		r = fork_command(child, argv, permit, will_stop);
		if (r < 0)
			child_done(child);
	}
	if (r < 0)
		cli_error_errno(r, "cannot start %s", argv[0]);
	return r;
}

static void note_status(Child *child, int status)
{
	child->stopped_by = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
	if (WIFEXITED(status) || WIFSIGNALED(status)) {
		child->ended = true;
		child->status = status;
	}
}

void child_handle_signals(Child *child)
{
	struct rusage usage;
	Signal signal;
	int status;

	while (!child->ended && signals_next(&child->signals, &signal)) {
		if (signal_is_stop(signal.number)) {
			child->asked_to_stop = signal.number;
			child->asked_at = clock_now();
		} else if (signal.number == SIGCONT) {
			child->asked_to_stop = 0;
		}
		signal_pass(&signal, child->pid);
	}
	for (pid_t pid;
	     (pid = signals_reap(&child->signals, WUNTRACED | WCONTINUED, &status, &usage));) {
		child->max_resident_bytes =
			max_u64(child->max_resident_bytes, (uint64_t)usage.ru_maxrss * KIB);
		if (pid == child->pid)
			note_status(child, status);
	}
}

static bool is_in_foreground(void)
{
	_cleanup_close_ int fd = open("/dev/tty", O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);

	return fd >= 0 && tcgetpgrp(fd) == getpgrp();
}

/* Whoever else stops the command will continue it without a word to this process. */
bool child_is_suspended(const Child *child)
{
	if (!child->stopped_by)
		return false;
	if (child->asked_to_stop && clock_now() - child->asked_at < STOP_USEC)
		return true;
	return child->stopped_by == SIGTSTP && is_in_foreground();
}

void child_suspend_self(Child *child)
{
	signal_stop_self(child->asked_to_stop ? child->asked_to_stop : child->stopped_by);
	child->asked_to_stop = child->stopped_by = 0;
}

bool child_is_keeper(pid_t pid, const void *child)
{
	return pid == ((const Child *)child)->signals.keeper.pid;
}

void child_done(Child *child)
{
	signals_close(&child->signals);
}

int child_exit_status(const Child *child)
{
	if (WIFEXITED(child->status))
		return WEXITSTATUS(child->status);
	return signal_end_self(WTERMSIG(child->status));
}

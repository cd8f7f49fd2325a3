/* The helper that measures a command which has taken over run's process. */
#include "ctl/jobs/in-place.h"

#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

bool in_place_is_needed(void)
{
	const char *text = getenv("SYSTEMD_EXEC_PID");
	uint64_t pid;

	return (getenv("NOTIFY_SOCKET") || getenv("LISTEN_FDS")) && text &&
	       parse_u64(text, &pid) >= 0 && pid == (uint64_t)getpid();
}

static _Noreturn void follow(WrappedJob *job, int pidfd)
{
	struct pollfd end = { .fd = pidfd, .events = POLLIN };
	sigset_t signals;
	int status;

	/* Signals to the unit are for the command, whose end is this process's too. */
	sigfillset(&signals);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	permit_inherit(job->permit);
	while (poll_until(&end, 1, wrapped_due_at(job)) <= 0)
		if (clock_now() >= wrapped_due_at(job))
			wrapped_measure(job);
	/* systemd signals this process to stop the unit, but also once it has seen the command end.
	 */
	sigpending(&signals);
	status = proc_read_exit_status(job->pid, pidfd);
	wrapped_end(job, status < 0 ? STATUS_UNKNOWN : status, sigismember(&signals, SIGTERM));
	memgov_permit_release(job->permit);
	_exit(EXIT_SUCCESS);
}

void run_in_place(char *const argv[], WrappedJob *job)
{
	int pidfd = memgov_permit_get_id(job->permit) ? proc_open_pidfd(getpid()) : -1;
	pid_t middle;

	wrapped_begin(job, getpid());
	middle = pidfd < 0 ? -1 : fork();
	/* Twice, so that the command finds no child that it did not make. */
	if (middle == 0) {
		if (fork() == 0)
			follow(job, pidfd);
		_exit(EXIT_SUCCESS);
	}
	if (middle > 0)
		waitpid(middle, NULL, 0);
	if (memgov_permit_get_id(job->permit))
		setenv(PERMIT_VARIABLE, memgov_permit_get_id(job->permit), true);
	execvp(argv[0], argv);
	_exit(command_report_error(argv[0], errno));
}

/* Starting a command so that it can hardly tell that it is wrapped. */
#include "ctl/work/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"

#define METER_MIN_USEC (50 * USEC_PER_MSEC)
#define METER_MAX_USEC (500 * USEC_PER_MSEC)
/* Measuring takes no more than one part in this of a CPU. */
#define METER_DUTY 50

Meter meter_begin(void)
{
	return (Meter){ .interval = METER_MIN_USEC, .due_at = clock_now() + METER_MIN_USEC };
}

bool meter_update(Meter *meter, pid_t root, bool count_root)
{
	struct timespec before, after;
	Footprint now, *peak = &meter->peak;
	bool steady;
	usec_t cost;

	if (clock_now() < meter->due_at)
		return false;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &before);
	now = footprint_measure(root, count_root);
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &after);
	cost = usec_from_timespec(after) - usec_from_timespec(before);

	steady = max_u64(now.bytes, meter->latest.bytes) - min_u64(now.bytes, meter->latest.bytes) <
		 MIB;
	meter->interval = steady ? min_u64(2 * meter->interval, METER_MAX_USEC) : METER_MIN_USEC;
	meter->due_at = clock_now() + max_u64(meter->interval, METER_DUTY * cost);
	meter->latest = now;
	peak->bytes = max_u64(peak->bytes, now.bytes);
	peak->largest_bytes = max_u64(peak->largest_bytes, now.largest_bytes);
	peak->mapped_bytes = max_u64(peak->mapped_bytes, now.mapped_bytes);
	peak->n_processes = (unsigned)max_u64(peak->n_processes, now.n_processes);
	return true;
}

void command_exec(char *const argv[], memgov_permit *permit)
{
	int fd = memgov_permit_dup_hold_fd(permit);

	/* With the descriptor, the permit outlives a wrapper that is killed. */
	if (fd >= 0) {
		fcntl(fd, F_SETFD, 0);
		setenv(PERMIT_VARIABLE, memgov_permit_get_id(permit), true);
	}
	execvp(argv[0], argv);
	cli_error_errno(errno, "cannot run %s", argv[0]);
	_exit(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static sigset_t passed_signals(void)
{
	static const int signals[] = { SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
				       SIGALRM, SIGUSR1, SIGUSR2, SIGWINCH };
	sigset_t mask;

	sigemptyset(&mask);
	FOREACH_ARRAY(number, signals, ELEMENTSOF(signals))
		sigaddset(&mask, *number);
	for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
		sigaddset(&mask, number);
	return mask;
}

int child_start(Child *child, char *const argv[], memgov_permit *permit)
{
	/* Taken here too, so that the library knows that others have the FIFO. */
	_cleanup_close_ _unused_ int shared_fd = memgov_permit_dup_hold_fd(permit);
	sigset_t mask = passed_signals();
	int r;

	*child = (Child){ .pid = -1 };
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &mask, &child->old_mask);
	/* Orphans stay in the tree that is measured. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	child->signal_fd = signalfd(-1, &mask, SFD_NONBLOCK | SFD_CLOEXEC);
	if (child->signal_fd >= 0)
		child->pid = fork();
	if (child->pid == 0) {
		sigprocmask(SIG_SETMASK, &child->old_mask, NULL);
		command_exec(argv, permit);
	}
	if (child->pid > 0)
		return 0;
	r = negative_errno();
	cli_error_errno(r, "cannot start %s", argv[0]);
	child_done(child);
	return r;
}

static void reap(Child *child)
{
	struct rusage usage;
	int status;

	for (pid_t pid; (pid = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
		child->max_resident_bytes =
			max_u64(child->max_resident_bytes, (uint64_t)usage.ru_maxrss * KIB);
		if (pid == child->pid) {
			child->ended = true;
			child->status = status;
		}
	}
}

void child_handle_signals(Child *child)
{
	struct signalfd_siginfo info;

	while (!child->ended && read(child->signal_fd, &info, sizeof(info)) == sizeof(info)) {
		int number = (int)info.ssi_signo;

		child->interrupted |= number == SIGHUP || number == SIGINT || number == SIGQUIT ||
				      number == SIGTERM;
		if (number == SIGCHLD)
			reap(child);
		/* A terminal signals the whole group itself, but a hang-up only its leader. */
		else if (info.ssi_code != SI_KERNEL || (number == SIGHUP && getsid(0) == getpid()))
			kill(child->pid, number);
	}
}

void child_done(Child *child)
{
	struct signalfd_siginfo info;

	/* What was meant for the command must not now end this process with another status. */
	while (read(child->signal_fd, &info, sizeof(info)) > 0)
		child->interrupted |= info.ssi_signo != SIGCHLD;
	closep(&child->signal_fd);
	sigprocmask(SIG_SETMASK, &child->old_mask, NULL);
}

int child_exit_status(const Child *child)
{
	int number = WTERMSIG(child->status);

	if (WIFEXITED(child->status))
		return WEXITSTATUS(child->status);
	prctl(PR_SET_DUMPABLE, 0);
	signal(number, SIG_DFL);
	raise(number);
	return 128 + number;
}

/* A signalfd for everything, and the rules for what a command has already had. */
#include "ctl/jobs/signals.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/file.h"

int signals_open(TakenSignals *signals)
{
	sigset_t all;

	*signals = (TakenSignals){ .witness.fd = -1 };
	sigfillset(&all);
	signals->fd = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
	if (signals->fd < 0)
		return negative_errno();
	signals->ignored_children = signal(SIGCHLD, SIG_DFL) == SIG_IGN;
	sigprocmask(SIG_BLOCK, &all, &signals->old_mask);
	witness_start(&signals->witness);
	return 0;
}

void signals_restore(const TakenSignals *signals)
{
	if (signals->ignored_children)
		signal(SIGCHLD, SIG_IGN);
	sigprocmask(SIG_SETMASK, &signals->old_mask, NULL);
}

void signals_close(TakenSignals *signals)
{
	Signal unused;

	helper_stop(&signals->witness);
	while (signals_next(signals, &unused))
		continue;
	closep(&signals->fd);
	signals_restore(signals);
}

bool signal_is_stop(int number)
{
	return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

bool signal_asks_to_end(int number)
{
	struct sigaction action;

	/* Under nohup a hang-up asks nothing. */
	return (number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM) &&
	       sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN;
}

/* Such as SIGPIPE for a message that nobody reads. */
static bool is_own(const struct signalfd_siginfo *info)
{
	if (info->ssi_signo == SIGCHLD && info->ssi_code > 0)
		return true;
	return info->ssi_code == SI_USER && (pid_t)info->ssi_pid == getpid();
}

bool signals_next(TakenSignals *signals, Signal *ret)
{
	struct signalfd_siginfo info;

	do
		if (read(signals->fd, &info, sizeof(info)) != sizeof(info))
			return false;
	while (is_own(&info));
	*ret = (Signal){ .number = (int)info.ssi_signo, .queued = info.ssi_code == SI_QUEUE };
	memcpy(&ret->value, &info.ssi_ptr, sizeof(ret->value));
	ret->to_group = witness_had_signal(&signals->witness, ret->number);
	if (signal_asks_to_end(ret->number))
		signals->interrupted = ret->number;
	return true;
}

void signal_pass(const Signal *signal, pid_t pid)
{
	if (signal->to_group && getpgid(pid) == getpgrp())
		return;
	if (signal->queued)
		sigqueue(pid, signal->number, signal->value);
	else
		kill(pid, signal->number);
}

pid_t signals_reap(TakenSignals *signals, int *ret_status, struct rusage *ret_usage)
{
	pid_t pid;

	while ((pid = wait4(-1, ret_status, WNOHANG | WUNTRACED | WCONTINUED, ret_usage)) > 0) {
		if (pid != signals->witness.pid)
			return pid;
		if (WIFEXITED(*ret_status) || WIFSIGNALED(*ret_status))
			signals->witness.pid = 0;
	}
	return 0;
}

static void raise_by_default(int number)
{
	struct sigaction old_action;
	sigset_t set, old_mask;

	sigemptyset(&set);
	sigaddset(&set, number);
	sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, &old_action);
	raise(number);
	sigprocmask(SIG_UNBLOCK, &set, &old_mask);
	sigprocmask(SIG_SETMASK, &old_mask, NULL);
	sigaction(number, &old_action, NULL);
}

void signal_stop_self(int number)
{
	raise_by_default(number);
}

int signal_end_self(int number)
{
	/* Any core is the command's to dump. */
	prctl(PR_SET_DUMPABLE, 0);
	raise_by_default(number);
	return 128 + number;
}

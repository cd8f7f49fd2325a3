/* Following commands through their keepers, and ending what they leave behind. */
#include "ctl/jobs/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "ctl/cli.h"

/* A command that has not stopped by then has another use for the signal. */
#define STOP_USEC (5 * USEC_PER_SEC)
#define LOOK_USEC (250 * USEC_PER_MSEC)
/* From the command's exit to SIGKILL for what it leaves, as long as docker stop allows. */
#define KILL_USEC (10 * USEC_PER_SEC)
#define ENDING_LOOK_USEC (10 * USEC_PER_MSEC)

int children_open(Children *children)
{
	int r = pipe2(children->news_fds, O_CLOEXEC) < 0 ? negative_errno() : 0;

	if (r >= 0)
		r = signals_open(&children->signals);
	if (r < 0) {
		cli_error_errno(r, "cannot take signals");
		return r;
	}
	fcntl(children->news_fds[0], F_SETFL, O_NONBLOCK);
	/* To collect a command whose keeper is killed. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	return 0;
}

void children_close(Children *children)
{
	while (children->n_idle > 0)
		helper_stop(&children->idle_keepers[--children->n_idle]);
	closep(&children->news_fds[0]);
	closep(&children->news_fds[1]);
	signals_close(&children->signals);
}

int child_start(Child *child, Children *children, const Launch *launch)
{
	Helper keeper = { .fd = -1 };
	pid_t pid = 0;

	if (children->n_idle > 0)
		keeper = children->idle_keepers[--children->n_idle];
	/* An idle one may have been killed. */
	if (!keeper.pid || (pid = keeper_launch(&keeper, launch)) < 0) {
		helper_stop(&keeper);
		pid = keeper_start(&keeper, &children->signals, children->news_fds[1]);
	}
	if (pid == 0)
		pid = keeper_launch(&keeper, launch);
	if (pid < 0) {
		helper_stop(&keeper);
		return pid;
	}
	*child = (Child){ .pid = pid, .keeper = keeper, .due_at = clock_now() + LOOK_USEC };
	sigpending(&child->missed);
	list_append(&children->all, &child->in_children);
	return 0;
}

size_t child_read_family(const Child *child, Family *family, FamilyFilter leave_out,
			 const void *userdata)
{
	family->count = 0;
	if (child->keeper.pid || !child->reaped)
		family_read(family, child->keeper.pid ?: child->pid, leave_out, userdata);
	return child->keeper.pid && family->count > 0;
}

/* Signals all but the command itself, unless signal is NULL. Returns whether there are any. */
static bool signal_others(const Child *child, const Signal *signal)
{
	_cleanup_(family_done) Family family = { 0 };
	bool found = false;

	for (size_t i = child_read_family(child, &family, NULL, NULL); i < family.count; i++) {
		const Process *process = &family.processes[i];

		if (process->pid == child->pid || process_has_exited(process))
			continue;
		if (signal)
			signal_pass(signal, process->pid);
		found = true;
	}
	return found;
}

static void pass_on(Child *child, Signal signal, bool as_one)
{
	bool ends = signal_asks_to_end(signal.number);
	bool to_all = as_one && (ends || signal_is_stop(signal.number) || signal.number == SIGCONT);

	signal.to_group &= !sigismember(&child->missed, signal.number);
	sigdelset(&child->missed, signal.number);
	child->interrupted |= ends;
	/* A lone command's servers outlive a hang-up or Ctrl-C, as they would with no wrapper. */
	child->ends_whole |= ends && (as_one || signal.number == SIGTERM);
	if (signal.number == SIGTERM) {
		child->group_had_term |= signal.to_group;
		child->all_had_term |= to_all;
	}
	/* The command first, or it would go on to its next line when its child ends. */
	if (!child->reaped)
		signal_pass(&signal, child->pid);
	if (to_all || child->kill_at)
		signal_others(child, &signal);
}

void children_terminate(Children *children)
{
	LIST_FOREACH(Child, child, &children->all, in_children)
		pass_on(child, (Signal){ .number = SIGTERM }, children->as_one);
}

static void note_status(Child *child, int status)
{
	child->stopped_by = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
	if (WIFEXITED(status) || WIFSIGNALED(status)) {
		child->exited = child->reaped = true;
		child->status = status;
	}
}

static void take_news(Children *children, const KeeperNews *news)
{
	LIST_FOREACH(Child, child, &children->all, in_children)
		if (child->pid == news->command && !child->reaped) {
			note_status(child, news->status);
			child->keeper_is_free = news->is_free;
			child->exec_error = news->exec_error;
			child->max_resident_bytes = news->max_resident_bytes;
		}
}

static void forget_keeper(Children *children, pid_t pid)
{
	LIST_FOREACH(Child, child, &children->all, in_children)
		if (child->keeper.pid == pid)
			child->keeper.pid = 0;
	FOREACH_ARRAY(keeper, children->idle_keepers, children->n_idle)
		if (keeper->pid == pid)
			keeper->pid = 0;
}

/* Keepers that have been killed, and whatever was below them. */
static void reap_own(Children *children)
{
	struct rusage usage;
	int status;

	for (pid_t pid; (pid = signals_reap(&children->signals, &status, &usage));) {
		if (WIFEXITED(status) || WIFSIGNALED(status))
			forget_keeper(children, pid);
		take_news(children,
			  &(KeeperNews){ .command = pid,
					 .status = status,
					 .max_resident_bytes = (uint64_t)usage.ru_maxrss * KIB });
	}
}

/* A keeper cannot tell of an exit if it is paused with its job, or was killed just then. */
static void look_for_exit(Child *child)
{
	Process process;
	bool is_zombie = process_read(child->pid, &process) && process_has_exited(&process);

	if (!child->keeper.pid && kill(child->pid, 0) < 0 && errno == ESRCH) {
		note_status(child, W_EXITCODE(0, SIGKILL));
	} else if (is_zombie && child->was_zombie) {
		child->status = proc_read_exit_status(child->pid, -1);
		child->exited = child->status >= 0;
	}
	child->was_zombie = is_zombie;
	child->due_at = clock_now() + LOOK_USEC;
}

void children_update(Children *children)
{
	KeeperNews news;
	Signal signal;

	/* First, so that a signal to the group is known by the time that an exit from it is. */
	while (read(children->news_fds[0], &news, sizeof(news)) == sizeof(news))
		take_news(children, &news);
	while (signals_next(&children->signals, &signal)) {
		if (signal_is_stop(signal.number)) {
			children->asked_to_stop = signal.number;
			children->asked_at = clock_now();
		} else if (signal.number == SIGCONT) {
			children->asked_to_stop = 0;
		}
		LIST_FOREACH(Child, child, &children->all, in_children)
			pass_on(child, signal, children->as_one);
	}
	reap_own(children);
	LIST_FOREACH(Child, child, &children->all, in_children)
		if (!child->exited && clock_now() >= child->due_at)
			look_for_exit(child);
}

void children_get_pollfds(const Children *children, struct pollfd *fds, usec_t *deadline)
{
	fds[0] = (struct pollfd){ .fd = children->signals.fd, .events = POLLIN };
	fds[1] = (struct pollfd){ .fd = children->news_fds[0], .events = POLLIN };
	LIST_FOREACH(Child, child, &children->all, in_children)
		*deadline = min_u64(*deadline, child->due_at);
}

/* Returns whether any is left. One that SIGKILL does not end is not this user's, or is stuck. */
static bool end_others(Child *child)
{
	usec_t now = clock_now();

	if (!child->kill_at) {
		child->kill_at = now + KILL_USEC;
		if (!child->all_had_term)
			signal_others(child, &(Signal){ .number = SIGTERM,
							.to_group = child->group_had_term });
		signal_others(child, &(Signal){ .number = SIGCONT });
	}
	child->due_at = now + ENDING_LOOK_USEC;
	if (now < child->kill_at)
		return signal_others(child, NULL);
	return signal_others(child, &(Signal){ .number = SIGKILL }) &&
	       now < child->kill_at + KILL_USEC;
}

bool child_finish(Child *child, Children *children)
{
	if (child->ends_whole && end_others(child))
		return false;
	if (child->keeper_is_free && !child->keeper_is_known &&
	    children->n_idle < ELEMENTSOF(children->idle_keepers))
		children->idle_keepers[children->n_idle++] = child->keeper;
	else
		helper_stop(&child->keeper);
	if (!child->reaped)
		waitpid(child->pid, &child->status, 0);
	list_remove(&child->in_children);
	return true;
}

static bool is_in_foreground(void)
{
	_cleanup_close_ int fd = open("/dev/tty", O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);

	return fd >= 0 && tcgetpgrp(fd) == getpgrp();
}

/* Whoever else stops the command will continue it without a word to this process. */
bool children_is_suspended(const Children *children, const Child *child)
{
	if (!child->stopped_by)
		return false;
	if (children->asked_to_stop && clock_now() - children->asked_at < STOP_USEC)
		return true;
	return child->stopped_by == SIGTSTP && is_in_foreground();
}

void children_suspend_self(Children *children)
{
	signal_stop_self(children->asked_to_stop ?: SIGTSTP);
	children->asked_to_stop = 0;
	LIST_FOREACH(Child, child, &children->all, in_children)
		child->stopped_by = 0;
}

int child_exit_status(const Child *child, const char *program)
{
	if (child->exec_error)
		return command_report_error(program, child->exec_error);
	if (WIFEXITED(child->status))
		return WEXITSTATUS(child->status);
	return signal_end_self(WTERMSIG(child->status));
}

/* The keeper's process, the first moments of the command's, and the wrapper's end of the socket. */
#include "ctl/jobs/keeper.h"

#include <argz.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/file.h"
#include "client/permit.h"
#include "ctl/jobs/helper.h"
#include "ctl/jobs/waiting.h"
#include "host/family.h"

/* Those of a command: its standard three, and then its permit's. */
#define N_FDS 4
#define HOLD_FD 3

/* It comes with the descriptors that it has, and is followed by the command's words. */
typedef struct Order {
	size_t words_size;
	bool has_fd[N_FDS], resumes;
	struct rlimit open_files;
	char permit_id[256];
} Order;

typedef union Rights {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(N_FDS * sizeof(int))];
} Rights;

typedef struct Duty {
	const TakenSignals *signals;
	pid_t wrapper;
	int fd, news_fd;

	Order order;
	int fds[N_FDS];
	KeeperNews news;
} Duty;

int command_report_error(const char *program, int error)
{
	cli_error_errno(error, "cannot run %s", program);
	return abs(error) == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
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

static bool tell_start(const Duty *duty, pid_t result)
{
	return send(duty->fd, &result, sizeof(result), MSG_NOSIGNAL) == sizeof(result);
}

/* setenv() would keep every value that it is ever given. */
static void name_permit(const Order *order)
{
	static char assignment[sizeof(PERMIT_VARIABLE "=") + sizeof(order->permit_id)];

	snprintf(assignment, sizeof(assignment), PERMIT_VARIABLE "=%s", order->permit_id);
	if (order->permit_id[0])
		putenv(assignment);
	else
		unsetenv(PERMIT_VARIABLE);
}

static _Noreturn void become_command(Duty *duty, char *const argv[])
{
	/* Before a signal can stop this process, since the wrapper is waiting to hear. */
	if (!tell_start(duty, getpid()))
		_exit(EXIT_OWN_FAILURE);
	for (int fd = 0; fd < HOLD_FD; fd++)
		if (duty->fds[fd] >= 0)
			dup2(duty->fds[fd], fd);
	readdress_environment(duty->wrapper);
	name_permit(&duty->order);
	if (duty->order.open_files.rlim_max > 0)
		setrlimit(RLIMIT_NOFILE, &duty->order.open_files);
	signals_restore(duty->signals);
	execvp(argv[0], argv);
	duty->news.exec_error = errno;
	_exit(EXIT_CANNOT_RUN);
}

/*
 * posix_spawn() runs no script that lacks a #! line, and fork() would slow a list of short jobs.
 * The child may use the keeper's memory freely: that has one thread, and no signal handler.
 */
static pid_t spawn(Duty *duty, char *const argv[])
{
	/* NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork) */
	pid_t pid = vfork();

	if (pid == 0)
		become_command(duty, argv); /* NOLINT(clang-analyzer-unix.Vfork) */
	return pid < 0 ? negative_errno() : pid;
}

static bool receive_order(Duty *duty)
{
	struct iovec part = { &duty->order, sizeof(Order) };
	Rights rights;
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = &rights,
				  .msg_controllen = sizeof(rights) };
	const int *fd = (const int *)CMSG_DATA(&rights.header);

	if (recvmsg(duty->fd, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC) != sizeof(Order) ||
	    (message.msg_flags & MSG_CTRUNC))
		return false;
	for (int i = 0; i < N_FDS; i++)
		duty->fds[i] = duty->order.has_fd[i] ? *fd++ : -1;
	return true;
}

static pid_t start_command(Duty *duty)
{
	size_t size = duty->order.words_size;
	_cleanup_free_ char *words = malloc(size);
	_cleanup_free_ char **argv = NULL;

	if (!words)
		return -ENOMEM;
	/* Even MSG_WAITALL returns early if this process is stopped or frozen. */
	for (ssize_t done = 0, length; (size_t)done < size; done += length)
		if ((length = read(duty->fd, words + done, size - (size_t)done)) <= 0)
			return -EPIPE;
	argv = calloc(argz_count(words, size) + 1, sizeof(char *));
	if (!argv)
		return -ENOMEM;
	argz_extract(words, size, argv);
	return spawn(duty, argv);
}

/* Collects all that have ended, and tells the wrapper of any change in the command. */
static void reap(Duty *duty, bool *ended)
{
	KeeperNews *news = &duty->news;
	struct rusage usage;
	bool changed = false;
	int status;
	pid_t pid;

	while ((pid = wait4(-1, &status, WNOHANG | WUNTRACED | WCONTINUED, &usage)) > 0) {
		news->max_resident_bytes =
			max_u64(news->max_resident_bytes, (uint64_t)usage.ru_maxrss * KIB);
		if (pid == news->command && !*ended) {
			news->status = status;
			*ended = WIFEXITED(status) || WIFSIGNALED(status);
			changed = true;
		}
	}
	news->is_free = pid < 0;
	if (*ended)
		closep(&duty->fds[HOLD_FD]);
	if (changed && write(duty->news_fd, news, sizeof(*news)) < 0)
		closep(&duty->news_fd);
}

/* It takes every signal, since the daemon resumes a paused job that has one pending. */
static void keep_job(Duty *duty)
{
	bool ended = false;
	sigset_t all;

	for (sigfillset(&all);; sigwaitinfo(&all, NULL)) {
		bool is_orphan = getppid() != duty->wrapper;

		reap(duty, &ended);
		if (is_orphan && duty->order.resumes) {
			family_signal(getpid(), SIGCONT);
			duty->order.resumes = false;
		}
		if (duty->news.is_free || (ended && is_orphan))
			return;
	}
}

static _Noreturn void keep(Duty *duty)
{
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	prctl(PR_SET_PDEATHSIG, SIGCHLD);
	helper_close_own(duty->fd, duty->news_fd);
	while (receive_order(duty)) {
		duty->news = (KeeperNews){ 0 };
		duty->news.command = start_command(duty);
		if (duty->news.command < 0) {
			tell_start(duty, duty->news.command);
			break;
		}
		for (int i = 0; i < HOLD_FD; i++)
			closep(&duty->fds[i]);
		keep_job(duty);
	}
	_exit(EXIT_SUCCESS);
}

int keeper_start(Helper *keeper, const TakenSignals *signals, int news_fd)
{
	Duty duty = { .signals = signals, .wrapper = getpid(), .news_fd = news_fd };
	int r = helper_fork(keeper, "(keeper)");

	duty.fd = keeper->fd;
	if (r == 0)
		keep(&duty);
	return r < 0 ? r : 0;
}

static int send_order(int fd, const Launch *launch, size_t words_size)
{
	Order order;
	struct iovec part = { &order, sizeof(order) };
	Rights rights = { .header = { .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS } };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1, .msg_control = &rights };
	size_t size = 0;

	memset(&order, 0, sizeof(order));
	order.words_size = words_size;
	order.resumes = launch->resumes;
	order.open_files = launch->open_files;
	snprintf(order.permit_id, sizeof(order.permit_id), "%s",
		 memgov_permit_get_id(launch->permit) ?: getenv(PERMIT_VARIABLE) ?: "");
	for (int i = 0; i < N_FDS; i++) {
		int one = i == HOLD_FD ? permit_get_hold_fd(launch->permit) : -1;

		if (i < HOLD_FD && launch->stdio)
			one = launch->stdio[i];
		order.has_fd[i] = one >= 0;
		if (one >= 0) {
			memcpy(rights.bytes + CMSG_LEN(size), &one, sizeof(one));
			size += sizeof(one);
		}
	}
	rights.header.cmsg_len = CMSG_LEN(size);
	message.msg_controllen = size > 0 ? CMSG_SPACE(size) : 0;
	return sendmsg(fd, &message, MSG_NOSIGNAL) < 0 ? negative_errno() : 0;
}

pid_t keeper_launch(const Helper *keeper, const Launch *launch)
{
	_cleanup_free_ char *words = NULL;
	pid_t pid = -ECHILD;
	size_t size;
	int r = -argz_create(launch->argv, &words, &size);

	/* It may have been stopped with the whole group, and this process alone continued. */
	kill(keeper->pid, SIGCONT);
	if (r >= 0)
		r = send_order(keeper->fd, launch, size);
	if (r >= 0)
		r = file_write_all(keeper->fd, words, size);
	if (r >= 0 && read(keeper->fd, &pid, sizeof(pid)) < 0)
		r = negative_errno();
	return r < 0 ? r : pid;
}

/* The helper that measures a command which has taken over run's process. */
#include "ctl/work/in-place.h"

#include <sys/pidfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "client/channel.h"
#include "ctl/work/child.h"

#define RELEASE_TIMEOUT_USEC (2 * USEC_PER_SEC)

bool in_place_is_needed(void)
{
	const char *text = getenv("SYSTEMD_EXEC_PID");
	uint64_t pid;

	return (getenv("NOTIFY_SOCKET") || getenv("LISTEN_FDS")) && text &&
	       parse_u64(text, &pid) >= 0 && pid == (uint64_t)getpid();
}

/* Over a connection of its own, since the library leaves a permit to the process that took it. */
static void release(memgov *client, const char *id, const Meter *meter, bool measured)
{
	Channel channel;

	channel_init(&channel, client);
	channel_call(
		&channel,
		call_new("Release",
			 json_pack("{s:s s:o*}", "permit", id, "peak_bytes",
				   measured ? json_integer((json_int_t)meter->peak.bytes) : NULL)),
		deadline_after(RELEASE_TIMEOUT_USEC), NULL, NULL);
}

static _Noreturn void follow(pid_t pid, int pidfd, memgov *client, memgov_permit *permit,
			     bool measure)
{
	struct pollfd end = { .fd = pidfd, .events = POLLIN };
	Meter meter = meter_begin();
	sigset_t all;

	/* Signals to the unit are for the command, whose end is this process's too. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	while (poll_until(&end, 1, measure ? meter.due_at : USEC_INFINITY) <= 0)
		if (measure && meter_update(&meter, pid, true))
			memgov_permit_report_use(permit, meter.latest.bytes);
	release(client, memgov_permit_get_id(permit), &meter, measure);
	_exit(EXIT_SUCCESS);
}

void run_in_place(char *const argv[], memgov *client, memgov_permit *permit, bool measure)
{
	pid_t pid = getpid();
	int pidfd = memgov_permit_get_id(permit) ? pidfd_open(pid, 0) : -1;
	pid_t middle = pidfd < 0 ? -1 : fork();

	/* Twice, so that the command finds no child that it did not make. */
	if (middle == 0) {
		if (fork() == 0)
			follow(pid, pidfd, client, permit, measure);
		_exit(EXIT_SUCCESS);
	}
	if (middle > 0)
		waitpid(middle, NULL, 0);
	command_exec(argv, permit);
}

/* The witness's process, and the wrapper's end of its socket. */
#include "ctl/jobs/witness.h"

#include <signal.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/file.h"

/* systemd and timeout(1) signal the wrapper first, and then everything else. */
#define GRACE_USEC (10 * USEC_PER_MSEC)
#define ANSWER_USEC (2 * USEC_PER_SEC)

static bool take_signal(int number)
{
	struct timespec grace = timespec_from_usec(number < SIGRTMIN ? GRACE_USEC : 0);
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	return sigtimedwait(&set, NULL, &grace) == number;
}

static _Noreturn void answer_questions(int fd)
{
	unsigned char number;

	helper_close_all(fd, -1);
	while (read(fd, &number, 1) == 1)
		send(fd, &(bool){ take_signal(number) }, 1, MSG_NOSIGNAL);
	_exit(EXIT_SUCCESS);
}

void witness_start(Helper *witness)
{
	if (helper_fork(witness, "(witness)") == 0)
		answer_questions(witness->fd);
}

bool witness_had_signal(Helper *witness, int number)
{
	struct pollfd answer = { .fd = witness->fd, .events = POLLIN };
	bool had;

	if (witness->pid == 0)
		return false;
	if (send(witness->fd, &(unsigned char){ (unsigned char)number }, 1, MSG_NOSIGNAL) == 1 &&
	    poll_until(&answer, 1, clock_now() + ANSWER_USEC) > 0 &&
	    read(witness->fd, &had, 1) == 1)
		return had;
	/* A late answer would be taken for that to the next question. */
	helper_stop(witness);
	return false;
}

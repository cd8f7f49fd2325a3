/*
 * A workload that keeps its own books, for the chaos run. usage: chaos-client FOLDER SEATS GROUP
 *
 * While it has a permit it locks one of SEATS files, so finding none free means that the pool's
 * limit was passed. While it has any work it keeps a shared lock on FOLDER/work-GROUP. With no
 * seats it is a participant in drains instead.
 */
#include <err.h>
#include <fcntl.h>
#include <memgov.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/macro.h"
#include "base/units.h"

#define NAP_USEC 30000
/* The kernel may close a killed holder's permit a moment before its seat. */
#define SEAT_TRIES 100

static int open_book(const char *name, const char *suffix)
{
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "%s-%s", name, suffix);
	fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0)
		err(EXIT_FAILURE, "%s", path);
	return fd;
}

static int take_seat(uint64_t n_seats)
{
	for (uint64_t i = 0; i < SEAT_TRIES * n_seats; i++) {
		int fd = open_book("seat", format_u64(i % n_seats).text);

		if (flock(fd, LOCK_EX | LOCK_NB) == 0)
			return fd;
		close(fd);
		if (i % n_seats == n_seats - 1)
			usleep(NAP_USEC / 30);
	}
	return open_book("violation", "limit");
}

static _Noreturn void take_permits(memgov *client, uint64_t n_seats, int work_fd)
{
	memgov_permit *permit;

	if (memgov_permit_new(client, NULL, &permit) < 0 ||
	    memgov_permit_set_bytes(permit, MIB) < 0)
		errx(EXIT_FAILURE, "cannot make a permit");
	for (;; usleep(NAP_USEC)) {
		int seat;

		if (memgov_gate_wait(client, USEC_PER_SEC, NULL) < 0 ||
		    memgov_permit_acquire(permit, 2 * USEC_PER_SEC, NULL) < 0)
			continue;
		flock(work_fd, LOCK_SH);
		seat = take_seat(n_seats);
		putchar('.');
		fflush(stdout);
		usleep(6 * NAP_USEC);
		close(seat);
		flock(work_fd, LOCK_UN);
		memgov_permit_release(permit);
	}
}

static _Noreturn void buffer_input(memgov *client, int work_fd)
{
	memgov_participant *participant;

	while (memgov_participant_join(client, NULL, MEMGOV_FOREVER, NULL, &participant) < 0)
		usleep(NAP_USEC);
	for (;;) {
		if (!memgov_gate_is_closed(client) &&
		    memgov_participant_begin_work(participant, USEC_PER_SEC, NULL) == 0)
			flock(work_fd, LOCK_SH);
		if (memgov_participant_poll(participant, NAP_USEC, NULL) == 1) {
			usleep(NAP_USEC);
			flock(work_fd, LOCK_UN);
			memgov_participant_acknowledge(participant, NULL, USEC_PER_SEC, NULL);
		}
	}
}

int main(int argc, char *argv[])
{
	uint64_t n_seats;
	memgov *client;

	if (argc != 4 || chdir(argv[1]) < 0 || parse_u64(argv[2], &n_seats) < 0 ||
	    memgov_new(NULL, &client) < 0)
		errx(EXIT_FAILURE, "usage: chaos-client FOLDER SEATS GROUP");
	if (n_seats > 0)
		take_permits(client, n_seats, open_book("work", argv[3]));
	buffer_input(client, open_book("work", argv[3]));
}

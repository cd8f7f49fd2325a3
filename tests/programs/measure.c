/*
 * Times one of libmemgov's paths and then its floor, and prints both in nanoseconds.
 * usage: measure gate | permit | hand-off | run MEMGOVCTL LOCK_FILE
 */
#include <err.h>
#include <memgov.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/macro.h"

#define GATE_CHECKS 100000000
#define ROUND_TRIPS 10000
#define HAND_OFFS 1000
#define SPAWNS 300
/* Long enough for the other side to be asleep in its wait. */
#define HOLD_USEC 500

static void must(bool worked, const char *what)
{
	if (!worked)
		errx(EXIT_FAILURE, "%s failed", what);
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static memgov *new_client(void)
{
	memgov *client;

	must(memgov_new(NULL, &client) >= 0, "memgov_new");
	return client;
}

static memgov_permit *new_permit(void)
{
	memgov_permit *permit;

	must(memgov_permit_new(new_client(), NULL, &permit) >= 0, "memgov_permit_new");
	return permit;
}

static int load_word(memgov *word)
{
	return *(volatile int *)word;
}

static double time_checks(int (*volatile check)(memgov *), memgov *argument)
{
	double start = (check(argument), now());

	for (int i = 0; i < GATE_CHECKS; i++)
		must(check(argument) == 0, "the check");
	return (now() - start) / GATE_CHECKS;
}

static double time_permits(void)
{
	memgov_permit *permit = new_permit();
	double start = now();

	for (int i = 0; i < ROUND_TRIPS; i++) {
		must(memgov_permit_acquire(permit, MEMGOV_FOREVER, NULL) == 0, "acquiring");
		memgov_permit_release(permit);
	}
	return (now() - start) / ROUND_TRIPS;
}

static double time_round_trips(void)
{
	char byte = 0;
	double start;
	int ends[2];

	must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "socketpair");
	if (fork() == 0) {
		close(ends[0]);
		while (read(ends[1], &byte, 1) == 1 && write(ends[1], &byte, 1) == 1)
			continue;
		_exit(EXIT_SUCCESS);
	}
	start = now();
	for (int i = 0; i < ROUND_TRIPS; i++)
		must(write(ends[0], &byte, 1) == 1 && read(ends[0], &byte, 1) == 1,
		     "the round trip");
	return (now() - start) / ROUND_TRIPS;
}

typedef struct Relay {
	double released_at, delays[HAND_OFFS];
	pid_t holder;
	int count;
} Relay;

/* One of two processes that pass a permit, or else a byte in a pipe, back and forth. */
static void relay(Relay *shared, const int *token_pipe)
{
	memgov_permit *permit = token_pipe ? NULL : new_permit();
	char token;

	for (bool over = false; !over; usleep(HOLD_USEC / 2)) {
		must(!token_pipe ? memgov_permit_acquire(permit, MEMGOV_FOREVER, NULL) == 0
				 : read(token_pipe[0], &token, 1) == 1,
		     "taking");
		if (shared->holder && shared->holder != getpid() && shared->count < HAND_OFFS)
			shared->delays[shared->count++] = now() - shared->released_at;
		shared->holder = getpid();
		over = shared->count == HAND_OFFS;
		usleep(2 * HOLD_USEC);
		shared->released_at = now();
		if (!token_pipe)
			memgov_permit_release(permit);
		else
			must(write(token_pipe[1], &token, 1) == 1, "giving back");
	}
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static double time_hand_offs(bool through_pipe)
{
	Relay *shared = mmap(NULL, sizeof(Relay), PROT_READ | PROT_WRITE,
			     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int ends[2];
	pid_t other;

	must(shared != MAP_FAILED && pipe(ends) == 0 && write(ends[1], "+", 1) == 1, "setting up");
	other = fork();
	relay(shared, through_pipe ? ends : NULL);
	if (other == 0)
		_exit(EXIT_SUCCESS);
	waitpid(other, NULL, 0);
	qsort(shared->delays, HAND_OFFS, sizeof(double), compare);
	return shared->delays[HAND_OFFS / 2];
}

static double time_spawns(const char *const argv[])
{
	double start = now();

	for (int i = 0; i < SPAWNS; i++) {
		int status;
		pid_t pid;

		must(posix_spawnp(&pid, argv[0], NULL, NULL, (char *const *)argv, environ) == 0 &&
			     waitpid(pid, &status, 0) == pid && status == 0,
		     argv[0]);
	}
	return (now() - start) / SPAWNS;
}

int main(int argc, char *argv[])
{
	static int word;
	double ours, floor;

	if (argc == 2 && streq(argv[1], "gate")) {
		ours = time_checks(memgov_gate_is_closed, new_client());
		floor = time_checks(load_word, (memgov *)&word);
	} else if (argc == 2 && streq(argv[1], "permit")) {
		ours = time_permits();
		floor = time_round_trips();
	} else if (argc == 2 && streq(argv[1], "hand-off")) {
		ours = time_hand_offs(false);
		floor = time_hand_offs(true);
	} else if (argc == 4 && streq(argv[1], "run")) {
		ours = time_spawns((const char *[]){ argv[2], "run", "--", "true", NULL });
		floor = time_spawns((const char *[]){ "flock", argv[3], "true", NULL });
	} else {
		errx(EXIT_FAILURE,
		     "usage: measure gate | permit | hand-off | run MEMGOVCTL LOCK_FILE");
	}
	printf("%.2f %.2f\n", ours, floor);
	return EXIT_SUCCESS;
}

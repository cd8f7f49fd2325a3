/* Threads that share one client, for the sanitizers. usage: threads MOST_HOLDERS ROUNDS */
#include <err.h>
#include <memgov.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/macro.h"
#include "base/units.h"

#define THREADS 6

static memgov *client;
static memgov_cancel *stop;
static uint64_t most_holders, rounds;
static atomic_uint holders;

static void expect(int result, int wanted, const char *what)
{
	if (result != wanted)
		errx(EXIT_FAILURE, "%s gave %d, not %d", what, result, wanted);
}

static void acquire_by_polling(memgov_permit *permit)
{
	struct pollfd ready = { .fd = memgov_permit_get_fd(permit), .events = POLLIN };
	int r;

	while ((r = memgov_permit_poll(permit, 0, NULL)) == 0)
		poll(&ready, 1, -1);
	expect(r, 1, "poll");
}

static void *take_permits(void *userdata)
{
	memgov_permit *permit;

	expect(memgov_permit_new(client, NULL, &permit), 0, "new");
	for (uint64_t i = 0; i < rounds; i++) {
		expect(memgov_gate_wait(client, MEMGOV_FOREVER, i % 2 ? stop : NULL), 0, "wait");
		if (i % 3 == 0)
			acquire_by_polling(permit);
		else
			expect(memgov_permit_acquire(permit, MEMGOV_FOREVER, stop), 0, "acquire");
		expect(++holders <= most_holders, true, "counting the holders");
		memgov_permit_report_use(permit, MIB);
		holders--;
		memgov_permit_release(permit);
	}
	memgov_permit_free(permit);
	return NULL;
}

static void *watch_until_cancelled(void *userdata)
{
	memgov_watch *watch;
	int r;

	expect(memgov_watch_new(client, &watch), 0, "watch");
	while ((r = memgov_watch_poll(watch, MEMGOV_FOREVER, stop)) >= 0)
		memgov_gate_get_trims(client);
	expect(r, -ECANCELED, "the cancelled watch");
	memgov_watch_free(watch);
	return NULL;
}

int main(int argc, char *argv[])
{
	pthread_t workers[THREADS], watcher;

	if (argc != 3 || parse_u64(argv[1], &most_holders) < 0 || parse_u64(argv[2], &rounds) < 0)
		errx(EXIT_FAILURE, "usage: threads MOST_HOLDERS ROUNDS");
	expect(memgov_new(NULL, &client), 0, "new");
	expect(memgov_cancel_new(&stop), 0, "cancel");
	expect(pthread_create(&watcher, NULL, watch_until_cancelled, NULL), 0, "thread");
	FOREACH_ARRAY(worker, workers, THREADS)
		expect(pthread_create(worker, NULL, take_permits, NULL), 0, "thread");
	FOREACH_ARRAY(worker, workers, THREADS)
		pthread_join(*worker, NULL);
	memgov_cancel_trigger(stop);
	pthread_join(watcher, NULL);
	memgov_cancel_free(stop);
	memgov_free(client);
	puts("finished");
	return EXIT_SUCCESS;
}

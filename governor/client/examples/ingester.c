/*
 * An ingester that takes input faster than it can write it out, and so stops taking any while its
 * gate is closed. Writing out frees memory, so that never waits.
 *
 *   cc ingester.c $(pkg-config --cflags --libs memgov) -o ingester
 *   systemd-run --scope -p MemoryMax=100M -p MemorySwapMax=0 ./ingester 400 [--no-gate]
 */
#include <memgov.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define BATCH_BYTES (1 << 20)
#define BATCHES_READ_PER_WRITE 4

typedef struct Batch {
	struct Batch *next;
} Batch;

static Batch *read_batch(Batch *queue)
{
	Batch *batch =
		mmap(NULL, BATCH_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (batch == MAP_FAILED)
		abort();
	memset(batch, 1, BATCH_BYTES);
	batch->next = queue;
	return batch;
}

static Batch *write_batch(Batch *queue)
{
	Batch *rest = queue->next;

	munmap(queue, BATCH_BYTES);
	return rest;
}

int main(int argc, char *argv[])
{
	unsigned long left = argc > 1 ? strtoul(argv[1], NULL, 10) : 0, pauses = 0;
	bool obey = argc <= 2, paused = false;
	Batch *queue = NULL;
	memgov *governor;

	if (left == 0 || memgov_new(NULL, &governor) < 0) {
		fputs("usage: ingester MIB [--no-gate]\n", stderr);
		return EXIT_FAILURE;
	}
	while (left > 0 || queue) {
		for (int i = 0; i < BATCHES_READ_PER_WRITE && left > 0; i++, left--) {
			bool closed = obey && memgov_gate_is_closed(governor);

			pauses += closed && !paused;
			paused = closed;
			if (paused)
				break;
			queue = read_batch(queue);
		}
		if (queue)
			queue = write_batch(queue);
		else
			memgov_gate_wait(governor, MEMGOV_FOREVER, NULL);
	}
	printf("finished after %lu pauses\n", pauses);
	memgov_free(governor);
	return EXIT_SUCCESS;
}

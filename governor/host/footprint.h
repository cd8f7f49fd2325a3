/* What processes really use: memory that reclaim cannot drop, with each page counted once. */
#pragma once

#include <stdint.h>

#include "host/family.h"

typedef struct Footprint {
	uint64_t bytes; /* anonymous and shared memory, swap and page tables */
	uint64_t
		shared_bytes; /* the part that is mapped from tmpfs, memfds and System V segments */
	uint64_t largest_bytes; /* the most that one process has had, even between two readings */
	uint64_t mapped_bytes;  /* the most file pages that one process has in its resident set */
	unsigned n_processes;
} Footprint;

/* Of the family's processes from the index first on. */
Footprint footprint_measure(const Family *family, size_t first);

/*
 * What the whole family, and the children that it has collected, wrote to anything but a disk: to
 * tmpfs, and also to pipes, sockets and terminals.
 */
uint64_t footprint_written_bytes(const Family *family);

/*
 * The size of the files on tmpfs, memfds included, that it has open for writing, and of the System
 * V segments that it has made.
 */
uint64_t footprint_open_file_bytes(const Family *family, size_t first);

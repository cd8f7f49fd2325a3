/*
 * What a job of a list writes, held until it has ended and then passed on in one piece.
 *
 * The job writes to pipes, because a script's >/dev/stderr would empty a file. Anything past a few
 * kibibytes waits in a nameless file on a disk, so it takes none of the room that jobs need.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* One stream. It is in bytes until it has a file. */
typedef struct Spool {
	int pipe_fd; /* -1 once every writer has closed it */
	int file_fd;
	char *bytes;
	uint64_t size, sent;
	char last;
} Spool;

/* All zeros holds nothing. */
typedef struct HeldOutput {
	Spool spools[2];
	int n_spools;
} HeldOutput;

/* 1 if standard output and error are the same file, so that a job's keep their order; else 2. */
int output_count_streams(void);

/* Sets write_fds to the job's standard output and error, which the caller closes either way. */
int output_open(HeldOutput *output, int n_streams, int write_fds[static 2]);
/* Drops all that it holds. */
void output_close(HeldOutput *output);

/* Call it when the pipe is readable. */
int spool_collect(Spool *spool);
/* Whether every process of the job has closed its pipes. */
bool output_is_complete(const HeldOutput *output);
/* For a job that was cut short: the next job's first line must not continue its last. */
void output_end_lines(HeldOutput *output);
/* The same, if it will be run again: keeps only standard error. */
void output_drop_results(HeldOutput *output);

/* The descriptor that it has yet to write to, or -1. */
int output_next_fd(const HeldOutput *output);
/* Writes a little of it, or nothing if that would block. Only standard output can fail. */
int output_send(HeldOutput *output);
/* Leaves a process to pass on what comes later, from whatever the job has left running. */
void output_relay_rest(const HeldOutput *output);

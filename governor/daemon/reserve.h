/*
 * Room in the runtime directory that is kept in hand, so that records can still be written when
 * someone has filled /run. There is one reserve for the process; feature_reserve opens it.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

typedef enum Need {
	/* Losing it costs a client its permit or slot at the next restart. */
	NEED_ORDINARY,
	/* Nothing is paused without it, or an operator has asked for it. It may take the last. */
	NEED_URGENT,
} Need;

/*
 * If error is for lack of space, gives back room for one file of this size and returns whether it
 * is worth trying again.
 */
bool reserve_spend(int error, size_t size, Need need);

/* Call at once after removing a file, before whatever fills the disk takes its place. */
void reserve_refill(void);

/* mknodat() for an ordinary need. */
int reserve_make_node(int dir_fd, const char *name, mode_t mode);
/* The same for an empty file, which is returned open. */
int reserve_make_file(int dir_fd, const char *name, mode_t mode);
/* Writes at most a page at the start of a file, for an ordinary need. */
int reserve_write(int fd, const void *data, size_t size);

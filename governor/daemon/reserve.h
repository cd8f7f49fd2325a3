/*
 * Room in the runtime directory that is kept in hand, so that records can still be written when
 * someone has filled /run. There is one reserve for the process; feature_reserve opens it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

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

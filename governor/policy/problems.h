/* Collects what is wrong with a policy, and guesses what was meant. */
#pragma once

#include "policy/policy.h"

/*
 * Adds "ORIGIN: message", escaped. Returns -EINVAL, so that a caller can return its result, or
 * -ENOMEM if the line could not be kept.
 */
_printf_(3, 4) int problems_add(Problems *problems, const char *origin, const char *format, ...);

/* The closest of the candidates offered so far. Start it as { .word = ... }. */
typedef struct Nearest {
	const char *word;
	const char *best; /* NULL until one is offered */
	size_t distance;  /* in edits, ignoring case */
} Nearest;

void nearest_offer(Nearest *nearest, const char *candidate);

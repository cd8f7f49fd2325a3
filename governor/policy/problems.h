/* Collects what is wrong with a policy, and guesses what was meant. */
#pragma once

#include "base/macro.h"

#define POLICY_PROBLEMS_MAX 50 /* one more line then says that there are others */

/* What is wrong with a policy: one printable line each, as "FILE:LINE: cause". Starts zeroed. */
typedef struct Problems {
	char **lines;
	size_t count;
} Problems;

void problems_clear(Problems *problems);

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

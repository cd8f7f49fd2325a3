/* Standard input, a line at a time and without blocking, in a fixed amount of memory. */
#pragma once

#include <stdbool.h>

#include "base/macro.h"
#include "base/units.h"

/* The longest argument that the kernel takes. */
#define LINE_BYTES_MAX (128 * KIB - 1)

typedef struct Lines {
	char delimiter; /* '\n' or '\0' */
	bool ended, skipping;
	uint64_t number;    /* of the latest line */
	uint64_t n_refused; /* lines that cannot be an argument, and failed reads; each is reported
			     */
	size_t start, end;
	char text[LINE_BYTES_MAX + 2];
} Lines;

/* Whether lines_next() has nothing until more is read. */
bool lines_need_input(const Lines *lines);
bool lines_are_over(const Lines *lines);
/* Call it when standard input is readable. */
void lines_fill(Lines *lines);
/*
 * The next line, valid until the next call, or NULL if no whole one has come. Empty ones are left
 * out, and unless the delimiter is NUL so are a byte order mark and the CR of CRLF.
 */
const char *lines_next(Lines *lines);

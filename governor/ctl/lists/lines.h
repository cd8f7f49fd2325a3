/* Standard input, a line at a time and without blocking, in a fixed amount of memory. */
#pragma once

#include <stdbool.h>

#include "base/macro.h"
#include "base/units.h"

/* The longest argument that the kernel takes. */
#define LINE_BYTES_MAX (128 * KIB - 1)

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef struct Lines {
	bool null; /* they end with NUL, and not with LF, CR or both */
	bool ended, skipping, after_cr, warned;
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
 * out, and unless they end with NUL so are blank ones and byte order marks.
 */
const char *lines_next(Lines *lines);

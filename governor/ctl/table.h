/* Aligned columns for people. Cells are escaped, and never cut. */
#pragma once

#include "base/macro.h"
#include "base/units.h"

#define TABLE_COLUMNS_MAX 16

/* Cells fill the rows in order. A failure to add one is kept for table_print() to return. */
typedef struct Table {
	const char *const *headings;
	size_t n_columns;
	char **cells;
	size_t n_cells, capacity;
	bool failed;
} Table;

/* A heading that starts with '>' puts its column flush right. */
#define TABLE_INIT(...)                                                                            \
	{                                                                                          \
		.headings = (const char *const[]){ __VA_ARGS__ },                                  \
		.n_columns = ELEMENTSOF(((const char *const[]){ __VA_ARGS__ }))                    \
	}
#define _cleanup_table_ _cleanup_(table_clear)

void table_add(Table *table, const char *format, ...) _printf_(2, 3);
/* These leave the cell empty for nothing, or for less than a millisecond. */
void table_add_size(Table *table, uint64_t bytes);
void table_add_duration(Table *table, usec_t usec);

/* To standard output. A column whose cells are all empty is left out. An exit status. */
int table_print(const Table *table);
/* The same after a blank line, unless it has no rows. */
int table_print_section(const Table *table);

void table_clear(Table *table);

/* Measures the cells, then prints them. */
#include "ctl/table.h"

#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <wchar.h>

#include "base/text.h"
#include "ctl/cli.h"

#define GAP 2

void table_clear(Table *table)
{
	FOREACH_ARRAY(cell, table->cells, table->n_cells)
		free(*cell);
	free(TAKE_PTR(table->cells));
	table->n_cells = table->capacity = 0;
}

static bool table_append(Table *table, const char *text)
{
	if (table->n_cells == table->capacity) {
		size_t capacity = max_u64(2 * table->capacity, 64);
		char **cells = reallocarray(table->cells, capacity, sizeof(*cells));

		if (!cells)
			return false;
		table->cells = cells;
		table->capacity = capacity;
	}
	table->cells[table->n_cells] = text_escape(text);
	return table->cells[table->n_cells++] != NULL;
}

void table_add(Table *table, const char *format, ...)
{
	va_list arguments;
	char *text;
	int length;

	va_start(arguments, format);
	length = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (length < 0 || !table_append(table, text))
		table->failed = true;
	if (length >= 0)
		free(text);
}

void table_add_size(Table *table, uint64_t bytes)
{
	table_add(table, "%s", bytes > 0 ? format_size(bytes).text : "");
}

void table_add_duration(Table *table, usec_t usec)
{
	table_add(table, "%s", usec >= USEC_PER_MSEC ? format_duration(usec).text : "");
}

/* Escaped text is UTF-8 whatever the user's locale is. */
static size_t wide_text_width(const char *text)
{
	locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0), previous;
	size_t width = 0;
	wchar_t c;

	if (!utf8)
		return strlen(text);
	previous = uselocale(utf8);
	for (int n; (n = mbtowc(&c, text, MB_CUR_MAX)) > 0; text += n)
		width += wcwidth(c) < 0 ? 1 : (size_t)wcwidth(c);
	uselocale(previous);
	freelocale(utf8);
	return width;
}

static size_t text_width(const char *text)
{
	for (const char *p = text; *p; p++)
		if ((unsigned char)*p >= 0x80)
			return wide_text_width(text);
	return strlen(text);
}

static bool is_flush_right(const char *heading)
{
	return heading[0] == '>';
}

/* Blanks are written only once text follows them, so that no line ends in any. */
static void print_row(const Table *table, const char *const *cells, const size_t *widths)
{
	size_t blanks = 0;

	for (size_t i = 0; i < table->n_columns; i++) {
		size_t slack;

		if (widths[i] == 0)
			continue;
		slack = widths[i] - text_width(cells[i]);
		if (is_flush_right(table->headings[i])) {
			blanks += slack;
			slack = 0;
		}
		if (*cells[i]) {
			printf("%*s%s", (int)blanks, "", cells[i]);
			blanks = 0;
		}
		blanks += slack + GAP;
	}
	putchar('\n');
}

int table_print(const Table *table)
{
	const char *headings[TABLE_COLUMNS_MAX];
	size_t widths[TABLE_COLUMNS_MAX] = { 0 }, n = table->n_columns;

	if (table->failed || n == 0 || n > TABLE_COLUMNS_MAX)
		return cli_error_errno(table->failed ? ENOMEM : EINVAL, "cannot lay out the table");
	if (table->n_cells == 0)
		return EXIT_SUCCESS;

	for (size_t i = 0; i < table->n_cells; i++)
		widths[i % n] = max_u64(widths[i % n], text_width(table->cells[i]));
	for (size_t i = 0; i < n; i++) {
		headings[i] = table->headings[i] + is_flush_right(table->headings[i]);
		if (widths[i] > 0)
			widths[i] = max_u64(widths[i], text_width(headings[i]));
	}
	print_row(table, headings, widths);
	for (size_t i = 0; i + n <= table->n_cells; i += n)
		print_row(table, (const char *const *)table->cells + i, widths);
	return EXIT_SUCCESS;
}

int table_print_section(const Table *table)
{
	if (table->n_cells > 0)
		putchar('\n');
	return table_print(table);
}

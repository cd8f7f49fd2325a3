/* Splitting input into lines. */
#include "ctl/lists/lines.h"

#include <inttypes.h>
#include <unistd.h>

#include "ctl/cli.h"

#define BLANKS " \t\f\v"

static void refuse(Lines *lines, uint64_t number, const char *cause)
{
	cli_error("line %" PRIu64 " %s; it is left out", number, cause);
	lines->n_refused++;
}

/* Where the next line ends, or lines->end if that has not been read. */
static size_t find_end(const Lines *lines)
{
	size_t i = lines->start;

	while (i < lines->end && (lines->null ? lines->text[i] != '\0'
					      : lines->text[i] != '\n' && lines->text[i] != '\r'))
		i++;
	return i;
}

bool lines_need_input(const Lines *lines)
{
	return !lines->ended && find_end(lines) == lines->end;
}

bool lines_are_over(const Lines *lines)
{
	return lines->ended && lines->start == lines->end;
}

static bool is_utf16(const Lines *lines)
{
	return lines->number == 0 && !lines->null && lines->end >= 2 &&
	       (memcmp(lines->text, "\xff\xfe", 2) == 0 || memcmp(lines->text, "\xfe\xff", 2) == 0);
}

void lines_fill(Lines *lines)
{
	ssize_t length;

	lines->end -= lines->start;
	memmove(lines->text, lines->text + lines->start, lines->end);
	lines->start = 0;
	if (lines->end > LINE_BYTES_MAX) {
		if (!lines->skipping)
			refuse(lines, lines->number + 1,
			       "is longer than the 128K that an argument can be");
		lines->skipping = true;
		lines->end = 0;
	}
	length = read(STDIN_FILENO, lines->text + lines->end, LINE_BYTES_MAX + 1 - lines->end);
	if (length < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	if (length < 0) {
		cli_error_errno(errno, "cannot read standard input");
		lines->n_refused++;
		lines->end = 0;
	}
	if (length > 0)
		lines->end += (size_t)length;
	else if (lines->end > 0)
		lines->text[lines->end++] = lines->null ? '\0' : '\n';
	lines->ended = length <= 0;
	if (is_utf16(lines)) {
		cli_error("the list is in UTF-16; convert it, as with iconv -f UTF-16");
		lines->n_refused++;
		lines->end = 0;
		lines->ended = true;
	}
}

/* The line as a person would read it. Blanks around its text stay, as a file's name may have them.
 */
static const char *clean(Lines *lines, const char *line)
{
	line = startswith(line, BYTE_ORDER_MARK) ?: line;
	if (!line[strspn(line, BLANKS)])
		return "";
	if (!lines->warned && (strchr(BLANKS, *line) || strchr(BLANKS, line[strlen(line) - 1]))) {
		cli_notice("warning: line %" PRIu64
			   " begins or ends with a blank, and is passed on "
			   "as it is",
			   lines->number);
		lines->warned = true;
	}
	return line;
}

const char *lines_next(Lines *lines)
{
	for (size_t end; (end = find_end(lines)) < lines->end;) {
		const char *line = lines->text + lines->start;
		size_t length = end - lines->start;
		bool ends_crlf = lines->after_cr && length == 0 && lines->text[end] == '\n';

		lines->after_cr = lines->text[end] == '\r';
		lines->text[end] = '\0';
		lines->start = end + 1;
		lines->number += !ends_crlf || lines->skipping;
		if (lines->skipping)
			lines->skipping = false;
		else if (strlen(line) < length)
			refuse(lines, lines->number, "holds a NUL byte (is -0 missing?)");
		else if (*(line = lines->null ? line : clean(lines, line)))
			return line;
	}
	return NULL;
}

/* Splitting input into lines. */
#include "ctl/lists/lines.h"

#include <inttypes.h>
#include <unistd.h>

#include "ctl/cli.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static void refuse(Lines *lines, uint64_t number, const char *cause)
{
	cli_error("line %" PRIu64 " %s; it is left out", number, cause);
	lines->n_refused++;
}

bool lines_need_input(const Lines *lines)
{
	return !lines->ended &&
	       !memchr(lines->text + lines->start, lines->delimiter, lines->end - lines->start);
}

bool lines_are_over(const Lines *lines)
{
	return lines->ended && lines->start == lines->end;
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
		lines->text[lines->end++] = lines->delimiter;
	lines->ended = length <= 0;
}

static char *trim(char *line, size_t length, uint64_t number)
{
	if (length > 0 && line[length - 1] == '\r')
		line[length - 1] = '\0';
	if (number == 1 && startswith(line, BYTE_ORDER_MARK))
		line += strlen(BYTE_ORDER_MARK);
	return line;
}

const char *lines_next(Lines *lines)
{
	for (;;) {
		char *line = lines->text + lines->start;
		char *end = memchr(line, lines->delimiter, lines->end - lines->start);
		size_t length;

		if (!end)
			return NULL;
		length = (size_t)(end - line);
		*end = '\0';
		lines->start += length + 1;
		lines->number++;
		if (lines->skipping) {
			lines->skipping = false;
			continue;
		}
		if (strlen(line) < length) {
			refuse(lines, lines->number, "holds a NUL byte (is -0 missing?)");
			continue;
		}
		if (lines->delimiter == '\n')
			line = trim(line, length, lines->number);
		if (*line)
			return line;
	}
}

/* From the bytes of a file to clean lines. */
#include "policy/encoding.h"

#include <iconv.h>
#include <stdio.h>

#include "base/macro.h"
#include "base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"
#define ESCAPED_NUL "\\x00"

/* Without a mark, the zero half of the first character gives UTF-16 away. */
static const char *wide_charset(const char *data, size_t size)
{
	if (size < 2 || size % 2 != 0 || (!data[0] && !data[1]))
		return NULL;
	if (!data[0] || memcmp(data, "\xfe\xff", 2) == 0)
		return "UTF-16BE";
	return !data[1] || memcmp(data, "\xff\xfe", 2) == 0 ? "UTF-16LE" : NULL;
}

static bool take(const char **cursor, const char *end, const char *bytes, size_t length)
{
	if ((size_t)(end - *cursor) < length || memcmp(*cursor, bytes, length) != 0)
		return false;
	*cursor += length;
	return true;
}
#define TAKE(cursor, end, literal) take(cursor, end, literal, sizeof(literal) - 1)

/* Copies one line, terminated, into room for four times its length. Returns where the next starts.
 */
static const char *take_line(const char *p, const char *end, char *line)
{
	while (p < end && !TAKE(&p, end, "\r\n") && !TAKE(&p, end, "\n") && !TAKE(&p, end, "\r")) {
		/* Files joined with cat have marks in the middle too. */
		if (TAKE(&p, end, "\t") || TAKE(&p, end, NO_BREAK_SPACE) ||
		    TAKE(&p, end, BYTE_ORDER_MARK))
			*line++ = ' ';
		else if (TAKE(&p, end, "\0"))
			line = stpcpy(line, ESCAPED_NUL);
		else
			*line++ = *p++;
	}
	*line = '\0';
	return p;
}

static int clean_utf8(const char *data, size_t size, char **ret, size_t *ret_size)
{
	size_t capacity = size * strlen(ESCAPED_NUL) + sizeof("\n"), length = 0;
	_cleanup_free_ char *text = malloc(capacity), *line = malloc(capacity);
	char *fitted;

	if (!text || !line)
		return -ENOMEM;
	for (const char *p = data; p < data + size;) {
		p = take_line(p, data + size, line);
		length += text_escape_into(text + length, capacity - length, line);
		text[length++] = '\n';
	}
	fitted = strndup(length > 0 ? text : "", length);
	if (!fitted)
		return -ENOMEM;
	*ret = fitted;
	*ret_size = length;
	return 0;
}

int encoding_clean(const char *data, size_t size, char **ret, size_t *ret_size)
{
	const char *charset = wide_charset(data, size);
	_cleanup_free_ char *decoded = NULL;
	size_t room = size / 2 * 3;
	char *in = (char *)data, *out;
	iconv_t converter;

	if (!charset)
		return clean_utf8(data, size, ret, ret_size);
	out = decoded = malloc(room);
	if (!decoded)
		return -ENOMEM;
	converter = iconv_open("UTF-8", charset);
	if ((intptr_t)converter == -1)
		return errno == EINVAL ? -EILSEQ : negative_errno();
	/* It stops at half a surrogate pair, which does no harm in a comment. */
	for (; iconv(converter, &in, &size, &out, &room) == (size_t)-1; in += 2, size -= 2) {
		out = mempcpy(out, REPLACEMENT_CHARACTER, strlen(REPLACEMENT_CHARACTER));
		room -= strlen(REPLACEMENT_CHARACTER);
	}
	iconv_close(converter);
	return clean_utf8(decoded, (size_t)(out - decoded), ret, ret_size);
}

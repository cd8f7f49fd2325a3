/* From the bytes of a file to clean lines. */
#include "policy/encoding.h"

#include <stdio.h>

#include "base/macro.h"
#include "base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define ESCAPED_NUL "\\x00"

/* Without a mark, the zero half of the first character gives UTF-16 away. */
static bool is_utf16(const unsigned char *data, size_t size, bool *ret_big_endian)
{
	if (size < 2 || size % 2 != 0)
		return false;
	*ret_big_endian = (data[0] == 0xfe && data[1] == 0xff) || (data[0] == 0 && data[1] != 0);
	return *ret_big_endian || (data[0] == 0xff && data[1] == 0xfe) ||
	       (data[0] != 0 && data[1] == 0);
}

static char *put_utf8(char *out, uint32_t c)
{
	static const unsigned char leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	unsigned more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);

	*out++ = (char)(leads[more] | c >> (6 * more));
	while (more-- > 0)
		*out++ = (char)(0x80 | (c >> (6 * more) & 0x3f));
	return out;
}

/* out needs three bytes for every two. Returns how many were written. */
static size_t utf16_decode(const unsigned char *data, size_t size, bool big_endian, char *out)
{
	char *p = out;

	for (size_t i = 0; i < size; i += 2) {
		uint32_t c = (uint32_t)data[i + !big_endian] << 8 | data[i + big_endian];

		if ((c & 0xfc00) == 0xd800 && i + 2 < size &&
		    (data[i + 2 + !big_endian] & 0xfc) == 0xdc) {
			i += 2;
			c = 0x10000 + ((c & 0x3ff) << 10) + ((data[i + !big_endian] & 3U) << 8) +
			    data[i + big_endian];
		}
		p = put_utf8(p, c);
	}
	return (size_t)(p - out);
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
	_cleanup_free_ char *decoded = NULL;
	bool big_endian;

	if (!is_utf16((const unsigned char *)data, size, &big_endian))
		return clean_utf8(data, size, ret, ret_size);
	decoded = malloc(size / 2 * 3);
	if (!decoded)
		return -ENOMEM;
	size = utf16_decode((const unsigned char *)data, size, big_endian, decoded);
	return clean_utf8(decoded, size, ret, ret_size);
}

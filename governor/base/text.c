/* Escaping of everything that is not printable UTF-8. */
#include "base/text.h"

#include <stdio.h>

#define FORMATTED_MAX 4096

static bool is_printable(uint32_t c)
{
	bool control = c < 0x20 || (c >= 0x7f && c < 0xa0);
	bool layout = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
	bool surrogate = c >= 0xd800 && c <= 0xdfff;
	bool noncharacter = (c >= 0xfdd0 && c <= 0xfdef) || (c & 0xfffe) == 0xfffe;

	return !control && !layout && !surrogate && !noncharacter && c <= 0x10ffff;
}

/* The length of the printable character at p, or 0 if there is none. */
static size_t printable_length(const unsigned char *p)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	size_t length;
	uint32_t c;

	if (*p < 0x80)
		return is_printable(*p);
	if (*p < 0xc0 || *p >= 0xf8)
		return 0;
	length = *p >= 0xf0 ? 4 : *p >= 0xe0 ? 3 : 2;
	c = *p & (0x7fU >> length);
	for (size_t i = 1; i < length; i++) {
		if ((p[i] & 0xc0) != 0x80)
			return 0;
		c = c << 6 | (p[i] & 0x3f);
	}
	return c >= least[length] && is_printable(c) ? length : 0;
}

size_t text_escape_into(char *buffer, size_t size, const char *text)
{
	size_t total = 0, written = 0;

	while (*text) {
		size_t length = printable_length((const unsigned char *)text);
		const char *piece = text;
		char escape[5];

		if (length > 0) {
			text += length;
		} else {
			snprintf(escape, sizeof(escape), "\\x%02x", (unsigned char)*text++);
			piece = escape;
			length = sizeof(escape) - 1;
		}
		if (total + length < size) {
			memcpy(buffer + total, piece, length);
			written = total + length;
		}
		total += length;
	}
	if (size > 0)
		buffer[written] = '\0';
	return total;
}

void text_vformat(char *buffer, size_t size, const char *format, va_list arguments)
{
	char text[FORMATTED_MAX];

	vsnprintf(text, sizeof(text), format, arguments);
	text_escape_into(buffer, size, text);
}

char *text_escape(const char *text)
{
	size_t size = text_escape_into(NULL, 0, text) + 1;
	char *escaped = malloc(size);

	if (escaped)
		text_escape_into(escaped, size, text);
	return escaped;
}

bool text_is_printable(const char *text)
{
	return text_escape_into(NULL, 0, text) == strlen(text);
}

void text_format(char *buffer, size_t size, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	text_vformat(buffer, size, format, arguments);
	va_end(arguments);
}

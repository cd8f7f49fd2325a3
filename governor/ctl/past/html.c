/* Every string that is not a constant reaches a page through here. */
#include "ctl/past/html.h"

#include <stdarg.h>

#include "base/text.h"

void html_text(FILE *file, const char *format, ...)
{
	va_list arguments;
	char text[2048];

	va_start(arguments, format);
	text_vformat(text, sizeof(text), format, arguments);
	va_end(arguments);
	for (const char *p = text; *p; p++) {
		if (strchr("<>&\"'", *p))
			fprintf(file, "&#%d;", *p);
		else
			fputc(*p, file);
	}
}

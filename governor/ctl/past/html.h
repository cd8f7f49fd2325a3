/* Writing HTML and SVG so that names stay text. */
#pragma once

#include <stdio.h>

#include "base/macro.h"

/* printf(), with the result made safe inside an element or a quoted attribute. */
void html_text(FILE *file, const char *format, ...) _printf_(2, 3);

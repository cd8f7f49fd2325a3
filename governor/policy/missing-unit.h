/* Sizes that are valid, and yet hardly what was meant. */
#pragma once

#include <stdbool.h>

/* Whether it is a bare number too small for any process, such as "4000" meant as MiB. */
bool size_lacks_unit(const char *text);

typedef struct UnitWarning {
	char text[256];
} UnitWarning;

/* Whether KEY=VALUE has such a size. key is without its section, in any case. */
bool setting_lacks_unit(const char *key, const char *value, UnitWarning *ret);

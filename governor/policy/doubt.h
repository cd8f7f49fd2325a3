/* Settings that are valid, and yet hardly what was meant. */
#pragma once

#include <stdbool.h>

/* Whether it is a bare number too small for any process, such as "4000" meant as MiB. */
bool size_lacks_unit(const char *text);

typedef struct Doubt {
	char text[256];
} Doubt;

/* Whether there is one about KEY=VALUE. key is without its section, in any case. */
bool setting_has_doubt(const char *key, const char *value, Doubt *ret);

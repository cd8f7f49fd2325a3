/* Services that are growing steadily, as health and report tell of them. */
#pragma once

#include <jansson.h>

typedef struct GrowingText {
	char text[1024];
} GrowingText;

/* A new array, which is empty if the daemon does not say. subject may be NULL. */
json_t *growing_fetch(const char *subject);
GrowingText growing_describe(const json_t *service);

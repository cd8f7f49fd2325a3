/*
 * A recording is one JSON object to a line, each with a kind in "e" and a time in "t". A header and
 * the core's state come first, then "start", then every input and decision. See docs/formats.md.
 */
#pragma once

#include <jansson.h>

#include "core/model.h"

#define RECORDING_KIND "memgov-recording"
#define RECORDING_VERSION 1

/* A member of one of the core's structures that is stored as it is. */
typedef struct Field {
	const char *name;
	size_t offset, size;
} Field;

/* Each ends with a NULL name. */
extern const Field sample_fields[], limit_fields[], job_fields[];

/* Takes over entry, and returns it. NULL when out of memory. */
json_t *fields_write(json_t *entry, const Field *fields, const void *structure);
void fields_read(const json_t *entry, const Field *fields, void *structure);

/*
 * A recording is one JSON object to a line, each with a kind in "e" and a time in "t". A header and
 * the core's state come first, then "start", then every input and decision. See docs/formats.md.
 */
#pragma once

#include <jansson.h>

#include "core/state.h"

#define RECORDING_KIND "memgov-recording"
#define RECORDING_VERSION 1

#define NUMBER(value) ((json_int_t)(value))

/* Takes over more. */
int entry_add(json_t *entries, const char *kind, usec_t time, json_t *more);
/* Frees the entry and gives NULL if result is negative. */
json_t *entry_unless_failed(json_t *entry, int result);

static inline uint64_t entry_number(const json_t *entry, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(entry, key));
}

static inline bool entry_flag(const json_t *entry, const char *key)
{
	return json_is_true(json_object_get(entry, key));
}

/* NULL if it is absent, or not text. */
const char *entry_text(const json_t *entry, const char *key);

/* The core's figures, kept as members of this object. */
Figures figures_in(const json_t *entry);

/* Takes over entry, and returns it. NULL when out of memory. */
json_t *sample_write(json_t *entry, const Sample *sample);
Sample sample_read(const json_t *entry);

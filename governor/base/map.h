/*
 * A hash table from numbers or from strings to non-NULL pointers. One table uses one kind of key.
 * All zeros is an empty table. It owns neither values nor string keys: a key must live as long as
 * its entry, which it does when it is part of the value.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct MapEntry MapEntry;

typedef struct Map {
	MapEntry *entries;
	size_t capacity, count;
} Map;

/* Empties the table and frees its storage. */
void map_clear(Map *map);

/* These return -EEXIST or -ENOMEM and then change nothing. */
int map_put(Map *map, uint64_t key, void *value);
int map_put_string(Map *map, const char *key, void *value);

/* These return the value, or NULL if the key is absent. They never allocate. */
void *map_get(const Map *map, uint64_t key);
void *map_get_string(const Map *map, const char *key);
void *map_remove(Map *map, uint64_t key);
void *map_remove_string(Map *map, const char *key);

/* The next value at or after *position, which starts at 0; NULL at the end. */
void *map_next(const Map *map, size_t *position);

/* Declares item. The order is arbitrary, and the body must not change the table. */
#define MAP_FOREACH(type, item, map)                                                               \
	for (size_t item##_position = 0; item##_position != SIZE_MAX; item##_position = SIZE_MAX)  \
		for (__typeof__(type) *(item); ((item) = map_next((map), &item##_position));)

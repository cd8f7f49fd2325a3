/* Open addressing with linear probing. Removal shifts entries back, so there are no tombstones. */
#include "base/map.h"

#include "base/hash.h"

#define MAP_MIN_CAPACITY 8

struct MapEntry {
	uint64_t key; /* the number, or the hash of the string */
	const char *string;
	void *value;
};

static size_t home_of(const Map *map, uint64_t key)
{
	/* Cgroup ids step evenly, so spread them with a Fibonacci multiplier. */
	return (size_t)((key * UINT64_C(0x9e3779b97f4a7c15)) >> 32) & (map->capacity - 1);
}

/* The entry that has this key, or else the free one where it would go. */
static MapEntry *probe(const Map *map, uint64_t key, const char *string)
{
	for (size_t i = home_of(map, key);; i = (i + 1) & (map->capacity - 1)) {
		MapEntry *entry = &map->entries[i];

		if (!entry->value ||
		    (entry->key == key && (!string || streq(entry->string, string))))
			return entry;
	}
}

static void *get(const Map *map, uint64_t key, const char *string)
{
	return map->count > 0 ? probe(map, key, string)->value : NULL;
}

static int grow(Map *map)
{
	Map larger = { .capacity = max_u64(map->capacity * 2, MAP_MIN_CAPACITY),
		       .count = map->count };

	larger.entries = calloc(larger.capacity, sizeof(MapEntry));
	if (!larger.entries)
		return -ENOMEM;
	FOREACH_ARRAY(entry, map->entries, map->capacity)
		if (entry->value)
			*probe(&larger, entry->key, entry->string) = *entry;
	free(map->entries);
	*map = larger;
	return 0;
}

static int put(Map *map, uint64_t key, const char *string, void *value)
{
	if (get(map, key, string))
		return -EEXIST;
	if ((map->count + 1) * 4 > map->capacity * 3 && grow(map) < 0)
		return -ENOMEM;
	*probe(map, key, string) = (MapEntry){ key, string, value };
	map->count++;
	return 0;
}

static void *take(Map *map, uint64_t key, const char *string)
{
	void *value = get(map, key, string);
	size_t mask = map->capacity - 1, hole;

	if (!value)
		return NULL;
	hole = (size_t)(probe(map, key, string) - map->entries);
	for (size_t i = (hole + 1) & mask; map->entries[i].value; i = (i + 1) & mask) {
		size_t from_home = (i - home_of(map, map->entries[i].key)) & mask;

		if (from_home >= ((i - hole) & mask)) {
			map->entries[hole] = map->entries[i];
			hole = i;
		}
	}
	map->entries[hole] = (MapEntry){ 0 };
	map->count--;
	return value;
}

void map_clear(Map *map)
{
	free(map->entries);
	*map = (Map){ 0 };
}

int map_put(Map *map, uint64_t key, void *value)
{
	return put(map, key, NULL, value);
}

int map_put_string(Map *map, const char *key, void *value)
{
	return put(map, hash_string(key), key, value);
}

void *map_get(const Map *map, uint64_t key)
{
	return get(map, key, NULL);
}

void *map_get_string(const Map *map, const char *key)
{
	return get(map, hash_string(key), key);
}

void *map_remove(Map *map, uint64_t key)
{
	return take(map, key, NULL);
}

void *map_remove_string(Map *map, const char *key)
{
	return take(map, hash_string(key), key);
}

void *map_next(const Map *map, size_t *position)
{
	while (*position < map->capacity) {
		void *value = map->entries[(*position)++].value;

		if (value)
			return value;
	}
	return NULL;
}

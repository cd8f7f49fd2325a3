/* A direct-mapped table of past peaks. */
#include "core/enforce/history.h"

#include "base/macro.h"
#include "base/random.h"

static uint64_t key_of(const char *path)
{
	uint64_t key = 0;

	for (; *path; path++) {
		uint64_t state = key ^ (unsigned char)*path;

		key = random_next(&state);
	}
	return key;
}

void history_learn(History *history, const char *path, uint64_t peak_bytes)
{
	uint64_t key = key_of(path), earlier = history_recall(history, path);

	/* One small run is weak evidence that the next will be small. */
	history->slots[key % HISTORY_SLOTS].peak_bytes = max_u64(peak_bytes, earlier - earlier / 8);
	history->slots[key % HISTORY_SLOTS].key = key;
}

uint64_t history_recall(const History *history, const char *path)
{
	uint64_t key = key_of(path);

	if (history->slots[key % HISTORY_SLOTS].key != key)
		return 0;
	return history->slots[key % HISTORY_SLOTS].peak_bytes;
}

/* FNV-1a. The digests of commands are stored, so it must not change. */
#pragma once

#include "base/macro.h"

#define HASH_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t hash_add(uint64_t hash, const char *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ (unsigned char)bytes[i]) * UINT64_C(0x100000001b3);
	return hash;
}

static inline uint64_t hash_string(const char *text)
{
	return hash_add(HASH_START, text, strlen(text));
}

/* The peaks that workloads reached when they last ran, by cgroup path, in a fixed space. */
#pragma once

#include <stdint.h>

#define HISTORY_SLOTS 1024

/* All zeros is empty. A path may push another out, which costs only what was learned. */
typedef struct History {
	struct {
		uint64_t key, peak_bytes;
	} slots[HISTORY_SLOTS];
} History;

void history_learn(History *history, const char *path, uint64_t peak_bytes);
/* 0 if the path is unknown. */
uint64_t history_recall(const History *history, const char *path);

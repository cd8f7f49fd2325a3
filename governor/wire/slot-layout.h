/*
 * The layout of a slot: a file that publishes one cgroup's gate. Integers are in the host's byte
 * order. Later versions only give meaning to reserved bytes.
 *
 * A slot names no cgroup and carries no figures. Root in a container can list any directory that it
 * has mounted, so figures go over the socket, where the caller is known.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define SLOT_MAGIC UINT32_C(0x4d474f56)
#define SLOT_VERSION 1

/* A closed gate counts as open once its heartbeat is further than this from the reader's clock. */
#define SLOT_STALE_USEC UINT64_C(5000000)

enum {
	SLOT_OPEN = 0,
	SLOT_CLOSED = 1,
	SLOT_RETIRED = 2, /* no longer written: ask for a slot again */
};

typedef struct Slot {
	uint32_t magic;
	uint32_t version;
	/* A shared futex: the daemon wakes every sleeper when it changes. */
	_Atomic uint32_t gate;
	/* Counts the requests to free memory. */
	_Atomic uint32_t trims;
	/* CLOCK_MONOTONIC. Written before the gate closes, and every second while it is closed. */
	_Atomic uint64_t heartbeat_usec;
	uint8_t reserved[40];
} Slot;

_Static_assert(sizeof(Slot) == 64, "the slot layout is a public interface");

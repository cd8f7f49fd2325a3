/*
 * The BPF tripwire: counts the bytes charged to each cgroup and below it, and makes a descriptor
 * readable when a count passes its mark. Charges are gross, so a trip is a reason to look and no
 * more. Reading a count and moving a mark are plain memory accesses.
 */
#pragma once

#include "base/macro.h"

typedef struct Tripwire Tripwire;
typedef struct Wire Wire;

#define WIRE_NEVER UINT64_MAX

/* Called from tripwire_process(). A wire trips once for each wire_arm(). */
typedef void (*TripHandler)(uint64_t cgroup_id, void *userdata);

/* In the order that they are tried. */
typedef enum TripwireHook {
	HOOK_CHARGE,
	HOOK_ALLOCATION,
} TripwireHook;

/*
 * Takes the first hook that counts a trial allocation, made in the cgroup that root_fd is open on
 * or below it. -ENODATA if the last one attached but did not count.
 */
int tripwire_new(int root_fd, TripHandler handler, void *userdata, Tripwire **ret);
void tripwire_free(Tripwire *tripwire);
DEFINE_CLEANUP(Tripwire *, tripwire_free)

TripwireHook tripwire_hook(const Tripwire *tripwire);
int tripwire_fd(const Tripwire *tripwire);
/* Handles a bounded batch; the descriptor stays readable if more wait. */
void tripwire_process(Tripwire *tripwire);
/* Visits each cgroup that has been charged since the last call, whether or not it has tripped. */
void tripwire_each_charged(Tripwire *tripwire, TripHandler visit);
/* Trips that the ring had no room for. */
uint64_t tripwire_dropped(const Tripwire *tripwire);

/* -ENOSPC when every wire is in use. */
int tripwire_add(Tripwire *tripwire, uint64_t cgroup_id, Wire **ret);
void tripwire_remove(Tripwire *tripwire, uint64_t cgroup_id, Wire *wire);

uint64_t wire_charged(const Wire *wire);
/* Trips at the first charge that leaves the count at or past mark. */
void wire_arm(Wire *wire, uint64_t mark);

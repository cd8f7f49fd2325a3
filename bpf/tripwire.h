/* What the tripwire and the daemon share. */
#pragma once

#include <linux/types.h>

/* Cgroups beyond this many are polled. */
#define TRIPWIRE_WIRES 32768

struct Wire {
	__u64 pages; /* charged to the cgroup and below it, ever */
	__u64 mark;  /* trips when pages reaches this; all ones once it has */
};

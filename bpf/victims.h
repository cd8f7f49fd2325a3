/* What the kernel's side reports of each OOM kill, and of each container's end. */
#pragma once

#include <linux/types.h>

#define VICTIM_CGROUPS 8
#define VICTIM_FAMILY 16
#define VICTIM_OF_OOM (-1)

struct Victim {
	__u64 cgroups[VICTIM_CGROUPS]; /* its own and then the ancestors, until a 0 */
	__u64 limit_cgroup;            /* whose limit was hit, or 0 for the host's memory */
	__u32 family[VICTIM_FAMILY];   /* its process id and then the ancestors', until a 0 */
	__u32 uid;
	char name[16];
	/* Unless VICTIM_OF_OOM, a PID namespace ended with this status of wait(); only cgroups is
	 * set. */
	__s32 status;
};

/* What the daemon and the programs that watch for OOM kills share. */
#pragma once

#include <linux/types.h>

#define VICTIM_CGROUPS 8
#define VICTIM_FAMILY 16
#define VICTIM_OF_OOM (-1)

struct Victim {
	__u64 cgroups[VICTIM_CGROUPS]; /* its own and then the ancestors, until a 0 */
	__u64 limit_cgroup;            /* whose limit was hit, or 0 for the host's memory */
	__u64 job;                     /* the Target's, if BPF ended it; or 0 */
	__u64 pages;                   /* its anonymous memory, swapped or not */
	__u32 family[VICTIM_FAMILY];   /* its process id and then the ancestors', until a 0 */
	__u32 uid;
	char name[16];
	/* Unless VICTIM_OF_OOM, a PID namespace ended with this status of wait(); only cgroups is
	 * set. */
	__s32 status;
};

/* Whom to end if a limit runs out. */
struct Target {
	__u64 job;
	__u64 cgroup;      /* the process is in this one, or below it */
	__u64 since_ns;    /* a process without an allowance counts only if it is younger */
	__u64 least_bytes; /* how far past its allowance it must be */
	__u32 ancestor;    /* it is this process or a descendant; 0: any */
	__u32 uid;
	__u32 whole; /* any process of that user will do, and for root any at all */
	__u32 unused;
};

struct AllowanceKey {
	__u64 job, pid;
};

#define ALLOWANCE_UNLIMITED (1ULL << 62)

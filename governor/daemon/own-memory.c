/* Locking and trimming, which get in each other's way. */
#include "daemon/own-memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "daemon/log.h"

static bool locked;

void own_memory_lock(void)
{
	struct rlimit limit;

	/* Or the kernel fills the holes in the heap again, to make huge pages of it. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);

	/* Under a finite limit, locking would make allocations fail later. */
	if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0 || limit.rlim_cur != RLIM_INFINITY)
		return;
	locked = mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) == 0;
	if (!locked)
		log_warning_errno(negative_errno(), "Cannot lock the daemon's memory");
}

void own_memory_trim(void)
{
	/* malloc_trim() frees the holes in the heap with MADV_DONTNEED, which locked pages refuse.
	 */
	if (locked)
		munlockall();
	malloc_trim(0);
	if (locked)
		own_memory_lock();
}

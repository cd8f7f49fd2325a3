/* process_madvise() over each writable mapping. */
#include "host/paging.h"

#include <linux/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/file.h"
#include "base/units.h"
#include "host/family.h"

/* The process's mmap lock is held for one call, and no signal interrupts it. */
#define PIECE_MIN_BYTES (8 * MIB)
#define PIECE_MAX_BYTES GIB

static int advise(int pidfd, uint64_t start, uint64_t end, int advice, const atomic_bool *stop)
{
	/* A huge mapping is mostly address space that was never touched. */
	uint64_t piece =
		clamp_u64((end - start) / 256 / MIB * MIB, PIECE_MIN_BYTES, PIECE_MAX_BYTES);

	for (; start < end; start += piece) {
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): it is another process's address. */
		struct iovec range = { (void *)(uintptr_t)start, min_u64(end - start, piece) };

		if (*stop)
			return -EINTR;
		/* Locked pages and those of devices cannot be moved, and the rest still can. */
		if (syscall(__NR_process_madvise, pidfd, &range, 1, advice, 0) < 0)
			return errno == EINVAL || errno == ENOMEM ? 0 : negative_errno();
	}
	return 0;
}

int process_page(pid_t pid, bool out, const atomic_bool *stop)
{
	_cleanup_close_ int pidfd = proc_open_pidfd(pid);
	_cleanup_(fclosep) FILE *maps = NULL;
	_cleanup_free_ char *line = NULL;
	size_t capacity = 0;
	char path[32];
	int r = 0;

	if (pidfd < 0)
		return pidfd == -ESRCH ? 0 : pidfd;
	snprintf(path, sizeof(path), "/proc/%d/maps", pid);
	maps = fopen(path, "re");
	if (!maps)
		return errno == ENOENT ? 0 : negative_errno();
	/* "START-END rw-p ..." */
	while (r >= 0 && getline(&line, &capacity, maps) > 0) {
		char *rest;
		uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);

		if (startswith(rest, " rw"))
			r = advise(pidfd, start, end, out ? MADV_PAGEOUT : MADV_WILLNEED, stop);
	}
	return r == -ESRCH ? 0 : r;
}

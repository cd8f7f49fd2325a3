/*
 * A file system can run out of blocks or of inodes. So the reserve is one file that is shortened a
 * page at a time, and a row of empty files that are removed one at a time.
 */
#include "daemon/reserve.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/file.h"
#include "daemon/features.h"
#include "daemon/manager.h"

#define RESERVE_DIR "reserve"
#define BLOCKS_FILE "blocks"
#define RESERVE_BYTES (2 * MIB)
#define RESERVE_FILES 256U
/* The last part of each is for urgent records. */
#define URGENT_DIVISOR 4

static struct {
	int dir_fd, blocks_fd;
	uint64_t bytes;
	unsigned n_files;
} reserve = { .dir_fd = -1, .blocks_fd = -1 };

static uint64_t page_bytes(void)
{
	return (uint64_t)getpagesize();
}

static bool spend_blocks(size_t size, uint64_t keep_bytes)
{
	uint64_t bytes = (size / page_bytes() + 1) * page_bytes();

	if (reserve.bytes < keep_bytes + bytes ||
	    ftruncate(reserve.blocks_fd, (off_t)(reserve.bytes - bytes)) < 0)
		return false;
	reserve.bytes -= bytes;
	return true;
}

static bool spend_file(unsigned keep)
{
	return reserve.n_files > keep &&
	       unlinkat(reserve.dir_fd, format_u64(--reserve.n_files).text, 0) == 0;
}

bool reserve_spend(int error, size_t size, Need need)
{
	bool urgent = need == NEED_URGENT;
	struct statvfs fs;

	if ((error != -ENOSPC && error != -EDQUOT) || fstatvfs(reserve.dir_fd, &fs) < 0)
		return false;
	if (fs.f_files > 0 && fs.f_ffree == 0)
		return spend_file(urgent ? 0 : RESERVE_FILES / URGENT_DIVISOR);
	return spend_blocks(size, urgent ? 0 : RESERVE_BYTES / URGENT_DIVISOR);
}

int reserve_make_node(int dir_fd, const char *name, mode_t mode)
{
	while (mknodat(dir_fd, name, mode, 0) < 0) {
		int error = negative_errno();

		if (!reserve_spend(error, 0, NEED_ORDINARY))
			return error;
	}
	return 0;
}

int reserve_make_file(int dir_fd, const char *name, mode_t mode)
{
	int fd;

	while ((fd = openat(dir_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode)) < 0) {
		int error = negative_errno();

		if (!reserve_spend(error, 0, NEED_ORDINARY))
			return error;
	}
	return fd;
}

int reserve_write(int fd, const void *data, size_t size)
{
	ssize_t written;

	while ((written = pwrite(fd, data, size, 0)) < 0) {
		int error = negative_errno();

		if (!reserve_spend(error, size - 1, NEED_ORDINARY))
			return error;
	}
	return (size_t)written < size ? -ENOSPC : 0;
}

static bool is_whole(void)
{
	return reserve.bytes == RESERVE_BYTES && reserve.n_files == RESERVE_FILES;
}

static bool grow_blocks(uint64_t bytes)
{
	if (posix_fallocate(reserve.blocks_fd, 0, (off_t)bytes) != 0)
		return false;
	reserve.bytes = bytes;
	return true;
}

static bool add_file(void)
{
	if (mknodat(reserve.dir_fd, format_u64(reserve.n_files).text, S_IFREG | 0600, 0) < 0 &&
	    errno != EEXIST)
		return false;
	reserve.n_files++;
	return true;
}

void reserve_refill(void)
{
	if (reserve.blocks_fd < 0)
		return;
	while (reserve.bytes < RESERVE_BYTES && grow_blocks(reserve.bytes + page_bytes()))
		continue;
	while (reserve.n_files < RESERVE_FILES && add_file())
		continue;
}

static void tick(Manager *m, void *state)
{
	struct stat st;

	if (reserve.dir_fd < 0)
		reserve.dir_fd = dir_ensure_at(m->runtime_fd, RESERVE_DIR, 0700);
	if (reserve.dir_fd >= 0 && reserve.blocks_fd < 0) {
		reserve.blocks_fd = file_ensure_at(reserve.dir_fd, BLOCKS_FILE, 0600);
		/* What an earlier daemon kept is still ours, even if the disk is full now. */
		if (reserve.blocks_fd >= 0 && !grow_blocks(RESERVE_BYTES) &&
		    fstat(reserve.blocks_fd, &st) == 0)
			grow_blocks(min_u64((uint64_t)st.st_size, RESERVE_BYTES) / page_bytes() *
				    page_bytes());
	}
	reserve_refill();
}

/* Without a reserve the daemon still works. The tick tries again, and health says so. */
static int start(Manager *m, void *state)
{
	tick(m, state);
	return 0;
}

static void stop(Manager *m, void *state)
{
	closep(&reserve.blocks_fd);
	closep(&reserve.dir_fd);
	reserve.bytes = reserve.n_files = 0;
}

static void report(Manager *m, void *state, json_t *notes, json_t *degraded)
{
	struct statvfs fs;
	bool full = fstatvfs(m->runtime_fd, &fs) == 0 &&
		    ((fs.f_blocks > 0 && fs.f_bfree == 0) || (fs.f_files > 0 && fs.f_ffree == 0));

	if (!full && is_whole())
		return;
	if (reserve.bytes == 0 || reserve.n_files == 0)
		report_add(degraded,
			   "%s is full and memgov has no room left in hand: it cannot pause any "
			   "job, and a restart would forget new permits.",
			   m->options.runtime_dir);
	else if (reserve.bytes <= RESERVE_BYTES / URGENT_DIVISOR)
		report_add(degraded, "%s is full, and a restart would forget new permits.",
			   m->options.runtime_dir);
	else
		report_add(degraded, "%s is full. memgov has %s and %u files left in hand.",
			   m->options.runtime_dir, format_size(reserve.bytes).text,
			   reserve.n_files);
}

const Feature feature_reserve = {
	.name = "the reserve for records",
	.start = start,
	.stop = stop,
	.tick = tick,
	.report = report,
};

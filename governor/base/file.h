/* Descriptors and small files. Everything returns a negative errno on failure. */
#pragma once

#include <dirent.h>
#include <stdio.h>
#include <sys/types.h>
#include <unistd.h>

#include "base/macro.h"

/* Closes *fd if it is open and leaves -1 there. Keeps errno. */
static inline void closep(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}
#define _cleanup_close_ _cleanup_(closep)

#define TAKE_FD(variable)                                                                          \
	({                                                                                         \
		int _taken = (variable);                                                           \
		(variable) = -1;                                                                   \
		_taken;                                                                            \
	})

DEFINE_CLEANUP(FILE *, fclose)
DEFINE_CLEANUP(DIR *, closedir)

/*
 * One read from the start of a kernel file into a terminated buffer, without allocating. What does
 * not fit is left out. Returns the length.
 */
ssize_t file_pread_text(int fd, char *buffer, size_t size);
ssize_t file_read_text_at(int dir_fd, const char *name, char *buffer, size_t size);

/* To a descriptor that blocks. */
int file_write_all(int fd, const char *bytes, size_t size);

/* A whole regular file, in a new terminated string. -EFBIG past max_size. ret_size may be NULL. */
int file_read_at(int dir_fd, const char *name, size_t max_size, char **ret, size_t *ret_size);

/*
 * Frees the name, whatever has it. A directory that is not empty is renamed to .damaged-INODE,
 * since what it holds is not ours to delete.
 */
int file_discard_at(int dir_fd, const char *name);

/* Makes the file if it is missing, and returns it open. Anything else in its place is discarded. */
int file_ensure_at(int dir_fd, const char *name, mode_t mode);

/*
 * Replaces name, which has no slash, so that a reader sees the old content or the new, never a
 * part. The temporary file's name starts with a dot. Does not wait for the disk.
 */
int file_replace_at(int dir_fd, const char *name, const void *data, size_t size, mode_t mode);

/* Removes each file of the directory that keep() does not claim. */
int dir_sweep(int dir_fd, bool (*keep)(const char *name, void *userdata), void *userdata);

/* The same as file_ensure_at() for a directory, which is given exactly this mode. */
int dir_ensure_at(int dir_fd, const char *name, mode_t mode);

/* Opens a directory for reading, from its start. name may be ".". */
int dir_open_at(int dir_fd, const char *name, DIR **ret);

/* Reading and replacing small files. */
#include "base/file.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

ssize_t file_pread_text(int fd, char *buffer, size_t size)
{
	ssize_t length = TEMP_FAILURE_RETRY(pread(fd, buffer, size - 1, 0));

	if (length < 0)
		return negative_errno();
	buffer[length] = '\0';
	return length;
}

ssize_t file_read_text_at(int dir_fd, const char *name, char *buffer, size_t size)
{
	_cleanup_close_ int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? negative_errno() : file_pread_text(fd, buffer, size);
}

int file_read_at(int dir_fd, const char *name, size_t max_size, char **ret, size_t *ret_size)
{
	/* O_NONBLOCK: a FIFO where a file was expected must not hang the caller. */
	_cleanup_close_ int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	_cleanup_free_ char *data = NULL;
	struct stat st;
	ssize_t length;

	if (fd < 0 || fstat(fd, &st) < 0)
		return negative_errno();
	if (!S_ISREG(st.st_mode))
		return S_ISDIR(st.st_mode) ? -EISDIR : -EBADFD;
	if ((uint64_t)st.st_size > max_size)
		return -EFBIG;
	data = malloc((size_t)st.st_size + 1);
	if (!data)
		return -ENOMEM;
	length = file_pread_text(fd, data, (size_t)st.st_size + 1);
	if (length < 0)
		return (int)length;

	*ret = TAKE_PTR(data);
	if (ret_size)
		*ret_size = (size_t)length;
	return 0;
}

int file_discard_at(int dir_fd, const char *name)
{
	char aside[32];
	struct stat st;

	if (unlinkat(dir_fd, name, 0) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR || fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return negative_errno();
	if (unlinkat(dir_fd, name, AT_REMOVEDIR) == 0)
		return 0;
	snprintf(aside, sizeof(aside), ".damaged-%ju", (uintmax_t)st.st_ino);
	return renameat(dir_fd, name, dir_fd, aside) < 0 ? negative_errno() : 0;
}

/* Discards what has this name, unless it is of this type. */
static void make_way(int dir_fd, const char *name, mode_t type)
{
	struct stat st;

	if (fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && (st.st_mode & S_IFMT) != type)
		file_discard_at(dir_fd, name);
}

int file_ensure_at(int dir_fd, const char *name, mode_t mode)
{
	int fd;

	make_way(dir_fd, name, S_IFREG);
	fd = openat(dir_fd, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, mode);
	return fd < 0 ? negative_errno() : fd;
}

int file_replace_at(int dir_fd, const char *name, const void *data, size_t size, mode_t mode)
{
	char temporary[NAME_MAX + 1];
	_cleanup_close_ int fd = -1;
	ssize_t written;
	int r = 0;

	if ((size_t)snprintf(temporary, sizeof(temporary), ".%s.new", name) >= sizeof(temporary))
		return -ENAMETOOLONG;
	make_way(dir_fd, temporary, S_IFREG);
	make_way(dir_fd, name, S_IFREG);
	fd = openat(dir_fd, temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
	if (fd < 0)
		return negative_errno();

	written = TEMP_FAILURE_RETRY(write(fd, data, size));
	if (written >= 0 && (size_t)written < size)
		r = -ENOSPC;
	else if (written < 0 || renameat(dir_fd, temporary, dir_fd, name) < 0)
		r = negative_errno();
	if (r < 0)
		unlinkat(dir_fd, temporary, 0);
	return r;
}

int file_write_all(int fd, const char *bytes, size_t size)
{
	for (ssize_t length; size > 0; bytes += length, size -= (size_t)length)
		if ((length = write(fd, bytes, size)) < 0)
			return negative_errno();
	return 0;
}

int dir_ensure_at(int dir_fd, const char *name, mode_t mode)
{
	_cleanup_close_ int fd = -1;

	make_way(dir_fd, name, S_IFDIR);
	if (mkdirat(dir_fd, name, mode) < 0 && errno != EEXIST)
		return negative_errno();
	fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || fchmod(fd, mode) < 0)
		return negative_errno();
	return TAKE_FD(fd);
}

int dir_open_at(int dir_fd, const char *name, DIR **ret)
{
	_cleanup_close_ int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);

	if (!dir)
		return negative_errno();
	fd = -1;
	*ret = dir;
	return 0;
}

int dir_sweep(int dir_fd, bool (*keep)(const char *name, void *userdata), void *userdata)
{
	_cleanup_(closedirp) DIR *dir = NULL;
	int r = dir_open_at(dir_fd, ".", &dir);

	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		if (entry->d_type != DT_DIR && !keep(entry->d_name, userdata))
			unlinkat(dir_fd, entry->d_name, 0);
	return r;
}

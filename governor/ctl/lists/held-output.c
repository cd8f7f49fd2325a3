/* Collecting a job's output, and writing it without ever waiting for the reader. */
#include "ctl/lists/held-output.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "ctl/cli.h"
#include "ctl/jobs/helper.h"

#define IN_MEMORY_BYTES_MAX (2 * KIB)

/* As much as a pipe holds. */
static char buffer[64 * KIB];

int output_count_streams(void)
{
	struct stat out, error;

	if (fstat(STDOUT_FILENO, &out) < 0 || fstat(STDERR_FILENO, &error) < 0)
		return 2;
	return out.st_dev == error.st_dev && out.st_ino == error.st_ino ? 1 : 2;
}

int output_open(HeldOutput *output, int n_streams, int write_fds[static 2])
{
	*output = (HeldOutput){ 0 };
	for (int i = 0; i < n_streams; i++) {
		int ends[2];

		if (pipe2(ends, O_CLOEXEC) < 0)
			return negative_errno();
		output->spools[output->n_spools++] = (Spool){ .pipe_fd = ends[0], .file_fd = -1 };
		write_fds[i] = ends[1];
	}
	if (n_streams == 1 && (write_fds[1] = fcntl(write_fds[0], F_DUPFD_CLOEXEC, 0)) < 0)
		return negative_errno();
	return 0;
}

void output_close(HeldOutput *output)
{
	FOREACH_ARRAY(spool, output->spools, output->n_spools) {
		closep(&spool->pipe_fd);
		closep(&spool->file_fd);
		free(spool->bytes);
	}
	*output = (HeldOutput){ 0 };
}

static int open_file(void)
{
	const char *const folders[] = { getenv("TMPDIR") ?: "", "/var/tmp", "/tmp" };
	static bool warned;
	int fd;

	FOREACH_ARRAY(folder, folders, ELEMENTSOF(folders)) {
		struct statfs system;

		fd = open(*folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
		if (fd >= 0 && fstatfs(fd, &system) == 0 && system.f_type != TMPFS_MAGIC &&
		    system.f_type != RAMFS_MAGIC)
			return fd;
		closep(&fd);
	}
	if (!warned)
		cli_notice("warning: jobs' output is held in memory; set TMPDIR to a folder on a "
			   "local disk, or give --ungroup");
	warned = true;
	fd = memfd_create("output", MFD_CLOEXEC);
	return fd < 0 ? negative_errno() : fd;
}

static int move_to_file(Spool *spool)
{
	_cleanup_close_ int fd = open_file();
	int r = fd < 0 ? fd : file_write_all(fd, spool->bytes, spool->size);

	if (r < 0)
		return r;
	spool->file_fd = TAKE_FD(fd);
	free(TAKE_PTR(spool->bytes));
	return 0;
}

static int append_in_memory(Spool *spool, const char *bytes, size_t size)
{
	char *larger = realloc(spool->bytes, spool->size + size);

	if (!larger)
		return -ENOMEM;
	spool->bytes = larger;
	memcpy(larger + spool->size, bytes, size);
	return 0;
}

static int append(Spool *spool, const char *bytes, size_t size)
{
	int r = 0;

	if (spool->file_fd < 0 && spool->size + size > IN_MEMORY_BYTES_MAX)
		r = move_to_file(spool);
	if (r >= 0)
		r = spool->file_fd < 0 ? append_in_memory(spool, bytes, size)
				       : file_write_all(spool->file_fd, bytes, size);
	if (r < 0)
		return r;
	spool->size += size;
	spool->last = bytes[size - 1];
	return 0;
}

int spool_collect(Spool *spool)
{
	ssize_t length = read(spool->pipe_fd, buffer, sizeof(buffer));

	if (length > 0)
		return append(spool, buffer, (size_t)length);
	closep(&spool->pipe_fd);
	return 0;
}

bool output_is_complete(const HeldOutput *output)
{
	FOREACH_ARRAY(spool, output->spools, output->n_spools)
		if (spool->pipe_fd >= 0)
			return false;
	return true;
}

void output_end_lines(HeldOutput *output)
{
	FOREACH_ARRAY(spool, output->spools, output->n_spools)
		if (spool->size > 0 && spool->last != '\n')
			append(spool, "\n", 1);
}

void output_drop_results(HeldOutput *output)
{
	output->spools[0].sent = output->spools[0].size;
}

int output_next_fd(const HeldOutput *output)
{
	for (int i = 0; i < output->n_spools; i++)
		if (output->spools[i].sent < output->spools[i].size)
			return STDOUT_FILENO + i;
	return -1;
}

/*
 * The descriptor is shared with others, so it cannot be made non-blocking. A pipe or a socket that
 * polls as writable takes PIPE_BUF bytes at once. Returns how many were written.
 */
static ssize_t write_without_waiting(int fd, const char *bytes, size_t size)
{
	struct pollfd room = { .fd = fd, .events = POLLOUT };
	struct stat status;
	size_t most = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? size : PIPE_BUF;
	size_t done = 0;

	while (done < size && poll(&room, 1, 0) > 0) {
		ssize_t length = write(fd, bytes + done, min_u64(size - done, most));

		if (length < 0)
			return errno == EAGAIN ? (ssize_t)done : negative_errno();
		done += (size_t)length;
	}
	return (ssize_t)done;
}

int output_send(HeldOutput *output)
{
	int fd = output_next_fd(output);
	const char *bytes = buffer;
	ssize_t length;
	Spool *spool;

	if (fd < 0)
		return 0;
	spool = &output->spools[fd - STDOUT_FILENO];
	length = (ssize_t)min_u64(spool->size - spool->sent, sizeof(buffer));
	if (spool->file_fd < 0)
		bytes = spool->bytes + spool->sent;
	else if (pread(spool->file_fd, buffer, (size_t)length, (off_t)spool->sent) != length)
		return -EIO;
	length = write_without_waiting(fd, bytes, (size_t)length);
	spool->sent = length < 0 ? spool->size : spool->sent + (uint64_t)length;
	return length < 0 && fd == STDOUT_FILENO ? (int)length : 0;
}

static _Noreturn void relay(int from_fd, int to_fd)
{
	ssize_t length;

	helper_close_all(from_fd, to_fd);
	while ((length = read(from_fd, buffer, sizeof(buffer))) > 0 &&
	       file_write_all(to_fd, buffer, (size_t)length) >= 0)
		continue;
	_exit(EXIT_SUCCESS);
}

/* Its signals stay blocked: it ends when its writers do, or its reader. */
void output_relay_rest(const HeldOutput *output)
{
	for (int i = 0; i < output->n_spools; i++) {
		Helper helper = { .fd = -1 };

		if (output->spools[i].pipe_fd >= 0 && helper_fork(&helper, "(output)") == 0)
			relay(output->spools[i].pipe_fd, STDOUT_FILENO + i);
		closep(&helper.fd);
	}
}

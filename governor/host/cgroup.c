/* The cgroup v2 tree, through open directories so that a reused name never misleads. */
#include "host/cgroup.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/units.h"
#include "host/fields.h"

static int open_if_cgroup2(const char *path)
{
	_cleanup_close_ int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs fs;

	if (fd < 0 || fstatfs(fd, &fs) < 0)
		return errno == ENOENT ? -ENOMEDIUM : negative_errno();
	return fs.f_type == CGROUP2_SUPER_MAGIC ? TAKE_FD(fd) : -ENOMEDIUM;
}

int cgroup_mount_open(bool *ret_has_memory)
{
	_cleanup_close_ int fd = open_if_cgroup2("/sys/fs/cgroup");
	char controllers[512], *rest = controllers;
	bool has_memory = false;
	ssize_t length;

	if (fd == -ENOMEDIUM)
		fd = open_if_cgroup2("/sys/fs/cgroup/unified");
	if (fd < 0)
		return fd;
	length = file_read_text_at(fd, "cgroup.controllers", controllers, sizeof(controllers));
	if (length < 0)
		return (int)length;
	for (const char *word; (word = strsep(&rest, " \n"));)
		has_memory |= streq(word, "memory");

	*ret_has_memory = has_memory;
	return TAKE_FD(fd);
}

int cgroup_open_at(int dir_fd, const char *name, uint64_t *ret_id)
{
	_cleanup_close_ int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return negative_errno();
	*ret_id = st.st_ino;
	return TAKE_FD(fd);
}

int cgroup_each_child(int dir_fd, int (*visit)(const char *name, uint64_t id, void *userdata),
		      void *userdata)
{
	_cleanup_(closedirp) DIR *dir = NULL;
	int r;

	r = dir_open_at(dir_fd, ".", &dir);
	while (r >= 0) {
		const struct dirent *entry;

		errno = 0;
		entry = readdir(dir);
		if (!entry)
			return -errno;
		if (entry->d_type == DT_DIR && !streq(entry->d_name, ".") &&
		    !streq(entry->d_name, ".."))
			r = visit(entry->d_name, entry->d_ino, userdata);
	}
	return r;
}

static int each_listed(int dir_fd, const char *name, int (*visit)(pid_t pid, void *userdata),
		       void *userdata)
{
	_cleanup_close_ int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
	_cleanup_(fclosep) FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	char line[32];
	int r = 0;

	if (!file)
		return negative_errno();
	fd = -1;
	while (r >= 0 && fgets(line, sizeof(line), file)) {
		uint64_t pid;

		/* A process outside our PID namespace is listed as 0. */
		if (parse_u64(line, &pid) >= 0 && pid > 0)
			r = visit((pid_t)pid, userdata);
	}
	return r;
}

int cgroup_each_process(int dir_fd, int (*visit)(pid_t pid, void *userdata), void *userdata)
{
	return each_listed(dir_fd, "cgroup.procs", visit, userdata);
}

int cgroup_each_thread(int dir_fd, int (*visit)(pid_t thread, void *userdata), void *userdata)
{
	return each_listed(dir_fd, "cgroup.threads", visit, userdata);
}

int cgroup_is_populated(int dir_fd)
{
	char text[256];
	uint64_t populated;
	ssize_t r;

	r = file_read_text_at(dir_fd, "cgroup.events", text, sizeof(text));
	if (r >= 0)
		r = field_get(text, "populated", &populated);
	return r < 0 ? (int)r : populated != 0;
}

int cgroup_path_parse(const char *text, char *buffer, size_t size)
{
	/* The kernel refuses a newline in a cgroup's name, so lines cannot be forged. */
	const char *path = field_find(text, "0:");
	size_t length;

	if (!path || *path != '/')
		return -ENODATA;
	length = strcspn(path, "\n");
	if (length >= size)
		return -ENAMETOOLONG;
	memcpy(buffer, path, length);
	buffer[length] = '\0';
	return 0;
}

int cgroup_path_of_pid(pid_t pid, char *buffer, size_t size)
{
	char name[32], text[4 * PATH_MAX];
	ssize_t length;

	snprintf(name, sizeof(name), "/proc/%d/cgroup", pid);
	length = file_read_text_at(AT_FDCWD, name, text, sizeof(text));
	if (length < 0)
		return length == -ENOENT ? -ESRCH : (int)length;
	return cgroup_path_parse(text, buffer, size);
}

/* Reads the files of the caller's cgroup, with no need of a daemon. */
#include "host/own.h"

#include <fcntl.h>
#include <sys/sysinfo.h>

#include "base/file.h"
#include "host/cgroup.h"
#include "host/fields.h"
#include "host/memory.h"

#define MOUNT "/sys/fs/cgroup"

/* Cuts path down to the nearest cgroup with the memory controller, and opens that. */
static int open_nearest(char *path)
{
	for (; strlen(path) >= strlen(MOUNT); *strrchr(path, '/') = '\0') {
		_cleanup_close_ int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

		if (fd >= 0 && faccessat(fd, "memory.max", F_OK, 0) == 0)
			return TAKE_FD(fd);
	}
	return -ENOENT;
}

int own_cgroup_path(char *buffer, size_t size)
{
	char text[2 * PATH_MAX];
	ssize_t length = file_read_text_at(AT_FDCWD, "/proc/self/cgroup", text, sizeof(text));

	return length < 0 ? (int)length : cgroup_path_parse(text, buffer, size);
}

static void find_own(char path[static PATH_MAX])
{
	char *rest = stpcpy(path, MOUNT);

	if (own_cgroup_path(rest, PATH_MAX - strlen(MOUNT)) < 0)
		*rest = '\0';
}

static int own_cgroup_fd(void)
{
	static bool known;
	static int fd;
	char path[PATH_MAX];

	if (!known) {
		find_own(path);
		fd = open_nearest(path);
		known = true;
	}
	return fd;
}

uint64_t own_oom_kills(void)
{
	uint64_t count = 0;

	if (own_cgroup_fd() < 0 || memory_read_oom_kills(own_cgroup_fd(), &count) < 0)
		host_read_oom_kills(&count);
	return count;
}

uint64_t own_shared_bytes(void)
{
	struct sysinfo host = { 0 };
	char text[1024]; /* Enough, since it is among the first lines. */
	uint64_t bytes;

	if (own_cgroup_fd() >= 0 &&
	    file_read_text_at(own_cgroup_fd(), "memory.stat", text, sizeof(text)) > 0 &&
	    field_get(text, "shmem", &bytes) >= 0)
		return bytes;
	sysinfo(&host);
	return (uint64_t)host.sharedram * host.mem_unit;
}

void own_limit(OwnLimit *ret)
{
	struct sysinfo host = { 0 };
	char path[PATH_MAX], text[32];
	uint64_t bytes;

	sysinfo(&host);
	*ret = (OwnLimit){ (uint64_t)host.totalram * host.mem_unit, "the host" };
	for (find_own(path);; *strrchr(path, '/') = '\0') {
		_cleanup_close_ int fd = open_nearest(path);
		const char *name = path + strlen(MOUNT);

		if (fd < 0)
			return;
		if (file_read_text_at(fd, "memory.max", text, sizeof(text)) > 0 &&
		    field_parse_number(text, &bytes) >= 0 && bytes < ret->bytes) {
			ret->bytes = bytes;
			snprintf(ret->name, sizeof(ret->name), "%s", *name ? name : "/");
		}
	}
}

/* Walks /proc from parent to child. */
#include "host/footprint.h"

#include <fcntl.h>
#include <limits.h>

#include "base/file.h"
#include "host/cgroup.h"
#include "host/fields.h"
#include "host/memory.h"

#define PROCESSES_MAX 8192

typedef struct Family {
	pid_t pids[PROCESSES_MAX];
	size_t count;
} Family;

static void add_children_of_thread(Family *family, int tasks_fd, const char *thread)
{
	char name[NAME_MAX + sizeof("/children")];
	_cleanup_(fclosep) FILE *file = NULL;
	_cleanup_free_ char *word = NULL;
	_cleanup_close_ int fd = -1;
	size_t capacity = 0;
	uint64_t pid;

	snprintf(name, sizeof(name), "%s/children", thread);
	fd = openat(tasks_fd, name, O_RDONLY | O_CLOEXEC);
	file = fd < 0 ? NULL : fdopen(fd, "r");
	if (!file)
		return;
	fd = -1;
	while (family->count < PROCESSES_MAX && getdelim(&word, &capacity, ' ', file) > 0)
		if (parse_u64(word, &pid) >= 0)
			family->pids[family->count++] = (pid_t)pid;
}

static void add_children(Family *family, pid_t pid)
{
	_cleanup_(closedirp) DIR *tasks = NULL;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	if (dir_open_at(AT_FDCWD, path, &tasks) >= 0)
		for (const struct dirent *entry; (entry = readdir(tasks));)
			if (entry->d_name[0] != '.')
				add_children_of_thread(family, dirfd(tasks), entry->d_name);
}

static bool read_proc(pid_t pid, const char *file, char *text, size_t size)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, file);
	return file_read_text_at(AT_FDCWD, path, text, size) > 0;
}

static uint64_t bytes_of(const char *text, const char *key)
{
	uint64_t kib;

	return field_get(text, key, &kib) < 0 ? 0 : mul_div(kib, KIB, 1);
}

/* Proportional sizes walk the page tables, and a process on its own has nobody to share with. */
static void add_process(Footprint *footprint, pid_t pid, bool alone)
{
	char text[4096];
	uint64_t bytes;

	if (!read_proc(pid, "status", text, sizeof(text)))
		return;
	bytes = bytes_of(text, "RssAnon") + bytes_of(text, "RssShmem") + bytes_of(text, "VmSwap");
	footprint->mapped_bytes = max_u64(footprint->mapped_bytes, bytes_of(text, "RssFile"));
	if (!alone && read_proc(pid, "smaps_rollup", text, sizeof(text)))
		bytes = bytes_of(text, "Pss_Anon") + bytes_of(text, "Pss_Shmem") +
			bytes_of(text, "SwapPss");
	footprint->bytes += bytes;
	footprint->largest_bytes = max_u64(footprint->largest_bytes, bytes);
	footprint->n_processes++;
}

Footprint footprint_measure(pid_t root, bool count_root)
{
	Footprint footprint = { 0 };
	size_t first = count_root ? 0 : 1;
	Family family;

	family.pids[0] = root;
	family.count = 1;
	for (size_t i = 0; i < family.count; i++)
		add_children(&family, family.pids[i]);
	for (size_t i = first; i < family.count; i++)
		add_process(&footprint, family.pids[i], family.count - first == 1);
	return footprint;
}

uint64_t own_oom_kills(void)
{
	_cleanup_close_ int fd = -1;
	char path[PATH_MAX + 32] = "/sys/fs/cgroup";
	size_t length = strlen(path);
	uint64_t count = 0;

	if (cgroup_path_of_pid(getpid(), path + length, sizeof(path) - length) >= 0)
		fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || memory_read_oom_kills(fd, &count) < 0)
		host_read_oom_kills(&count);
	return count;
}

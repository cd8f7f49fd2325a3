/* Adds up what /proc says of each process. */
#include "host/footprint.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/kcmp.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/units.h"
#include "host/fields.h"

#define DESCRIPTORS_MAX 1024
#define FILES_MAX 256

static uint64_t number_of(const char *text, const char *key)
{
	uint64_t number;

	return field_get(text, key, &number) < 0 ? 0 : number;
}

static uint64_t bytes_of(const char *text, const char *key)
{
	return mul_div(number_of(text, key), KIB, 1);
}

/* A process whose first thread has ended shows its memory only through another. */
static pid_t living_thread(const Process *process)
{
	_cleanup_(closedirp) DIR *tasks = NULL;
	char path[32];
	uint64_t thread;

	snprintf(path, sizeof(path), "/proc/%d/task", process->pid);
	if (process->state == 'Z' && dir_open_at(AT_FDCWD, path, &tasks) >= 0)
		for (const struct dirent *entry; (entry = readdir(tasks));)
			if (parse_u64(entry->d_name, &thread) >= 0 && (pid_t)thread != process->pid)
				return (pid_t)thread;
	return process->pid;
}

/* As a child of vfork() is. */
static bool is_in_parents_memory(const Process *process)
{
	return process->forked &&
	       syscall(SYS_kcmp, process->pid, process->parent, KCMP_VM, 0, 0) == 0;
}

static void add_process(Footprint *footprint, const Process *process, bool forks, bool alone)
{
	pid_t pid = living_thread(process);
	uint64_t own, shared, tables, mapped, highest;
	char text[4096];

	if (is_in_parents_memory(process) || !proc_read(pid, "status", text, sizeof(text)))
		return;
	own = bytes_of(text, "RssAnon") + bytes_of(text, "VmSwap");
	shared = bytes_of(text, "RssShmem");
	tables = bytes_of(text, "VmPTE");
	mapped = bytes_of(text, "RssFile");
	highest = sub_sat(bytes_of(text, "VmHWM"), mapped);
	/* Proportional sizes walk the page tables, so they are read only where pages can be shared.
	 */
	if (!alone && (forks || shared > 0) && proc_read(pid, "smaps_rollup", text, sizeof(text))) {
		own = bytes_of(text, "Pss_Anon") + bytes_of(text, "SwapPss");
		shared = bytes_of(text, "Pss_Shmem");
	}
	footprint->bytes += own + shared + tables;
	footprint->shared_bytes += shared;
	footprint->largest_bytes = max_u64(footprint->largest_bytes, highest);
	footprint->mapped_bytes = max_u64(footprint->mapped_bytes, mapped);
	footprint->n_processes++;
}

Footprint footprint_measure(const Family *family, size_t first)
{
	Footprint footprint = { 0 };
	bool forks = false;

	for (size_t i = first; i < family->count; i++)
		forks |= family->processes[i].forked;
	for (size_t i = first; i < family->count; i++)
		add_process(&footprint, &family->processes[i], forks, family->count - first == 1);
	return footprint;
}

uint64_t footprint_written_bytes(const Family *family)
{
	uint64_t bytes = 0;
	char text[512];

	FOREACH_ARRAY(process, family->processes, family->count)
		if (proc_read(process->pid, "io", text, sizeof(text)))
			bytes += sub_sat(number_of(text, "wchar"), number_of(text, "write_bytes"));
	return bytes;
}

typedef struct OpenFiles {
	struct {
		dev_t device;
		ino_t inode;
	} seen[FILES_MAX];
	size_t count;
	uint64_t bytes;
} OpenFiles;

/* By its name first, since asking a network filesystem what it is can hang. */
static bool is_on_tmpfs(const char *link)
{
	static const char *const places[] = { "/memfd:", "/dev/shm/", "/run/", "/tmp/" };
	char target[32] = "";
	struct statfs system;

	if (readlink(link, target, sizeof(target) - 1) < 0)
		return false;
	FOREACH_ARRAY(place, places, ELEMENTSOF(places))
		if (startswith(target, *place))
			return statfs(link, &system) == 0 && system.f_type == TMPFS_MAGIC;
	return false;
}

static void add_file(OpenFiles *files, const char *link)
{
	struct stat status;

	/* The link's mode is the descriptor's. */
	if (files->count == FILES_MAX || lstat(link, &status) < 0 || !(status.st_mode & S_IWUSR) ||
	    !is_on_tmpfs(link) || stat(link, &status) < 0)
		return;
	FOREACH_ARRAY(seen, files->seen, files->count)
		if (seen->device == status.st_dev && seen->inode == status.st_ino)
			return;
	files->seen[files->count].device = status.st_dev;
	files->seen[files->count++].inode = status.st_ino;
	files->bytes += (uint64_t)status.st_blocks * 512;
}

static void add_files(OpenFiles *files, pid_t pid)
{
	_cleanup_(closedirp) DIR *descriptors = NULL;
	const struct dirent *entry;
	char path[32 + NAME_MAX];
	int length = snprintf(path, sizeof(path), "/proc/%d/fd/", pid);

	if (dir_open_at(AT_FDCWD, path, &descriptors) < 0)
		return;
	for (int i = 0; i < DESCRIPTORS_MAX && (entry = readdir(descriptors)); i++) {
		snprintf(path + length, sizeof(path) - (size_t)length, "%s", entry->d_name);
		add_file(files, path);
	}
}

uint64_t footprint_open_file_bytes(const Family *family, size_t first)
{
	OpenFiles files = { .count = 0 };

	for (size_t i = first; i < family->count; i++)
		add_files(&files, living_thread(&family->processes[i]));
	return files.bytes;
}

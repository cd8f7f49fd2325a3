/* Adds up what /proc says of each process. */
#include "host/footprint.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/kcmp.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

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

/* As a child of vfork() is. */
static bool is_in_parents_memory(const Process *process)
{
	return process->forked &&
	       syscall(SYS_kcmp, process->pid, process->parent, KCMP_VM, 0, 0) == 0;
}

static void add_process(Footprint *footprint, const Process *process, bool forks, bool alone)
{
	pid_t pid = process_living_thread(process);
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
	dev_t other_device; /* the latest that turned out not to be tmpfs */
} OpenFiles;

/* By the table of mounts, since asking a network filesystem what it is can hang. */
static bool is_mounted_tmpfs(pid_t pid, dev_t device)
{
	_cleanup_(fclosep) FILE *mounts = NULL;
	_cleanup_free_ char *line = NULL;
	char path[32], number[32];
	size_t capacity = 0;

	snprintf(path, sizeof(path), "/proc/%d/mountinfo", pid);
	snprintf(number, sizeof(number), " %u:%u ", major(device), minor(device));
	mounts = fopen(path, "re");
	while (mounts && getline(&line, &capacity, mounts) > 0)
		if (strstr(line, number))
			return strstr(line, " - tmpfs ");
	return false;
}

static bool is_on_tmpfs(OpenFiles *files, pid_t pid, const char *link, dev_t device)
{
	char target[16] = "";

	if (major(device) != 0 || device == files->other_device)
		return false;
	if ((readlink(link, target, sizeof(target) - 1) > 0 && startswith(target, "/memfd:")) ||
	    is_mounted_tmpfs(pid, device))
		return true;
	files->other_device = device;
	return false;
}

static void add_file(OpenFiles *files, pid_t pid, const char *link)
{
	struct stat descriptor;
	struct statx file;
	dev_t device;

	/* The link's mode is the descriptor's. */
	if (files->count == FILES_MAX || lstat(link, &descriptor) < 0 ||
	    !(descriptor.st_mode & S_IWUSR) ||
	    statx(AT_FDCWD, link, AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &file) < 0 ||
	    !S_ISREG(file.stx_mode))
		return;
	device = makedev(file.stx_dev_major, file.stx_dev_minor);
	if (!is_on_tmpfs(files, pid, link, device))
		return;
	FOREACH_ARRAY(seen, files->seen, files->count)
		if (seen->device == device && seen->inode == file.stx_ino)
			return;
	files->seen[files->count].device = device;
	files->seen[files->count++].inode = file.stx_ino;
	files->bytes += file.stx_blocks * 512;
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
		add_file(files, pid, path);
	}
}

/* The columns of /proc/sysvipc/shm, from 0. */
enum {
	SEGMENT_CREATOR = 4,
	SEGMENT_RESIDENT = 14,
	SEGMENT_COLUMNS
};

static uint64_t segment_bytes(const Family *family, size_t first)
{
	_cleanup_(fclosep) FILE *segments = fopen("/proc/sysvipc/shm", "re");
	uint64_t columns[SEGMENT_COLUMNS], bytes = 0;
	char line[512];

	while (segments && fgets(line, sizeof(line), segments)) {
		char *rest = line;

		FOREACH_ARRAY(column, columns, SEGMENT_COLUMNS)
			*column = strtoull(rest, &rest, 10);
		for (size_t i = first; i < family->count; i++)
			if ((uint64_t)family->processes[i].pid == columns[SEGMENT_CREATOR])
				bytes += columns[SEGMENT_RESIDENT];
	}
	return bytes;
}

uint64_t footprint_open_file_bytes(const Family *family, size_t first)
{
	OpenFiles files = { .count = 0 };

	for (size_t i = first; i < family->count; i++)
		add_files(&files, process_living_thread(&family->processes[i]));
	return files.bytes + segment_bytes(family, first);
}

/* None of these files takes a process's mmap lock, which one that is short of memory may hold. */
#include "host/activity.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "host/cgroup.h"
#include "host/family.h"
#include "host/fields.h"
#include "host/process.h"

#define STATUS_MAX 4096

static uint64_t kib_field(const char *status, const char *name)
{
	const char *text = field_find(status, name);

	return text ? strtoull(text, NULL, 10) * KIB : 0;
}

/* A child that has not called exec() may share all that its parent has. */
static void add_family(const Family *family, size_t index, uint64_t parent_bytes, Activity *sum)
{
	const Process *process = &family->processes[index];
	char status[STATUS_MAX] = "";
	uint64_t bytes;

	proc_read(process->pid, "status", status, sizeof(status));
	bytes = kib_field(status, "RssAnon");
	sum->shared_bytes = max_u64(sum->shared_bytes, kib_field(status, "RssShmem"));
	sum->least_bytes += process->forked ? sub_sat(bytes, parent_bytes) : bytes;
	sum->stalled |= process->state == 'D';
	sum->cpu_usec += process->cpu_ticks * (USEC_PER_SEC / (uint64_t)sysconf(_SC_CLK_TCK));
	for (size_t i = index + 1; i < process->end; i = family->processes[i].end)
		add_family(family, i, process->forked ? max_u64(bytes, parent_bytes) : bytes, sum);
}

Activity family_read_activity(pid_t top)
{
	_cleanup_(family_done) Family family = { 0 };
	Activity sum = { 0 };

	family_read(&family, top, NULL, NULL);
	if (family.count > 0)
		add_family(&family, 0, 0, &sum);
	sum.least_bytes += sum.shared_bytes;
	return sum;
}

int cgroup_read_cpu(int dir_fd, usec_t *ret)
{
	char text[512];
	ssize_t r = file_read_text_at(dir_fd, "cpu.stat", text, sizeof(text));

	return r < 0 ? (int)r : field_get(text, "usage_usec", ret);
}

uint64_t cgroup_read_tmpfs_files(int dir_fd)
{
	uint64_t shared = 0, mapped = 0;
	char text[1024]; /* Enough, since they are among the first lines. */

	if (file_read_text_at(dir_fd, "memory.stat", text, sizeof(text)) > 0 &&
	    field_get(text, "file_mapped", &mapped) >= 0)
		field_get(text, "shmem", &shared);
	return sub_sat(shared, mapped);
}

static bool is_true_of_threads(pid_t pid, bool (*test)(const Process *thread), unsigned *budget)
{
	_cleanup_(closedirp) DIR *threads = NULL;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	threads = opendir(path);
	if (!threads)
		return false;
	for (const struct dirent *entry; (entry = readdir(threads));) {
		Process thread;
		uint64_t id;

		if (parse_u64(entry->d_name, &id) < 0)
			continue;
		if (*budget == 0 || !process_read((pid_t)id, &thread) || !test(&thread))
			return false;
		(*budget)--;
	}
	return true;
}

static bool is_asleep(const Process *thread)
{
	return strchr("SZ", thread->state);
}

bool process_is_asleep(pid_t pid, unsigned *budget)
{
	return is_true_of_threads(pid, is_asleep, budget);
}

static bool is_unhindered(const Process *thread)
{
	return strchr("RSTtZ", thread->state);
}

bool process_is_stalled(pid_t pid)
{
	return !is_true_of_threads(pid, is_unhindered, &(unsigned){ UINT_MAX });
}

static bool is_outside_fallocate(const Process *thread)
{
	char call[256];

	return !strchr("RD", thread->state) ||
	       !proc_read(thread->pid, "syscall", call, sizeof(call)) ||
	       (!startswith(call, "running") && strtol(call, NULL, 10) != __NR_fallocate);
}

bool process_is_outside_fallocate(pid_t pid, unsigned *budget)
{
	return is_true_of_threads(pid, is_outside_fallocate, budget);
}

static uint64_t signal_mask(const char *status, const char *key)
{
	return strtoull(field_find(status, key) ?: "", NULL, 16);
}

void process_add_pending_signals(pid_t pid, PendingSignals *signals)
{
	uint64_t pending, blocked;
	char status[STATUS_MAX];

	if (!proc_read(pid, "status", status, sizeof(status)))
		return;
	pending = signal_mask(status, "SigPnd") | signal_mask(status, "ShdPnd");
	blocked = signal_mask(status, "SigBlk");
	signals->ready |= pending & ~blocked;
	signals->blocked |= pending & blocked;
}

bool process_belongs_to(pid_t pid, uid_t user)
{
	char text[STATUS_MAX], *ids;
	uint64_t real;

	if (user == 0)
		return true;
	if (proc_read(pid, "status", text, sizeof(text)) && field_get(text, "Uid", &real) >= 0 &&
	    real == user)
		return true;
	/* Each line has a first number inside, the same outside, and a count. */
	return proc_read(pid, "uid_map", text, sizeof(text)) && strtoul(text, &ids, 10) == 0 &&
	       strtoul(ids, NULL, 10) == user;
}

/* NSpid has its number in each PID namespace from ours inwards. Returns how many there are. */
static size_t read_numbers(pid_t pid, size_t wanted_level, pid_t *ret)
{
	char status[STATUS_MAX], *end;
	const char *text = NULL;
	size_t level = 0;

	if (proc_read(pid, "status", status, sizeof(status)))
		text = field_find(status, "NSpid");
	for (; text && *text != '\n' && *text; text = end) {
		long number = strtol(text, &end, 10);

		if (end == text)
			break;
		if (++level == wanted_level)
			*ret = (pid_t)number;
	}
	return level;
}

size_t process_namespace_depth(pid_t pid)
{
	return read_numbers(pid, 0, &pid);
}

pid_t process_find_descendant(pid_t caller, pid_t pid)
{
	_cleanup_(family_done) Family family = { 0 };
	size_t level = process_namespace_depth(caller);

	if (level == 1)
		return pid != caller && process_descends_from(pid, caller) ? pid : -ESRCH;
	family_read(&family, caller, NULL, NULL);
	for (size_t i = 1; level > 0 && i < family.count; i++) {
		pid_t number = 0;

		if (read_numbers(family.processes[i].pid, level, &number) >= level && number == pid)
			return family.processes[i].pid;
	}
	return -ESRCH;
}

typedef struct Search {
	size_t level;
	pid_t wanted, found;
} Search;

static int compare_number(pid_t pid, void *userdata)
{
	Search *search = userdata;
	pid_t number = 0;

	if (read_numbers(pid, search->level, &number) < search->level || number != search->wanted)
		return 0;
	search->found = pid;
	return -ECANCELED;
}

pid_t process_find_in_cgroup(pid_t caller, int dir_fd, pid_t pid)
{
	Search search = { process_namespace_depth(caller), pid, -ESRCH };

	cgroup_each_process(dir_fd, compare_number, &search);
	return search.found;
}

int process_read_oom_score(pid_t pid, int *ret)
{
	char text[16];

	if (!proc_read(pid, "oom_score_adj", text, sizeof(text)))
		return -ESRCH;
	*ret = (int)strtol(text, NULL, 10);
	return 0;
}

int process_write_oom_score(pid_t pid, int score)
{
	_cleanup_close_ int fd = -1;
	char path[48];

	snprintf(path, sizeof(path), "/proc/%d/oom_score_adj", pid);
	fd = open(path, O_WRONLY | O_CLOEXEC);
	return fd < 0 || dprintf(fd, "%d", score) < 0 ? negative_errno() : 0;
}

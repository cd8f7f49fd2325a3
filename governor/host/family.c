/* Walks /proc from parent to child. */
#include "host/family.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"

#define PROCESSES_MAX 8192
#define DEPTH_MAX 256
#define ARGUMENTS_MAX (64 * KIB)
#define PF_EXITING 0x4
#define PF_FORKNOEXEC 0x40

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
	STAT_STATE = 3,
	STAT_PARENT = 4,
	STAT_TERMINAL = 7,
	STAT_FLAGS = 9,
	STAT_USER_TIME = 14,
	STAT_CHILDRENS_SYSTEM_TIME = 17,
	STAT_THREADS = 20,
	STAT_STARTED = 22,
	STAT_RESIDENT = 24,
	STAT_PENDING_SIGNALS = 31,
	STAT_ARGUMENTS_START = 48,
	STAT_ARGUMENTS_END = 49,
	STAT_EXIT_CODE = 52,
};

/* The first 64 bytes of struct pidfd_info, which is newer than Debian 12's headers. */
typedef struct PidfdInfo {
	uint64_t mask, cgroup_id;
	uint32_t ids[11];
	int32_t exit_code;
} PidfdInfo;
#define PIDFD_INFO_REQUEST _IOWR(0xFF, 11, PidfdInfo)
#define PIDFD_INFO_HAS_EXIT (UINT64_C(1) << 3)

/* In a new PID namespace that has kept the old /proc, its numbers are other processes'. */
static bool proc_is_ours(void)
{
	static _Atomic bool known;
	char self[32] = "";

	if (!known && readlink("/proc/self", self, sizeof(self) - 1) > 0)
		known = strtol(self, NULL, 10) == getpid();
	return known;
}

bool proc_read(pid_t pid, const char *file, char *text, size_t size)
{
	char path[96];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, file);
	return proc_is_ours() && file_read_text_at(AT_FDCWD, path, text, size) > 0;
}

/* The name, which is the second field, may hold blanks and parentheses. */
static const char *stat_field(const char *text, int number)
{
	const char *field = strrchr(text, ')');

	for (int i = 2; field && i < number; i++)
		field = strchr(field + 1, ' ');
	return field ? field + 1 : "";
}

static long stat_number(const char *text, int number)
{
	return strtol(stat_field(text, number), NULL, 10);
}

bool process_read(pid_t pid, Process *ret)
{
	const char *open, *close;
	char text[1024];

	if (!proc_read(pid, "stat", text, sizeof(text)))
		return false;
	open = strchr(text, '(');
	close = strrchr(text, ')');
	if (!open || !close)
		return false;
	*ret = (Process){
		.pid = pid,
		.parent = (pid_t)stat_number(text, STAT_PARENT),
		.state = *stat_field(text, STAT_STATE),
		.terminal = (dev_t)(uint32_t)stat_number(text, STAT_TERMINAL),
		.forked = stat_number(text, STAT_FLAGS) & PF_FORKNOEXEC,
		.dying = (stat_number(text, STAT_FLAGS) & PF_EXITING) ||
			 (stat_number(text, STAT_PENDING_SIGNALS) & 1 << (SIGKILL - 1)),
		.n_threads = (unsigned)stat_number(text, STAT_THREADS),
		.started_ticks = (uint64_t)stat_number(text, STAT_STARTED),
		.resident_pages = (uint64_t)stat_number(text, STAT_RESIDENT),
	};
	for (int field = STAT_USER_TIME; field <= STAT_CHILDRENS_SYSTEM_TIME; field++)
		ret->cpu_ticks += (uint64_t)stat_number(text, field);
	snprintf(ret->name, sizeof(ret->name), "%.*s", (int)(close - open - 1), open + 1);
	return true;
}

pid_t process_living_thread(const Process *process)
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

bool process_is_alive(const Process *process)
{
	Process now;

	return process_read(process->pid, &now) && now.started_ticks == process->started_ticks &&
	       (now.state != 'Z' || now.n_threads > 1);
}

uint64_t process_ticks_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return mul_div(usec_from_timespec(now), (uint64_t)sysconf(_SC_CLK_TCK), USEC_PER_SEC);
}

typedef struct Walk {
	Family *family;
	FamilyFilter leave_out;
	const void *userdata;
	unsigned depth;
} Walk;

static void add_process(Walk *walk, pid_t pid);

static void add_children_of_thread(Walk *walk, pid_t pid, long thread)
{
	_cleanup_(fclosep) FILE *file = NULL;
	_cleanup_free_ char *word = NULL;
	size_t capacity = 0;
	char path[64];
	uint64_t child;

	snprintf(path, sizeof(path), "/proc/%d/task/%ld/children", pid, thread);
	file = fopen(path, "re");
	while (file && getdelim(&word, &capacity, ' ', file) > 0)
		if (parse_u64(word, &child) >= 0 &&
		    !(walk->leave_out && walk->leave_out((pid_t)child, walk->userdata)))
			add_process(walk, (pid_t)child);
}

static void add_children(Walk *walk, pid_t pid, unsigned n_threads)
{
	_cleanup_(closedirp) DIR *tasks = NULL;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	if (n_threads <= 1)
		add_children_of_thread(walk, pid, pid);
	else if (dir_open_at(AT_FDCWD, path, &tasks) >= 0)
		for (const struct dirent *entry; (entry = readdir(tasks));)
			if (entry->d_name[0] != '.')
				add_children_of_thread(walk, pid, strtol(entry->d_name, NULL, 10));
}

static bool make_room(Family *family)
{
	size_t capacity = max_u64(2 * family->capacity, 8);
	Process *larger;

	if (family->count < family->capacity)
		return true;
	if (capacity > PROCESSES_MAX)
		return false;
	larger = reallocarray(family->processes, capacity, sizeof(Process));
	if (!larger)
		return false;
	family->processes = larger;
	family->capacity = capacity;
	return true;
}

static void add_process(Walk *walk, pid_t pid)
{
	Family *family = walk->family;
	size_t index = family->count;

	if (!make_room(family) || !process_read(pid, &family->processes[index]))
		return;
	family->count++;
	if (++walk->depth < DEPTH_MAX)
		add_children(walk, pid, family->processes[index].n_threads);
	walk->depth--;
	family->processes[index].end = family->count;
}

void family_read(Family *family, pid_t root, FamilyFilter leave_out, const void *userdata)
{
	family->count = 0;
	add_process(&(Walk){ family, leave_out, userdata, 0 }, root);
}

void family_done(Family *family)
{
	free(family->processes);
	*family = (Family){ 0 };
}

void family_signal(pid_t root, int signal)
{
	_cleanup_(family_done) Family family = { 0 };

	/* First, so that a root that is to stop starts nothing more. */
	kill(root, signal);
	family_read(&family, root, NULL, NULL);
	for (size_t i = 1; i < family.count; i++)
		kill(family.processes[i].pid, signal);
}

char **proc_read_arguments(pid_t pid)
{
	_cleanup_free_ char *text = malloc(ARGUMENTS_MAX);
	char path[32], **arguments, *word;
	size_t count = 1;
	ssize_t length;

	snprintf(path, sizeof(path), "/proc/%d/cmdline", pid);
	length = text ? file_read_text_at(AT_FDCWD, path, text, ARGUMENTS_MAX) : 0;
	if (length <= 0)
		return NULL;
	for (ssize_t i = 0; i < length - 1; i++)
		count += text[i] == '\0';
	arguments = calloc(1, (count + 1) * sizeof(char *) + (size_t)length + 1);
	if (!arguments)
		return NULL;
	word = memcpy(arguments + count + 1, text, (size_t)length);
	for (size_t i = 0; i < count; i++, word += strlen(word) + 1)
		arguments[i] = word;
	return arguments;
}

size_t proc_own_arguments_length(void)
{
	char text[1024];

	if (file_read_text_at(AT_FDCWD, "/proc/self/stat", text, sizeof(text)) <= 0)
		return 0;
	return (size_t)(stat_number(text, STAT_ARGUMENTS_END) -
			stat_number(text, STAT_ARGUMENTS_START));
}

int proc_open_pidfd(pid_t pid)
{
	int fd = (int)syscall(__NR_pidfd_open, pid, 0);

	return fd < 0 ? negative_errno() : fd;
}

int proc_read_exit_status(pid_t pid, int pidfd)
{
	PidfdInfo info = { .mask = PIDFD_INFO_HAS_EXIT };
	char text[1024];

	if (proc_read(pid, "stat", text, sizeof(text)) && *stat_field(text, STAT_STATE) == 'Z')
		return (int)stat_number(text, STAT_EXIT_CODE);
	if (ioctl(pidfd, PIDFD_INFO_REQUEST, &info) == 0 && (info.mask & PIDFD_INFO_HAS_EXIT))
		return info.exit_code;
	return -ENODATA;
}

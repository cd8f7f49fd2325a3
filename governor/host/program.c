/* These are hints about a process that may be gone by now. Nothing is ever done to it by number. */
#include "host/program.h"

#include <fcntl.h>

#include "base/file.h"
#include "host/activity.h"
#include "host/cgroup.h"
#include "host/family.h"
#include "host/fields.h"

/* crun puts the processes one level down, and a pod's containers add another. */
#define SEARCH_DEPTH_MAX 2
#define SEARCH_STEPS_MAX 64

int program_read(pid_t pid, Program *ret)
{
	char path[32], status[1024];
	Process process;
	ssize_t length;
	uint64_t uid;

	/* Its state first: if that says that it has executed, the words are the new program's. */
	if (!process_read(pid, &process) || !proc_read(pid, "status", status, sizeof(status)) ||
	    field_get(status, "Uid", &uid) < 0)
		return -ESRCH;
	if (process_is_stalled(pid))
		return -EAGAIN;
	snprintf(path, sizeof(path), "/proc/%d/cmdline", pid);
	length = file_read_text_at(AT_FDCWD, path, ret->words, sizeof(ret->words));
	if (length < 0)
		return (int)length;
	ret->length = (size_t)length;
	ret->uid = (uid_t)uid;
	ret->executed = !process.forked;
	return 0;
}

const char *program_next_word(const Program *program, const char *word)
{
	word += strlen(word) + 1;
	return word < program->words + program->length ? word : NULL;
}

const char *program_option(const Program *program, const char *option)
{
	for (const char *word = program->words; word; word = program_next_word(program, word))
		if (streq(word, option))
			return program_next_word(program, word);
	return NULL;
}

bool program_is_launcher(const Program *program)
{
	const char *first = program->words, *second = program_next_word(program, first);

	/* The command line is empty in the middle of execve(). */
	if (!program->executed || !*first)
		return true;
	/* systemd's executor soon renames itself "(program)". */
	if (endswith(first, "/systemd-executor") || (*first == '(' && endswith(first, ")")))
		return true;
	/* runc executes itself once more inside the cgroup. */
	return strstr(basename(first), "runc") && second && streq(second, "init");
}

/* The first few processes in a cgroup or a little below it. */
typedef struct Members {
	pid_t pids[SEARCH_STEPS_MAX];
	unsigned count, depth, steps;
	int dir_fd;
} Members;

static int add_process(pid_t pid, void *userdata)
{
	Members *members = userdata;

	if (++members->steps > SEARCH_STEPS_MAX)
		return -ECANCELED;
	members->pids[members->count++] = pid;
	return 0;
}

static void search_in(Members *members, int dir_fd);

static int search_child(const char *name, uint64_t id, void *userdata)
{
	Members *members = userdata;
	_cleanup_close_ int fd = cgroup_open_at(members->dir_fd, name, &id);

	if (++members->steps > SEARCH_STEPS_MAX)
		return -ECANCELED;
	if (fd >= 0)
		search_in(members, fd);
	return 0;
}

static void search_in(Members *members, int dir_fd)
{
	int above_fd = members->dir_fd;

	cgroup_each_process(dir_fd, add_process, members);
	if (members->depth == SEARCH_DEPTH_MAX)
		return;
	members->depth++;
	members->dir_fd = dir_fd;
	cgroup_each_child(dir_fd, search_child, members);
	members->dir_fd = above_fd;
	members->depth--;
}

static bool has_found(const Members *members, pid_t pid)
{
	FOREACH_ARRAY(found, members->pids, members->count)
		if (*found == pid)
			return true;
	return false;
}

pid_t cgroup_any_process(int dir_fd)
{
	Members members = { 0 };

	search_in(&members, dir_fd);
	return members.count > 0 ? members.pids[0] : -ESRCH;
}

/* What the launcher itself starts there, such as a container's hooks, is not the program. */
int cgroup_find_program(int dir_fd, Program *ret)
{
	Members members = { 0 };
	Process process;

	search_in(&members, dir_fd);
	FOREACH_ARRAY(pid, members.pids, members.count)
		if (process_read(*pid, &process) && !has_found(&members, process.parent) &&
		    program_read(*pid, ret) >= 0 && !program_is_launcher(ret))
			return 0;
	return -ESRCH;
}

/* These are hints about a process that may be gone by now. Nothing is ever done to it by number. */
#include "host/program.h"

#include <fcntl.h>
#include <signal.h>

#include "base/file.h"
#include "host/cgroup.h"
#include "host/fields.h"

/* Of the flags in /proc/PID/stat, as proc(5) and ps(1) have it. */
#define PF_FORKNOEXEC 0x40
/* After the name: state, parent, group, session, terminal, its group, and then the flags. */
#define STAT_FLAGS_POSITION 7
/* crun puts the processes one level down, and a pod's containers add another. */
#define SEARCH_DEPTH_MAX 2
#define SEARCH_STEPS_MAX 64

static ssize_t read_file(pid_t pid, const char *file, char *text, size_t size)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, file);
	return file_read_text_at(AT_FDCWD, path, text, size);
}

static int parse_flags(const char *stat, uint64_t *ret)
{
	const char *field = strrchr(stat, ')');

	for (int i = 0; field && i < STAT_FLAGS_POSITION; i++)
		field = strchr(field + 1, ' ');
	return field ? field_parse_number(field + 1, ret) : -EBADMSG;
}

int program_read(pid_t pid, Program *ret)
{
	uint64_t parent, uid, flags;
	char text[1024];
	ssize_t r;

	/* The flags first: if they say that it has executed, the words are the new program's. */
	r = read_file(pid, "stat", text, sizeof(text));
	if (r >= 0)
		r = parse_flags(text, &flags);
	if (r >= 0)
		r = read_file(pid, "status", text, sizeof(text));
	if (r >= 0)
		r = field_get(text, "PPid", &parent);
	if (r >= 0)
		r = field_get(text, "Uid", &uid);
	if (r >= 0)
		r = read_file(pid, "cmdline", ret->words, sizeof(ret->words));
	if (r < 0)
		return (int)r;
	ret->length = (size_t)r;
	ret->parent = (pid_t)parent;
	ret->uid = (uid_t)uid;
	ret->executed = !(flags & PF_FORKNOEXEC);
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

bool program_is_told_to_stop(pid_t pid)
{
	const uint64_t stopping =
		1 << (SIGHUP - 1) | 1 << (SIGINT - 1) | 1 << (SIGQUIT - 1) | 1 << (SIGTERM - 1);
	const char *pending;
	char status[4096];

	if (read_file(pid, "status", status, sizeof(status)) < 0)
		return false;
	pending = field_find(status, "ShdPnd");
	return pending && strtoull(pending, NULL, 16) & stopping;
}

typedef struct Search {
	Program *program; /* NULL: any process will do */
	pid_t found;
	int dir_fd;
	unsigned depth, steps;
} Search;

static int try_process(pid_t pid, void *userdata)
{
	Search *search = userdata;

	if (++search->steps > SEARCH_STEPS_MAX)
		return -ECANCELED;
	if (search->program &&
	    (program_read(pid, search->program) < 0 || program_is_launcher(search->program)))
		return 0;
	search->found = pid;
	return -ECANCELED;
}

static int search_in(Search *search, int dir_fd);

static int try_child(const char *name, uint64_t id, void *userdata)
{
	Search *search = userdata;
	_cleanup_close_ int fd = cgroup_open_at(search->dir_fd, name, &id);

	if (++search->steps > SEARCH_STEPS_MAX)
		return -ECANCELED;
	return fd < 0 ? 0 : search_in(search, fd);
}

/* -ECANCELED ends the whole search. A cgroup that cannot be read is passed over. */
static int search_in(Search *search, int dir_fd)
{
	int above_fd = search->dir_fd, r = cgroup_each_process(dir_fd, try_process, search);

	if (r != -ECANCELED && search->depth < SEARCH_DEPTH_MAX) {
		search->depth++;
		search->dir_fd = dir_fd;
		r = cgroup_each_child(dir_fd, try_child, search);
		search->dir_fd = above_fd;
		search->depth--;
	}
	return r == -ECANCELED ? r : 0;
}

pid_t cgroup_any_process(int dir_fd)
{
	Search search = { .found = -ESRCH };

	search_in(&search, dir_fd);
	return search.found;
}

int cgroup_find_program(int dir_fd, Program *ret)
{
	Search search = { .program = ret, .found = -ESRCH };

	search_in(&search, dir_fd);
	return search.found < 0 ? search.found : 0;
}

/* What a process is running, from the files of /proc that anyone may read. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

typedef struct Program {
	uid_t uid;        /* the real one */
	bool executed;    /* it has called execve() since it was forked */
	size_t length;    /* of words */
	char words[4096]; /* the start of its command line: each word ends with a NUL */
} Program;

/* -EAGAIN if the read might block. */
int program_read(pid_t pid, Program *ret);

/* The word after this one, or NULL. The first is program->words. */
const char *program_next_word(const Program *program, const char *word);
/* The word that follows an option such as "-n", or NULL. */
const char *program_option(const Program *program, const char *option);

/* Whether this is still systemd or a container runtime, on its way to the program proper. */
bool program_is_launcher(const Program *program);

/* Some process in the cgroup or a little below it, or -ESRCH. */
pid_t cgroup_any_process(int dir_fd);
/* What the cgroup was made to run. -ESRCH until its launcher has executed that. */
int cgroup_find_program(int dir_fd, Program *ret);

/* Filling in the pattern, and starting the result without copying this process. */
#include "ctl/lists/line-command.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <unistd.h>

#include "ctl/jobs/waiting.h"

#define PLACE "{}"

static char *fill_in(char *out, const char *word, const char *line)
{
	for (const char *place; (place = strstr(word, PLACE)); word = place + strlen(PLACE))
		out = stpcpy(mempcpy(out, word, (size_t)(place - word)), line);
	return stpcpy(out, word) + 1;
}

char **line_command_new(char *const pattern[], const char *line)
{
	size_t count = 0, n_places = 0, size = 0;
	char **argv, *out;

	for (; pattern[count]; count++) {
		size += strlen(pattern[count]) + 1;
		for (const char *p = pattern[count]; (p = strstr(p, PLACE)); p += strlen(PLACE))
			n_places++;
	}
	argv = calloc(1, (count + 2) * sizeof(char *) + size + (n_places + 1) * (strlen(line) + 1));
	if (!argv)
		return NULL;
	out = (char *)(argv + count + 2);
	for (size_t i = 0; i < count + (n_places == 0); i++) {
		argv[i] = out;
		out = fill_in(out, i < count ? pattern[i] : PLACE, line);
	}
	return argv;
}

void line_command_check(char *const pattern[])
{
	for (char *const *word = pattern; word[0] && word[1] && word[2]; word++)
		if (endswith(word[0], "sh") && word[1][0] == '-' && endswith(word[1], "c") &&
		    strstr(word[2], PLACE))
			cli_notice("warning: {} in a script makes %s run each line as code; write "
				   "%s -c '... \"$1\"' - {}",
				   word[0], word[0]);
}

/* setenv() would keep every value that it is ever given. */
static char **environment_with(char *assignment)
{
	size_t count = 0;
	char **copy;

	while (environ[count])
		count++;
	copy = calloc(count + 2, sizeof(char *));
	if (!copy)
		return NULL;
	count = 0;
	for (char **entry = environ; *entry; entry++)
		if (!assignment || !startswith(*entry, PERMIT_VARIABLE "="))
			copy[count++] = *entry;
	copy[count] = assignment;
	return copy;
}

pid_t line_command_spawn(char *const argv[], const sigset_t *mask, const char *permit_id)
{
	_cleanup_free_ char **environment = NULL;
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	char assignment[64];
	pid_t pid = 0;
	int error;

	snprintf(assignment, sizeof(assignment), PERMIT_VARIABLE "=%s", permit_id ? permit_id : "");
	environment = environment_with(permit_id ? assignment : NULL);
	if (!environment)
		return -ENOMEM;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	posix_spawnattr_setsigmask(&attributes, mask);
	posix_spawn_file_actions_init(&actions);
	/* The list is not its to read. */
	error = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	if (error == 0)
		error = posix_spawnp(&pid, argv[0], &actions, &attributes, argv, environment);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return error == 0 ? pid : -error;
}

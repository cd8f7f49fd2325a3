/* No shell is involved, so a unit's name is only ever an argument. */
#include "ctl/adopt/systemctl.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/file.h"

#define ARGUMENTS_MAX 16

static int spawn(char *const argv[], int output_fd, pid_t *ret)
{
	posix_spawn_file_actions_t actions;
	int r = posix_spawn_file_actions_init(&actions);

	if (r != 0)
		return -r;
	r = posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
	if (r == 0)
		r = posix_spawnp(ret, argv[0], &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	return -r;
}

/* Takes over fd. */
static char *read_all(int fd)
{
	_cleanup_(fclosep) FILE *file = fdopen(fd, "r");
	char *text = NULL;
	size_t size = 0;

	if (!file) {
		close(fd);
		return NULL;
	}
	if (getdelim(&text, &size, '\0', file) >= 0)
		return text;
	free(text);
	return feof(file) ? strdup("") : NULL;
}

int systemctl(bool user, const char *const arguments[], char **ret)
{
	const char *argv[ARGUMENTS_MAX + 1] = { "systemctl", user ? "--user" : "--system" };
	int ends[2], status, r;
	pid_t pid = 0;

	for (size_t n = 2; *arguments && n < ARGUMENTS_MAX; n++)
		argv[n] = *arguments++;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return negative_errno();
	r = spawn((char *const *)argv, ends[1], &pid);
	close(ends[1]);
	*ret = read_all(ends[0]);
	if (r < 0)
		return r;
	if (waitpid(pid, &status, 0) < 0)
		return negative_errno();
	if (!*ret)
		return -ENOMEM;
	return status == 0 ? 0 : -EPROTO;
}

const char *shown_value(const char *shown, const char *key)
{
	for (const char *line = shown; *line; line = strchrnul(line, '\n'), line += *line == '\n') {
		const char *rest = startswith(line, key);

		if (rest && *rest == '=')
			return rest + 1;
	}
	return "";
}

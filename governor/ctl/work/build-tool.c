/* No one MAKEFLAGS serves all: make 4.3 dies on fifo:PATH, and ninja ignores descriptors. */
#include "ctl/work/build-tool.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/file.h"
#include "ctl/cli.h"

#define VERSION(major, minor) ((major)*1000UL + (minor))

static bool is_make(const char *command)
{
	return streq(basename(command), "make") || streq(basename(command), "gmake");
}

static bool is_ninja(const char *command)
{
	return streq(basename(command), "ninja");
}

/* From the first number that --version prints. 0 if there is no such program. */
static unsigned long version_of(const char *command)
{
	char *const argv[] = { (char *)command, (char *)"--version", NULL };
	posix_spawn_file_actions_t actions;
	char text[1024], *rest;
	ssize_t length = 0;
	unsigned long major;
	pid_t pid = -1;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return 0;
	if (posix_spawn_file_actions_init(&actions) == 0) {
		if (posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO) != 0 ||
		    posix_spawnp(&pid, command, &actions, NULL, argv, environ) != 0)
			pid = -1;
		posix_spawn_file_actions_destroy(&actions);
	}
	closep(&ends[1]);
	if (pid > 0) {
		length = read(ends[0], text, sizeof(text) - 1);
		waitpid(pid, NULL, 0);
	}
	closep(&ends[0]);
	text[length > 0 ? length : 0] = '\0';
	major = strtoul(text + strcspn(text, "0123456789"), &rest, 10);
	return *rest == '.' ? VERSION(major, strtoul(rest + 1, NULL, 10)) : 0;
}

/* Descriptors are better where they work: with two pipes, every token passes through here. */
bool build_tool_wants_fifo(const char *command)
{
	unsigned long make;

	if (is_ninja(command) || streq(basename(command), "meson"))
		return true;
	if (is_make(command) || streq(basename(command), "cargo"))
		return false;
	make = version_of("make");
	return make == 0 || make >= VERSION(4, 4);
}

static bool sets_jobs(const char *word)
{
	/* After the letters that take no value, as in make -sj8. */
	return startswith(word, "--jobs") || startswith(word, "--parallel") ||
	       (word[0] == '-' && word[1 + strspn(word + 1, "BbdeikLmnpqRrSstvw")] == 'j');
}

void build_tool_warn(char *const argv[], bool fifo)
{
	const char *command = argv[0];
	unsigned long version =
		is_ninja(command) || (is_make(command) && fifo) ? version_of(command) : 0;

	if (is_make(command) || is_ninja(command) || streq(basename(command), "cmake"))
		for (char *const *word = argv + 1; *word; word++)
			if (sets_jobs(*word))
				cli_notice(
					"warning: with %s, %s ignores the jobserver; leave it out",
					*word, command);
	if (is_ninja(command) && version > 0 && version < VERSION(1, 13))
		cli_notice(
			"warning: this ninja ignores the jobserver; 1.13 is the first to use it");
	else if (is_ninja(command) && !fifo)
		cli_notice("warning: ninja ignores a jobserver unless it has --style fifo");
	else if (is_make(command) && version > 0 && version < VERSION(4, 4))
		cli_notice("warning: make before 4.4 cannot use --style fifo");
}

int build_tool_set_environment(const char *auth)
{
	const char *old = getenv("MAKEFLAGS");
	_cleanup_free_ char *copy = strdup(old ? old : ""), *flags = NULL;
	char *rest = copy, *word = NULL;
	size_t size;
	FILE *out = copy ? open_memstream(&flags, &size) : NULL;

	if (!out)
		return -ENOMEM;
	/* Variables follow a lone "--", and options must come before it. */
	while ((word = strsep(&rest, " ")) && !streq(word, "--"))
		if (!startswith(word, "-j") && !startswith(word, "--jobs"))
			fprintf(out, "%s ", word);
	fprintf(out, "-j --jobserver-auth=%s%s%s", auth, rest ? " -- " : "", rest ? rest : "");
	if (fclose(out) != 0 || setenv("MAKEFLAGS", flags, true) < 0)
		return -ENOMEM;
	unsetenv("CARGO_MAKEFLAGS");
	unsetenv("MFLAGS");
	return 0;
}

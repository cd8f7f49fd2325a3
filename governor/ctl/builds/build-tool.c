/*
 * No one MAKEFLAGS serves every tool: make 4.3 dies on fifo:PATH, and ninja ignores descriptors.
 * Nor is it known which tools a command will start. So MAKEFLAGS names the FIFO, and GNUMAKEFLAGS,
 * which GNU make alone reads and expands first, has a make before 4.4 adapt it for itself.
 */
#include "ctl/builds/build-tool.h"

#include <fcntl.h>
#include <inttypes.h>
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
	return streq(basename(command), "ninja") || streq(basename(command), "ninja-build");
}

bool build_tool_is_driver(const char *name)
{
	return is_make(name) || is_ninja(name) || streq(name, "cargo") || streq(name, "samu") ||
	       streq(name, "xargs");
}

bool build_tool_looks_seldom(const char *name)
{
	return is_ninja(name);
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

static bool sets_jobs(const char *word)
{
	/* After the letters that take no value, as in make -sj8. */
	return streq(word, "--jobs") || startswith(word, "--jobs=") ||
	       startswith(word, "--parallel") ||
	       (word[0] == '-' && word[1 + strspn(word + 1, "BbdeikLmnpqRrSstvw")] == 'j');
}

bool build_tool_warn(char *const argv[], const TokenPipe *tokens)
{
	const char *command = argv[0];
	unsigned long version;

	if (is_make(command) || is_ninja(command) || streq(basename(command), "cmake"))
		for (char *const *word = argv + 1; *word; word++)
			if (sets_jobs(*word)) {
				cli_notice(
					"warning: with %s, %s ignores the jobserver; leave it out",
					*word, command);
				return true;
			}
	version = is_ninja(command) ? version_of(command) : 0;
	if (version > 0 && version < VERSION(1, 13))
		cli_notice(
			"warning: this ninja ignores the jobserver; 1.13 is the first to use it");
	else if (version > 0 && !tokens->path[0])
		cli_notice("warning: ninja ignores a jobserver unless it has --style fifo");
	else
		return false;
	return true;
}

/* The length of the word that text starts with. A backslash makes a blank part of it. */
static size_t word_length(const char *text)
{
	size_t length = 0;

	while (text[length] && !strchr(" \t\n", text[length]))
		length += text[length] == '\\' && text[length + 1] ? 2 : 1;
	return length;
}

static bool is_number(const char *word)
{
	return *word && strspn(word, "0123456789") == word_length(word);
}

/* Where -j is in a word of short options, or NULL. The first word needs no dash. */
static const char *find_j(const char *word, bool first)
{
	const char *letter = word + (*word == '-');

	letter += strspn(letter, "BbdeikLmnpqRrSstvw");
	if (*letter != 'j' || (!first && *word != '-'))
		return NULL;
	return word_length(letter) == 1 || is_number(letter + 1) ? letter : NULL;
}

/* Copies options but for those on jobs. Returns the variables, from their "--" on, or "". */
static const char *copy_other_options(FILE *out, const char *flags)
{
	const char *word = flags ? flags + strspn(flags, " \t\n") : "";

	for (bool first = true, count_follows = false; *word; first = false) {
		size_t length = word_length(word), kept = length;
		const char *j = find_j(word, first);
		bool is_jobs = startswith(word, "--jobs"); /* --jobserver-auth and -style too */

		if (length == 2 && startswith(word, "--"))
			break;
		if (j)
			kept = (size_t)(j - word);
		if (!is_jobs && !(count_follows && is_number(word)) && kept > (*word == '-'))
			fprintf(out, "%.*s ", (int)kept, word);
		count_follows = j || is_jobs;
		word += length + strspn(word + length, " \t\n");
	}
	return word;
}

/*
 * For a make before 4.4. It takes the descriptors if they have come this far, which they do not
 * through Python's subprocess, and else a count. It hands them on in MAKEFLAGS, where ninja finds
 * the FIFO all the same: make passes that on as part of a variable, and ninja splits at any blank.
 */
static void write_adapter(FILE *out, const TokenPipe *tokens, uint64_t n_jobs)
{
	const char *path = tokens->path;

	fprintf(out, "$(if $(filter jobserver-fifo,$(.FEATURES)),,");
	fprintf(out, "$(eval MAKEFLAGS = $(subst --jobserver-auth=fifo:%s,", path);
	fprintf(out, "$(if $(filter %s,$(realpath /proc/self/fd/%d)),", path, tokens->make_fds[0]);
	fprintf(out, "--jobserver-auth=$(strip %d,%d),-j%" PRIu64 "),", tokens->make_fds[0],
		tokens->make_fds[1], n_jobs);
	fprintf(out, "$(subst #,\\#,$(value MAKEFLAGS))))");
	/* cargo would find the FIFO too, and pass it to any make that a build script runs. */
	fprintf(out, "$(eval export CARGO_MAKEFLAGS = -j --jobserver-auth=$(strip %d,%d))",
		tokens->cargo_fds[0], tokens->cargo_fds[1]);
	fprintf(out, " MEMGOV_TOKENS=:\\ --jobserver-auth=fifo:%s)", path);
}

static void write_makeflags(FILE *out, const TokenPipe *tokens, uint64_t n_jobs)
{
	const char *variables = copy_other_options(out, getenv("MAKEFLAGS"));

	if (tokens->path[0])
		fprintf(out, "-j --jobserver-auth=fifo:%s", tokens->path);
	else
		fprintf(out, "-j --jobserver-auth=%d,%d", tokens->make_fds[0], tokens->make_fds[1]);
	/* An outer jobserver's FIFO is among them if a make before 4.4 stands between. */
	for (size_t length; *variables; variables += length + strspn(variables + length, " \t\n")) {
		length = word_length(variables);
		if (!startswith(variables, "MEMGOV_TOKENS="))
			fprintf(out, " %.*s", (int)length, variables);
	}
}

static void write_gnumakeflags(FILE *out, const TokenPipe *tokens, uint64_t n_jobs)
{
	const char *old = getenv("GNUMAKEFLAGS");
	const char *adapter = old ? strstr(old, "$(if $(filter jobserver-fifo,") : NULL;
	_cleanup_free_ char *own =
		old ? strndup(old, adapter ? (size_t)(adapter - old) : SIZE_MAX) : NULL;

	fprintf(out, "%s ", copy_other_options(out, own));
	if (tokens->path[0])
		write_adapter(out, tokens, n_jobs);
}

static int set_variable(const char *name, void (*write)(FILE *, const TokenPipe *, uint64_t),
			const TokenPipe *tokens, uint64_t n_jobs)
{
	_cleanup_free_ char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return -ENOMEM;
	write(out, tokens, n_jobs);
	return fclose(out) != 0 || setenv(name, text, true) < 0 ? -ENOMEM : 0;
}

int build_tool_set_environment(const TokenPipe *tokens, uint64_t n_jobs)
{
	int r = set_variable("MAKEFLAGS", write_makeflags, tokens, n_jobs);

	unsetenv("CARGO_MAKEFLAGS");
	unsetenv("MFLAGS");
	return r < 0 ? r : set_variable("GNUMAKEFLAGS", write_gnumakeflags, tokens, n_jobs);
}

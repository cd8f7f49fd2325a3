/* Finds the program in a command line. A mistake here costs only a less exact size. */
#include "ctl/jobs/command-name.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"

#define WORDS_MAX 64
#define SCRIPT_MAX 2048
#define SHELLS_DEEP_MAX 3

typedef enum Role {
	WRAPPER,     /* runs the command that follows */
	INTERPRETER, /* runs the file or module that follows */
	SHELL,       /* the same, or with -c a line of commands */
} Role;

typedef struct Starter {
	const char *names; /* also with a version appended, as in python3.11 */
	Role role;
	unsigned n_operands;    /* before the command */
	const char *with_value; /* options that are followed by a value */
	const char *with_code;  /* options that are followed by the program's text */
} Starter;

static const Starter programs[] = {
	{ "nohup setsid exec command busybox ccache sccache distcc", WRAPPER, 0, "", "" },
	{ "nice ionice choom", WRAPPER, 0, "-n -c --adjustment --class --classdata --adjust", "" },
	{ "env", WRAPPER, 0, "-u -C --unset --chdir", "-S" },
	{ "time stdbuf", WRAPPER, 0, "-f -o -i -e --format --output --input --error", "" },
	{ "sudo doas runuser", WRAPPER, 0, "-u -g -C -D -h -p --user --group --chdir", "-c" },
	{ "cgexec", WRAPPER, 0, "-g", "" },
	{ "prlimit setpriv unshare", WRAPPER, 0, "--reuid --regid --groups", "" },
	{ "numactl", WRAPPER, 0, "-N -m -C -i -p", "" },
	{ "timeout", WRAPPER, 1, "-k -s --kill-after --signal", "" },
	{ "taskset chrt chroot", WRAPPER, 1, "", "" },
	{ "flock", WRAPPER, 1, "-w -E --timeout --wait", "-c" },
	{ "sh bash dash ash ksh zsh", SHELL, 0, "-o -O", "-c" },
	{ "python pypy", INTERPRETER, 0, "-W -X", "-c" },
	{ "perl ruby lua Rscript julia", INTERPRETER, 0, "-I -r -l -t -p", "-e -E" },
	{ "node nodejs", INTERPRETER, 0, "-r --require --import", "-e -p --eval --print" },
	{ "php", INTERPRETER, 0, "-d -c", "-r" },
	{ "java", INTERPRETER, 0,
	  "-cp -classpath --class-path -p --module-path --add-opens --add-modules", "" },
};

/* What a line of shell does before it comes to its work. */
static const char preambles[] =
	": . [ [[ cd echo export false for mkdir printf rm set sleep source "
	"test touch trap true ulimit umask unset fi done }";
static const char keywords[] = "if then else elif while until do { !";

static bool list_has(const char *list, const char *word, size_t length)
{
	for (const char *item = list; *item; item += strspn(item, " ")) {
		size_t item_length = strcspn(item, " ");

		if (item_length == length && strncmp(item, word, length) == 0)
			return true;
		item += item_length;
	}
	return false;
}

static bool is_among(const char *list, const char *word)
{
	return list_has(list, word, strlen(word));
}

static const Starter *find_program(const char *name)
{
	size_t length = strlen(name);

	while (length > 0 && (isdigit((unsigned char)name[length - 1]) || name[length - 1] == '.'))
		length--;
	FOREACH_ARRAY(program, programs, ELEMENTSOF(programs))
		if (list_has(program->names, name, length))
			return program;
	return NULL;
}

/* Also as the last of several letters, as in sh -ec or bash -euo pipefail. */
static bool is_option_among(const char *list, const char *word)
{
	const char last[] = { '-', word[strlen(word) - 1], '\0' };
	size_t n_letters = strspn(word + 1, "abcdefghijklmnopqrstuvwxyzBEOS");

	return is_among(list, word) || (word[1 + n_letters] == '\0' && n_letters <= 4 &&
					is_among(list, last) && !streq(word, "-jar"));
}

static bool is_assignment(const char *word)
{
	return word[strcspn(word, "=/")] == '=';
}

/* Splits off the next simple command, in place and without its quotes. Returns the rest. */
static char *split_command(char *text, char *words[static WORDS_MAX])
{
	size_t count = 0;
	char quote = '\0', *out = text, *word = text;

	for (;; text++) {
		char c = *text;

		if (c == '\\' && text[1] && quote != '\'') {
			if (*++text != '\n')
				*out++ = *text;
		} else if (c && (quote ? c == quote : c == '\'' || c == '"')) {
			quote = (char)(quote ? '\0' : c);
		} else if (c && (quote || !strchr(" \t\n;&|()", c))) {
			*out++ = c;
		} else {
			*out++ = '\0';
			if (*word && count < WORDS_MAX - 1 &&
			    (count > 0 || !is_among(keywords, word)))
				words[count++] = word;
			word = out;
			if (c != ' ' && c != '\t') {
				words[count] = NULL;
				return c ? text + 1 : NULL;
			}
		}
	}
}

static void label_command(char *const argv[], unsigned depth, CommandName *name);

static void label_script(const char *script, unsigned depth, CommandName *name)
{
	char text[SCRIPT_MAX], *words[WORDS_MAX];

	snprintf(text, sizeof(text), "%s", script);
	for (char *rest = text; rest && depth < SHELLS_DEEP_MAX;) {
		char **word = words;

		rest = split_command(rest, words);
		while (*word && is_assignment(*word))
			word++;
		/* Expansions, comments and redirections name no program. */
		if (*word && !is_among(preambles, *word) && !strchr("$`#<>0123456789", **word)) {
			label_command(word, depth + 1, name);
			return;
		}
	}
}

/* Where the command, script or module begins. *ret_code says that it is a program's text. */
static char *const *skip_options(const Starter *program, char *const *word, bool *ret_code)
{
	unsigned n_operands = program->n_operands;

	for (*ret_code = false; *word; word++) {
		if (**word == '-' && is_option_among(program->with_code, *word))
			*ret_code = true;
		else if (**word == '-')
			word += word[1] && is_option_among(program->with_value, *word);
		else if (n_operands > 0)
			n_operands--;
		else if (*ret_code || program->role != WRAPPER || !is_assignment(*word))
			break;
	}
	return word;
}

static void label_command(char *const argv[], unsigned depth, CommandName *name)
{
	while (argv[0]) {
		const char *command = basename(argv[0]);
		const Starter *program = find_program(command);
		bool code;

		snprintf(name->label, sizeof(name->label), "%s", command);
		if (!program)
			return;
		argv = skip_options(program, argv + 1, &code);
		if (!argv[0] || (code && program->role == INTERPRETER))
			return;
		if (code) {
			label_script(argv[0], depth, name);
			return;
		}
		if (program->role != WRAPPER) {
			snprintf(name->label, sizeof(name->label), "%s %s", command,
				 basename(argv[0]));
			return;
		}
	}
}

CommandName command_name_of(char *const argv[])
{
	uint64_t hash = HASH_START;
	CommandName name = { 0 };

	for (char *const *word = argv; *word; word++)
		hash = hash_add(hash, *word, strlen(*word) + 1);
	snprintf(name.digest, sizeof(name.digest), "%016" PRIx64, hash);
	label_command(argv, 0, &name);
	return name;
}

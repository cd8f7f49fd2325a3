/* Filling in the pattern. */
#include "ctl/lists/line-command.h"

#include "ctl/cli.h"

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

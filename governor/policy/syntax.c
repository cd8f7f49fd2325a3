/*
 * Headings, assignments and comments. The usual library, inih, does not serve: as most
 * distributions build it, it cuts lines at 200 bytes and headings at 50, and it reports one fault
 * in a file.
 */
#include "policy/syntax.h"

#include <limits.h>
#include <stdio.h>

typedef struct PolicyReader {
	Policy *policy;
	Problems *problems;
	char origin[PATH_MAX + sizeof(":4294967295")];
	bool seen_heading;
	Section *section; /* NULL after a bad heading, whose keys then go unjudged */
} PolicyReader;

static char *trim(char *text)
{
	size_t length = strlen(text);

	while (length > 0 && text[length - 1] == ' ')
		text[--length] = '\0';
	return text + strspn(text, " ");
}

static bool is_blank_or_comment(const char *text)
{
	return strchr("#;", text[strspn(text, " ")]) != NULL; /* strchr() finds the NUL too */
}

static int read_heading(PolicyReader *reader, char *line)
{
	char *end = strchr(line, ']'), *kind, *name;
	int r;

	reader->seen_heading = true;
	reader->section = NULL;
	if (!end)
		return problems_add(reader->problems, reader->origin, "the heading lacks its ']'");
	if (!is_blank_or_comment(end + 1))
		return problems_add(reader->problems, reader->origin,
				    "a heading needs a line of its own");
	*end = '\0';
	kind = trim(line + 1);
	name = strchrnul(kind, ' ');
	if (*name)
		*name++ = '\0';
	name = trim(name);

	r = section_resolve(kind, name, reader->origin, reader->problems);
	if (r < 0)
		return r;
	return section_ensure(reader->policy, r, name, reader->origin, reader->problems,
			      &reader->section);
}

static int read_assignment(PolicyReader *reader, const char *name, const char *value)
{
	int key;

	if (!reader->seen_heading)
		return problems_add(reader->problems, reader->origin,
				    "'%.64s' needs a heading above it, such as [Governor]", name);
	if (!reader->section)
		return 0;
	key = key_resolve(name, reader->section->kind, reader->origin, reader->problems);
	if (key < 0)
		return key;
	if (endswith(value, "\\")) {
		reader->section->refused[key] = true;
		return problems_add(reader->problems, reader->origin,
				    "a line cannot be continued with a backslash%s",
				    key == KEY_MATCH ? "; repeat Match= instead" : "");
	}
	return section_assign(reader->policy, reader->section, key, value, reader->origin,
			      reader->problems);
}

/* Within a line a comment needs a space before it, so that a value can hold a # or a ;. */
static char *find_comment(char *line)
{
	char *p = line;

	while (*p && !(p[0] == ' ' && (p[1] == '#' || p[1] == ';')))
		p++;
	return p;
}

static int read_line(PolicyReader *reader, const char *start, size_t length)
{
	char buffer[POLICY_LINE_MAX + 1], *line, *separator;

	if (length > POLICY_LINE_MAX)
		return problems_add(reader->problems, reader->origin,
				    "the line is longer than %d bytes", POLICY_LINE_MAX);
	*(char *)mempcpy(buffer, start, length) = '\0';
	line = trim(buffer);
	if (*line == '[')
		return read_heading(reader, line);
	if (is_blank_or_comment(line))
		return 0;

	*find_comment(line) = '\0';
	separator = strpbrk(line, "=:");
	if (!separator)
		return problems_add(reader->problems, reader->origin,
				    "expected KEY=VALUE or [SECTION], not '%.64s'", line);
	*separator = '\0';
	return read_assignment(reader, trim(line), trim(separator + 1));
}

int syntax_read(Policy *policy, const char *path, const char *text, Problems *problems)
{
	PolicyReader reader = { .policy = policy, .problems = problems, .origin = ORIGIN_BUILT_IN };
	int r = 0;

	for (unsigned number = 1; *text && (r == 0 || problems->count <= POLICY_PROBLEMS_MAX);
	     number++) {
		size_t length = strcspn(text, "\n");

		if (path)
			snprintf(reader.origin, sizeof(reader.origin), "%.*s:%u", PATH_MAX, path,
				 number);
		r = result_merge(r, read_line(&reader, text, length));
		text += length + (text[length] == '\n');
	}
	return r;
}

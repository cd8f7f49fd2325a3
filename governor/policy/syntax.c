/*
 * inih splits the assignments and drops the comments. It gets one line at a time, since it reports
 * only the first bad line of a file. It never sees a heading, since it would cut a long name short
 * and say nothing of a section without keys.
 */
#include "policy/syntax.h"

#include <ini.h>
#include <limits.h>
#include <stdio.h>

#include "policy/problems.h"

typedef struct Reader {
	Policy *policy;
	Problems *problems;
	char origin[PATH_MAX + sizeof(":4294967295")];
	bool seen_heading;
	Section *section; /* NULL after a bad heading, whose keys then go unjudged */
	int result;       /* of the latest assignment */
} Reader;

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

static int read_heading(Reader *reader, char *line)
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

static int read_assignment(Reader *reader, const char *name, const char *value)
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
	if (*value && strchr(value, '\0')[-1] == '\\') {
		reader->section->refused[key] = true;
		return problems_add(reader->problems, reader->origin,
				    "a line cannot be continued with a backslash%s",
				    key == KEY_MATCH ? "; repeat Match= instead" : "");
	}
	return section_assign(reader->policy, reader->section, key, value, reader->origin,
			      reader->problems);
}

static int on_assignment(void *userdata, const char *section, const char *name, const char *value)
{
	Reader *reader = userdata;

	reader->result = read_assignment(reader, name, value);
	return 1;
}

static int read_line(Reader *reader, const char *start, size_t length)
{
	char buffer[POLICY_LINE_MAX + 1], *line;
	int r;

	if (length > POLICY_LINE_MAX)
		return problems_add(reader->problems, reader->origin,
				    "the line is longer than %d bytes", POLICY_LINE_MAX);
	*(char *)mempcpy(buffer, start, length) = '\0';
	line = trim(buffer);
	if (*line == '[')
		return read_heading(reader, line);

	reader->result = 0;
	r = ini_parse_string(line, on_assignment, reader);
	if (r < 0)
		return -ENOMEM;
	if (r > 0)
		return problems_add(reader->problems, reader->origin,
				    "expected KEY=VALUE or [SECTION], not '%.64s'", line);
	return reader->result;
}

int syntax_read(Policy *policy, const char *path, const char *text, Problems *problems)
{
	static char comment_starts[] = "#;";
	Reader reader = { .policy = policy, .problems = problems, .origin = ORIGIN_BUILT_IN };
	int r = 0;

	ini_max_line = POLICY_LINE_MAX + sizeof("\r\n");
	ini_inline_comment_prefixes = comment_starts;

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

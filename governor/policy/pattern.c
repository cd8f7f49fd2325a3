/*
 * A pattern is split into names once, and matched from its end, where cgroups differ most. Each
 * name's literal head and tail settle nearly every comparison without fnmatch().
 */
#include "policy/pattern.h"

#include <fnmatch.h>
#include <limits.h>

#define CGROUP_MOUNT "/sys/fs/cgroup/"

typedef struct PatternPart {
	const char *text;
	size_t length, head, tail; /* head == length: no wildcard */
	bool any_depth;
} PatternPart;

struct Pattern {
	char *storage;
	size_t n_parts;
	PatternPart parts[];
};

void pattern_free(Pattern *pattern)
{
	if (pattern)
		free(pattern->storage);
	free(pattern);
}

static const char *part_fault(const char *text)
{
	const char *bracket = strrchr(text, '[');

	if (streq(text, ".") || streq(text, ".."))
		return "'.' and '..' name no cgroup";
	if (strstr(text, "**") && !streq(text, "**"))
		return "'**' must stand alone between slashes";
	if (strpbrk(text, "{}"))
		return "braces are not expanded; list each pattern";
	if (strpbrk(text, "\"'"))
		return "patterns take no quotes; write '?' for a space or a comma";
	if (bracket && !strchr(bracket, ']'))
		return "'[' is not closed";
	return NULL;
}

static PatternPart part_from_text(const char *text)
{
	PatternPart part = { text, strlen(text), strcspn(text, "*?["), 0, streq(text, "**") };

	while (part.head + part.tail < part.length &&
	       !strchr("*?[]", text[part.length - part.tail - 1]))
		part.tail++;
	return part;
}

int pattern_new(const char *text, Pattern **ret, const char **ret_reason)
{
	_cleanup_(pattern_freep) Pattern *pattern = NULL;
	size_t n_parts = 2; /* one more than the slashes, and the "*" after a last "**" */
	char *rest;

	text = startswith(text, CGROUP_MOUNT) ?: text;
	for (const char *p = text; *p; p++)
		n_parts += *p == '/';
	pattern = calloc(1, sizeof(*pattern) + n_parts * sizeof(PatternPart));
	if (!pattern)
		return -ENOMEM;
	pattern->storage = strdup(text);
	if (!pattern->storage)
		return -ENOMEM;

	for (char *name = strtok_r(pattern->storage, "/", &rest); name;
	     name = strtok_r(NULL, "/", &rest)) {
		const char *fault = part_fault(name);

		if (fault) {
			*ret_reason = fault;
			return -EINVAL;
		}
		pattern->parts[pattern->n_parts++] = part_from_text(name);
	}
	if (pattern->n_parts > 0 && pattern->parts[pattern->n_parts - 1].any_depth)
		pattern->parts[pattern->n_parts++] = part_from_text("*");
	*ret = TAKE_PTR(pattern);
	return 0;
}

static bool part_matches(const PatternPart *part, const char *name, size_t length)
{
	char terminated[PATH_MAX];

	if (part->head == part->length)
		return length == part->length && memcmp(name, part->text, length) == 0;
	if (length < part->head + part->tail || memcmp(name, part->text, part->head) != 0 ||
	    memcmp(name + length - part->tail, part->text + part->length - part->tail,
		   part->tail) != 0)
		return false;
	if (part->head + 1 + part->tail == part->length && part->text[part->head] == '*')
		return true;
	if (length >= sizeof(terminated))
		return false;
	*(char *)mempcpy(terminated, name, length) = '\0';
	return fnmatch(part->text, terminated, FNM_NOESCAPE) == 0;
}

/* The length of the path without its last name. */
static size_t parent_length(const char *path, size_t length)
{
	const char *slash = memrchr(path, '/', length);

	return slash ? (size_t)(slash - path) : 0;
}

bool pattern_matches(const Pattern *pattern, const char *path, size_t length)
{
	/* Where to go on from if the latest "**" must take one more name. Earlier ones never need
	 * to. */
	size_t left = pattern->n_parts, retry_left = SIZE_MAX, retry_length = 0;

	if (length == 1) /* the root has no names */
		length = 0;
	while (length > 0) {
		const PatternPart *part = left > 0 ? &pattern->parts[left - 1] : NULL;
		size_t parent = parent_length(path, length);

		if (part && part->any_depth) {
			retry_left = --left;
			retry_length = length;
		} else if (part && part_matches(part, path + parent + 1, length - parent - 1)) {
			left--;
			length = parent;
		} else if (retry_left != SIZE_MAX) {
			left = retry_left;
			length = retry_length = parent_length(path, retry_length);
		} else {
			return false;
		}
	}
	while (left > 0 && pattern->parts[left - 1].any_depth)
		left--;
	return left == 0;
}

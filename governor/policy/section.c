/* Sections and their values. */
#include "policy/section.h"

#include <ctype.h>
#include <stdio.h>

static void section_set_title(Section *section, SectionKind kind, const char *name)
{
	int length = snprintf(section->title, sizeof(section->title), "%s%s%.*s",
			      section_kind_names[kind], *name ? " " : "", RULES_NAME_MAX, name);

	section->kind = kind;
	section->name = section->title + length - strnlen(name, RULES_NAME_MAX);
	for (int i = 0; i <= length; i++)
		section->lower_title[i] = (char)tolower((unsigned char)section->title[i]);
}

Section *section_find(const Policy *policy, SectionKind kind, const char *name)
{
	Section wanted;

	if (strlen(name) > RULES_NAME_MAX)
		return NULL;
	section_set_title(&wanted, kind, name);
	return map_get_string(&policy->sections_by_title, wanted.lower_title);
}

void section_free(Section *section)
{
	if (!section)
		return;
	list_remove(&section->in_policy);
	free(section->origin);
	free(section);
}

int section_ensure(Policy *policy, SectionKind kind, const char *name, const char *origin,
		   Problems *problems, Section **ret)
{
	Section *section = section_find(policy, kind, name);

	if (section) {
		*ret = section;
		return 0;
	}
	if (policy->sections_by_title.count >= POLICY_SECTIONS_MAX)
		return problems_add(problems, origin, "a policy may have at most %d sections",
				    POLICY_SECTIONS_MAX);
	section = calloc(1, sizeof(*section));
	if (!section)
		return -ENOMEM;
	section_set_title(section, kind, name);
	section->origin = strdup(origin);
	if (!section->origin ||
	    map_put_string(&policy->sections_by_title, section->lower_title, section) < 0) {
		section_free(section);
		return -ENOMEM;
	}
	list_append(&policy->sections, &section->in_policy);
	*ret = section;
	return 0;
}

void value_free(Value *value)
{
	if (!value)
		return;
	list_remove(&value->in_policy);
	FOREACH_ARRAY(pattern, value->patterns, value->n_patterns)
		pattern_free(*pattern);
	free(value->patterns);
	free(value->text);
	free(value->origin);
	free(value);
}
DEFINE_CLEANUP(Value *, value_free)

static int value_add_pattern(Value *value, const char *text, Problems *problems)
{
	Pattern **patterns =
		reallocarray(value->patterns, value->n_patterns + 1, sizeof(Pattern *));
	const char *reason = NULL;
	int r;

	if (!patterns)
		return -ENOMEM;
	value->patterns = patterns;
	r = pattern_new(text, &patterns[value->n_patterns], &reason);
	if (r == -EINVAL)
		return problems_add(problems, value->origin, "bad pattern '%.100s': %s", text,
				    reason);
	if (r < 0)
		return r;
	value->n_patterns++;
	return 0;
}

static int value_parse_patterns(Policy *policy, Value *value, Problems *problems)
{
	_cleanup_free_ char *copy = strdup(value->text);
	char *rest;
	int r = 0;

	if (!copy)
		return -ENOMEM;
	for (char *word = strtok_r(copy, LIST_SEPARATORS, &rest); word;
	     word = strtok_r(NULL, LIST_SEPARATORS, &rest)) {
		if (++policy->n_patterns > POLICY_PATTERNS_MAX)
			return problems_add(problems, value->origin,
					    "a policy may have at most %d patterns",
					    POLICY_PATTERNS_MAX);
		r = result_merge(r, value_add_pattern(value, word, problems));
	}
	return r;
}

/* Without the blanks around it, or the quotes that a shell or YAML habit put there. */
static char *text_bare(const char *text)
{
	size_t length;

	text += strspn(text, " ");
	length = strlen(text);
	while (length > 0 && text[length - 1] == ' ')
		length--;
	if (length >= 2 && strchr("\"'", text[0]) && strchr(text + 1, text[0]) == text + length - 1)
		return strndup(text + 1, length - 2);
	return strndup(text, length);
}

int value_new(Policy *policy, KeyId key, const char *text, const char *origin, Problems *problems,
	      Value **ret)
{
	_cleanup_(value_freep) Value *value = calloc(1, sizeof(*value));
	const PolicyKey *about = &policy_keys[key];
	int r = 0;

	if (!value)
		return -ENOMEM;
	value->text = text_bare(text);
	value->origin = strdup(origin);
	if (!value->text || !value->origin)
		return -ENOMEM;

	if (key == KEY_MATCH)
		r = value_parse_patterns(policy, value, problems);
	else if (!about->parse(value->text, &value->parsed))
		r = problems_add(problems, origin, "%s=%.100s is not valid; expected %s",
				 about->name, value->text, about->expected);
	if (r < 0)
		return r;

	value->serial = ++policy->n_values;
	list_append(&policy->values, &value->in_policy);
	*ret = TAKE_PTR(value);
	return 0;
}

int section_assign(Policy *policy, Section *section, KeyId key, const char *text,
		   const char *origin, Problems *problems)
{
	Value *value = NULL;
	int r;

	if (!*text && key != KEY_MATCH) {
		section->values[key] = section->built_in_values[key];
		return 0;
	}
	r = value_new(policy, key, text, origin, problems, &value);
	if (r < 0) {
		section->refused[key] = true;
		return r;
	}
	if (value->n_patterns > 0 && section->values[key] && section->values[key]->n_patterns > 0)
		value->earlier = section->values[key];
	section->values[key] = value;
	return 0;
}

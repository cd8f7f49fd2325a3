/* A policy from the inside: sections, and the values that won in each. */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "policy/keys.h"
#include "policy/pattern.h"

#define POLICY_SECTIONS_MAX 1024
#define POLICY_PATTERNS_MAX 4096

#define ORIGIN_BUILT_IN "built-in"
#define ORIGIN_OVERRIDE "override"

/* One assignment. */
typedef struct Value {
	char *text;
	char *origin; /* as problems name it: an override's includes its key */
	const char *override_key;
	size_t serial; /* later assignments have higher ones */
	Parsed parsed;

	/* Match= only */
	Pattern **patterns;
	size_t n_patterns;
	struct Value *earlier; /* the line that this one adds to */

	List in_policy;
} Value;

typedef struct Section {
	SectionKind kind;
	char title[sizeof("Governor ") + RULES_NAME_MAX]; /* "Pool parser" */
	char lower_title[sizeof("Governor ") + RULES_NAME_MAX];
	const char *name; /* the end of title */
	char *origin;     /* of its first heading */
	bool builtin;
	Value *values[N_KEYS];          /* NULL where it says nothing */
	Value *built_in_values[N_KEYS]; /* what an empty assignment goes back to */
	bool refused[N_KEYS];           /* had a bad value, whose absence is no second problem */
	List in_policy;
} Section;

typedef struct Policy {
	Rules rules;
	Section *governor, *root_group;
	Value *fallbacks[N_KEYS];
	List sections; /* by first appearance, and so the built-in ones first */
	Map sections_by_title;
	List values; /* all that were ever assigned */
	size_t n_values, n_patterns;
	PoolRules *pools;
} Policy;

/* The functions that take problems add one when they return -EINVAL. */

/* Ignores case. NULL if there is none. */
Section *section_find(const Policy *policy, SectionKind kind, const char *name);
int section_ensure(Policy *policy, SectionKind kind, const char *name, const char *origin,
		   Problems *problems, Section **ret);
void section_free(Section *section);

/* The value belongs to the policy. */
int value_new(Policy *policy, KeyId key, const char *text, const char *origin, Problems *problems,
	      Value **ret);
void value_free(Value *value);

/* As a line of a file does: Match= adds, other keys replace, and empty text resets. */
int section_assign(Policy *policy, Section *section, KeyId key, const char *text,
		   const char *origin, Problems *problems);

/* What the section says, or else [Governor], or else the built-in default. */
static inline const Value *section_value(const Policy *policy, const Section *section, KeyId key)
{
	return section->values[key] ?: policy->governor->values[key] ?: policy->fallbacks[key];
}

/* Folds the result of one more step into those before, so that every problem gets reported. */
static inline int result_merge(int so_far, int r)
{
	return so_far == -ENOMEM || r >= 0 ? so_far : r;
}

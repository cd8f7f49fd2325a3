/* Builds a policy layer by layer: the built-ins, the files, the overrides. Then checks the whole.
 */
#include "policy/policy.h"

#include <stdio.h>

#include "base/text.h"
#include "policy/builtin.h"
#include "policy/syntax.h"
#include "policy/thresholds.h"

void policy_free(Policy *policy)
{
	if (!policy)
		return;
	LIST_FOREACH(Section, section, &policy->sections, in_policy)
		section_free(section);
	LIST_FOREACH(Value, value, &policy->values, in_policy)
		value_free(value);
	map_clear(&policy->sections_by_title);
	free(policy->pools);
	free(policy);
}

const Rules *policy_rules(const Policy *policy)
{
	return &policy->rules;
}

static int add_built_ins(Policy *policy, Problems *problems)
{
	int r;

	for (KeyId key = 0; key < N_KEYS; key++) {
		if (!policy_keys[key].fallback)
			continue;
		r = value_new(policy, key, policy_keys[key].fallback, ORIGIN_BUILT_IN, problems,
			      &policy->fallbacks[key]);
		if (r < 0)
			return r;
	}
	r = syntax_read(policy, NULL, policy_built_in_text, problems);
	if (r < 0)
		return r;

	LIST_FOREACH(Section, section, &policy->sections, in_policy) {
		section->builtin = true;
		memcpy(section->built_in_values, section->values, sizeof(section->values));
	}
	policy->governor = section_find(policy, SECTION_GOVERNOR, "");
	policy->root_group = section_find(policy, SECTION_GROUP, BUILT_IN_ROOT_GROUP);
	return 0;
}

static int add_files(Policy *policy, const PolicyFiles *files, Problems *problems)
{
	json_auto_t *list = policy_files_to_json(files);
	int r = 0;

	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *file = json_array_get(list, i);
		const char *path = json_string_value(json_object_get(file, "path"));
		const char *text = json_string_value(json_object_get(file, "text"));

		r = result_merge(r, syntax_read(policy, path, text, problems));
	}
	return r;
}

static int add_override(Policy *policy, const char *key, const char *text, Problems *problems)
{
	Section *section;
	char origin[160];
	Value *value;
	KeyPath path;
	int r;

	snprintf(origin, sizeof(origin), ORIGIN_OVERRIDE " %s", key);
	r = key_path_parse(key, origin, problems, &path);
	if (r < 0)
		return r;
	if (strlen(text) > POLICY_LINE_MAX || !text_is_printable(text))
		return problems_add(problems, origin,
				    "the value must be one line of text, of at most %d bytes",
				    POLICY_LINE_MAX);
	r = section_ensure(policy, path.kind, path.name, origin, problems, &section);
	if (r < 0)
		return r;
	/* Two spellings would be two overrides of one key, and unsetting one would leave the other.
	 */
	if (!streq(section->name, path.name))
		return problems_add(problems, origin, "the name is spelled '%s'", section->name);
	r = value_new(policy, path.key, text, origin, problems, &value);
	if (r < 0) {
		section->refused[path.key] = true;
		return r;
	}

	value->override_key = value->origin + strlen(ORIGIN_OVERRIDE " ");
	section->values[path.key] = value;
	return 0;
}

/* Most often a misspelt name, in a drop-in or an override that was meant to amend a group. */
static int report_no_match(const Policy *policy, const Section *section, Problems *problems)
{
	Nearest nearest = { .word = section->name };

	if (problems->count > POLICY_PROBLEMS_MAX)
		return -EINVAL;
	LIST_FOREACH(Section, other, &policy->sections, in_policy)
		if (other->values[KEY_MATCH])
			nearest_offer(&nearest, other->name);
	if (nearest.distance <= strlen(section->name) / 2)
		return problems_add(problems, section->origin,
				    "[%s] has no Match=; the nearest group with one is '%s'",
				    section->title, nearest.best);
	return problems_add(problems, section->origin, "[%s] has no Match=", section->title);
}

static int check_whole(const Policy *policy, Problems *problems)
{
	int r = 0;

	LIST_FOREACH(Section, section, &policy->sections, in_policy) {
		if (section->kind == SECTION_GROUP && !section->values[KEY_MATCH] &&
		    !section->refused[KEY_MATCH])
			r = result_merge(r, report_no_match(policy, section, problems));
		r = result_merge(r, thresholds_check(policy, section, problems));
	}
	return r;
}

int policy_build(const PolicyFiles *files, json_t *overrides, unsigned n_cpus, Problems *problems,
		 Policy **ret)
{
	_cleanup_(policy_freep) Policy *policy = calloc(1, sizeof(*policy));
	const char *key;
	json_t *override;
	int r;

	if (!policy)
		return -ENOMEM;
	r = add_built_ins(policy, problems);
	if (r < 0)
		return r;

	r = add_files(policy, files, problems);
	json_object_foreach(overrides, key, override) {
		const char *text = json_string_value(json_object_get(override, "value"));

		r = result_merge(r, add_override(policy, key, text ? text : "", problems));
	}
	r = result_merge(r, check_whole(policy, problems));
	if (r < 0)
		return r;

	r = resolve_rules(policy, n_cpus);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(policy);
	return 0;
}

int policy_key_normalize(const char *key, Problems *problems, char **ret)
{
	char origin[128], *normal;
	KeyPath path = { 0 };
	int r;

	snprintf(origin, sizeof(origin), "%s", key);
	r = key_path_parse(key, origin, problems, &path);
	if (r < 0)
		return r;
	if (asprintf(&normal, "%s.%s%s%s", section_kind_names[path.kind], path.name,
		     *path.name ? "." : "", policy_keys[path.key].name) < 0)
		return -ENOMEM;
	*ret = normal;
	return 0;
}

/* To and from the JSON forms of a policy's files and overrides. */
#include "policy/json.h"

static int append_file(const char *path, const char *text, size_t size, void *userdata)
{
	return json_array_append_new(userdata, json_pack("{s:s s:s}", "path", path, "text", text));
}

json_t *policy_files_to_json(const PolicyFiles *files)
{
	json_auto_t *array = json_array();

	return policy_files_each(files, append_file, array) < 0 ? NULL : TAKE_PTR(array);
}

int policy_files_from_json(const json_t *array, PolicyFiles **ret)
{
	_cleanup_(policy_files_freep) PolicyFiles *files = NULL;

	if (!json_is_array(array))
		return -EBADMSG;
	for (size_t i = 0; i < json_array_size(array); i++) {
		const char *path, *text;
		int r;

		if (json_unpack(json_array_get(array, i), "{s:s s:s}", "path", &path, "text",
				&text) < 0)
			return -EBADMSG;
		r = policy_files_add(&files, path, text, strlen(text));
		if (r < 0)
			return r;
	}
	*ret = TAKE_PTR(files);
	return 0;
}

int policy_build_json(const PolicyFiles *files, json_t *overrides, unsigned n_cpus,
		      Problems *problems, Policy **ret)
{
	_cleanup_free_ Override *list = calloc(json_object_size(overrides) + 1, sizeof(Override));
	size_t count = 0;
	const char *key;
	json_t *entry;

	if (!list)
		return -ENOMEM;
	json_object_foreach(overrides, key, entry) {
		const char *value = json_string_value(json_object_get(entry, "value"));

		list[count++] = (Override){ key, value ? value : "" };
	}
	return policy_build(files, list, count, n_cpus, problems, ret);
}

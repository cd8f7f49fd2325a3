/* A pod's few facts: out of the API server's object, and into and out of its file. */
#include "host/pod.h"

#include <strings.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

#define POD_FORMAT_VERSION 1
#define POD_FILE_BYTES_MAX 4096

/* A label wins over an annotation. */
static const char *find_marking(const json_t *metadata, const char *key)
{
	const json_t *value = json_object_get(json_object_get(metadata, "labels"), key);

	if (!value)
		value = json_object_get(json_object_get(metadata, "annotations"), key);
	return json_string_value(value);
}

static int parse_admit(const char *text, PodAdmit *ret)
{
	if (strcasecmp(text, "yes") == 0 || strcasecmp(text, "true") == 0)
		*ret = POD_ADMIT_YES;
	else if (strcasecmp(text, "no") == 0 || strcasecmp(text, "false") == 0)
		*ret = POD_ADMIT_NO;
	else
		return -EINVAL;
	return 0;
}

/* Kubernetes writes 512Mi for 512MiB. */
static int parse_quantity(const char *text, uint64_t *ret_bytes)
{
	char size[64];

	if ((size_t)snprintf(size, sizeof(size), "%s%s", text, endswith(text, "i") ? "B" : "") >=
	    sizeof(size))
		return -EINVAL;
	return parse_size(size, ret_bytes);
}

static bool has_probe(const json_t *containers)
{
	const json_t *container;
	size_t index;

	json_array_foreach(containers, index, container)
		if (json_object_get(container, "livenessProbe") ||
		    json_object_get(container, "readinessProbe") ||
		    json_object_get(container, "startupProbe"))
			return true;
	return false;
}

/* A CronJob's name for each Job ends in the time, and an Indexed Job's for each pod in a number. */
static size_t stem_length(const char *prefix)
{
	size_t length = strlen(prefix);

	for (size_t end = length; end > 0 && strchr("0123456789-", prefix[end - 1]); end--)
		if (prefix[end - 1] == '-')
			length = end - 1;
	return length;
}

static void set_name(char name[static CONTAINER_NAME_MAX + 1], const char *namespace,
		     const char *text, size_t length)
{
	char whole[2 * CONTAINER_NAME_MAX];

	snprintf(whole, sizeof(whole), "%s/%.*s", namespace, (int)length, text);
	text_escape_into(name, CONTAINER_NAME_MAX + 1, whole);
}

int pod_from_api(const json_t *object, Pod *ret, const char **ret_bad_key)
{
	const char *namespace, *name, *prefix = NULL, *admit, *size;
	json_t *metadata = json_object_get(object, "metadata");
	const json_t *spec = json_object_get(object, "spec");
	Pod pod = { 0 };

	if (!spec || json_unpack(metadata, "{s:s s:s s?s}", "namespace", &namespace, "name", &name,
				 "generateName", &prefix) < 0)
		return -EBADMSG;
	set_name(pod.name, namespace, name, strlen(name));
	if (prefix)
		set_name(pod.family, namespace, prefix, stem_length(prefix));
	pod.probed = has_probe(json_object_get(spec, "containers")) ||
		     has_probe(json_object_get(spec, "initContainers"));

	*ret_bad_key = NULL;
	admit = find_marking(metadata, POD_ADMIT_KEY);
	if (admit && parse_admit(admit, &pod.admit) < 0)
		*ret_bad_key = POD_ADMIT_KEY;
	size = find_marking(metadata, POD_SIZE_KEY);
	if (size && parse_quantity(size, &pod.size_bytes) < 0)
		*ret_bad_key = POD_SIZE_KEY;
	/* One that asks to wait knows that the wait counts. */
	if (pod.admit != POD_ADMIT_YES && json_object_get(spec, "activeDeadlineSeconds"))
		pod.probed = true;
	*ret = pod;
	return 0;
}

bool pod_uid_is_valid(const char *uid)
{
	size_t length = strspn(uid, "0123456789abcdef-");

	return length > 0 && length <= CONTAINER_ID_MAX && !uid[length];
}

int pod_write(int dir_fd, const char *uid, const Pod *pod)
{
	json_auto_t *object = json_pack("{s:i s:s s:s s:I s:b s:o*}", "version", POD_FORMAT_VERSION,
					"name", pod->name, "family", pod->family, "size_bytes",
					(json_int_t)pod->size_bytes, "probed", pod->probed, "admit",
					pod->admit == POD_ADMIT_BY_POLICY
						? NULL
						: json_boolean(pod->admit == POD_ADMIT_YES));
	_cleanup_free_ char *text = json_dumps(object, JSON_COMPACT);

	if (!pod_uid_is_valid(uid))
		return -EINVAL;
	return text ? file_replace_at(dir_fd, uid, text, strlen(text), 0600) : -ENOMEM;
}

int pod_read(int runtime_fd, const char *uid, Pod *ret)
{
	char path[sizeof(PODS_DIR "/") + CONTAINER_ID_MAX];
	_cleanup_free_ char *text = NULL;
	json_auto_t *object = NULL;
	int version, probed, admit = -1, r;
	const char *name, *family;
	json_int_t size;

	snprintf(path, sizeof(path), PODS_DIR "/%s", uid);
	r = file_read_at(runtime_fd, path, POD_FILE_BYTES_MAX, &text, NULL);
	if (r < 0)
		return r;
	object = json_loads(text, 0, NULL);
	if (json_unpack(object, "{s:i s:s s:s s:I s:b s?b}", "version", &version, "name", &name,
			"family", &family, "size_bytes", &size, "probed", &probed, "admit",
			&admit) < 0 ||
	    version != POD_FORMAT_VERSION || size < 0)
		return -EBADMSG;

	*ret = (Pod){ .size_bytes = (uint64_t)size, .probed = probed };
	if (admit >= 0)
		ret->admit = admit ? POD_ADMIT_YES : POD_ADMIT_NO;
	text_escape_into(ret->name, sizeof(ret->name), name);
	text_escape_into(ret->family, sizeof(ret->family), family);
	return 0;
}

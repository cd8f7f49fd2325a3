/*
 * No runtime is called: its API can block for as long as a container is starting, which is when it
 * is to be described. Docker keeps a file for each container. podman keeps a database, but hands
 * the name to conmon, whose command line can be read even when the storage is in a user's home, and
 * the health check to systemd, as a transient timer that is named after the container.
 */
#include "host/container.h"

#include <fcntl.h>
#include <jansson.h>
#include <limits.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "host/family.h"
#include "host/program.h"

#define HEX_DIGITS "0123456789abcdef"
#define DOCKER_SETTINGS "/etc/docker/daemon.json"
#define DOCKER_DATA_ROOT "/var/lib/docker"
#define RUNTIME_FILE_BYTES_MAX (4 * MIB)
/* From a container's first process, through the stages of its runtime, to conmon. */
#define CONMON_DISTANCE_MAX 4
#define POD_UID_MIN 32
/* A user can fill that directory. */
#define USERS_TRANSIENT_UNITS_MAX 4096

static const struct {
	const char *prefix;
	ContainerKind kind;
} prefixes[] = {
	{ "libpod-", CONTAINER_PODMAN },        { "libpod-payload-", CONTAINER_PODMAN },
	{ "docker-", CONTAINER_DOCKER },        { "", CONTAINER_DOCKER },
	{ "cri-containerd-", CONTAINER_OTHER }, { "crio-", CONTAINER_OTHER },
	{ "nerdctl-", CONTAINER_OTHER },
};

static ContainerId id_new(ContainerKind kind, const char *text, size_t length)
{
	ContainerId id = { .kind = kind };

	memcpy(id.text, text, length);
	/* A dash would nest a slice, so the kubelet writes those of a UID as underscores. */
	for (char *c = id.text; (c = strchr(c, '_'));)
		*c = '-';
	return id;
}

static ContainerId parse_pod(const char *name)
{
	const char *marker = strstr(name, "-pod");
	const char *uid = startswith(marker ? marker + 1 : name, "pod");
	size_t length = uid ? strspn(uid, HEX_DIGITS "-_") : 0;

	if (length < POD_UID_MIN || length > CONTAINER_ID_MAX ||
	    (uid[length] && !streq(uid + length, ".slice")))
		return (ContainerId){ .kind = CONTAINER_NONE };
	return id_new(CONTAINER_POD, uid, length);
}

ContainerId container_id_parse(const char *path)
{
	const char *name = basename(path);

	FOREACH_ARRAY(known, prefixes, ELEMENTSOF(prefixes)) {
		const char *digits = startswith(name, known->prefix);

		if (!digits || strspn(digits, HEX_DIGITS) != CONTAINER_ID_MAX)
			continue;
		/* There, bare digits are one of podman's pods. */
		if (digits == name && startswith(path, "/libpod_parent/"))
			continue;
		if (!digits[CONTAINER_ID_MAX] || streq(digits + CONTAINER_ID_MAX, ".scope"))
			return id_new(known->kind, digits, CONTAINER_ID_MAX);
	}
	return strstr(path, "kubepods") ? parse_pod(name) : (ContainerId){ .kind = CONTAINER_NONE };
}

static json_t *load(const char *path)
{
	_cleanup_free_ char *text = NULL;

	if (file_read_at(AT_FDCWD, path, RUNTIME_FILE_BYTES_MAX, &text, NULL) < 0)
		return NULL;
	return json_loads(text, 0, NULL);
}

static int describe_docker(const char *id, ContainerInfo *info)
{
	json_auto_t *settings = load(DOCKER_SETTINGS), *config = NULL;
	const char *root = DOCKER_DATA_ROOT, *name, *image, *check = "NONE";
	char path[PATH_MAX];

	json_unpack(settings, "{s:s}", "data-root", &root);
	snprintf(path, sizeof(path), "%s/containers/%s/config.v2.json", root, id);
	config = load(path);
	if (json_unpack(config, "{s:s s:{s:s}}", "Name", &name, "Config", "Image", &image) < 0)
		return -ENOENT;
	text_escape_into(info->name, sizeof(info->name), name + strspn(name, "/"));
	text_escape_into(info->image, sizeof(info->image), image);
	json_unpack(config, "{s:{s:{s:[s]}}}", "Config", "Healthcheck", "Test", &check);
	info->probed = !streq(check, "NONE");
	return 0;
}

static int open_without_following(int dir_fd, const char *name)
{
	return openat(dir_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool has_timer(const char *id, uid_t uid)
{
	_cleanup_close_ int manager_fd = -1, units_fd = -1;
	size_t budget = uid == 0 ? SIZE_MAX : USERS_TRANSIENT_UNITS_MAX;
	_cleanup_(closedirp) DIR *units = NULL;
	char path[48] = "/run/systemd";

	if (uid != 0)
		snprintf(path, sizeof(path), "/run/user/%u/systemd", uid);
	manager_fd = open_without_following(AT_FDCWD, path);
	units_fd = open_without_following(manager_fd, "transient");
	if (dir_open_at(units_fd, ".", &units) < 0)
		return false;
	for (const struct dirent *unit; budget-- > 0 && (unit = readdir(units));)
		if (startswith(unit->d_name, id) && endswith(unit->d_name, ".timer"))
			return true;
	return false;
}

static bool has_timeout(const Program *conmon)
{
	for (const char *word = conmon->words; word; word = program_next_word(conmon, word))
		if (startswith(word, "--timeout="))
			return true;
	return false;
}

/* The bundle is STORAGE/DRIVER-containers/ID/userdata. */
static void find_podman_image(const char *id, const char *bundle, ContainerInfo *info)
{
	json_auto_t *containers = NULL;
	char path[PATH_MAX];
	json_t *container;
	size_t index;

	snprintf(path, sizeof(path), "%s/../../containers.json", bundle);
	containers = load(path);
	json_array_foreach(containers, index, container) {
		const char *its_id, *text, *image;
		json_auto_t *metadata = NULL;

		if (json_unpack(container, "{s:s s:s}", "id", &its_id, "metadata", &text) < 0 ||
		    !streq(its_id, id))
			continue;
		metadata = json_loads(text, 0, NULL);
		if (json_unpack(metadata, "{s:s}", "image-name", &image) >= 0)
			text_escape_into(info->image, sizeof(info->image), image);
	}
}

static int describe_podman(const char *id, pid_t pid, ContainerInfo *info)
{
	Process process = { .parent = pid };

	for (int i = 0; i < CONMON_DISTANCE_MAX && process_read(process.parent, &process); i++) {
		const char *its_id, *name, *bundle;
		Program program;

		if (program_read(process.parent, &program) < 0)
			continue;
		its_id = program_option(&program, "-c");
		name = program_option(&program, "-n");
		bundle = program_option(&program, "-b");
		if (!its_id || !streq(its_id, id) || !name || !bundle)
			continue;
		text_escape_into(info->name, sizeof(info->name), name);
		info->probed = has_timeout(&program) || has_timer(id, program.uid);
		/* A path of a user's choosing could lead to a file system that never answers. */
		if (program.uid == 0)
			find_podman_image(id, bundle, info);
		return 0;
	}
	return -ENOENT;
}

int container_describe(const ContainerId *id, pid_t pid, ContainerInfo *ret)
{
	ContainerInfo info = { 0 };
	int r = -ENOENT;

	if (id->kind == CONTAINER_DOCKER)
		r = describe_docker(id->text, &info);
	else if (id->kind == CONTAINER_PODMAN)
		r = describe_podman(id->text, pid, &info);
	if (r >= 0)
		*ret = info;
	return r;
}

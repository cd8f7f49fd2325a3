/* Finds and reads the drop-ins, by systemd's rules of precedence. */
#include "policy/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/text.h"
#include "policy/encoding.h"

struct PolicyFiles {
	json_t *list;
	size_t total_bytes;
};

/* The paths to read: one for each file name. */
typedef struct DropIns {
	char *paths[POLICY_FILES_MAX];
	size_t count;
} DropIns;

static const char *const standard_dirs[] = { "/usr/lib/memgov.conf.d", "/run/memgov.conf.d",
					     "/etc/memgov.conf.d", NULL };

static PolicyFiles *files_new(void)
{
	_cleanup_free_ PolicyFiles *files = calloc(1, sizeof(*files));

	if (files)
		files->list = json_array();
	return files && files->list ? TAKE_PTR(files) : NULL;
}

void policy_files_free(PolicyFiles *files)
{
	if (files)
		json_decref(files->list);
	free(files);
}

int policy_files_add(PolicyFiles **files, const char *path, const char *data, size_t size)
{
	_cleanup_free_ char *shown_path = text_escape(path), *text = NULL;
	int r;

	if (!*files)
		*files = files_new();
	if (!*files || !shown_path)
		return -ENOMEM;
	if (json_array_size((*files)->list) >= POLICY_FILES_MAX)
		return -E2BIG;
	r = size > POLICY_BYTES_MAX ? -EFBIG : encoding_clean(data, size, &text, &size);
	if (r < 0)
		return r;
	if ((*files)->total_bytes + size > POLICY_BYTES_MAX)
		return -EFBIG;
	if (json_array_append_new((*files)->list,
				  json_pack("{s:s s:s}", "path", shown_path, "text", text)) < 0)
		return -ENOMEM;
	(*files)->total_bytes += size;
	return 0;
}

json_t *policy_files_to_json(const PolicyFiles *files)
{
	return files ? json_incref(files->list) : json_array();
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

static void listing_clear(DropIns *listing)
{
	for (size_t i = 0; i < listing->count; i++)
		free(listing->paths[i]);
}

/* Takes over path. It replaces an earlier file of the same name. */
static int listing_put(DropIns *listing, char *path)
{
	size_t i = 0;

	if (!path)
		return -ENOMEM;
	while (i < listing->count && !streq(basename(listing->paths[i]), basename(path)))
		i++;
	if (i == ELEMENTSOF(listing->paths)) {
		free(path);
		return -E2BIG;
	}
	if (i == listing->count)
		listing->count++;
	free(listing->paths[i]);
	listing->paths[i] = path;
	return 0;
}

/* Hidden names are editors' locks, and the "..data" of a Kubernetes ConfigMap. */
static bool is_drop_in(const char *name)
{
	return name[0] != '.' && endswith(name, ".conf");
}

static int listing_scan(DropIns *listing, const char *dir_path)
{
	const char *slash = endswith(dir_path, "/") ? "" : "/";
	_cleanup_(closedirp) DIR *dir = NULL;
	int r;

	r = dir_open_at(AT_FDCWD, dir_path, &dir);
	if (r == -ENOTDIR)
		return listing_put(listing, strdup(dir_path));
	if (r < 0)
		return r == -ENOENT ? 0 : r;

	for (;;) {
		const struct dirent *entry;
		char *path;

		errno = 0;
		entry = readdir(dir);
		if (!entry)
			return -errno;
		if (!is_drop_in(entry->d_name))
			continue;
		if (asprintf(&path, "%s%s%s", dir_path, slash, entry->d_name) < 0)
			return -ENOMEM;
		r = listing_put(listing, path);
		if (r < 0)
			return r;
	}
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(basename(*(char *const *)a), basename(*(char *const *)b));
}

static bool is_dev_null(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && S_ISCHR(st.st_mode) && st.st_rdev == makedev(1, 3);
}

static int files_load(PolicyFiles *files, const char *path)
{
	_cleanup_free_ char *data = NULL;
	size_t size;
	int r;

	if (is_dev_null(path))
		return 0;
	r = file_read_at(AT_FDCWD, path, POLICY_BYTES_MAX, &data, &size);
	return r < 0 ? r : policy_files_add(&files, path, data, size);
}

static int report(Problems *problems, const char *path, int error)
{
	switch (error) {
	case -ENOMEM:
		return error;
	case -E2BIG:
		return problems_add(problems, path, "a policy may have at most %d files",
				    POLICY_FILES_MAX);
	case -EFBIG:
		return problems_add(problems, path, "the files of a policy may total at most %s",
				    format_size(POLICY_BYTES_MAX).text);
	case -EBADFD:
		return problems_add(problems, path, "not a regular file");
	case -ENOENT:
		return problems_add(problems, path,
				    "the file, or the target of the link, is missing");
	default:
		return problems_add(problems, path, "cannot read: %s", strerror(-error));
	}
}

int policy_files_read(const char *const *dirs, Problems *problems, PolicyFiles **ret)
{
	_cleanup_(policy_files_freep) PolicyFiles *files = files_new();
	_cleanup_(listing_clear) DropIns listing = { 0 };
	int result = files ? 0 : -ENOMEM, r;

	for (dirs = dirs ? dirs : standard_dirs; *dirs && result != -ENOMEM; dirs++) {
		r = listing_scan(&listing, *dirs);
		if (r < 0)
			result = report(problems, *dirs, r);
	}
	qsort(listing.paths, listing.count, sizeof(listing.paths[0]), compare_names);
	for (size_t i = 0; i < listing.count && result != -ENOMEM; i++) {
		r = files_load(files, listing.paths[i]);
		if (r < 0)
			result = report(problems, listing.paths[i], r);
	}
	if (result < 0)
		return result;
	*ret = TAKE_PTR(files);
	return 0;
}

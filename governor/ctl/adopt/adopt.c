/* memgovctl adopt: writes and removes the drop-ins that make services wait. */
#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/file.h"
#include "ctl/adopt/services.h"
#include "ctl/adopt/systemctl.h"
#include "ctl/cli.h"
#include "ctl/command.h"

#define SYSTEM_UNITS "/etc/systemd/system"
#define PLAIN_PATH "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/+-_.@~"

static const char help[] =
	"Usage: memgovctl adopt [--undo] [--user] UNIT...\n\n"
	"Makes services wait for room before they start, from their next start on, by\n"
	"giving each a drop-in. A UNIT is a service, a template, a timer or a pattern.\n\n"
	"  --undo  remove the drop-ins\n"
	"  --user  the caller's own units; the default for all but root\n\n"
	"Examples:\n"
	"  memgovctl adopt backup.timer 'import-*' convert@.service\n"
	"  memgovctl adopt --undo '*'\n";

typedef struct Adoption {
	bool user;
	char folder[PATH_MAX]; /* of the units */
	bool changed;
} Adoption;

static int find_folder(Adoption *a)
{
	const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");

	if (!a->user)
		snprintf(a->folder, sizeof(a->folder), SYSTEM_UNITS);
	else if (config && *config == '/')
		snprintf(a->folder, sizeof(a->folder), "%s/systemd/user", config);
	else if (home && *home == '/')
		snprintf(a->folder, sizeof(a->folder), "%s/.config/systemd/user", home);
	else
		return cli_error("cannot find this user's units: HOME is not set");
	return EXIT_SUCCESS;
}

static int make_folders(char *path)
{
	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		(void)mkdir(path, 0755);
		*slash = '/';
	}
	return mkdir(path, 0755) < 0 && errno != EEXIST ? negative_errno() : 0;
}

static int write_drop_in(Adoption *a, const char *service, const char *text)
{
	_cleanup_free_ char *folder = NULL;
	_cleanup_close_ int fd = -1;
	int r;

	if (asprintf(&folder, "%s/%s.d", a->folder, service) < 0)
		return cli_error_errno(ENOMEM, "cannot adopt %s", service);
	r = make_folders(folder);
	if (r >= 0) {
		fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		r = fd < 0 ? negative_errno()
			   : file_replace_at(fd, DROP_IN, text, strlen(text), 0644);
	}
	if (r < 0)
		return cli_error_errno(r, "cannot write %s/" DROP_IN, folder);
	a->changed = true;
	cli_printf("Adopted %s: %s/" DROP_IN "\n", service, folder);
	return EXIT_SUCCESS;
}

/* What a service is without its drop-in can be asked only once that is gone. */
static int refit(Adoption *a, const ServiceSearch *search)
{
	json_auto_t *adopted = json_array();
	_cleanup_free_ char *output = NULL;
	int status = EXIT_SUCCESS;
	const char *service;
	json_t *text;

	json_object_foreach(search->found, service, text) {
		char path[PATH_MAX + sizeof(UnitName) + sizeof("/.d/" DROP_IN)];

		snprintf(path, sizeof(path), "%s/%s.d/" DROP_IN, a->folder, service);
		if (json_is_null(text) && unlink(path) == 0)
			json_array_append_new(adopted, json_string(service));
	}
	if (json_array_size(adopted) > 0 && SYSTEMCTL(a->user, &output, "daemon-reload") < 0)
		return cli_error("drop-ins were removed, but systemctl daemon-reload failed");
	for (size_t i = 0; i < json_array_size(adopted); i++) {
		service = json_string_value(json_array_get(adopted, i));
		json_object_del(search->found, service);
		if (services_find(search, service) < 0)
			status = cli_error("%s is no longer adopted", service);
	}
	return status;
}

static int adopt(Adoption *a, const UnitName *names, size_t count)
{
	_cleanup_free_ char *program = realpath("/proc/self/exe", NULL);
	json_auto_t *services = json_object();
	const ServiceSearch search = { a->user, program, services };
	const char *service;
	json_t *text;
	int status;

	if (!program)
		return cli_error_errno(errno, "cannot find memgovctl's own path");
	if (program[strspn(program, PLAIN_PATH)])
		return cli_error("a unit file cannot name %s; install memgovctl elsewhere",
				 program);
	if (!dlopen("libsystemd.so.0", RTLD_LAZY))
		return cli_error("%s cannot load libsystemd, so a wait would run into timeouts",
				 program);
	FOREACH_ARRAY(name, names, count)
		if (services_find(&search, name->text) < 0)
			return EXIT_FAILURE;
	status = refit(a, &search);
	json_object_foreach(services, service, text)
		if (json_is_null(text))
			cli_notice("%s is adopted by a drop-in that is not its own", service);
		else if (write_drop_in(a, service, json_string_value(text)) != 0)
			return EXIT_FAILURE;
	return status;
}

/* By the files, so that it works for a service that has been removed since. */
static int undo_matching(Adoption *a, const char *pattern)
{
	_cleanup_(closedirp) DIR *dir = NULL;
	int r = dir_open_at(AT_FDCWD, a->folder, &dir);
	char folders[sizeof(UnitName) + sizeof(".d")];
	bool found = false;

	if (r < 0 && r != -ENOENT)
		return cli_error_errno(r, "cannot read %s", a->folder);
	snprintf(folders, sizeof(folders), "%s.d", pattern);
	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		char path[sizeof(entry->d_name) + sizeof("/" DROP_IN)];

		if (fnmatch(folders, entry->d_name, FNM_NOESCAPE) != 0)
			continue;
		snprintf(path, sizeof(path), "%s/" DROP_IN, entry->d_name);
		r = unlinkat(dirfd(dir), path, 0);
		if (r < 0 && errno == ENOENT)
			continue;
		if (r < 0)
			return cli_error_errno(errno, "cannot remove %s/%s", a->folder, path);
		/* It stays if it has other drop-ins. */
		unlinkat(dirfd(dir), entry->d_name, AT_REMOVEDIR);
		cli_printf("Removed %s/%s\n", a->folder, path);
		found = a->changed = true;
	}
	if (!found)
		cli_notice("%s has no drop-in of its own to remove", pattern);
	return EXIT_SUCCESS;
}

static int undo(Adoption *a, const UnitName *names, size_t count)
{
	FOREACH_ARRAY(name, names, count)
		if (undo_matching(a, service_behind(a->user, name).text) != 0)
			return EXIT_FAILURE;
	return EXIT_SUCCESS;
}

static int run(int argc, char *argv[])
{
	static const struct option options[] = { { "undo", no_argument, NULL, 'n' },
						 { "user", no_argument, NULL, 'u' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	_cleanup_free_ UnitName *names = calloc((size_t)argc, sizeof(UnitName));
	Adoption a = { .user = geteuid() != 0 };
	_cleanup_free_ char *output = NULL;
	bool undoing = false;
	size_t count = 0;
	int status;

	for (int option; (option = cli_next_option(argc, argv, options)) >= 0;) {
		if (option != 'n' && option != 'u')
			return cli_help_or_usage(option, help);
		undoing |= option == 'n';
		a.user |= option == 'u';
	}
	status = cli_check_arguments(argc, argv, 1, INT_MAX);
	if (status != CLI_GO_ON)
		return status;
	if (!names)
		return cli_error_errno(ENOMEM, "cannot start");
	for (char **text = argv + optind; *text; text++)
		if (unit_name_parse(*text, &names[count++]) < 0)
			return EXIT_USAGE;

	status = find_folder(&a);
	if (status == EXIT_SUCCESS)
		status = undoing ? undo(&a, names, count) : adopt(&a, names, count);
	if (a.changed && SYSTEMCTL(a.user, &output, "daemon-reload") < 0)
		return cli_error("the files are changed, but systemctl daemon-reload failed");
	return status;
}

const Command command_adopt = { "adopt", "make services wait for room before they start", run };

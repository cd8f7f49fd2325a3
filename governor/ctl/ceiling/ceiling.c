/*
 * Chooses where the ceiling goes. It is a scope where systemd manages the caller's cgroup. In a
 * tree that is the caller's to manage, it is a child of that cgroup if it can be, and else a
 * sibling. Either way the caller leaves a cgroup, so that one must have no limit of its own.
 */
#include "ctl/ceiling/ceiling.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "base/file.h"
#include "ctl/ceiling/scope.h"
#include "ctl/cli.h"
#include "host/fields.h"
#include "host/own.h"

typedef struct Path {
	char text[PATH_MAX / 2]; /* "" for the root */
} Path;

static Path parent_of(Path path)
{
	char *slash = strrchr(path.text, '/');

	if (slash)
		*slash = '\0';
	return path;
}

static bool is_within(const Path *path, const Path *ancestor)
{
	const char *rest = startswith(path->text, ancestor->text);

	return rest && (*rest == '/' || *rest == '\0');
}

static bool read_file(const Path *path, const char *name, char text[static 256])
{
	char full[PATH_MAX];

	snprintf(full, sizeof(full), CGROUP_MOUNT "%s/%s", path->text, name);
	return file_read_text_at(AT_FDCWD, full, text, 256) > 0;
}

/* UINT64_MAX for "max", and where there is no such file. */
static uint64_t read_number(const Path *path, const char *name)
{
	char text[256];
	uint64_t number;

	return read_file(path, name, text) && field_parse_number(text, &number) >= 0 ? number
										     : UINT64_MAX;
}

/* The file of one of its limits, or NULL. */
static const char *find_limit(const Path *path, bool with_tasks)
{
	static const char *const files[] = { "memory.max",  "memory.high", "memory.swap.max",
					     "cpu.max",     "io.max",      "cpuset.cpus",
					     "cpuset.mems", "pids.max" };
	char text[256];

	FOREACH_ARRAY(file, files, ELEMENTSOF(files) - !with_tasks)
		if (read_file(path, *file, text) && text[0] != '\n' && !startswith(text, "max"))
			return *file;
	return NULL;
}

static int check_move(Path from, const Path *parent, bool with_tasks, const char *advice)
{
	for (; !is_within(parent, &from); from = parent_of(from)) {
		const char *file = find_limit(&from, with_tasks);

		if (file) {
			cli_error("--limit: a cgroup of its own would take the job out from under "
				  "the %s of "
				  "%s; %s",
				  file, from.text, advice);
			return -EPERM;
		}
	}
	return 0;
}

/* The root if there is none. */
static Path unit_of(Path path)
{
	while (path.text[0] && !endswith(path.text, ".service") && !endswith(path.text, ".scope"))
		path = parent_of(path);
	return path;
}

static bool is_delegated(const Path *unit)
{
	char full[PATH_MAX], value;

	snprintf(full, sizeof(full), CGROUP_MOUNT "%s", unit->text);
	return getxattr(full, "user.delegate", &value, 1) == 1 && value == '1';
}

static int enter_scope(const Path *origin, const Path *unit, const char *name, uint64_t bytes)
{
	char unit_name[80];
	TransientScope scope = { .user = geteuid() != 0,
				 .name = unit_name,
				 .memory_max_bytes = bytes };
	const char *inner_manager = strstr(unit->text, "/user@");
	Path manager, slice = parent_of(*unit);

	snprintf(manager.text, sizeof(manager.text), "/user.slice/user-%u.slice/user@%u.service",
		 geteuid(), geteuid());
	snprintf(unit_name, sizeof(unit_name), "%s.scope", name);
	if (is_within(unit, &manager) || (!scope.user && !inner_manager)) {
		/* Beside the caller's unit, from the same manager. */
		scope.user = inner_manager != NULL;
		scope.part_of = basename(unit->text);
	} else if (!scope.user) {
		/* Root, in a user's terminal. */
		slice.text[inner_manager - unit->text] = '\0';
	} else if (streq(slice.text, parent_of(manager).text)) {
		/* A user's login session. */
		snprintf(slice.text, sizeof(slice.text), "%.100s/app.slice", manager.text);
	} else {
		cli_error("--limit: only root can make a scope beside %s; give that unit "
			  "Delegate=yes",
			  basename(unit->text));
		return -EPERM;
	}
	if (check_move(*origin, &slice, false,
		       "set that on a slice, or give the unit Delegate=yes") < 0)
		return -EPERM;
	scope.slice = endswith(slice.text, ".slice") ? basename(slice.text) : "-.slice";
	/* Every unit has such a limit, so the scope gets the same. */
	scope.tasks_max = read_number(unit, "pids.max");
	return scope_enter(&scope);
}

static bool is_alone(const Path *path)
{
	char text[256], own[32];

	snprintf(own, sizeof(own), "%d\n", getpid());
	return read_file(path, "cgroup.procs", text) && streq(text, own);
}

/* top is the root, or a delegated unit: what is in that very cgroup is the caller's to move. */
static int enter_subtree(Ceiling *ceiling, const Path *origin, const Path *top, const char *name,
			 uint64_t bytes)
{
	Path parent =
		streq(origin->text, top->text) || is_alone(origin) ? *origin : parent_of(*origin);

	if (check_move(*origin, &parent, true,
		       "set that on its parent, or start memgovctl alone there") < 0)
		return -EPERM;
	snprintf(ceiling->path, sizeof(ceiling->path), "%s/%s", parent.text, name);
	if (subtree_enter(ceiling, origin->text, streq(parent.text, origin->text), bytes) >= 0)
		return 0;
	ceiling->path[0] = '\0';
	return -EIO;
}

static int find_own(Path *ret)
{
	int r = own_cgroup_path(ret->text, sizeof(ret->text));

	if (r >= 0 && streq(ret->text, "/"))
		ret->text[0] = '\0';
	return r;
}

static bool has_ceiling(uint64_t bytes)
{
	Path path;

	if (find_own(&path) < 0)
		return false;
	while (read_number(&path, "memory.max") > bytes && path.text[0])
		path = parent_of(path);
	return read_number(&path, "memory.max") <= bytes;
}

int ceiling_enter(Ceiling *ceiling, uint64_t bytes)
{
	char name[64], controllers[256];
	Path origin, unit = { "" };
	int r;

	ceiling->path[0] = '\0';
	if (bytes == 0 || has_ceiling(bytes))
		return 0;
	if (find_own(&origin) < 0 || !read_file(&unit, "cgroup.controllers", controllers) ||
	    !strstr(controllers, "memory")) {
		cli_error(
			"--limit: it needs cgroup v2 with the memory controller, at " CGROUP_MOUNT);
		return -ENOTSUP;
	}
	/* With the time, since containers that share a cgroup number their processes alike. */
	snprintf(name, sizeof(name), CEILING_PREFIX "%d-%08" PRIx32, getpid(),
		 (uint32_t)clock_now());
	if (access("/run/systemd/system", F_OK) == 0)
		unit = unit_of(origin);
	if (unit.text[0] && !is_delegated(&unit))
		r = enter_scope(&origin, &unit, name, bytes);
	else
		r = enter_subtree(ceiling, &origin, &unit, name, bytes);
	if (r < 0 || has_ceiling(bytes))
		return r;
	cli_error("--limit: the memory controller is not available below %s",
		  parent_of(origin).text);
	ceiling_leave(ceiling);
	return -ENOTSUP;
}

void ceiling_leave(Ceiling *ceiling)
{
	if (ceiling->path[0])
		subtree_leave(ceiling);
	ceiling->path[0] = '\0';
}

/*
 * A cgroup other than the root cannot both hold processes and give its children a controller. So
 * to make a child with a limit, its processes first step aside into another child, and the last
 * ceiling to go puts them back. libcgroup cannot make those moves, since it will not touch a cgroup
 * that lacks the controller.
 */
#include "ctl/ceiling/subtree.h"

#include <fcntl.h>
#include <libcgroup.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/load.h"
#include "ctl/cli.h"
#include "host/cgroup.h"

#define ASIDE "memgov-others"
/* Processes fork while they are moved. */
#define PASSES_MAX 16

static void *load_libcgroup(void)
{
	void *library = dlopen("libcgroup.so.3", RTLD_LAZY);

	return library ? library : dlopen("libcgroup.so.2", RTLD_LAZY);
}

static int open_cgroup(const char *path)
{
	char full[sizeof(CGROUP_MOUNT) + PATH_MAX];
	int fd;

	snprintf(full, sizeof(full), CGROUP_MOUNT "%s", path);
	fd = open(full, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? negative_errno() : fd;
}

/* Locked, so that two ceilings in it come and go one after the other. */
static int open_parent(const char *path)
{
	char parent[PATH_MAX];
	int fd;

	snprintf(parent, sizeof(parent), "%s", path);
	fd = open_cgroup(dirname(parent));
	if (fd >= 0)
		flock(fd, LOCK_EX);
	return fd;
}

static int write_at(int dir_fd, const char *name, const char *text)
{
	_cleanup_close_ int fd = openat(dir_fd, name, O_WRONLY | O_CLOEXEC);

	return fd < 0 || write(fd, text, strlen(text)) < 0 ? negative_errno() : 0;
}

typedef struct Move {
	int to_fd;
	unsigned n_moved;
} Move;

static int move_process(pid_t pid, void *userdata)
{
	Move *move = userdata;
	int r = write_at(move->to_fd, "cgroup.procs", format_u64((uint64_t)pid).text);

	move->n_moved += r >= 0;
	return r == -ESRCH ? 0 : r;
}

static int move_all(int from_fd, const char *to)
{
	_cleanup_close_ int to_fd = open_cgroup(to);
	Move move = { to_fd, 1 };
	int r = to_fd;

	for (int pass = 0; r >= 0 && move.n_moved > 0 && pass < PASSES_MAX; pass++) {
		move.n_moved = 0;
		r = cgroup_each_process(from_fd, move_process, &move);
	}
	return r;
}

static int step_aside(int origin_fd, const char *aside)
{
	int r = mkdirat(origin_fd, ASIDE, 0755) < 0 && errno != EEXIST ? negative_errno() : 0;

	if (r >= 0)
		r = move_all(origin_fd, aside);
	return r < 0 ? r : write_at(origin_fd, "cgroup.subtree_control", "+memory");
}

typedef struct Sweep {
	int fd;
	bool busy; /* another child remains */
} Sweep;

/* A ceiling that a killed wrapper has left is empty, and can be removed. */
static int sweep_child(const char *name, uint64_t id, void *userdata)
{
	Sweep *sweep = userdata;

	if (!streq(name, ASIDE))
		sweep->busy |= !startswith(name, CEILING_PREFIX) ||
			       unlinkat(sweep->fd, name, AT_REMOVEDIR) < 0;
	return 0;
}

static void tidy(int parent_fd, const char *home)
{
	Sweep sweep = { .fd = parent_fd };
	_cleanup_close_ int aside_fd = endswith(home, "/" ASIDE) ? open_cgroup(home) : -1;
	char parent[PATH_MAX];

	cgroup_each_child(parent_fd, sweep_child, &sweep);
	if (aside_fd < 0 || sweep.busy)
		return;
	snprintf(parent, sizeof(parent), "%s", home);
	write_at(parent_fd, "cgroup.subtree_control", "-memory");
	if (move_all(aside_fd, dirname(parent)) >= 0)
		unlinkat(parent_fd, ASIDE, AT_REMOVEDIR);
}

/* Returns one of libcgroup's errors. With no controller added, it would do nothing. */
static int describe(void *library, const char *path, uint64_t bytes, struct cgroup **ret)
{
	struct cgroup_controller *memory;
	int error = LOAD(library, cgroup_init)();

	if (error != 0)
		return error;
	*ret = LOAD(library, cgroup_new_cgroup)(path + 1);
	memory = *ret ? LOAD(library, cgroup_add_controller)(*ret, "memory") : NULL;
	if (!memory)
		return ECGFAIL;
	return LOAD(library, cgroup_add_value_uint64)(memory, "memory.max", bytes);
}

static int make_and_fill(void *library, int parent_fd, const char *path, uint64_t bytes)
{
	struct cgroup *cgroup = NULL;
	int error = describe(library, path, bytes, &cgroup);

	/* To create, it enables the controller in every ancestor, which only their owner may do. */
	if (error == 0 && LOAD(library, cgroup_create_cgroup)(cgroup, true) != 0) {
		mkdirat(parent_fd, strrchr(path, '/') + 1, 0755);
		error = LOAD(library, cgroup_modify_cgroup)(cgroup);
	}
	if (error == 0)
		error = LOAD(library, cgroup_attach_task_pid)(cgroup, getpid());
	if (error != 0)
		cli_error("--limit: cannot make the cgroup %s: %s", path,
			  LOAD(library, cgroup_strerror)(error));
	if (cgroup)
		LOAD(library, cgroup_free)(&cgroup);
	return error == 0 ? 0 : -EIO;
}

int subtree_enter(Ceiling *ceiling, const char *origin, bool is_child, uint64_t bytes)
{
	void *library = load_libcgroup();
	_cleanup_close_ int parent_fd = -1;
	int r;

	if (!library) {
		cli_error("--limit: without systemd it needs libcgroup: %s", dlerror());
		return -ENOENT;
	}
	snprintf(ceiling->home, PATH_MAX, "%s", origin);
	r = parent_fd = open_parent(ceiling->path);
	/* The root of the whole hierarchy has no memory.max, and may hold processes. */
	if (r >= 0 && is_child && faccessat(parent_fd, "memory.max", F_OK, 0) == 0) {
		snprintf(ceiling->home, PATH_MAX, "%s/" ASIDE, origin);
		r = step_aside(parent_fd, ceiling->home);
	}
	if (r < 0)
		cli_error_errno(r, "--limit: cannot make the cgroup %s", ceiling->path);
	else
		r = make_and_fill(library, parent_fd, ceiling->path, bytes);
	if (r < 0 && parent_fd >= 0)
		tidy(parent_fd, ceiling->home);
	return r;
}

void subtree_leave(const Ceiling *ceiling)
{
	_cleanup_close_ int parent_fd = open_parent(ceiling->path), fd = open_cgroup(ceiling->path);
	void *library = load_libcgroup();
	struct cgroup *cgroup = NULL;

	if (!library || parent_fd < 0 || fd < 0)
		return;
	/* libcgroup would move what is left to the parent, which cannot hold processes. */
	if (move_all(fd, ceiling->home) >= 0 && describe(library, ceiling->path, 0, &cgroup) == 0)
		LOAD(library, cgroup_delete_cgroup_ext)(cgroup, CGFLAG_DELETE_EMPTY_ONLY);
	if (cgroup)
		LOAD(library, cgroup_free)(&cgroup);
	tidy(parent_fd, ceiling->home);
}

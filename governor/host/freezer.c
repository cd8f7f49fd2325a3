/*
 * Each operation visits the cgroups at and below the freezer's, and in each looks for its child.
 * A tenant can give any name to a cgroup of its own, so a name alone gets none passed over.
 */
#include "host/freezer.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/units.h"
#include "host/cgroup.h"
#include "host/family.h"
#include "host/fields.h"
#include "host/pace.h"
#include "host/writes.h"

#define PREFIX "memgov-paused-"
#define DEPTH_MAX 32
/* A process that forks while the others are moved leaves its child to the next pass. */
#define PASSES_MAX 16
/* In each cgroup, oldest first. */
#define POLLED_PROCESSES_MAX 64
/* What exec() can take for its arguments, with the usual limit on the stack. */
#define EXEC_MAX_BYTES (2 * MIB)

typedef struct FreezerWalk FreezerWalk;
struct FreezerWalk {
	int (*visit)(FreezerWalk *walk); /* of the cgroup at dir_fd */
	char name[sizeof(PREFIX) + 20];
	uid_t user;
	int dir_fd, child_fd;
	bool passes_frozen; /* the freezers of other jobs, while they are frozen */
	bool leaves_thawed;
	Map *seen; /* by thread: one more than its process's pages when first seen */
	unsigned depth;
	int count;
	Family *chosen; /* NULL: every process */
	ProcessVisitor visit_process;
	void *userdata;
};

static bool has_freezer_name(const char *name)
{
	const char *digits = startswith(name, PREFIX);

	return digits && *digits && !digits[strspn(digits, "0123456789")];
}

bool freezer_is_at(int dir_fd, const char *name)
{
	struct stat st;

	return has_freezer_name(name) && fstatat(dir_fd, name, &st, 0) == 0 &&
	       st.st_uid == geteuid();
}

static int walk_from(FreezerWalk *walk, int dir_fd);

static int walk_child(const char *name, uint64_t id, void *userdata)
{
	_cleanup_close_ int fd = -1;
	FreezerWalk *walk = userdata;
	uint64_t frozen = 0;

	if (streq(name, walk->name))
		return 0;
	fd = cgroup_open_at(walk->dir_fd, name, &id);
	if (fd < 0)
		return cgroup_is_gone(fd) ? 0 : fd;
	if (walk->passes_frozen && has_freezer_name(name))
		knob_read(fd, KNOB_FREEZE, &frozen);
	return frozen ? 0 : walk_from(walk, fd);
}

static int walk_from(FreezerWalk *walk, int dir_fd)
{
	int r, above_fd = walk->dir_fd;

	walk->dir_fd = dir_fd;
	walk->child_fd = -1;
	r = walk->visit(walk);
	closep(&walk->child_fd);
	if (r >= 0 && walk->depth < DEPTH_MAX) {
		walk->depth++;
		r = cgroup_each_child(dir_fd, walk_child, walk);
		walk->depth--;
	}
	walk->dir_fd = above_fd;
	return cgroup_is_gone(r) ? 0 : r;
}

static int walk_freezer(Freezer freezer, FreezerWalk walk)
{
	int r;

	snprintf(walk.name, sizeof(walk.name), PREFIX "%ju", (uintmax_t)freezer.number);
	walk.user = freezer.user;
	r = walk_from(&walk, freezer.dir_fd);
	return r < 0 ? r : walk.count;
}

/* Returns whether there is one. */
static int open_child(FreezerWalk *walk)
{
	walk->child_fd = openat(walk->dir_fd, walk->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (walk->child_fd >= 0)
		return 1;
	return errno == ENOENT ? 0 : negative_errno();
}

static int make_child(FreezerWalk *walk)
{
	int r;

	if (mkdirat(walk->dir_fd, walk->name, 0755) < 0 && errno != EEXIST)
		return negative_errno();
	r = open_child(walk);
	if (r <= 0)
		return r < 0 ? r : -ENOENT;
	return knob_write(walk->child_fd, KNOB_FREEZE, !walk->leaves_thawed);
}

static int compare_pids(const void *a, const void *b)
{
	return ((const Process *)a)->pid - ((const Process *)b)->pid;
}

/* depth is how far the process's own cgroup is below the one that is meant. */
static bool has_parent_outside(const Process *process, unsigned depth)
{
	char top[PATH_MAX], parents[PATH_MAX];
	const char *rest;

	if (cgroup_path_of_pid(process->pid, top, sizeof(top)) < 0 ||
	    cgroup_path_of_pid(process->parent, parents, sizeof(parents)) < 0)
		return false;
	for (char *slash; depth > 0 && (slash = strrchr(top, '/')); depth--)
		*slash = '\0';
	rest = startswith(parents, top);
	return !rest || (*rest && *rest != '/');
}

/*
 * Whether a manager outside the job is starting it, and so waits for it to call exec(). Till then
 * systemd's child has systemd's name, and a container runtime's is a PID namespace further in.
 */
static bool is_being_started(pid_t pid, unsigned depth)
{
	Process process, parent;

	return process_read(pid, &process) && process.forked &&
	       process_read(process.parent, &parent) &&
	       (streq(process.name, parent.name) ||
		process_namespace_depth(pid) > process_namespace_depth(parent.pid)) &&
	       has_parent_outside(&process, depth);
}

static bool is_chosen(const FreezerWalk *walk, pid_t pid)
{
	if (!walk->chosen)
		return !is_being_started(pid, walk->depth);
	return bsearch(&(Process){ .pid = pid }, walk->chosen->processes, walk->chosen->count,
		       sizeof(Process), compare_pids) &&
	       process_belongs_to(pid, walk->user);
}

static int move_in(pid_t pid, void *userdata)
{
	FreezerWalk *walk = userdata;
	int r = 0;

	if (!is_chosen(walk, pid))
		return 0;
	if (walk->child_fd < 0)
		r = make_child(walk);
	if (r >= 0)
		r = cgroup_take_process(walk->child_fd, pid);
	walk->count += r >= 0;
	return r == -ESRCH ? 0 : r;
}

static int fill_one(FreezerWalk *walk)
{
	return cgroup_each_process(walk->dir_fd, move_in, walk);
}

static int move_all_in(Freezer freezer, pid_t top, bool leaves_thawed)
{
	_cleanup_(family_done) Family family = { 0 };
	int total = 0, r = 1;

	for (unsigned pass = 0; r > 0 && pass < PASSES_MAX; pass++) {
		if (top > 0) {
			family_read(&family, top, NULL, NULL);
			if (family.count == 0)
				break;
			qsort(family.processes, family.count, sizeof(Process), compare_pids);
		}
		r = walk_freezer(freezer, (FreezerWalk){ .visit = fill_one,
							 .passes_frozen = true,
							 .leaves_thawed = leaves_thawed,
							 .chosen = top > 0 ? &family : NULL });
		total += r;
	}
	return r < 0 ? r : total;
}

int freezer_fill(Freezer freezer, pid_t top)
{
	int moved = move_all_in(freezer, top, false);
	/* Some may have been gathered before. */
	int r = moved < 0 ? moved : freezer_freeze(freezer);

	return r < 0 ? r : moved;
}

int freezer_gather(Freezer freezer, pid_t top)
{
	return move_all_in(freezer, top, true);
}

static int freeze_one(FreezerWalk *walk)
{
	int r = open_child(walk);

	return r <= 0 ? r : knob_write(walk->child_fd, KNOB_FREEZE, 1);
}

int freezer_freeze(Freezer freezer)
{
	return walk_freezer(freezer, (FreezerWalk){ .visit = freeze_one });
}

/*
 * A frozen thread stops as it leaves the kernel, so one whose process goes on growing is in a
 * single call that fills memory. No other may be slowed: fork() would fail, and exec() holds locks
 * that the daemon needs.
 */
static bool is_filling_memory(Map *seen, const Process *thread)
{
	uintptr_t first = (uintptr_t)map_get(seen, (uint64_t)thread->pid);
	uintptr_t pages = thread->resident_pages + 1;

	if (first == 0)
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): the table holds a count */
		map_put(seen, (uint64_t)thread->pid, (void *)pages);
	return first > 0 && sub_sat(pages, first) * (uint64_t)getpagesize() > EXEC_MAX_BYTES;
}

/* One that has been killed needs the CPU to give its memory back. */
static int pace_thread(pid_t id, void *userdata)
{
	FreezerWalk *walk = userdata;
	Process thread;

	if (!walk->seen || !process_read(id, &thread) || !strchr("RD", thread.state) ||
	    thread.dying) {
		thread_restore_pace(id);
	} else if (is_filling_memory(walk->seen, &thread)) {
		thread_slow_down(id);
		walk->count++;
	}
	return 0;
}

static int pace_one(FreezerWalk *walk)
{
	return open_child(walk) > 0 ? cgroup_each_thread(walk->child_fd, pace_thread, walk) : 0;
}

bool freezer_slow_stragglers(Freezer freezer, Map *seen)
{
	return walk_freezer(freezer, (FreezerWalk){ .visit = pace_one, .seen = seen }) > 0;
}

void freezer_restore_pace(Freezer freezer)
{
	walk_freezer(freezer, (FreezerWalk){ .visit = pace_one });
}

static int move_out(pid_t pid, void *userdata)
{
	int r = cgroup_take_process(((FreezerWalk *)userdata)->dir_fd, pid);

	return r == -ESRCH ? 0 : r;
}

static int thaw_one(FreezerWalk *walk)
{
	int r = open_child(walk);

	return r <= 0 ? r : knob_write(walk->child_fd, KNOB_FREEZE, 0);
}

static int remove_one(FreezerWalk *walk)
{
	int r = open_child(walk);

	walk->count |= r > 0;
	for (unsigned pass = 0; r > 0 && pass < PASSES_MAX; pass++) {
		int moved = cgroup_each_process(walk->child_fd, move_out, walk);

		if (moved < 0)
			return moved;
		if (unlinkat(walk->dir_fd, walk->name, AT_REMOVEDIR) == 0)
			return 0;
		if (errno != EBUSY)
			return negative_errno();
	}
	/* A process that is exiting cannot be moved, and keeps the child until it has gone. */
	return r > 0 ? -EBUSY : r;
}

/*
 * A process thaws as it is moved out. If it ran in the child, a program that is starting would look
 * there for its limits, and systemd in a container would make its own cgroups there.
 */
int freezer_empty(Freezer freezer)
{
	int r;

	freezer_restore_pace(freezer);
	r = walk_freezer(freezer, (FreezerWalk){ .visit = remove_one });
	if (r < 0)
		walk_freezer(freezer, (FreezerWalk){ .visit = thaw_one });
	return r;
}

static int check_one(FreezerWalk *walk)
{
	uint64_t frozen = 1;
	char text[256];

	if (open_child(walk) > 0 &&
	    file_read_text_at(walk->child_fd, "cgroup.events", text, sizeof(text)) > 0)
		field_get(text, "frozen", &frozen);
	return frozen ? 0 : -EBUSY;
}

bool freezer_is_still(Freezer freezer)
{
	return walk_freezer(freezer, (FreezerWalk){ .visit = check_one }) != -EBUSY;
}

static int visit_inside(FreezerWalk *walk)
{
	int r = open_child(walk);

	return r <= 0 ? r
		      : cgroup_each_process(walk->child_fd, walk->visit_process, walk->userdata);
}

int freezer_each_inside(Freezer freezer, ProcessVisitor visit, void *userdata)
{
	return walk_freezer(freezer, (FreezerWalk){ .visit = visit_inside,
						    .visit_process = visit,
						    .userdata = userdata });
}

static int poll_process(pid_t pid, void *userdata)
{
	FreezerWalk *walk = userdata;

	if (is_being_started(pid, walk->depth + 1)) {
		cgroup_each_thread(walk->child_fd, pace_thread, walk);
		move_out(pid, walk);
	} else {
		process_add_pending_signals(pid, walk->userdata);
	}
	return ++walk->count < POLLED_PROCESSES_MAX ? 0 : -E2BIG;
}

static int poll_one(FreezerWalk *walk)
{
	walk->count = 0;
	if (open_child(walk) > 0)
		cgroup_each_process(walk->child_fd, poll_process, walk);
	return 0;
}

PendingSignals freezer_poll(Freezer freezer)
{
	PendingSignals signals = { 0 };

	walk_freezer(freezer, (FreezerWalk){ .visit = poll_one, .userdata = &signals });
	return signals;
}

static int visit_outside(FreezerWalk *walk)
{
	return cgroup_each_process(walk->dir_fd, walk->visit_process, walk->userdata);
}

static int find_any(pid_t pid, void *userdata)
{
	return -EEXIST;
}

bool freezer_holds_any(Freezer freezer)
{
	return freezer_each_inside(freezer, find_any, NULL) == -EEXIST;
}

bool freezer_has_visitor(Freezer freezer)
{
	FreezerWalk walk = { .visit = visit_outside,
			     .passes_frozen = true,
			     .visit_process = find_any };

	return walk_freezer(freezer, walk) == -EEXIST;
}

int cgroup_each_process_below(int dir_fd, ProcessVisitor visit, void *userdata)
{
	FreezerWalk walk = { .visit = visit_outside, .visit_process = visit, .userdata = userdata };

	return walk_from(&walk, dir_fd);
}

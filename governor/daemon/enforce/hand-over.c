/* A daemon that has taken over says so by touching the lock file. */
#include "daemon/enforce/hand-over.h"

#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <sys/stat.h>
#include <systemd/sd-login.h>

#include "base/clock.h"
#include "base/file.h"
#include "daemon/manager.h"
#include "host/cgroup.h"
#include "host/writes.h"

/* The rest of the time is for starting the process, and for the undo. */
#define WAIT_USEC (HAND_OVER_USEC - 1500 * USEC_PER_MSEC)
#define LOOK_USEC (100 * USEC_PER_MSEC)
#define ASK_USEC (3 * USEC_PER_SEC)

static bool outlives_pod; /* our `memgovd --undo-later` does */

bool hand_over_is_arranged(void)
{
	return outlives_pod || getenv("MEMGOV_HAND_OVER");
}

/* All that is in the agent's container is killed when the daemon ends, so it joins the node's init.
 */
static bool move_out_of_pod(pid_t pid)
{
	_cleanup_close_ int root_fd = -1, fd = -1;
	char path[PATH_MAX];
	bool has_memory;
	uint64_t id;

	if (cgroup_path_of_pid(pid, path, sizeof(path)) < 0 || !strstr(path, "kubepods") ||
	    cgroup_path_of_pid(1, path, sizeof(path)) < 0 || strstr(path, "kubepods"))
		return false;
	root_fd = cgroup_mount_open(&has_memory);
	fd = cgroup_open_at(root_fd, path[1] ? path + 1 : ".", &id);
	return cgroup_take_process(fd, pid) >= 0;
}

static int spawn_undo_later(const char *runtime_dir)
{
	char *const arguments[] = { (char *)"memgovd", (char *)"--undo-later",
				    (char *)"--runtime-dir", (char *)runtime_dir, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int fds[2], r;
	sigset_t none;
	pid_t pid;

	if (pipe2(fds, O_CLOEXEC) < 0)
		return negative_errno();
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&actions);
	r = posix_spawn_file_actions_adddup2(&actions, fds[0], STDIN_FILENO);
	for (int fd = STDOUT_FILENO; r == 0 && fd <= STDERR_FILENO; fd++)
		r = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_WRONLY, 0);
	if (r == 0)
		r = posix_spawn(&pid, "/proc/self/exe", &actions, &attributes, arguments,
				(char *const[]){ NULL });
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	close(fds[0]);
	if (r == 0) {
		outlives_pod = move_out_of_pod(pid);
		return fds[1];
	}
	close(fds[1]);
	return -r;
}

void hand_over_arrange(const char *runtime_dir)
{
	static int fd = -1;

	if (fd < 0 && !hand_over_is_arranged())
		fd = spawn_undo_later(runtime_dir);
}

void hand_over_accept(int runtime_fd)
{
	utimensat(runtime_fd, LOCK_FILE, NULL, AT_SYMLINK_NOFOLLOW);
}

/* 0 if there is no such file. */
static usec_t taken_over_at(const char *runtime_dir)
{
	char path[PATH_MAX];
	struct stat st;

	snprintf(path, sizeof(path), "%s/" LOCK_FILE, runtime_dir);
	return stat(path, &st) < 0 ? 0 : usec_from_timespec(st.st_mtim);
}

usec_t hand_over_gap(const char *runtime_dir)
{
	return min_u64(sub_sat(wall_clock_now(), taken_over_at(runtime_dir)), HAND_OVER_USEC);
}

bool hand_over_await(const char *runtime_dir)
{
	usec_t before = taken_over_at(runtime_dir), deadline;
	char byte;

	while (read(STDIN_FILENO, &byte, 1) > 0)
		;
	for (deadline = clock_now() + WAIT_USEC; clock_now() < deadline; usleep(LOOK_USEC))
		if (taken_over_at(runtime_dir) != before)
			return true;
	return before == 0;
}

/* A restart has been asked for, or the daemon has failed and nobody has asked it to stop. */
static bool is_restart_to_follow(sd_bus *bus, const char *result)
{
	_cleanup_(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
	_cleanup_free_ char *unit = NULL;
	const char *job;

	if (sd_pid_get_unit(0, &unit) < 0 ||
	    sd_bus_call_method(bus, SYSTEMD_MANAGER, "ListUnitsByNames", NULL, &reply, "as", 1,
			       unit) < 0 ||
	    sd_bus_message_read(reply, "a(ssssssouso)", 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
				NULL, &job, NULL) < 0)
		return false;
	return *job ? !streq(job, "stop") : !streq(result, "success");
}

/* In a unit of its own, since everything in this one is about to be killed. */
static int start_undo_later(sd_bus *bus, const char *runtime_dir)
{
	_cleanup_free_ char *program = realpath("/proc/self/exe", NULL);
	char unit[64];

	if (!program)
		return negative_errno();
	snprintf(unit, sizeof(unit), "memgovd-undo-%ju.service", (uintmax_t)clock_now());
	return sd_bus_call_method(bus, SYSTEMD_MANAGER, "StartTransientUnit", NULL, NULL,
				  "ssa(sv)a(sa(sv))", unit, "fail", 6, "Description", "s",
				  "Release held and paused jobs unless memgovd comes back",
				  "ExecStart", "a(sasb)", 1, program, 4, program, "--undo-later",
				  "--runtime-dir", runtime_dir, false, "DefaultDependencies", "b",
				  false, "Slice", "s", "-.slice", "OOMScoreAdjust", "i", -1000,
				  "CollectMode", "s", "inactive-or-failed", 0);
}

bool hand_over_begin(const char *runtime_dir)
{
	_cleanup_(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
	const char *result = getenv("SERVICE_RESULT");

	return result && hand_over_is_arranged() && sd_bus_open_system(&bus) >= 0 &&
	       sd_bus_set_method_call_timeout(bus, ASK_USEC) >= 0 &&
	       is_restart_to_follow(bus, result) && start_undo_later(bus, runtime_dir) >= 0;
}

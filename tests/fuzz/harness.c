/* A scratch directory, and a daemon inside the fuzzer's own process. */
#include "tests/fuzz/harness.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/file.h"
#include "daemon/features.h"

static char path[] = "/dev/shm/memgov-fuzz-XXXXXX";
static int scratch_fd = -1;

static int remove_entry(const char *name, const struct stat *st, int type, struct FTW *where)
{
	return where->level > 0 ? remove(name) : 0;
}

static void scratch_remove(void)
{
	scratch_open();
	rmdir(path);
}

int scratch_open(void)
{
	if (scratch_fd < 0) {
		if (!mkdtemp(path) || atexit(scratch_remove) != 0)
			abort();
		scratch_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	}
	nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	return scratch_fd;
}

const char *scratch_path(void)
{
	return path;
}

void scratch_write(const char *name, const void *data, size_t size)
{
	_cleanup_close_ int fd = -1;
	char folder[128];

	for (const char *slash = name; (slash = strchr(slash + 1, '/'));) {
		snprintf(folder, sizeof(folder), "%.*s", (int)(slash - name), name);
		mkdirat(scratch_fd, folder, 0700);
	}
	fd = openat(scratch_fd, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	if (write(fd, data, size) < 0)
		abort();
}

Manager *harmless_daemon_new(bool with_plans)
{
	/* A plan is only read at start. Its steps would begin at a round of decisions. */
	static const Feature *const features[] = {
		&feature_places,   &feature_slots,         &feature_permits, &feature_watch,
		&feature_heaps,    &feature_participants,  &feature_drain,   &feature_sizes,
		&feature_config,   &feature_status,        &feature_why,     &feature_events,
		&feature_recorder, &feature_introspection, &feature_reclaim, &feature_turns,
	};
	static const char *const dirs[] = { path, NULL };
	Options options = {
		.config_dirs = dirs, .runtime_dir = path, .state_dir = path, .no_bpf = true
	};
	sigset_t mask;
	Manager *m;

	sigemptyset(&mask);
	sigaddset(&mask, SIGTERM);
	sigaddset(&mask, SIGINT);
	sigaddset(&mask, SIGHUP);
	sigprocmask(SIG_BLOCK, &mask, NULL);
	if (manager_new(&options, scratch_fd, features, ELEMENTSOF(features) - !with_plans, &m) < 0)
		m = NULL;
	sigprocmask(SIG_UNBLOCK, &mask, NULL);
	return m;
}

/* StartTransientUnit, as systemd-run --scope calls it. */
#include "ctl/ceiling/scope.h"

#include <limits.h>
#include <systemd/sd-bus.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/load.h"
#include "ctl/cli.h"
#include "host/own.h"

#define MOVE_USEC (30 * USEC_PER_SEC)
#define LOOK_USEC (2 * USEC_PER_MSEC)

static int start(void *library, sd_bus *bus, const TransientScope *scope, bool oom_policy,
		 sd_bus_error *error)
{
	return LOAD(library, sd_bus_call_method)(
		bus, "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
		"org.freedesktop.systemd1.Manager", "StartTransientUnit", error, NULL,
		"ssa(sv)a(sa(sv))", scope->name, "fail", 7,
		/* 0 is the caller, whichever PID namespace it is in. */
		"PIDs", "au", 1, 0, "Slice", "s", scope->slice, "MemoryMax", "t",
		scope->memory_max_bytes, "TasksMax", "t", scope->tasks_max, "CollectMode", "s",
		"inactive-or-failed", "PartOf", "as", 1,
		scope->part_of ? scope->part_of : scope->slice,
		oom_policy ? "OOMPolicy" : "Description", "s",
		oom_policy ? "continue" : scope->name, 0);
}

static int await_move(const char *name)
{
	usec_t deadline = clock_now() + MOVE_USEC;
	char path[PATH_MAX];

	while (own_cgroup_path(path, sizeof(path)) < 0 || !endswith(path, name)) {
		if (clock_now() >= deadline)
			return -ETIMEDOUT;
		usleep(LOOK_USEC);
	}
	return 0;
}

int scope_enter(const TransientScope *scope)
{
	void *library = dlopen("libsystemd.so.0", RTLD_LAZY);
	sd_bus_error error = SD_BUS_ERROR_NULL;
	sd_bus *bus = NULL;
	int r;

	if (!library) {
		cli_error("--limit: %s", dlerror());
		return -ENOENT;
	}
	r = scope->user ? LOAD(library, sd_bus_open_user)(&bus)
			: LOAD(library, sd_bus_open_system)(&bus);
	/* One step's death must not stop the rest. Before systemd 253 it does not, nor can be asked
	 * to. */
	if (r >= 0 && (r = start(library, bus, scope, true, &error)) < 0) {
		LOAD(library, sd_bus_error_free)(&error);
		r = start(library, bus, scope, false, &error);
	}
	if (r >= 0)
		r = await_move(scope->name);
	if (r < 0)
		cli_error("--limit: cannot get a scope from %s: %s",
			  scope->user ? "your user's service manager" : "systemd",
			  error.message ? error.message : strerror(-r));
	LOAD(library, sd_bus_error_free)(&error);
	LOAD(library, sd_bus_flush_close_unref)(bus);
	return r;
}

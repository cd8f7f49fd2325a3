/* What systemd knows of a workload. Every call is asynchronous, and in doubt nothing is paused. */
#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "daemon/enforce/enforcer.h"
#include "daemon/log.h"

/* systemd's default TimeoutStopSec= */
#define STOP_USEC (90 * USEC_PER_SEC)

static int get_property(Manager *m, sd_bus_slot **slot, const char *unit, const char *property,
			sd_bus_message_handler_t handler, void *userdata)
{
	const char *interface = endswith(unit, ".slice")   ? "org.freedesktop.systemd1.Slice"
				: endswith(unit, ".scope") ? "org.freedesktop.systemd1.Scope"
							   : "org.freedesktop.systemd1.Service";
	_cleanup_free_ char *path = NULL;
	sd_bus *bus;
	int r = manager_bus(m, &bus);

	if (r >= 0)
		r = sd_bus_path_encode("/org/freedesktop/systemd1/unit", unit, &path);
	if (r < 0)
		return r;
	return sd_bus_call_method_async(bus, slot, "org.freedesktop.systemd1", path,
					"org.freedesktop.DBus.Properties", "Get", handler, userdata,
					"ss", interface, property);
}

static int on_watchdog(sd_bus_message *reply, void *userdata, sd_bus_error *unused)
{
	Workload *w = userdata;
	uint64_t usec;

	w->call = sd_bus_slot_unref(w->call);
	w->enforcer->bus_error = -sd_bus_message_get_errno(reply);
	if (w->enforcer->bus_error == 0 && sd_bus_message_read(reply, "v", "t", &usec) > 0)
		w->pausable = usec == 0 || usec == USEC_INFINITY ? PAUSABLE_YES : PAUSABLE_NO;
	return 0;
}

void workload_ask_if_pausable(Workload *w)
{
	const char *path = w->cgroup->path, *unit = cgroup_system_unit(w->cgroup);
	int r;

	if (w->call || w->pausable != PAUSABLE_UNKNOWN)
		return;
	/* A pod's probes go on while it is frozen. So do watchdogs, and only PID 1 can be asked. */
	if (strstr(path, "kubepods") ||
	    (endswith(path, ".service") && (strstr(path, "/user@") || sd_booted() <= 0))) {
		w->pausable = PAUSABLE_NO;
	} else if (!unit || !endswith(unit, ".service")) {
		w->pausable = PAUSABLE_YES;
	} else if (w->cgroup->node->group->rules.enforce & ENFORCE_PAUSE) {
		r = get_property(w->cgroup->manager, &w->call, unit, "WatchdogUSec", on_watchdog,
				 w);
		if (r < 0)
			w->enforcer->bus_error = r;
	}
}

static int on_oomd_setting(sd_bus_message *reply, void *userdata, sd_bus_error *unused)
{
	const char *mode;

	if (!sd_bus_message_get_error(reply) && sd_bus_message_read(reply, "v", "s", &mode) > 0 &&
	    streq(mode, "kill"))
		log_limited(0,
			    "%s is clamped under ManagedOOMMemoryPressure=kill, and systemd-oomd "
			    "takes a clamp's stall as grounds to kill; use Enforce=pause there",
			    (const char *)userdata);
	return 0;
}

void workload_ask_about_oomd(Workload *w)
{
	for (const Node *node = w->cgroup->node; node && !w->asked_about_oomd;
	     node = node->parent) {
		const char *unit = node->parent ? cgroup_system_unit(cgroup_of(node)) : "-.slice";
		_cleanup_(sd_bus_slot_unrefp) sd_bus_slot *slot = NULL;
		_cleanup_free_ char *path = strdup(w->cgroup->node->path);

		if (!unit || !path ||
		    get_property(w->cgroup->manager, &slot, unit, "ManagedOOMMemoryPressure",
				 on_oomd_setting, path) < 0)
			continue;
		sd_bus_slot_set_destroy_callback(slot, free);
		sd_bus_slot_set_floating(slot, true);
		path = NULL;
	}
	w->asked_about_oomd = true;
}

static void release_unit(Enforcer *e, const char *name)
{
	LIST_FOREACH(Workload, w, &e->restrained, in_restrained) {
		const char *unit = cgroup_system_unit(w->cgroup);

		if (unit && streq(unit, name)) {
			workload_leave_alone(w, STOP_USEC, "its unit is being stopped or reloaded");
			return;
		}
	}
}

static int on_stopping_units(sd_bus_message *reply, void *userdata, sd_bus_error *unused)
{
	Enforcer *e = userdata;
	const char *name;

	e->stopping_call = sd_bus_slot_unref(e->stopping_call);
	if (sd_bus_message_get_error(reply) ||
	    sd_bus_message_enter_container(reply, 'a', "(ssssssouso)") <= 0)
		return 0;
	while (sd_bus_message_read(reply, "(ssssssouso)", &name, NULL, NULL, NULL, NULL, NULL, NULL,
				   NULL, NULL, NULL) > 0)
		release_unit(e, name);
	return 0;
}

/* Asked while anything is restrained: subscribing would have PID 1 announce every unit's changes.
 */
void enforcer_ask_who_is_stopping(Enforcer *e)
{
	sd_bus *bus;

	if (!e->stopping_call && manager_bus(e->manager, &bus) >= 0)
		sd_bus_call_method_async(bus, &e->stopping_call, SYSTEMD_MANAGER,
					 "ListUnitsFiltered", on_stopping_units, e, "as", 2,
					 "deactivating", "reloading");
}

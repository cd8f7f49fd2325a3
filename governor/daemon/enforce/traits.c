/* What systemd knows of a job. Every call is asynchronous, and no thaw waits for an answer. */
#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "daemon/enforce/enforcer.h"
#include "daemon/enforce/properties.h"
#include "daemon/guard/exemption.h"
#include "daemon/log.h"
#include "daemon/names.h"

/* A unit that is stopping or reloading is looked at again after this long. */
#define BUSY_UNIT_USEC (5 * USEC_PER_SEC)

static bool holds(const Cgroup *cgroup, uint64_t id)
{
	const Cgroup *other = tree_find_id(cgroup->manager, id);

	return other && node_is_within(other->node, cgroup->node);
}

bool cgroup_is_vital(const Enforcer *e, const Cgroup *cgroup)
{
	return holds(cgroup, e->own_cgroup_id) || holds(cgroup, e->init_cgroup_id) ||
	       streq(cgroup->path, "/system.slice/dbus.service") ||
	       streq(cgroup->path, "/system.slice/dbus-broker.service");
}

static void set_traits(Control *c, Traits traits)
{
	governor_set_traits(c->enforcer->manager->governor, c->job, &traits, clock_now());
}

static void forbid(Control *c, Enforce action)
{
	Traits traits = c->job->traits;

	traits.forbidden |= action;
	set_traits(c, traits);
}

/* A unit whose watchdog is not known may have one. */
static int on_watchdog(sd_bus_message *reply, void *userdata, sd_bus_error *unused)
{
	Control *c = userdata;
	usec_t usec;

	c->call = sd_bus_slot_unref(c->call);
	c->enforcer->bus_error = -sd_bus_message_get_errno(reply);
	c->has_traits = c->enforcer->bus_error == 0;
	if (!c->has_traits || sd_bus_message_read(reply, "v", "t", &usec) <= 0 ||
	    (usec != 0 && usec != USEC_INFINITY))
		forbid(c, ENFORCE_PAUSE);
	return 0;
}

/* Only PID 1 can be asked about watchdogs. */
static bool may_have_unknown_watchdog(const Cgroup *cgroup)
{
	return endswith(cgroup->path, ".service") &&
	       (strstr(cgroup->path, "/user@") || sd_booted() <= 0);
}

static const char *service_of(const Control *c)
{
	const char *unit = cgroup_system_unit(cgroup_of(c->job->node));

	return unit && endswith(unit, ".service") && sd_booted() > 0 ? unit : NULL;
}

void control_find_traits(Control *c)
{
	const Cgroup *cgroup = cgroup_of(c->job->node);
	Traits traits = c->job->traits;
	int r = 0;

	c->has_traits = true;
	c->probed = cgroup_may_be_probed(cgroup);
	traits.forbidden = service_of(c) ? 0 : ENFORCE_REQUEUE;
	traits.forbidden |= cgroup_exemptions(cgroup);
	if (cgroup_is_vital(c->enforcer, cgroup))
		traits.forbidden = ~0U;
	else if (c->probed || may_have_unknown_watchdog(cgroup))
		traits.forbidden |= ENFORCE_PAUSE;
	else if (service_of(c) && !c->call && !c->job->guarded_only)
		r = unit_ask(cgroup->manager, &c->call, service_of(c), "WatchdogUSec", on_watchdog,
			     c);
	if (r < 0) {
		c->enforcer->bus_error = r;
		c->has_traits = false;
		traits.forbidden |= ENFORCE_PAUSE;
	}
	set_traits(c, traits);
}

static int on_everything(sd_bus_message *reply, void *userdata, sd_bus_error *unused)
{
	UnitProperties p;
	Control *c = userdata;
	Traits traits = { .forbidden = c->job->traits.forbidden };

	c->call = sd_bus_slot_unref(c->call);
	if (unit_read_properties(reply, &p) < 0)
		return 0;
	if (p.refuses_start || p.refuses_stop)
		traits.forbidden |= ENFORCE_REQUEUE;
	if (streq(p.type, "oneshot"))
		traits.nature = NATURE_FINITE;
	else if (streq(p.restart, "always"))
		traits.nature = NATURE_SERVICE;
	/* A unit that waited to be admitted has had its start timeout begin anew. */
	traits.started_at = c->job->pool ? c->job->granted_at : p.started_at;
	if (streq(p.active_state, "activating") && p.start_timeout > 0)
		traits.deadline = add_sat(traits.started_at, p.start_timeout);
	else if (streq(p.active_state, "active") && p.runtime_max > 0)
		traits.deadline = add_sat(p.active_at, p.runtime_max);
	set_traits(c, traits);
	/* A stop or a reload that began before the pause may have had its helper paused too. */
	if (job_is_paused(c->job) && p.changed_at > c->filled_at)
		return 0;
	if (streq(p.active_state, "deactivating") || startswith(p.active_state, "reloading"))
		governor_report_job(c->enforcer->manager->governor, c->job, REPORT_CLAIMED,
				    BUSY_UNIT_USEC, clock_now());
	return 0;
}

void control_ask_everything(Control *c)
{
	const Cgroup *cgroup = cgroup_of(c->job->node);
	const char *unit = cgroup_system_unit(cgroup);

	if (c->call)
		return;
	c->asked_at = clock_now();
	if (unit)
		unit_ask(cgroup->manager, &c->call, unit, NULL, on_everything, c);
}

static int on_restart_queued(sd_bus_message *reply, void *userdata, sd_bus_error *unused)
{
	int error = -sd_bus_message_get_errno(reply);
	Control *c = userdata;

	c->call = sd_bus_slot_unref(c->call);
	if (error < 0) {
		c->error = error;
		forbid(c, ENFORCE_REQUEUE);
		control_mark_changed(c);
	}
	return 0;
}

/*
 * The reset keeps the restart from running into the unit's start limit, which would leave it
 * stopped. The mode keeps it from spreading to the units that require this one.
 */
int control_restart_unit(Control *c)
{
	const char *unit = service_of(c);
	sd_bus *bus;
	int r = unit ? manager_bus(c->enforcer->manager, &bus) : -EOPNOTSUPP;

	/* When the job was found, systemd may have had yet to set its score. */
	if (cgroup_exemptions(cgroup_of(c->job->node)) & ENFORCE_REQUEUE)
		return -EPERM;
	c->call = sd_bus_slot_unref(c->call);
	if (r >= 0)
		r = sd_bus_call_method_async(bus, NULL, SYSTEMD_MANAGER, "ResetFailedUnit", NULL,
					     NULL, "s", unit);
	if (r >= 0)
		r = sd_bus_call_method_async(bus, &c->call, SYSTEMD_MANAGER, "TryRestartUnit",
					     on_restart_queued, c, "ss", unit,
					     "ignore-requirements");
	return r;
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

void control_warn_of_oomd(Control *c)
{
	for (const Node *node = c->job->node; node && !c->warned_of_oomd; node = node->parent) {
		const char *unit = node->parent ? cgroup_system_unit(cgroup_of(node)) : "-.slice";
		_cleanup_(sd_bus_slot_unrefp) sd_bus_slot *slot = NULL;
		_cleanup_free_ char *path = strdup(c->job->node->path);

		if (!unit || !path ||
		    unit_ask(c->enforcer->manager, &slot, unit, "ManagedOOMMemoryPressure",
			     on_oomd_setting, path) < 0)
			continue;
		sd_bus_slot_set_destroy_callback(slot, free);
		sd_bus_slot_set_floating(slot, true);
		path = NULL;
	}
	c->warned_of_oomd = true;
}

/* A unit's properties, from the bus. */
#include "daemon/enforce/properties.h"

int unit_ask(Manager *m, sd_bus_slot **slot, const char *unit, const char *property,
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
					"org.freedesktop.DBus.Properties",
					property ? "Get" : "GetAll", handler, userdata,
					property ? "ss" : "s", property ? interface : "", property);
}

int unit_read_properties(sd_bus_message *reply, UnitProperties *ret)
{
	const struct {
		const char *name, *type;
		void *value;
	} wanted[] = {
		{ "ActiveState", "s", &ret->active_state },
		{ "StateChangeTimestampMonotonic", "t", &ret->changed_at },
		{ "Type", "s", &ret->type },
		{ "Restart", "s", &ret->restart },
		{ "InactiveExitTimestampMonotonic", "t", &ret->started_at },
		{ "ActiveEnterTimestampMonotonic", "t", &ret->active_at },
		{ "TimeoutStartUSec", "t", &ret->start_timeout },
		{ "RuntimeMaxUSec", "t", &ret->runtime_max },
		{ "JobTimeoutUSec", "t", &ret->job_timeout },
		{ "JobRunningTimeoutUSec", "t", &ret->job_running_timeout },
		{ "WatchdogUSec", "t", &ret->watchdog },
		{ "RefuseManualStart", "b", &ret->refuses_start },
		{ "RefuseManualStop", "b", &ret->refuses_stop },
	};
	int r = -sd_bus_message_get_errno(reply);

	*ret = (UnitProperties){ .active_state = "", .type = "", .restart = "" };
	if (r >= 0)
		r = sd_bus_message_enter_container(reply, 'a', "{sv}");
	while (r > 0 && (r = sd_bus_message_enter_container(reply, 'e', "sv")) > 0) {
		const char *name = "";
		size_t i = 0;

		r = sd_bus_message_read(reply, "s", &name);
		while (i < ELEMENTSOF(wanted) && !streq(wanted[i].name, name))
			i++;
		if (r > 0 && i < ELEMENTSOF(wanted))
			r = sd_bus_message_read(reply, "v", wanted[i].type, wanted[i].value);
		else if (r > 0)
			r = sd_bus_message_skip(reply, "v");
		if (r >= 0)
			r = sd_bus_message_exit_container(reply);
	}
	FOREACH_ARRAY(property, wanted, ELEMENTSOF(wanted))
		if (streq(property->type, "t") && *(usec_t *)property->value == USEC_INFINITY)
			*(usec_t *)property->value = 0;
	return r;
}

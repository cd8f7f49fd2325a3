/* Only a unit's own process can extend its timeouts, which is what memgovctl adopt arranges. */
#include "daemon/admit/timeouts.h"

#define ADVICE "; memgovctl adopt makes it wait safely"
#define CANNOT_ASK "systemd cannot be asked about its timeouts" ADVICE

typedef struct Timeouts {
	bool starting, while_starting, while_running;
} Timeouts;

static int read_timeout(sd_bus_message *reply, bool *is_set)
{
	uint64_t usec = 0;
	int r = sd_bus_message_read(reply, "v", "t", &usec);

	*is_set |= usec != 0 && usec != USEC_INFINITY;
	return r;
}

static int read_property(sd_bus_message *reply, Timeouts *timeouts)
{
	const char *name, *state = "";
	int r = sd_bus_message_read(reply, "s", &name);

	if (r < 0)
		return r;
	if (streq(name, "TimeoutStartUSec") || streq(name, "JobTimeoutUSec") ||
	    streq(name, "JobRunningTimeoutUSec"))
		return read_timeout(reply, &timeouts->while_starting);
	if (streq(name, "RuntimeMaxUSec") || streq(name, "WatchdogUSec"))
		return read_timeout(reply, &timeouts->while_running);
	if (!streq(name, "ActiveState"))
		return sd_bus_message_skip(reply, "v");
	r = sd_bus_message_read(reply, "v", "s", &state);
	timeouts->starting = streq(state, "activating");
	return r;
}

static int read_timeouts(sd_bus_message *reply, Timeouts *timeouts)
{
	int r = -sd_bus_message_get_errno(reply);

	if (r >= 0)
		r = sd_bus_message_enter_container(reply, 'a', "{sv}");
	while (r >= 0 && (r = sd_bus_message_enter_container(reply, 'e', "sv")) > 0) {
		r = read_property(reply, timeouts);
		if (r >= 0)
			r = sd_bus_message_exit_container(reply);
	}
	return r;
}

static int on_reply(sd_bus_message *reply, void *userdata, sd_bus_error *unused)
{
	TimeoutQuery *query = userdata;
	Timeouts timeouts = { 0 };

	timeout_query_cancel(query);
	if (read_timeouts(reply, &timeouts) < 0)
		query->found(query->userdata, CANNOT_ASK);
	else if (timeouts.while_running || (timeouts.starting && timeouts.while_starting))
		query->found(query->userdata, "a wait would count against its timeout" ADVICE);
	return 0;
}

const char *timeout_query_begin(TimeoutQuery *query, const Cgroup *cgroup,
				void (*found)(void *userdata, const char *why), void *userdata)
{
	const char *unit = cgroup_system_unit(cgroup);
	_cleanup_free_ char *path = NULL;
	sd_bus *bus;

	/* A user's manager cannot be reached. A scope has no start to time, and no watchdog. */
	if (!unit || manager_bus(cgroup->manager, &bus) < 0)
		return endswith(cgroup->path, ".scope") ? NULL : CANNOT_ASK;
	*query = (TimeoutQuery){ .found = found, .userdata = userdata };
	/* With no interface named, it answers for all of them. */
	if (sd_bus_path_encode("/org/freedesktop/systemd1/unit", unit, &path) < 0 ||
	    sd_bus_call_method_async(bus, &query->call, "org.freedesktop.systemd1", path,
				     "org.freedesktop.DBus.Properties", "GetAll", on_reply, query,
				     "s", "") < 0)
		return CANNOT_ASK;
	return NULL;
}

void timeout_query_cancel(TimeoutQuery *query)
{
	query->call = sd_bus_slot_unref(query->call);
}

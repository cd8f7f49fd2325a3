/*
 * Asking once a cgroup has gone would be too late: by then a transient unit has been collected, and
 * Restart= has cleared the result. So this listens for changes, as logind does.
 */
#include "daemon/history/collect/systemd-results.h"

#include "base/clock.h"

#define RETRY_USEC (10 * USEC_PER_SEC)
#define UNIT_PATH "/org/freedesktop/systemd1/unit"
#define INTERFACE "org.freedesktop.systemd1."

typedef struct Properties {
	const char *result, *state;
	uint64_t changed_at;
} Properties;

static int read_properties(sd_bus_message *message, Properties *p)
{
	int r = sd_bus_message_enter_container(message, 'a', "{sv}");
	const char *name;

	while (r >= 0 && sd_bus_message_enter_container(message, 'e', "sv") > 0) {
		r = sd_bus_message_read(message, "s", &name);
		if (r < 0)
			return r;
		if (streq(name, "Result"))
			r = sd_bus_message_read(message, "v", "s", &p->result);
		else if (streq(name, "SubState"))
			r = sd_bus_message_read(message, "v", "s", &p->state);
		else if (streq(name, "StateChangeTimestampMonotonic"))
			r = sd_bus_message_read(message, "v", "t", &p->changed_at);
		else
			r = sd_bus_message_skip(message, "v");
		if (p->result || (p->state && p->changed_at))
			break;
		if (r >= 0)
			r = sd_bus_message_exit_container(message);
	}
	return r;
}

static Result translate(const char *result, bool is_scope)
{
	/* systemd is not the parent of a scope's processes, and does not learn how they exit. */
	if (streq(result, "success"))
		return is_scope ? RESULT_UNKNOWN : RESULT_SUCCESS;
	if (streq(result, "oom-kill"))
		return RESULT_OOM_KILLED;
	if (streq(result, "signal") || streq(result, "timeout") || streq(result, "watchdog"))
		return RESULT_KILLED;
	return streq(result, "exec-condition") ? RESULT_UNKNOWN : RESULT_FAILED;
}

/* The prefixes also cover "failed-before-auto-restart" and the like. */
static bool is_over(const char *state)
{
	return startswith(state, "dead") || startswith(state, "failed") ||
	       startswith(state, "auto-restart") || streq(state, "exited");
}

static int on_change(sd_bus_message *message, void *userdata, sd_bus_error *unused)
{
	const char *path = sd_bus_message_get_path(message), *interface;
	_cleanup_free_ char *unit = NULL;
	SystemdResults *results = userdata;
	Properties p = { 0 };
	bool is_scope;

	if (sd_bus_message_read(message, "s", &interface) <= 0)
		return 0;
	is_scope = streq(interface, INTERFACE "Scope");
	if (is_scope || streq(interface, INTERFACE "Service")) {
		free(TAKE_PTR(results->path));
		if (read_properties(message, &p) >= 0 && p.result) {
			results->path = strdup(path);
			results->result = translate(p.result, is_scope);
		}
	} else if (results->path && streq(results->path, path) &&
		   read_properties(message, &p) >= 0 && p.state && is_over(p.state) &&
		   sd_bus_path_decode(path, UNIT_PATH, &unit) > 0) {
		results->handler(unit, results->result, p.changed_at, results->userdata);
	}
	return 0;
}

bool systemd_results_are_heard(const SystemdResults *results)
{
	return results->match && sd_bus_is_open(sd_bus_slot_get_bus(results->match)) > 0;
}

void systemd_results_listen(SystemdResults *results)
{
	usec_t now = clock_now();
	sd_bus *bus;

	if (systemd_results_are_heard(results) ||
	    (results->attempted_at && now - results->attempted_at < RETRY_USEC))
		return;
	results->attempted_at = now;
	systemd_results_clear(results);
	if (manager_bus(results->manager, &bus) < 0 ||
	    sd_bus_add_match_async(bus, &results->match,
				   "type='signal',sender='org.freedesktop.systemd1',"
				   "interface='org.freedesktop.DBus.Properties',"
				   "member='PropertiesChanged',path_namespace='" UNIT_PATH "'",
				   on_change, NULL, results) < 0 ||
	    sd_bus_call_method_async(bus, NULL, SYSTEMD_MANAGER, "Subscribe", NULL, NULL, "") < 0)
		systemd_results_clear(results);
}

void systemd_results_clear(SystemdResults *results)
{
	results->match = sd_bus_slot_unref(results->match);
	free(TAKE_PTR(results->path));
}

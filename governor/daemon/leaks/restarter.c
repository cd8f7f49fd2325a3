/* Asks a service that is above RestartAt= to free memory, and has systemd restart it. */
#include "daemon/leaks/restarter.h"

#include "base/clock.h"
#include "daemon/enforce/enforcer.h"
#include "daemon/log.h"
#include "daemon/workloads/trim.h"

/* A service that has gone unchecked for longer is no longer known to have stayed above. */
#define CHECK_GAP_MAX_USEC (5 * USEC_PER_SEC)

typedef struct Leaker {
	Manager *manager;
	uint64_t cgroup_id; /* of its latest run */
	uint64_t bytes;
	usec_t checked_at;
	Restarts restarts;
	sd_bus_slot *call;
	List in_restarter;
	char unit[];
} Leaker;

typedef struct UnitState {
	bool active;
	uint32_t job;     /* or 0 */
	bool is_followed; /* by units with PartOf= or BindsTo=, which ask to be restarted with it */
} UnitState;

uint64_t cgroup_restart_at(const Cgroup *cgroup)
{
	const Node *node = cgroup->node;
	uint64_t bytes = restart_at_bytes(&node->group->rules, node->sample.limit_bytes);

	if (bytes == BYTES_UNLIMITED || !endswith(cgroup->path, ".service") ||
	    !cgroup_system_unit(cgroup) || cgroup_is_vital(cgroup->manager->enforcer, cgroup))
		return BYTES_UNLIMITED;
	return bytes;
}

static int read_property(sd_bus_message *reply, const char *name, UnitState *state)
{
	const char *text = "";
	int r;

	if (streq(name, "Job"))
		return sd_bus_message_read(reply, "v", "(uo)", &state->job, &text);
	if (streq(name, "ActiveState")) {
		r = sd_bus_message_read(reply, "v", "s", &text);
		state->active = streq(text, "active");
		return r;
	}
	if (!streq(name, "ConsistsOf") && !streq(name, "BoundBy"))
		return sd_bus_message_skip(reply, "v");
	r = sd_bus_message_enter_container(reply, 'v', "as");
	if (r >= 0)
		r = sd_bus_message_enter_container(reply, 'a', "s");
	while (r >= 0 && (r = sd_bus_message_read(reply, "s", &text)) > 0)
		state->is_followed = true;
	if (r >= 0)
		r = sd_bus_message_exit_container(reply);
	return r < 0 ? r : sd_bus_message_exit_container(reply);
}

static int read_state(sd_bus_message *reply, UnitState *state)
{
	int r = -sd_bus_message_get_errno(reply);

	if (r >= 0)
		r = sd_bus_message_enter_container(reply, 'a', "{sv}");
	while (r >= 0 && (r = sd_bus_message_enter_container(reply, 'e', "sv")) > 0) {
		const char *name = "";

		r = sd_bus_message_read(reply, "s", &name);
		if (r >= 0)
			r = read_property(reply, name, state);
		if (r >= 0)
			r = sd_bus_message_exit_container(reply);
	}
	return r;
}

static void announce(Leaker *leaker, const Cgroup *cgroup)
{
	const GroupRules *rules = &cgroup->node->group->rules;
	char detail[128];

	snprintf(detail, sizeof(detail), "it holds %s, and RestartAt= is %s",
		 format_size(leaker->bytes).text, format_size(cgroup_restart_at(cgroup)).text);
	restarts_count(&leaker->restarts, rules, clock_now());
	manager_announce(leaker->manager, (Event){ .node = cgroup->node,
						   .word = "restart",
						   .detail = detail,
						   .alarming = true,
						   .observed = rules->gate.observe });
}

static int on_restarting(sd_bus_message *reply, void *userdata, sd_bus_error *unused)
{
	const sd_bus_error *error = sd_bus_message_get_error(reply);
	Leaker *leaker = userdata;

	leaker->call = sd_bus_slot_unref(leaker->call);
	if (error)
		log_limited(0, "Cannot restart %s: %s", leaker->unit, error->message);
	return 0;
}

static int on_state(sd_bus_message *reply, void *userdata, sd_bus_error *unused)
{
	Leaker *leaker = userdata;
	const Cgroup *cgroup = tree_find_id(leaker->manager, leaker->cgroup_id);
	UnitState state = { 0 };
	int r = read_state(reply, &state);

	leaker->call = sd_bus_slot_unref(leaker->call);
	/* A oneshot is never active while it runs, and a restart would replace a pending stop. */
	if (r >= 0 && cgroup && state.active && state.job == 0) {
		announce(leaker, cgroup);
		/* Any other mode also restarts each unit that merely Requires= this one. */
		if (!cgroup->node->group->rules.gate.observe)
			r = sd_bus_call_method_async(
				sd_bus_message_get_bus(reply), &leaker->call, SYSTEMD_MANAGER,
				"TryRestartUnit", on_restarting, leaker, "ss", leaker->unit,
				state.is_followed ? "fail" : "ignore-requirements");
	}
	if (r < 0)
		log_limited(r, "Cannot restart %s", leaker->unit);
	return 0;
}

static int begin_restart(Leaker *leaker)
{
	_cleanup_free_ char *path = NULL;
	sd_bus *bus;
	int r = manager_bus(leaker->manager, &bus);

	if (r >= 0)
		r = sd_bus_path_encode("/org/freedesktop/systemd1/unit", leaker->unit, &path);
	if (r < 0)
		return r;
	return sd_bus_call_method_async(bus, &leaker->call, "org.freedesktop.systemd1", path,
					"org.freedesktop.DBus.Properties", "GetAll", on_state,
					leaker, "s", "org.freedesktop.systemd1.Unit");
}

static Leaker *leaker_new(Restarter *restarter, Manager *m, const char *unit)
{
	_cleanup_free_ Leaker *leaker = calloc(1, sizeof(Leaker) + strlen(unit) + 1);

	if (!leaker)
		return NULL;
	leaker->manager = m;
	memcpy(leaker->unit, unit, strlen(unit) + 1);
	if (map_put_string(&restarter->by_name, leaker->unit, leaker) < 0)
		return NULL;
	list_append(&restarter->units, &leaker->in_restarter);
	return TAKE_PTR(leaker);
}

void restarter_check(Restarter *restarter, Cgroup *cgroup, uint64_t bytes, usec_t now)
{
	const Node *node = cgroup->node;
	const char *unit = cgroup_system_unit(cgroup);
	const ServiceUse use = { bytes, node->sample.limit_bytes,
				 node->limit ? node->limit->throttle_bytes : BYTES_UNLIMITED };
	Leaker *leaker = map_get_string(&restarter->by_name, unit);
	Remedy remedy;
	int r;

	if (!leaker && bytes > cgroup_restart_at(cgroup))
		leaker = leaker_new(restarter, cgroup->manager, unit);
	/* One that is paused cannot free memory, so that time is not held against it. */
	if (!leaker || leaker->call || cgroup->manager->governor->bypass ||
	    (node->job && job_is_paused(node->job)))
		return;
	if (leaker->cgroup_id != cgroup->id || now - leaker->checked_at > CHECK_GAP_MAX_USEC)
		leaker->restarts.above_since = 0;
	leaker->cgroup_id = cgroup->id;
	leaker->bytes = bytes;
	leaker->checked_at = now;

	remedy = restarts_judge(&leaker->restarts, &node->group->rules, &use, now);
	if (remedy == REMEDY_TRIM)
		trim_request(cgroup, now);
	if (remedy != REMEDY_RESTART)
		return;
	/* If nothing comes of it, it is tried again after another StuckAfter=. */
	leaker->restarts.above_since = now;
	r = begin_restart(leaker);
	if (r < 0)
		log_limited(r, "Cannot restart %s", unit);
}

void restarter_forget(Restarter *restarter, usec_t now)
{
	LIST_FOREACH(Leaker, leaker, &restarter->units, in_restarter) {
		if (now - leaker->checked_at <= leaker->restarts.delay + CHECK_GAP_MAX_USEC)
			continue;
		map_remove_string(&restarter->by_name, leaker->unit);
		list_remove(&leaker->in_restarter);
		sd_bus_slot_unref(leaker->call);
		free(leaker);
	}
	if (list_is_empty(&restarter->units))
		map_clear(&restarter->by_name);
}

void restarter_report(const Restarter *restarter, json_t *degraded)
{
	usec_t now = clock_now();

	LIST_FOREACH(Leaker, leaker, &restarter->units, in_restarter) {
		const Restarts *restarts = &leaker->restarts;

		if (restarts->delayed && now - leaker->checked_at <= CHECK_GAP_MAX_USEC)
			report_add(degraded,
				   "%s is above RestartAt= again, so restarting it may not help. "
				   "The next restart is in %s.",
				   leaker->unit,
				   format_duration(
					   sub_sat(restarts->restarted_at + restarts->delay, now))
					   .text);
	}
}

/*
 * Follows the size of each service and container, for its trend and for RestartAt=. All are looked
 * at a few times in each StuckAfter=, and those with RestartAt= every second. With the tripwire, a
 * look at one that has allocated next to nothing reads no file.
 */
#include <fnmatch.h>

#include "base/clock.h"
#include "core/leaks/trend.h"
#include "daemon/features.h"
#include "daemon/history/history.h"
#include "daemon/leaks/restarter.h"
#include "daemon/names.h"
#include "daemon/observe/viewer.h"
#include "daemon/sense/sampler.h"

#define READ_AFTER_BYTES MIB
#define READS_PER_TICK 64

typedef struct Service {
	Cgroup *cgroup;
	uint64_t bytes;         /* in memory and in swap, without page cache */
	uint64_t charged_bytes; /* the wire's count when that was read */
	Trend *trend;           /* NULL while it is too small to matter */
	List in_leaks;
} Service;

typedef struct Leaks {
	Map services; /* by cgroup id */
	List due, done;
	usec_t round_at;
	uint64_t random;
	Restarter restarter;
} Leaks;

/* A user's manager is not one service, but all that the user runs. */
static bool is_service(const Cgroup *cgroup)
{
	const char *unit = endswith(cgroup->path, ".service") ? cgroup_system_unit(cgroup) : NULL;

	if (unit)
		return !startswith(unit, "user@");
	return container_at(cgroup) && !cgroup_is_pod(cgroup);
}

static void service_free(Service *service)
{
	if (!service)
		return;
	list_remove(&service->in_leaks);
	free(service->trend);
	free(service);
}

static void follow(Leaks *leaks, Cgroup *cgroup)
{
	_cleanup_free_ Service *service = calloc(1, sizeof(Service));

	if (!service || map_put(&leaks->services, cgroup->id, service) < 0)
		return;
	service->cgroup = cgroup;
	list_append(&leaks->due, &TAKE_PTR(service)->in_leaks);
}

static void on_event(Manager *m, void *state, const Event *event)
{
	Leaks *leaks = state;

	if (event->kind == EVENT_RULES_SET)
		leaks->round_at = 0;
	if (event->kind != EVENT_NODE_POPULATED && event->kind != EVENT_NODE_REMOVED)
		return;
	service_free(map_remove(&leaks->services, event->node->id));
	if (event->kind == EVENT_NODE_POPULATED && event->node->populated &&
	    is_service(cgroup_of(event->node)))
		follow(leaks, cgroup_of(event->node));
}

static uint64_t resident_bytes(const Sample *sample)
{
	return sub_sat(sample->usage_bytes, sample->reread_bytes);
}

static bool may_have_changed(const Service *service)
{
	const Cgroup *cgroup = service->cgroup;

	return cgroup->settings.present &&
	       (!cgroup->wire || service->bytes == 0 ||
		wire_charged(cgroup->wire) - service->charged_bytes >= READ_AFTER_BYTES ||
		service->bytes > cgroup_restart_at(cgroup));
}

/* What has leaked is never touched again, and so is the first to go to swap. */
static void service_read(Service *service)
{
	Cgroup *cgroup = service->cgroup;
	const Sample *sample = &cgroup->node->sample;
	uint64_t in_swap = 0;

	service->charged_bytes = cgroup->wire ? wire_charged(cgroup->wire) : 0;
	cgroup_sample(cgroup, clock_now());
	memory_read_swap_used(cgroup->fd, &in_swap);
	service->bytes = resident_bytes(sample) + sub_sat(in_swap, sample->swapped_bytes);
}

static void service_extend_trend(Service *service, usec_t period, usec_t now)
{
	if (!service->trend && service->bytes >= TREND_MIN_BYTES)
		service->trend = calloc(1, sizeof(Trend));
	if (service->trend && service->trend->period != period)
		trend_begin(service->trend, period, service->bytes, now);
	if (service->trend)
		trend_add(service->trend, service->bytes, now);
}

static uint64_t limit_room(const Limit *limit)
{
	return sub_sat(limit->limit_bytes, resident_bytes(&limit->node->sample));
}

static const Limit *tightest_limit(const Node *node)
{
	const Limit *tightest = NULL;

	for (; node; node = node->parent)
		if (node->limit && (!tightest || limit_room(node->limit) < limit_room(tightest)))
			tightest = node->limit;
	return tightest;
}

static bool is_growing(const Service *service, const Limit *limit, Forecast *ret)
{
	return service->trend && limit &&
	       trend_forecast(service->trend, limit_room(limit), clock_now(), ret);
}

static void tell_history(Manager *m, const Service *service)
{
	const Node *node = service->cgroup->node;

	history_note_leak(m->history, node,
			  is_growing(service, tightest_limit(node), &(Forecast){ 0 }));
}

static void tick(Manager *m, void *state)
{
	usec_t now = clock_now(),
	       period = max_u64(m->governor->rules->gate.stuck_after, USEC_PER_SEC);
	Leaks *leaks = state;
	unsigned n_reads = 0;

	if (now >= leaks->round_at) {
		leaks->round_at = now + trend_next_interval(period, &leaks->random);
		LIST_FOREACH(Service, service, &leaks->done, in_leaks)
			list_append(&leaks->due, &service->in_leaks);
		restarter_forget(&leaks->restarter, now);
	}
	LIST_FOREACH(Service, service, &leaks->due, in_leaks) {
		bool restartable = cgroup_restart_at(service->cgroup) != BYTES_UNLIMITED;

		if (may_have_changed(service)) {
			if (!restartable && n_reads++ >= READS_PER_TICK)
				continue;
			service_read(service);
		}
		service_extend_trend(service, period, now);
		if (service->trend)
			tell_history(m, service);
		if (restartable)
			restarter_check(&leaks->restarter, service->cgroup, service->bytes, now);
		else
			list_append(&leaks->done, &service->in_leaks);
	}
}

static int append_if_growing(json_t *list, const Service *service)
{
	const Cgroup *cgroup = service->cgroup;
	const Limit *limit = tightest_limit(cgroup->node);
	Forecast forecast;

	if (!is_growing(service, limit, &forecast))
		return 0;
	/* RestartAt= will see to it in time. */
	if (!cgroup->node->group->rules.gate.observe && !cgroup->manager->governor->bypass &&
	    cgroup_restart_at(cgroup) < service->bytes + limit_room(limit))
		return 0;
	return json_array_append_new(
		list, json_pack("{s:s s:s s:I s:I s:I s:s s:I s:I}", "cgroup", cgroup->node->path,
				"cgroup_name", cgroup_name(cgroup), "usage_bytes",
				json_count(service->bytes), "grown_bytes",
				json_count(forecast.grown_bytes), "grown_usec",
				json_count(forecast.grown_usec), "limit_cgroup", limit->node->path,
				"limit_bytes", json_count(limit->limit_bytes), "full_in_usec",
				json_count(forecast.full_usec)));
}

static int method_list_growing(Connection *connection, void *state, json_t *parameters)
{
	_cleanup_json_ json_t *list = json_array();
	const char *subject = "/";
	const Leaks *leaks = state;
	const Cgroup *focus;
	Viewer viewer;

	if (!CONNECTION_PARSE(connection, parameters, OPTIONAL(STRING, "subject", &subject)) ||
	    !viewer_admit(connection, &viewer))
		return 0;
	focus = tree_resolve(connection->manager->tree, subject);
	MAP_FOREACH(Service, service, &leaks->services) {
		const Node *node = service->cgroup->node;
		bool wanted = (focus && node_is_within(node, focus->node)) ||
			      fnmatch(subject, strrchr(node->path, '/') + 1, 0) == 0;

		if (wanted && viewer_owns_path(&viewer, node->path) &&
		    append_if_growing(list, service) < 0)
			return -ENOMEM;
	}
	return connection_reply(connection, json_pack("{s:O}", "growing", list));
}

static void report(Manager *m, void *state, json_t *notes, json_t *degraded)
{
	const Leaks *leaks = state;
	const Service *example = NULL;
	size_t count = 0;

	restarter_report(&leaks->restarter, degraded);
	MAP_FOREACH(Service, service, &leaks->services) {
		const GroupRules *rules = &service->cgroup->node->group->rules;

		if ((rules->restart_at_bytes > 0 || rules->restart_at_ppm > 0) &&
		    cgroup_restart_at(service->cgroup) == BYTES_UNLIMITED && count++ == 0)
			example = service;
	}
	if (example)
		report_add(notes,
			   "RestartAt= does nothing for %s%s: it needs a system service, and a "
			   "share needs that to have a limit of its own.",
			   cgroup_name(example->cgroup), count > 1 ? " and others" : "");
}

static void stop(Manager *m, void *state)
{
	Leaks *leaks = state;

	MAP_FOREACH(Service, service, &leaks->services)
		service_free(service);
	map_clear(&leaks->services);
	restarter_forget(&leaks->restarter, USEC_INFINITY);
}

const Feature feature_leaks = {
	.name = "leaks",
	.state_size = sizeof(Leaks),
	.stop = stop,
	.event = on_event,
	.tick = tick,
	.report = report,
	.methods =
		(const Method[]){
			{ "io.memgov.ListGrowing", method_list_growing },
			{ "io.memgov.Monitor.ListGrowing", method_list_growing },
			{ 0 },
		},
};

/* What the daemon tells the journal and the service manager. */
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "core/explain.h"
#include "daemon/features.h"
#include "daemon/log.h"
#include "daemon/names.h"
#include "daemon/observe/blame.h"
#include "daemon/sense/sampler.h"
#include "daemon/serve/connection.h"

#define STUCK_PER_ROUND_MAX 16

typedef struct Journal {
	LogLimit heap_limit;
	uint64_t stuck_ids[STUCK_PER_ROUND_MAX]; /* limits whose users are still to be named */
	size_t n_stuck;
	size_t n_limits, n_closed;
	bool counted; /* those two are up to date */
	char status[256];
} Journal;

static void log_gate(const Limit *limit, int priority, const char *event, const char *message)
{
	log_full(priority, 0,
		 LOG_FIELDS({ "MEMGOV_EVENT", event }, { "MEMGOV_CGROUP", limit->node->path },
			    { "MEMGOV_CGROUP_ID", format_u64(limit->node->id).text },
			    { "MEMGOV_LIMIT_KIND", limit_kind_name(limit->kind) },
			    { "MEMGOV_GATE", gate_word(limit->gate.closed) },
			    { "MEMGOV_USAGE_BYTES", format_u64(limit->usage_bytes).text },
			    { "MEMGOV_LIMIT_BYTES", format_u64(limit->limit_bytes).text },
			    { "MEMGOV_STALL_PPM", format_u64(limit->stall_ppm).text }),
		 "%s", message);
}

static void log_change(const Limit *limit)
{
	char message[512], stall[64] = "";

	if (limit->gate.closed && limit->gate.cause == GATE_CAUSE_STALL)
		snprintf(stall, sizeof(stall), ", stalled %s of the time",
			 format_percent(limit->stall_ppm).text);
	snprintf(message, sizeof(message), "%s the gate of %s at %s of %s%s%s",
		 limit->gate.closed ? "Closed" : "Opened", limit_name(limit).text,
		 format_size(limit->usage_bytes).text, format_size(limit->limit_bytes).text, stall,
		 limit->node->group->rules.gate.observe ? " (observing)" : "");
	log_gate(limit, limit->gate.closed ? LOG_NOTICE : LOG_INFO, "gate", message);
}

static void log_stuck(const Limit *limit, const Blame *blame)
{
	char users[1024], message[1536];

	blame_format(blame, users, sizeof(users));
	snprintf(message, sizeof(message), "The gate of %s is stuck at %s of %s%s%s",
		 limit_name(limit).text, format_size(limit->usage_bytes).text,
		 format_size(limit->limit_bytes).text, *users ? "; the memory is held by " : "",
		 users);
	log_gate(limit, LOG_WARNING, "stuck", message);
}

/* The unit that a cgroup is, or is in: a user's if there is one, or else the system's. */
static LogField unit_field(const Node *node)
{
	for (; node && node->parent; node = node->parent) {
		const char *unit = cgroup_system_unit(cgroup_of(node));

		if (unit)
			return (LogField){ "OBJECT_SYSTEMD_UNIT", unit };
		if (strstr(node->parent->path, "/user@") &&
		    (endswith(node->path, ".service") || endswith(node->path, ".scope")))
			return (LogField){ "OBJECT_SYSTEMD_USER_UNIT",
					   strrchr(node->path, '/') + 1 };
	}
	return (LogField){ "OBJECT_SYSTEMD_UNIT", NULL };
}

/* By its OBJECT_ field, journalctl shows an entry among those of the unit that it is about. */
static void log_word(const Event *event)
{
	const char *path = event->node ? event->node->path : NULL;

	log_full(event->alarming ? LOG_WARNING : LOG_INFO, 0,
		 LOG_FIELDS({ "MEMGOV_EVENT", event->word }, { "MEMGOV_CGROUP", path },
			    unit_field(event->node),
			    { "MEMGOV_OBSERVED", event->observed ? "1" : NULL }),
		 "%s%s %s: %s", event->observed ? "would " : "", event->word,
		 path ? path : "memgov", event->detail);
}

static void on_event(Manager *m, void *state, const Event *event)
{
	const Limit *limit = event->limit;
	Journal *journal = state;

	if (event->word)
		log_word(event);
	if (event->kind == EVENT_LIMIT_ADDED || event->kind == EVENT_LIMIT_REMOVED ||
	    event->kind == EVENT_GATE_CHANGED)
		journal->counted = false;
	if (event->kind != EVENT_GATE_CHANGED &&
	    !(event->kind == EVENT_GATE_STUCK && limit->gate.stuck))
		return;
	if (limit->kind == LIMIT_CGROUP && cgroup_repeats_limit(cgroup_of(limit->node)))
		return;
	/* A workload can move its own heap's gate as often as it likes. */
	if (limit->kind == LIMIT_HEAP && !log_limit_allows(&journal->heap_limit))
		return;
	if (event->kind == EVENT_GATE_CHANGED)
		log_change(limit);
	else if (limit->kind == LIMIT_HEAP || journal->n_stuck == STUCK_PER_ROUND_MAX)
		log_stuck(limit, &(Blame){ .count = 0 });
	else
		journal->stuck_ids[journal->n_stuck++] = limit->id;
}

static void act(Manager *m, void *state)
{
	Journal *journal = state;
	const Cgroup *cgroup;
	Blame blame;

	if (journal->n_stuck == 0)
		return;
	manager_decide_later(m);
	cgroup = tree_find_id(m, journal->stuck_ids[--journal->n_stuck]);
	if (!cgroup || !cgroup->node->limit)
		return;
	blame = blame_find(cgroup->node->limit);
	log_stuck(cgroup->node->limit, &blame);
}

static void count_gates(const Governor *g, Journal *journal)
{
	journal->n_limits = journal->n_closed = 0;
	LIST_FOREACH(Limit, limit, &g->limits, in_governor) {
		journal->n_limits++;
		journal->n_closed += limit->gate.closed;
	}
	journal->counted = true;
}

static void tick(Manager *m, void *state)
{
	const Governor *g = m->governor;
	Journal *journal = state;
	size_t n_granted = 0, n_waiting = 0;
	char status[sizeof(journal->status)];

	if (!journal->counted)
		count_gates(g, journal);
	LIST_FOREACH(Pool, pool, &g->pools, in_governor) {
		n_granted += pool->n_granted;
		n_waiting += pool->n_waiting;
	}
	snprintf(status, sizeof(status),
		 "STATUS=%s%zu of %zu gates closed, %zu granted, %zu waiting; sensing: %s",
		 g->bypass ? "Bypassed. " : "", journal->n_closed, journal->n_limits, n_granted,
		 n_waiting, sampler_sensing(m->sampler));
	/* Only on a change, since a busy PID 1 makes this block. */
	if (!streq(status, journal->status))
		sd_notify(false, status);
	memcpy(journal->status, status, sizeof(status));
}

static int restore(Manager *m, void *state)
{
	_cleanup_json_ json_t *notes = NULL, *degraded = NULL;
	int r = manager_report(m, &notes, &degraded);

	log_info("memgovd " MEMGOV_VERSION " follows %zu cgroups; sensing: %s",
		 m->governor->nodes.count, sampler_sensing(m->sampler));
	for (size_t i = 0; i < json_array_size(notes); i++)
		log_notice("%s", json_string_value(json_array_get(notes, i)));
	tick(m, state);
	return r;
}

static void report(Manager *m, void *state, json_t *notes, json_t *degraded)
{
	if (sd_booted() <= 0)
		report_add(notes, "There is no systemd here, so TrimUnit= does nothing and nothing "
				  "restarts the daemon unless its supervisor does.");
	if (geteuid() != 0)
		report_add(notes,
			   "Running without root, so only this user's cgroups can be acted on.");
}

const Feature feature_journal = {
	.name = "the journal",
	.state_size = sizeof(Journal),
	.restore = restore,
	.event = on_event,
	.act = act,
	.tick = tick,
	.report = report,
};

/* The feature: passes events to those who make rows of them, and answers back to their callers. */
#include "daemon/history/history.h"

#include <unistd.h>

#include "base/clock.h"
#include "daemon/features.h"
#include "daemon/history/collect/job-runs.h"
#include "daemon/history/collect/levels.h"
#include "daemon/history/store/writes.h"
#include "daemon/log.h"
#include "daemon/names.h"
#include "daemon/observe/viewer.h"

#define EVENTS_PER_TICK 200
/* Users together get only so much of the thread, so that an operator is never far back in line. */
#define USER_QUERIES_MAX 8
#define QUERIES_MAX 64
/* How long health remembers that rows were dropped. */
#define DROP_WARNING_USEC (300 * USEC_PER_SEC)

struct History {
	Manager *manager;
	HistoryStore *store; /* or NULL */
	sd_event_source *answers;
	UnitRuns units;
	JobRuns jobs;
	Levels levels;
	unsigned n_events, n_queries;
	int start_error;
	StoreHealth logged;
	usec_t dropped_at;
};

static json_t *describe_holders(const Blame *blame)
{
	json_t *holders = json_array();

	for (size_t i = 0; i < blame->count; i++)
		json_array_append_new(holders,
				      json_pack("{s:s s:s s:I}", "cgroup", blame->nodes[i]->path,
						"name", cgroup_name(cgroup_of(blame->nodes[i])),
						"usage_bytes", json_count(blame->bytes[i])));
	return holders;
}

static json_t *describe_pids(const Kill *kill)
{
	json_t *pids = json_array();

	for (size_t i = 0; i < kill->n_pids; i++)
		json_array_append_new(pids, json_integer(kill->pids[i]));
	return pids;
}

void history_add_kill(History *history, const Kill *kill)
{
	/* The runner of a command or a step outlives it, if only to say how that ended. */
	bool of_unit = !kill->job || kill->job->kind == JOB_CGROUP;

	unit_runs_note_kill(&history->units, kill->node, kill->by_memgov, kill->pids,
			    of_unit ? kill->n_pids : 0);
	if (kill->job)
		job_runs_note_kill(&history->jobs, kill->job, kill->by_memgov);
	store_write(history->store, write_kill,
		    json_pack("{s:I s:o? s:s s:s s:s? s:s? s:o? s:s s:I s:o s:b s:o s:I s:I s:s?}",
			      "time", json_count(wall_clock_now()), "uid",
			      kill->owner == OWNER_NONE ? NULL : json_integer(kill->owner),
			      "cgroup", kill->path, "name", kill->name, "job",
			      of_unit ? NULL : kill->job->name, "process", kill->process, "pid",
			      kill->pid ? json_integer(kill->pid) : NULL, "limit_cgroup",
			      kill->limit_path, "limit_bytes", json_count(kill->limit_bytes),
			      "holders", describe_holders(&kill->holders), "by_memgov",
			      kill->by_memgov, "pids", describe_pids(kill), "bytes",
			      json_count(kill->bytes), "growth_rate", json_count(kill->growth_rate),
			      "spared", kill->spared));
}

void history_note_leak(History *history, const Node *node, bool leaks)
{
	unit_runs_note_leak(&history->units, node, leaks);
}

void history_add_exit(History *history, const Node *node, int status)
{
	unit_runs_note_exit(&history->units, node, status);
}

const Node *history_unit_around(const History *history, const Node *node)
{
	return unit_runs_find_around(&history->units, node) ?: node;
}

bool history_wants_event(const History *history, const Event *event)
{
	/* The rest is for alarms, which a gate that flaps must not crowd out. */
	return history && history->store &&
	       history->n_events < (event->alarming ? EVENTS_PER_TICK : EVENTS_PER_TICK / 2);
}

void history_add_event(History *history, json_t *event)
{
	history->n_events++;
	if (field_set_u64(event, "time", field_u64(event, "time_usec")) < 0)
		json_decref(TAKE_PTR(event));
	store_write(history->store, write_event, event);
}

static const char *describe_error(int error)
{
	if (error == -EPROTO)
		return "SQLite refuses a statement; its tables are not memgov's, or SQLite is too "
		       "old";
	return error == -EPROTONOSUPPORT ? "a later release wrote it" : strerror(-error);
}

static int on_answers(sd_event_source *source, int fd, uint32_t revents, void *userdata)
{
	History *history = userdata;

	for (Query *query; (query = store_take_answer(history->store)); query_free(query)) {
		Connection *connection = query->userdata;

		history->n_queries--;
		if (!connection)
			continue;
		if (query->result < 0)
			connection_error(
				connection, "Failed",
				json_pack("{s:s+ s:i}", "reason", "cannot read the history: ",
					  describe_error(query->result), "errno", -query->result));
		else
			connection_reply_text(connection, query->reply, query->reply_size);
	}
	return 0;
}

static void abandon(Connection *connection, void *userdata)
{
	((Query *)userdata)->userdata = NULL;
}

int history_ask(History *history, Connection *connection, Read read, json_t *parameters)
{
	_cleanup_json_ json_t *owned = parameters;
	Query *query;

	if (!history->store)
		return connection_refuse(
			connection, "Unavailable",
			"memgovd keeps no history; see its --history-size, and memgovctl health");
	if (history->n_queries >= (connection->admin ? QUERIES_MAX : USER_QUERIES_MAX))
		return connection_refuse(connection, "LimitExceeded",
					 "too many are reading the history; try again");
	query = owned ? calloc(1, sizeof(Query)) : NULL;
	if (!query)
		return -ENOMEM;
	*query = (Query){ .read = read, .parameters = TAKE_PTR(owned), .userdata = connection };
	job_runs_flush(&history->jobs, true);
	levels_flush(&history->levels, connection->admin);
	history->n_queries++;
	connection_defer(connection, abandon, query);
	store_ask(history->store, query);
	return 0;
}

static void on_event(Manager *m, void *state, const Event *event)
{
	History *history = m->history;

	if (!history)
		return;
	job_runs_event(&history->jobs, event);
	if (history->store)
		levels_event(&history->levels, event);
	unit_runs_event(&history->units, event);
}

static void act(Manager *m, void *state)
{
	unit_runs_act(&m->history->units);
}

static StoreHealth check_health(History *history)
{
	const char *dir = history->manager->options.state_dir;
	StoreHealth health = store_health(history->store);

	if (health.error < 0 && health.error != history->logged.error)
		log_limited(0, "History is not being kept in %s: %s", dir,
			    describe_error(health.error));
	if (health.set_aside && !history->logged.set_aside)
		log_warning("A damaged history is kept aside as %s/" DATABASE_DAMAGED_FILE, dir);
	if (health.dropped > history->logged.dropped && health.error == 0 &&
	    history->logged.error == 0)
		history->dropped_at = clock_now();
	history->logged = health;
	return health;
}

static void tick(Manager *m, void *state)
{
	History *history = m->history;

	history->n_events = 0;
	unit_runs_tick(&history->units);
	job_runs_flush(&history->jobs, false);
	levels_flush(&history->levels, false);
	if (history->store)
		check_health(history);
}

static void report(Manager *m, void *state, json_t *notes, json_t *degraded)
{
	const char *dir = m->options.state_dir;
	int start_error = ((const History *)state)->start_error;
	StoreHealth health;

	if (start_error < 0)
		report_add(degraded, "History is not being kept: %s.", strerror(-start_error));
	if (!m->history->store)
		return;
	health = check_health(m->history);
	/* Without root there is no right to the default folder, and that is no fault. */
	if (health.error < 0)
		report_add(health.error == -EACCES && geteuid() != 0 ? notes : degraded,
			   "History is not being kept in %s: %s.", dir,
			   describe_error(health.error));
	else if (m->history->dropped_at && clock_now() - m->history->dropped_at < DROP_WARNING_USEC)
		report_add(degraded, "The history's disk has fallen behind, and rows were lost.");
	if (health.set_aside)
		report_add(
			degraded,
			"The history was damaged and has begun again. The old file is kept aside "
			"as %s/" DATABASE_DAMAGED_FILE "; remove it to end this warning.",
			dir);
	if (health.dropped > 0)
		report_add(notes, "%ju rows of history have been lost.", (uintmax_t)health.dropped);
}

static int start_store(Manager *m, History *history)
{
	const Options *o = &m->options;
	int r = store_new(o->state_dir, o->history_age, o->history_bytes, &history->store);

	if (r >= 0)
		r = sd_event_add_io(m->event, &history->answers, store_fd(history->store), EPOLLIN,
				    on_answers, history);
	if (r < 0)
		store_free(TAKE_PTR(history->store));
	return r;
}

static int start(Manager *m, void *state)
{
	History *history = state;
	int r = m->options.history_bytes > 0 ? start_store(m, history) : 0;

	/* Work is governed all the same. */
	if (r < 0)
		history->start_error = log_warning_errno(r, "Cannot keep a history");
	history->manager = m;
	history->jobs = (JobRuns){ .store = history->store, .units = &history->units };
	history->levels.store = history->store;
	unit_runs_start(&history->units, m, history->store);
	m->history = history;
	return 0;
}

static int restore(Manager *m, void *state)
{
	unit_runs_restore(&m->history->units);
	return 0;
}

static void stop(Manager *m, void *state)
{
	History *history = state;

	if (TAKE_PTR(m->history)) {
		job_runs_stop(&history->jobs);
		levels_stop(&history->levels);
		unit_runs_stop(&history->units);
	}
	sd_event_source_disable_unref(history->answers);
	store_free(history->store);
}

const Feature feature_history = {
	.name = "the history",
	.state_size = sizeof(History),
	.start = start,
	.restore = restore,
	.stop = stop,
	.event = on_event,
	.act = act,
	.tick = tick,
	.report = report,
};

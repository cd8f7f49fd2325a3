/* The methods on permits: Acquire, ReportUse and Release. */
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/file.h"
#include "core/explain.h"
#include "daemon/enforce/enforcer.h"
#include "daemon/features.h"
#include "daemon/log.h"
#include "daemon/names.h"
#include "daemon/record.h"
#include "daemon/sense/tree.h"
#include "daemon/serve/server.h"
#include "daemon/workloads/holder.h"
#include "daemon/workloads/places.h"

#define CLAIM_USEC (2 * USEC_PER_SEC)
/* A waiter hears a changed reason again once it has waited twice as long, or this much longer. */
#define EXPLAIN_INTERVAL_MAX_USEC (30 * USEC_PER_SEC)
#define STARVED_REPORTS_MAX 8
#define UNREAD_CALLS_MAX 8
#define RELEASE "io.memgov.Release"

static int refuse(Connection *connection, int error, const char *pool, uint64_t bytes)
{
	Explanation why;

	if (error == -ENOENT)
		return connection_error(connection, "UnknownPool",
					json_pack("{s:s}", "pool", pool));
	if (error == -EFBIG) {
		size_explain(connection->manager->governor, connection->cgroup->node, bytes, &why);
		return connection_refuse(connection, "TooLarge", "%s", why.text);
	}
	if (error != -EDQUOT)
		return connection_fail(connection, error);
	snprintf(why.text, sizeof(why.text),
		 "A group may have %ju permits and requests, in %d lanes.",
		 (uintmax_t)server_group_cap(connection->manager), GROUP_LANES_MAX);
	report_hoarding(connection->cgroup, why.text);
	return connection_refuse(connection, "LimitExceeded", "%s", why.text);
}

static void on_cancel(Connection *connection, void *userdata)
{
	permit_end_job(userdata, NULL);
}

static int submit(Connection *connection, Permits *permits, JobSpec *spec, bool may_wait)
{
	const Group *group = connection->cgroup->node->group;
	char scope[PATH_MAX];
	Permit *permit;
	int r = connection->permit ? 0 : permit_new(permits, connection, &connection->permit);

	if (r < 0)
		return r;
	if (group->n_granted + group->n_waiting >= server_group_cap(permits->manager))
		return -EDQUOT;
	permit = connection->permit;
	spec->id = ++permits->last_id;
	spec->node = connection->cgroup->node;
	spec->userdata = permit;
	spec->owner = (uint64_t)permit->pid;
	spec->user = permit->uid;
	spec->place = place_check(connection->cgroup, permit->pid, spec->place);
	spec->pausable &=
		spec->kind != JOB_PERMIT && enforcer_can_pause(permits->manager, permit->pid);
	if (spec->sizing == SIZING_LEARNED)
		spec->scope = permit_scope(permit, spec->node, scope);
	r = governor_add_job(permits->manager->governor, spec, clock_now(), &permit->job);
	spec->scope = NULL;
	if (r < 0)
		return r == -EMFILE ? -EDQUOT : r;
	permit->may_wait = may_wait;
	permit->command_pid = 0;
	permit->refusal = 0;
	permit->reason_hash = 0;
	list_append(&permits->undecided, &permit->in_news);
	connection_defer(connection, on_cancel, permit);
	return 0;
}

static int method_acquire(Connection *connection, void *state, json_t *parameters)
{
	char pool[LABEL_MAX + 1] = "parser", lane[LABEL_MAX + 1] = "", name[LABEL_MAX + 1] = "";
	JobSpec spec = { .pool = pool, .lane = lane, .name = name, .bytes = UINT64_MAX };
	bool learn = false, may_wait = true;
	Permits *permits = state;
	const Permit *lender;
	char digest[LABEL_MAX + 1] = "";
	const char *outer = "", *kind = "permit", *ignored;
	int r;

	if (!CONNECTION_PARSE(
		    connection, parameters, OPTIONAL(LABEL, "pool", pool),
		    OPTIONAL(LABEL, "lane", lane), OPTIONAL(LABEL, "name", name),
		    OPTIONAL(NUMBER, "bytes", &spec.bytes), OPTIONAL(BOOL, "learn", &learn),
		    OPTIONAL(BOOL, "catch_up", &spec.catch_up), OPTIONAL(STRING, "outer", &outer),
		    OPTIONAL(BOOL, "wait", &may_wait), OPTIONAL(LABEL, "digest", digest),
		    OPTIONAL(STRING, "former_name", &ignored), OPTIONAL(STRING, "kind", &kind),
		    OPTIONAL(BOOL, "pausable", &spec.pausable),
		    OPTIONAL(BOOL, "repeatable", &spec.repeatable),
		    OPTIONAL(NUMBER, "place", &spec.place)))
		return 0;
	while (spec.kind < JOB_CGROUP && !streq(kind, job_kind_name(spec.kind)))
		spec.kind++;
	if (spec.kind == JOB_CGROUP)
		return connection_invalid_parameter(connection, "kind");
	spec.digest = digest;
	if (connection->permit && connection->permit->job)
		return connection_error(connection, "AlreadyHolding", json_object());
	spec.sizing = learn                      ? SIZING_LEARNED
		      : spec.bytes == UINT64_MAX ? SIZING_POOL
						 : SIZING_STATED;
	if (spec.bytes == UINT64_MAX)
		spec.bytes = 0;
	lender = map_get_string(&permits->by_token, outer);
	spec.outer = lender ? lender->job : NULL;
	r = submit(connection, permits, &spec, may_wait);
	return r < 0 ? refuse(connection, r, pool, spec.bytes) : 0;
}

/* Whether nobody would gain if this permit were given back, and it could be had again at once. */
static bool is_uncontended(const Job *job)
{
	LIMIT_FOREACH_ABOVE(limit, job->node)
		if (limit->gate.closed || limit->n_restrained > 0 ||
		    !list_is_empty(&limit->blocked))
			return false;
	return job->pool->n_waiting == 0 && job->pool->n_granted <= job->pool->max &&
	       job->node->group->n_waiting == 0 && !job->node->group->cordoned;
}

static json_t *only_if(bool condition)
{
	return condition ? json_true() : NULL;
}

/* Only what there is to say, so a library's permit that runs freely is told nothing. */
static json_t *describe_state(const Manager *m, const Job *job)
{
	const Control *control = control_of(m->enforcer, job);
	bool stopped = job->stopped && !job->rehearsed;
	const char *state = NULL;
	Explanation why;

	if (stopped)
		state = result_name(job->stopped);
	else if (job_is_paused(job) && !job->rehearsed)
		state = restraint_name(job->restraint);
	restraint_explain(m->governor, job, &why);
	return json_pack("{s:s* s:s* s:o* s:o* s:o* s:o*}", "state", state, "reason",
			 state ? why.text : NULL, "wanted",
			 only_if(job->kind != JOB_PERMIT && job_is_wanted(m->governor, job)),
			 "uncontended", only_if(job->kind == JOB_STEP && is_uncontended(job)),
			 "followed", only_if(control && control->top > 0), "peak_bytes",
			 stopped ? json_integer(json_count(job->peak_bytes)) : NULL);
}

static int method_report_use(Connection *connection, void *state, json_t *parameters)
{
	const char *text = "";
	uint64_t bytes = 0, pid = 0, reserved;
	Manager *m = connection->manager;
	Permit *permit;
	bool is_new_pid;

	if (!CONNECTION_PARSE(connection, parameters, REQUIRED(STRING, "permit", &text),
			      REQUIRED(NUMBER, "bytes", &bytes), OPTIONAL(NUMBER, "pid", &pid)))
		return 0;
	permit = map_get_string(&((Permits *)state)->by_token, text);
	if (!permit)
		return connection_error(connection, "UnknownPermit", json_object());
	reserved = permit->job->bytes;
	if (!permit->job->pausable)
		governor_report_use(m->governor, permit->job, bytes, clock_now());
	else
		enforcer_report_use(m->enforcer, permit->job, bytes, connection->peer.pid,
				    (pid_t)min_u64(pid, INT32_MAX));
	is_new_pid = permit->job->pausable && pid > 0 && pid != (uint64_t)permit->command_pid;
	if (is_new_pid)
		permit->command_pid = (pid_t)min_u64(pid, INT32_MAX);
	if (is_new_pid || permit->job->bytes != reserved)
		permit_rewrite(permit);
	else
		list_append(&permit->permits->changed, &permit->in_changed);
	return connection_reply(connection, describe_state(m, permit->job));
}

static int method_release(Connection *connection, void *state, json_t *parameters)
{
	Outcome outcome = { .peak_bytes = UINT64_MAX };
	char lane[LABEL_MAX + 1] = "(none)";
	const char *result = NULL;
	bool oom_killed = false;
	const char *text = "";
	Permit *permit;

	if (!CONNECTION_PARSE(connection, parameters, REQUIRED(STRING, "permit", &text),
			      OPTIONAL(LABEL, "lane", lane),
			      OPTIONAL(NUMBER, "peak_bytes", &outcome.peak_bytes),
			      OPTIONAL(BOOL, "oom_killed", &oom_killed),
			      OPTIONAL(STRING, "result", &result)))
		return 0;
	if (result && result_from_name(result) < 0)
		return connection_invalid_parameter(connection, "result");
	/* A caller that gives no result gives a peak only for a job that succeeded or ran out. */
	if (result)
		outcome.result = result_from_name(result);
	else if (outcome.peak_bytes != UINT64_MAX)
		outcome.result = oom_killed ? RESULT_OOM_KILLED : RESULT_SUCCESS;
	if (outcome.peak_bytes == UINT64_MAX)
		outcome.peak_bytes = 0;
	permit = map_get_string(&((Permits *)state)->by_token, text);
	if (!permit) {
		log_limited(0, "%s released a permit that it does not hold, in the lane %s",
			    connection->cgroup->node->group->node->path, lane);
		return connection_error(connection, "UnknownPermit", json_object());
	}
	permit_end_job(permit, outcome.result == RESULT_UNKNOWN ? NULL : &outcome);
	if (!permit->connection)
		permit_destroy(permit);
	return connection_reply(connection, json_object());
}

static void tell_grant(Permit *permit)
{
	const Job *job = permit->job;
	int r = permit_issue(permit);

	if (r < 0) {
		log_limited(r, "Cannot record a permit for %s", job->node->path);
		connection_fail(permit->connection, r);
		permit_end_job(permit, NULL);
		return;
	}
	connection_reply(
		permit->connection,
		json_pack("{s:s s:s+ s:I s:b s:I s:o*}", "permit", permit->token.text, "fifo",
			  FIFOS_DIR "/", permit->file.text, "reserved_bytes",
			  json_count(job->bytes), "borrowed", job->borrowed, "place",
			  json_count(job->arrived_at), "pool_max",
			  job->pool->max == COUNT_UNLIMITED ? NULL : json_integer(job->pool->max)));
}

static void tell_reason(Permit *permit, usec_t now)
{
	uint64_t hash = 1;
	Explanation why;

	job_explain(permit->permits->manager->governor, permit->job, &why);
	for (const char *p = why.text; *p; p++)
		hash = hash * 31 + (unsigned char)*p;
	if (hash != permit->reason_hash)
		connection_notify(permit->connection,
				  json_pack("{s:s s:I}", "waiting", why.text, "place",
					    json_count(permit->job->arrived_at)));
	permit->reason_hash = hash;
	permit->explained_at = now;
}

static void tell(Permit *permit)
{
	const Job *job = permit->job;
	Connection *connection = permit->connection;
	Explanation why;

	if (job->granted) {
		tell_grant(permit);
	} else if (permit->refusal < 0) {
		refuse(connection, permit->refusal, job->pool->name, job->asked_bytes);
		permit_end_job(permit, NULL);
	} else if (!permit->may_wait) {
		job_explain(connection->manager->governor, job, &why);
		connection_refuse(connection, "WouldWait", "%s", why.text);
		permit_end_job(permit, NULL);
	} else if (connection->more) {
		tell_reason(permit, job->arrived_at);
		list_append(&permit->permits->waiting, &permit->in_news);
	}
}

static void act(Manager *m, void *state)
{
	Permits *permits = state;

	for (Permit *permit; (permit = LIST_FIRST_ITEM(&permits->undecided, Permit, in_news));) {
		list_remove(&permit->in_news);
		if (!permit->connection->closing)
			tell(permit);
	}
}

static void rewrite_changed(Permits *permits)
{
	LIST_FOREACH(Permit, permit, &permits->changed, in_changed)
		permit_rewrite(permit);
}

/*
 * memgovctl reads its grant at once, unless it has been stopped or frozen, and then the permit
 * would hold others back for nothing. Once it runs again it finds the connection closed, and asks
 * anew.
 */
static bool is_unclaimed(const Permit *permit, usec_t now)
{
	const Job *job = permit->job;
	int unread_bytes;

	if (!permit->connection || !job || job->kind == JOB_PERMIT || job->peak_bytes > 0 ||
	    sub_sat(now, job->granted_at) < CLAIM_USEC)
		return false;
	return ioctl(permit->connection->stream.fd, SIOCOUTQ, &unread_bytes) == 0 &&
	       unread_bytes > 0 && !permit_has_holder(permit);
}

static void tick(Manager *m, void *state)
{
	Permits *permits = state;
	usec_t now = clock_now();

	LIST_FOREACH(Permit, permit, &permits->waiting, in_news)
		if (now - permit->explained_at >=
		    min_u64(permit->explained_at - permit->job->arrived_at,
			    EXPLAIN_INTERVAL_MAX_USEC))
			tell_reason(permit, now);
	rewrite_changed(permits);
	MAP_FOREACH(Permit, permit, &permits->by_token)
		if (is_unclaimed(permit, now)) {
			place_keep(permit->job);
			connection_close(permit->connection);
		}
	MAP_FOREACH(Permit, permit, &permits->by_token)
		if (!permit->connection && !permit->fifo_source) {
			permit_follow_fifo(permit);
			break;
		}
}

static void on_event(Manager *m, void *state, const Event *event)
{
	Permit *permit = event->job ? event->job->userdata : NULL;

	if (!permit || event->job->kind == JOB_CGROUP)
		return;
	if (event->kind == EVENT_GRANTED || event->kind == EVENT_REFUSED) {
		permit->refusal = event->error;
		list_append(&((Permits *)state)->undecided, &permit->in_news);
	} else if (event->kind == EVENT_JOB_ENDED) {
		permit->job = NULL;
		list_remove(&permit->in_news);
	}
}

/* A holder sends Release and exits. Its result counts, though no reply can reach it any more. */
static void take_unread_release(Permits *permits, Connection *connection)
{
	const Permit *permit = connection->permit;

	if (!permit || !permit->job || connection->calling)
		return;
	connection_close(connection);
	for (unsigned i = 0; i < UNREAD_CALLS_MAX && permit->job; i++) {
		_cleanup_json_ json_t *call = NULL;

		if (stream_receive(&connection->stream, &call) <= 0)
			return;
		if (streq(json_string_value(json_object_get(call, "method")) ?: "", RELEASE))
			method_release(connection, permits, json_object_get(call, "parameters"));
	}
}

static void hanging_up(Manager *m, void *state, Cgroup *cgroup)
{
	NODE_FOREACH(node, cgroup->node)
		LIST_FOREACH(Connection, connection, &cgroup_of(node)->connections, in_cgroup)
			take_unread_release(state, connection);
}

static void disconnected(Manager *m, void *state, Connection *connection)
{
	Permit *permit;

	if (connection->cgroup)
		take_unread_release(state, connection);
	permit = TAKE_PTR(connection->permit);
	if (!permit)
		return;
	permit->connection = NULL;
	permit_follow_fifo(permit);
}

static int start(Manager *m, void *state)
{
	Permits *permits = state;

	permits->manager = m;
	permits->fifos_fd = dir_ensure_at(m->public_fd, FIFOS_DIR, 0711);
	permits->records_fd = records_open(m->runtime_fd, "permits");
	return permits->fifos_fd < 0 ? permits->fifos_fd : permits->records_fd;
}

static int restore(Manager *m, void *state)
{
	return permits_restore(state);
}

static void stop(Manager *m, void *state)
{
	Permits *permits = state;

	rewrite_changed(permits);
	LIST_FOREACH(Permit, permit, &permits->all, in_permits)
		permit_free(permit);
	map_clear(&permits->by_token);
	closep(&permits->fifos_fd);
	closep(&permits->records_fd);
}

static void report(Manager *m, void *state, json_t *notes, json_t *degraded)
{
	size_t count = 0;

	LIST_FOREACH(Group, group, &m->governor->groups, in_governor) {
		const Job *job = group_starved_job(m->governor, group);
		Explanation why;

		if (!job || count++ >= STARVED_REPORTS_MAX)
			continue;
		job_explain(m->governor, job, &why);
		report_add(degraded, "Nothing of %s runs, and a job there has waited for %s: %s.",
			   cgroup_name(cgroup_of(group->node)),
			   format_duration(clock_now() - job->arrived_at).text, why.text);
	}
}

const Feature feature_permits = {
	.name = "permits",
	.state_size = sizeof(Permits),
	.start = start,
	.restore = restore,
	.stop = stop,
	.event = on_event,
	.act = act,
	.tick = tick,
	.hanging_up = hanging_up,
	.disconnected = disconnected,
	.report = report,
	.methods =
		(const Method[]){
			{ "io.memgov.Acquire", method_acquire },
			{ "io.memgov.ReportUse", method_report_use },
			{ RELEASE, method_release },
			{ 0 },
		},
};

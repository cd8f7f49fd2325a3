/* The methods on permits: Acquire, ReportUse and Release. */
#include "base/clock.h"
#include "base/file.h"
#include "core/explain.h"
#include "daemon/features.h"
#include "daemon/log.h"
#include "daemon/record.h"
#include "daemon/server.h"
#include "daemon/tree.h"
#include "daemon/workloads/ticket.h"

/* A waiter hears a changed reason again once it has waited twice as long, or this much longer. */
#define EXPLAIN_INTERVAL_MAX_USEC (30 * USEC_PER_SEC)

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
	ticket_end_request(userdata, NULL);
}

static int submit(Connection *connection, Permits *permits, RequestSpec *spec, bool may_wait)
{
	const Group *group = connection->cgroup->node->group;
	Ticket *ticket;
	int r = connection->ticket ? 0 : ticket_new(permits, connection, &connection->ticket);

	if (r < 0)
		return r;
	if (group->n_granted + group->n_waiting >= server_group_cap(permits->manager))
		return -EDQUOT;
	ticket = connection->ticket;
	spec->id = ++permits->last_id;
	spec->node = connection->cgroup->node;
	spec->userdata = ticket;
	r = governor_request(permits->manager->governor, spec, clock_now(), &ticket->request);
	if (r < 0)
		return r == -EMFILE ? -EDQUOT : r;
	ticket->may_wait = may_wait;
	ticket->refusal = 0;
	ticket->reason_hash = 0;
	list_append(&permits->undecided, &ticket->in_news);
	connection_defer(connection, on_cancel, ticket);
	return 0;
}

static int method_acquire(Connection *connection, void *state, json_t *parameters)
{
	char pool[LABEL_MAX + 1] = "parser", lane[LABEL_MAX + 1] = "", name[LABEL_MAX + 1] = "";
	RequestSpec spec = { .pool = pool, .lane = lane, .name = name, .bytes = UINT64_MAX };
	bool learn = false, may_wait = true;
	Permits *permits = state;
	const Ticket *lender;
	const char *outer = "";
	int r;

	if (!CONNECTION_PARSE(connection, parameters, OPTIONAL(LABEL, "pool", pool),
			      OPTIONAL(LABEL, "lane", lane), OPTIONAL(LABEL, "name", name),
			      OPTIONAL(NUMBER, "bytes", &spec.bytes),
			      OPTIONAL(BOOL, "learn", &learn),
			      OPTIONAL(BOOL, "catch_up", &spec.catch_up),
			      OPTIONAL(STRING, "outer", &outer), OPTIONAL(BOOL, "wait", &may_wait)))
		return 0;
	if (connection->ticket && connection->ticket->request)
		return connection_error(connection, "AlreadyHolding", json_object());
	spec.sizing = learn                      ? SIZING_LEARNED
		      : spec.bytes == UINT64_MAX ? SIZING_POOL
						 : SIZING_STATED;
	if (spec.bytes == UINT64_MAX)
		spec.bytes = 0;
	lender = map_get_string(&permits->by_permit, outer);
	spec.outer = lender ? lender->request : NULL;
	r = submit(connection, permits, &spec, may_wait);
	return r < 0 ? refuse(connection, r, pool, spec.bytes) : 0;
}

static int method_report_use(Connection *connection, void *state, json_t *parameters)
{
	const char *permit = "";
	const Ticket *ticket;
	uint64_t bytes = 0;

	if (!CONNECTION_PARSE(connection, parameters, REQUIRED(STRING, "permit", &permit),
			      REQUIRED(NUMBER, "bytes", &bytes)))
		return 0;
	ticket = map_get_string(&((Permits *)state)->by_permit, permit);
	if (!ticket)
		return connection_error(connection, "UnknownPermit", json_object());
	governor_report_use(connection->manager->governor, ticket->request, bytes, clock_now());
	return connection_reply(connection, json_object());
}

static int method_release(Connection *connection, void *state, json_t *parameters)
{
	Outcome outcome = { .peak_bytes = UINT64_MAX };
	char lane[LABEL_MAX + 1] = "(none)";
	const char *permit = "";
	Ticket *ticket;

	if (!CONNECTION_PARSE(connection, parameters, REQUIRED(STRING, "permit", &permit),
			      OPTIONAL(LABEL, "lane", lane),
			      OPTIONAL(NUMBER, "peak_bytes", &outcome.peak_bytes),
			      OPTIONAL(BOOL, "oom_killed", &outcome.oom_killed)))
		return 0;
	ticket = map_get_string(&((Permits *)state)->by_permit, permit);
	if (!ticket) {
		log_limited(0, "%s released a permit that it does not hold, in the lane %s",
			    connection->cgroup->node->group->node->path, lane);
		return connection_error(connection, "UnknownPermit", json_object());
	}
	ticket_end_request(ticket, outcome.peak_bytes == UINT64_MAX ? NULL : &outcome);
	if (!ticket->connection)
		ticket_destroy(ticket);
	return connection_reply(connection, json_object());
}

static void tell_grant(Ticket *ticket)
{
	const Request *request = ticket->request;
	int r = ticket_issue(ticket);

	if (r < 0) {
		log_limited(r, "Cannot record a permit for %s", request->node->path);
		connection_fail(ticket->connection, r);
		ticket_end_request(ticket, NULL);
		return;
	}
	connection_reply(ticket->connection,
			 json_pack("{s:s s:s+ s:I s:b}", "permit", ticket->permit.text, "fifo",
				   FIFOS_DIR "/", ticket->file.text, "reserved_bytes",
				   json_count(request->bytes), "borrowed", request->borrowed));
}

static void tell_reason(Ticket *ticket, usec_t now)
{
	uint64_t hash = 1;
	Explanation why;

	request_explain(ticket->permits->manager->governor, ticket->request, &why);
	for (const char *p = why.text; *p; p++)
		hash = hash * 31 + (unsigned char)*p;
	if (hash != ticket->reason_hash)
		connection_notify(ticket->connection, json_pack("{s:s}", "waiting", why.text));
	ticket->reason_hash = hash;
	ticket->explained_at = now;
}

static void tell(Ticket *ticket)
{
	const Request *request = ticket->request;
	Connection *connection = ticket->connection;
	Explanation why;

	if (request->granted) {
		tell_grant(ticket);
	} else if (ticket->refusal < 0) {
		refuse(connection, ticket->refusal, request->pool->name, request->asked_bytes);
		ticket_end_request(ticket, NULL);
	} else if (!ticket->may_wait) {
		request_explain(connection->manager->governor, request, &why);
		connection_refuse(connection, "WouldWait", "%s", why.text);
		ticket_end_request(ticket, NULL);
	} else if (connection->more) {
		tell_reason(ticket, request->arrived_at);
		list_append(&ticket->permits->waiting, &ticket->in_news);
	}
}

static void settle(Manager *m, void *state)
{
	Permits *permits = state;

	for (Ticket *ticket; (ticket = LIST_FIRST_ITEM(&permits->undecided, Ticket, in_news));) {
		list_remove(&ticket->in_news);
		if (!ticket->connection->closing)
			tell(ticket);
	}
}

static void tick(Manager *m, void *state)
{
	Permits *permits = state;
	usec_t now = clock_now();

	LIST_FOREACH(Ticket, ticket, &permits->waiting, in_news)
		if (now - ticket->explained_at >=
		    min_u64(ticket->explained_at - ticket->request->arrived_at,
			    EXPLAIN_INTERVAL_MAX_USEC))
			tell_reason(ticket, now);
	MAP_FOREACH(Ticket, ticket, &permits->by_permit)
		if (!ticket->connection && !ticket->fifo_source) {
			ticket_follow_fifo(ticket);
			break;
		}
}

static void on_event(Manager *m, void *state, const Event *event)
{
	Ticket *ticket = event->request ? event->request->userdata : NULL;

	if (!ticket)
		return;
	if (event->kind == EVENT_GRANTED || event->kind == EVENT_REFUSED) {
		ticket->refusal = event->error;
		list_append(&((Permits *)state)->undecided, &ticket->in_news);
	} else if (event->kind == EVENT_REQUEST_ENDED) {
		ticket->request = NULL;
		list_remove(&ticket->in_news);
	}
}

static void disconnected(Manager *m, void *state, Connection *connection)
{
	Ticket *ticket = TAKE_PTR(connection->ticket);

	if (!ticket)
		return;
	ticket->connection = NULL;
	ticket_follow_fifo(ticket);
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
	return tickets_restore(state);
}

static void stop(Manager *m, void *state)
{
	Permits *permits = state;

	LIST_FOREACH(Ticket, ticket, &permits->tickets, in_permits)
		ticket_free(ticket);
	map_clear(&permits->by_permit);
	closep(&permits->fifos_fd);
	closep(&permits->records_fd);
}

const Feature feature_permits = {
	.name = "permits",
	.state_size = sizeof(Permits),
	.start = start,
	.restore = restore,
	.stop = stop,
	.event = on_event,
	.settle = settle,
	.tick = tick,
	.disconnected = disconnected,
	.methods =
		(const Method[]){
			{ "io.memgov.Acquire", method_acquire },
			{ "io.memgov.ReportUse", method_report_use },
			{ "io.memgov.Release", method_release },
			{ 0 },
		},
};

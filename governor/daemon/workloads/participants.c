/* The workload's side of the drain barrier: Join, Acknowledge, BeginWork and Leave. */
#include "base/clock.h"
#include "base/file.h"
#include "daemon/features.h"
#include "daemon/log.h"
#include "daemon/sense/tree.h"
#include "daemon/serve/server.h"
#include "daemon/token.h"
#include "daemon/workloads/drain-record.h"

typedef struct Participants {
	int records_fd;
	uint64_t last_id;
	Map by_token;
	bool unrecorded; /* some record is out of date */
} Participants;

typedef struct Session {
	Identity identity; /* first, since it is the participant's userdata */
	Participants *participants;
	Token token;
	Connection *connection;
	Participant *participant; /* NULL once its cgroup is gone */
} Session;

static void record(Participants *participants, const Group *group)
{
	int r = drain_record_write(participants->records_fd, group, group->cordoned);

	if (r < 0)
		log_limited(r, "Cannot record the participants of %s", group->node->path);
	participants->unrecorded |= r < 0;
}

static void session_end(Session *session, bool clean)
{
	Manager *m = session->connection->manager;

	/* At shutdown it stays in the record, for the next daemon to expect. */
	if (session->participant && !m->stopping) {
		const Group *group = session->participant->node->group;

		governor_leave(m->governor, session->participant, clean, clock_now());
		record(session->participants, group);
	}
	map_remove_string(&session->participants->by_token, session->token.text);
	free(session);
}

static void on_cancel(Connection *connection, void *userdata)
{
	session_end(userdata, false);
}

static int join(Session *session, const char *name, const char *previous)
{
	Participants *participants = session->participants;
	Node *node = session->connection->cgroup->node;
	int r = token_new(&session->token);
	bool expected;

	identity_make(&session->identity, &session->token, session->connection->peer.pid, name);
	expected = r >= 0 && drain_record_take_expected(node->group, &session->identity, previous);
	if (r >= 0)
		r = map_put_string(&participants->by_token, session->token.text, session);
	if (r >= 0)
		r = governor_join(session->connection->manager->governor, node,
				  ++participants->last_id, name, expected, clock_now(),
				  &session->participant);
	if (r < 0)
		return r;
	session->participant->userdata = &session->identity;
	return drain_record_write(participants->records_fd, node->group, node->group->cordoned);
}

static int method_join(Connection *connection, void *state, json_t *parameters)
{
	char name[LABEL_MAX + 1] = "", reason[64];
	const char *previous = NULL;
	Session *session;
	int r;

	if (!CONNECTION_PARSE(connection, parameters, OPTIONAL(LABEL, "name", name),
			      OPTIONAL(STRING, "previous", &previous)) ||
	    !connection_require_more(connection))
		return 0;
	if (connection->cgroup->node->group->n_participants >= GROUP_PARTICIPANTS_MAX) {
		snprintf(reason, sizeof(reason), "A group may have %d participants.",
			 GROUP_PARTICIPANTS_MAX);
		report_hoarding(connection->cgroup, reason);
		return connection_refuse(connection, "LimitExceeded", "%s", reason);
	}
	session = malloc(sizeof(Session));
	if (!session)
		return -ENOMEM;
	*session = (Session){ .participants = state, .connection = connection };
	r = join(session, name, previous);
	if (r < 0) {
		session_end(session, true);
		return r;
	}
	connection_defer(connection, on_cancel, session);
	return connection_notify(connection,
				 json_pack("{s:s}", "participant", session->token.text));
}

/* Answers the call and returns NULL if there is none. */
static Session *find(Connection *connection, Participants *participants, const char *token)
{
	Session *session = map_get_string(&participants->by_token, token);

	if (session && session->participant)
		return session;
	connection_error(connection, "UnknownParticipant", json_object());
	return NULL;
}

static int method_acknowledge(Connection *connection, void *state, json_t *parameters)
{
	const char *token = "", *failure = NULL;
	const Session *session;
	uint64_t flush = 0;

	if (!CONNECTION_PARSE(connection, parameters, REQUIRED(STRING, "participant", &token),
			      REQUIRED(NUMBER, "flush", &flush),
			      OPTIONAL(STRING, "failure", &failure)))
		return 0;
	session = find(connection, state, token);
	if (!session)
		return 0;
	if (governor_acknowledge(connection->manager->governor, session->participant, flush,
				 failure != NULL, clock_now()) < 0)
		return connection_error(connection, "StaleFlush", json_object());
	if (failure)
		log_limited(0, "%s of %s failed to flush: %s",
			    session->participant->name ? session->participant->name
						       : "A participant",
			    session->participant->node->path, failure);
	return connection_reply(connection, json_object());
}

static Session *find_named(Connection *connection, Participants *participants, json_t *parameters)
{
	const char *token = "";

	return CONNECTION_PARSE(connection, parameters, REQUIRED(STRING, "participant", &token))
		       ? find(connection, participants, token)
		       : NULL;
}

static int method_begin_work(Connection *connection, void *state, json_t *parameters)
{
	const Session *session = find_named(connection, state, parameters);

	if (!session)
		return 0;
	if (governor_begin_work(connection->manager->governor, session->participant, clock_now()) <
	    0)
		return connection_error(connection, "Cordoned", json_object());
	return connection_reply(connection, json_object());
}

static int method_leave(Connection *connection, void *state, json_t *parameters)
{
	Session *session = find_named(connection, state, parameters);

	if (!session)
		return 0;
	connection_reply(session->connection,
			 json_pack("{s:s}", "participant", session->token.text));
	session_end(session, true);
	return connection_reply(connection, json_object());
}

static void on_event(Manager *m, void *state, const Event *event)
{
	Session *session = event->participant ? event->participant->userdata : NULL;
	Participants *participants = state;

	if (session && event->kind == EVENT_FLUSH)
		connection_notify(session->connection,
				  json_pack("{s:s s:I}", "participant", session->token.text,
					    "flush", json_count(event->number)));
	else if (session && event->kind == EVENT_PARTICIPANT_ENDED)
		session->participant = NULL;
	else if (event->kind == EVENT_GROUP_REMOVED)
		drain_record_remove(participants->records_fd, event->group);
	else if (event->kind == EVENT_NODE_REMOVED)
		json_decref(TAKE_PTR(cgroup_of(event->node)->expected));
	else if (event->kind == EVENT_RULES_SET || event->kind == EVENT_RESUMED)
		participants->unrecorded = true;
}

static void record_all(Manager *m, Participants *participants)
{
	participants->unrecorded = false;
	LIST_FOREACH(Group, group, &m->governor->groups, in_governor)
		if (group->took_part || group->cordoned || group->n_lost > 0)
			record(participants, group);
	participants->unrecorded |= drain_records_keep_cordons(m, participants->records_fd) < 0;
}

static void act(Manager *m, void *state)
{
	if (((Participants *)state)->unrecorded)
		record_all(m, state);
}

static int start(Manager *m, void *state)
{
	return ((Participants *)state)->records_fd = drain_records_open(m);
}

static int restore(Manager *m, void *state)
{
	return drain_records_restore(m, ((Participants *)state)->records_fd);
}

static void stop(Manager *m, void *state)
{
	Participants *participants = state;

	MAP_FOREACH(Node, node, &m->governor->nodes)
		json_decref(TAKE_PTR(cgroup_of(node)->expected));
	map_clear(&participants->by_token);
	closep(&participants->records_fd);
}

const Feature feature_participants = {
	.name = "participants",
	.state_size = sizeof(Participants),
	.start = start,
	.restore = restore,
	.stop = stop,
	.event = on_event,
	.act = act,
	.methods =
		(const Method[]){
			{ "io.memgov.Join", method_join },
			{ "io.memgov.Acknowledge", method_acknowledge },
			{ "io.memgov.BeginWork", method_begin_work },
			{ "io.memgov.Leave", method_leave },
			{ 0 },
		},
};

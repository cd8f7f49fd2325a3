/* The workload's side of the drain barrier: Join, Acknowledge, BeginWork and Leave. */
#include "base/clock.h"
#include "base/file.h"
#include "daemon/features.h"
#include "daemon/log.h"
#include "daemon/server.h"
#include "daemon/token.h"
#include "daemon/tree.h"
#include "daemon/workloads/drain-record.h"

typedef struct Members {
	int records_fd;
	uint64_t last_id;
	Map by_token;
	bool unrecorded; /* some record is out of date */
} Members;

typedef struct Member {
	Members *members;
	Token token;
	Connection *connection;
	Participant *participant; /* NULL once its cgroup is gone */
} Member;

static void record(Members *members, const Group *group)
{
	int r = drain_record_write(members->records_fd, group, group->cordoned);

	if (r < 0)
		log_limited(r, "Cannot record the participants of %s", group->node->path);
	members->unrecorded |= r < 0;
}

static void member_end(Member *member, bool clean)
{
	Manager *m = member->connection->manager;

	/* At shutdown it stays in the record, for the next daemon to expect. */
	if (member->participant && !m->stopping) {
		const Group *group = member->participant->node->group;

		governor_leave(m->governor, member->participant, clean, clock_now());
		record(member->members, group);
	}
	map_remove_string(&member->members->by_token, member->token.text);
	free(member);
}

static void on_cancel(Connection *connection, void *userdata)
{
	member_end(userdata, false);
}

static int join(Member *member, const char *name)
{
	Members *members = member->members;
	Node *node = member->connection->cgroup->node;
	int r = token_new(&member->token);

	if (r >= 0)
		r = map_put_string(&members->by_token, member->token.text, member);
	if (r >= 0)
		r = governor_join(member->connection->manager->governor, node, ++members->last_id,
				  name, clock_now(), &member->participant);
	if (r < 0)
		return r;
	member->participant->userdata = member;
	return drain_record_write(members->records_fd, node->group, node->group->cordoned);
}

static int method_join(Connection *connection, void *state, json_t *parameters)
{
	char name[LABEL_MAX + 1] = "", reason[64];
	Member *member;
	int r;

	if (!CONNECTION_PARSE(connection, parameters, OPTIONAL(LABEL, "name", name)) ||
	    !connection_require_more(connection))
		return 0;
	if (connection->cgroup->node->group->n_participants >= GROUP_PARTICIPANTS_MAX) {
		snprintf(reason, sizeof(reason), "A group may have %d participants.",
			 GROUP_PARTICIPANTS_MAX);
		report_hoarding(connection->cgroup, reason);
		return connection_refuse(connection, "LimitExceeded", "%s", reason);
	}
	member = malloc(sizeof(Member));
	if (!member)
		return -ENOMEM;
	*member = (Member){ .members = state, .connection = connection };
	r = join(member, name);
	if (r < 0) {
		member_end(member, true);
		return r;
	}
	connection_defer(connection, on_cancel, member);
	return connection_notify(connection, json_pack("{s:s}", "participant", member->token.text));
}

/* Answers the call and returns NULL if there is none. */
static Member *find(Connection *connection, Members *members, const char *token)
{
	Member *member = map_get_string(&members->by_token, token);

	if (member && member->participant)
		return member;
	connection_error(connection, "UnknownParticipant", json_object());
	return NULL;
}

static int method_acknowledge(Connection *connection, void *state, json_t *parameters)
{
	const char *token = "", *failure = NULL;
	const Member *member;
	uint64_t flush = 0;

	if (!CONNECTION_PARSE(connection, parameters, REQUIRED(STRING, "participant", &token),
			      REQUIRED(NUMBER, "flush", &flush),
			      OPTIONAL(STRING, "failure", &failure)))
		return 0;
	member = find(connection, state, token);
	if (!member)
		return 0;
	if (governor_acknowledge(connection->manager->governor, member->participant, flush,
				 failure != NULL, clock_now()) < 0)
		return connection_error(connection, "StaleFlush", json_object());
	if (failure)
		log_limited(0, "%s of %s failed to flush: %s",
			    member->participant->name ? member->participant->name : "A participant",
			    member->participant->node->path, failure);
	return connection_reply(connection, json_object());
}

static Member *find_named(Connection *connection, Members *members, json_t *parameters)
{
	const char *token = "";

	return CONNECTION_PARSE(connection, parameters, REQUIRED(STRING, "participant", &token))
		       ? find(connection, members, token)
		       : NULL;
}

static int method_begin_work(Connection *connection, void *state, json_t *parameters)
{
	const Member *member = find_named(connection, state, parameters);

	if (!member)
		return 0;
	if (governor_begin_work(connection->manager->governor, member->participant, clock_now()) <
	    0)
		return connection_error(connection, "Cordoned", json_object());
	return connection_reply(connection, json_object());
}

static int method_leave(Connection *connection, void *state, json_t *parameters)
{
	Member *member = find_named(connection, state, parameters);

	if (!member)
		return 0;
	connection_reply(member->connection, json_pack("{s:s}", "participant", member->token.text));
	member_end(member, true);
	return connection_reply(connection, json_object());
}

static void on_event(Manager *m, void *state, const Event *event)
{
	Member *member = event->participant ? event->participant->userdata : NULL;
	Members *members = state;

	if (member && event->kind == EVENT_FLUSH)
		connection_notify(member->connection,
				  json_pack("{s:s s:I}", "participant", member->token.text, "flush",
					    json_count(event->number)));
	else if (member && event->kind == EVENT_PARTICIPANT_ENDED)
		member->participant = NULL;
	else if (event->kind == EVENT_GROUP_REMOVED)
		drain_record_remove(members->records_fd, event->group);
	else if (event->kind == EVENT_RULES_SET)
		members->unrecorded = true;
}

static void record_all(Manager *m, Members *members)
{
	members->unrecorded = false;
	LIST_FOREACH(Group, group, &m->governor->groups, in_governor)
		if (group->took_part || group->cordoned || group->n_lost > 0)
			record(members, group);
}

static void settle(Manager *m, void *state)
{
	if (((Members *)state)->unrecorded)
		record_all(m, state);
}

static int start(Manager *m, void *state)
{
	return ((Members *)state)->records_fd = drain_records_open(m);
}

static int restore(Manager *m, void *state)
{
	return drain_records_restore(m, ((Members *)state)->records_fd);
}

static void stop(Manager *m, void *state)
{
	Members *members = state;

	map_clear(&members->by_token);
	closep(&members->records_fd);
}

const Feature feature_participants = {
	.name = "participants",
	.state_size = sizeof(Members),
	.start = start,
	.restore = restore,
	.stop = stop,
	.event = on_event,
	.settle = settle,
	.methods =
		(const Method[]){
			{ "io.memgov.Join", method_join },
			{ "io.memgov.Acknowledge", method_acknowledge },
			{ "io.memgov.BeginWork", method_begin_work },
			{ "io.memgov.Leave", method_leave },
			{ 0 },
		},
};

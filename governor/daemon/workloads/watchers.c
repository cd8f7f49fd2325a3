/* A workload's own gate over the socket: GetState and Watch. */
#include "core/explain.h"
#include "daemon/features.h"
#include "daemon/observe/describe.h"
#include "daemon/sense/sampler.h"
#include "daemon/serve/connection.h"

static int method_get_state(Connection *connection, void *state, json_t *parameters)
{
	_cleanup_json_ json_t *limits = json_array();
	const Node *node = connection->cgroup->node;
	Explanation why;

	if (!connection_parse(connection, parameters, NULL, 0))
		return 0;
	cgroup_refresh_path(connection->cgroup);
	LIMIT_FOREACH_ABOVE(limit, node)
		if (json_array_append_new(limits, limit_describe_public(limit)) < 0)
			return -ENOMEM;
	node_explain(connection->manager->governor, node, &why);
	return connection_reply(
		connection, json_pack("{s:s s:s s:s s:s* s:O}", "cgroup", node->path, "group",
				      node->group->node->path, "gate", gate_word(node->held),
				      "reason", node->held ? why.text : NULL, "limits", limits));
}

static void tell(Connection *connection)
{
	const Node *node = connection->cgroup->node;
	Explanation why;

	node_explain(connection->manager->governor, node, &why);
	connection_notify(connection, json_pack("{s:s s:s* s:b}", "gate", gate_word(node->held),
						"reason", node->held ? why.text : NULL, "trim",
						connection->trim_is_news));
	connection->trim_is_news = false;
}

static int method_watch(Connection *connection, void *state, json_t *parameters)
{
	if (!connection_parse(connection, parameters, NULL, 0) ||
	    !connection_require_more(connection))
		return 0;
	connection->watching = true;
	tell(connection);
	return 0;
}

/* Telling allocates, so it waits until every slot has been written. */
static void note_news(List *news, const Cgroup *cgroup, bool trim)
{
	LIST_FOREACH(Connection, connection, &cgroup->connections, in_cgroup)
		if (connection->watching) {
			connection->trim_is_news |= trim;
			list_append(news, &connection->in_news);
		}
}

static void on_event(Manager *m, void *state, const Event *event)
{
	if (event->kind == EVENT_HELD_CHANGED)
		note_news(state, cgroup_of(event->node), false);
}

static void trim(Manager *m, void *state, Cgroup *cgroup)
{
	note_news(state, cgroup, true);
	manager_decide_later(m);
}

static void act(Manager *m, void *state)
{
	LIST_FOREACH(Connection, connection, (List *)state, in_news) {
		list_remove(&connection->in_news);
		if (!connection->closing)
			tell(connection);
	}
}

static void disconnected(Manager *m, void *state, Connection *connection)
{
	list_remove(&connection->in_news);
}

const Feature feature_watch = {
	.name = "watches",
	.state_size = sizeof(List),
	.event = on_event,
	.trim = trim,
	.act = act,
	.disconnected = disconnected,
	.methods =
		(const Method[]){
			{ "io.memgov.GetState", method_get_state },
			{ "io.memgov.Watch", method_watch },
			{ 0 },
		},
};

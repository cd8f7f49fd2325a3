/* The operator's side of the drain barrier: Drain and Resume. */
#include "base/clock.h"
#include "base/file.h"
#include "core/explain.h"
#include "daemon/features.h"
#include "daemon/log.h"
#include "daemon/sense/tree.h"
#include "daemon/serve/connection.h"
#include "daemon/workloads/drain-record.h"

typedef struct Drains {
	int records_fd;
	List followers;
} Drains;

/* An operator who waits for a drain to end. */
typedef struct Follower {
	Connection *connection;
	Group *group;
	const char *told; /* the reason that it last heard */
	List in_drains;
} Follower;

static json_t *describe(const Group *group, const char *reason)
{
	return json_pack("{s:s s:I s:b s:s*}", "cgroup", group->node->path, "id",
			 json_count(group->node->id), "drained", !reason, "reason", reason);
}

static void follower_free(Connection *connection, void *userdata)
{
	Follower *follower = userdata;

	list_remove(&follower->in_drains);
	free(follower);
}

static void finish(Follower *follower, const char *reason)
{
	connection_reply(follower->connection, describe(follower->group, reason));
	follower_free(NULL, follower);
}

static void act(Manager *m, void *state)
{
	LIST_FOREACH(Follower, follower, &((Drains *)state)->followers, in_drains) {
		const char *reason = cgroup_undrained_reason(cgroup_of(follower->group->node));

		if (!reason || group_drain_is_hopeless(follower->group) ||
		    !follower->connection->more) {
			finish(follower, reason);
		} else if (reason != follower->told) {
			follower->told = reason;
			connection_notify(follower->connection, describe(follower->group, reason));
		}
	}
}

/* Answers the call and returns NULL unless the name is a group's. */
static Group *resolve_group(Connection *connection, const char *name)
{
	const Cgroup *cgroup = connection_resolve_cgroup(connection, name);

	if (!cgroup)
		return NULL;
	if (node_is_group(cgroup->node))
		return cgroup->node->group;
	connection_error(connection, "NotAGroup",
			 json_pack("{s:s s:s}", "cgroup", cgroup->node->path, "group",
				   cgroup->node->group->node->path));
	return NULL;
}

static int method_drain(Connection *connection, void *state, json_t *parameters)
{
	_cleanup_free_ Follower *follower = malloc(sizeof(Follower));
	Drains *drains = state;
	const char *name = "";
	bool cordon = true;
	Group *group;
	int r;

	if (!CONNECTION_PARSE(connection, parameters, REQUIRED(STRING, "cgroup", &name),
			      OPTIONAL(BOOL, "cordon", &cordon)))
		return 0;
	group = resolve_group(connection, name);
	if (!group)
		return 0;
	r = follower ? drain_record_write(drains->records_fd, group, cordon) : -ENOMEM;
	if (r < 0)
		return r;
	governor_drain(connection->manager->governor, group, cordon, clock_now());
	log_info("Draining %s, %s a cordon", group->node->path, cordon ? "with" : "without");

	*follower = (Follower){ .connection = connection, .group = group };
	list_append(&drains->followers, &follower->in_drains);
	connection_defer(connection, follower_free, TAKE_PTR(follower));
	return 0;
}

static int method_resume(Connection *connection, void *state, json_t *parameters)
{
	const char *name = "";
	Group *group;
	int r;

	if (!CONNECTION_PARSE(connection, parameters, REQUIRED(STRING, "cgroup", &name)))
		return 0;
	group = resolve_group(connection, name);
	if (!group)
		return 0;
	/* Work goes on whether or not that can be recorded. */
	governor_resume(connection->manager->governor, group, clock_now());
	log_info("Resumed %s", group->node->path);
	r = drain_record_write(((Drains *)state)->records_fd, group, false);
	manager_decide(connection->manager);
	return r < 0 ? r : connection_reply(connection, json_object());
}

static void on_event(Manager *m, void *state, const Event *event)
{
	if (event->kind == EVENT_GROUP_REMOVED)
		LIST_FOREACH(Follower, follower, &((Drains *)state)->followers, in_drains)
			if (follower->group == event->group)
				finish(follower, "the cgroup is gone, or is no longer a group");
}

static int start(Manager *m, void *state)
{
	return ((Drains *)state)->records_fd = drain_records_open(m);
}

static void stop(Manager *m, void *state)
{
	closep(&((Drains *)state)->records_fd);
}

const Feature feature_drain = {
	.name = "drains",
	.state_size = sizeof(Drains),
	.start = start,
	.stop = stop,
	.event = on_event,
	.act = act,
	.methods =
		(const Method[]){
			{ "io.memgov.Admin.Drain", method_drain },
			{ "io.memgov.Admin.Resume", method_resume },
			{ 0 },
		},
};

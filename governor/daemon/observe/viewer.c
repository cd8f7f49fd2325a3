/* The public socket takes anyone's calls, so views through it are rationed as well as narrowed. */
#include "daemon/observe/viewer.h"

#include "base/clock.h"
#include "daemon/names.h"
#include "daemon/serve/server.h"
#include "daemon/workloads/holder.h"
#include "host/family.h"
#include "host/fields.h"

#define USER_SLICE "/user.slice/user-"
#define VIEW_COST_USEC (50 * USEC_PER_MSEC)
#define BURST_VIEWS 100
#define UNREAD_BYTES_MAX MIB

uid_t cgroup_owner(const Node *node)
{
	const char *number = startswith(node->path, USER_SLICE);
	uint64_t uid;

	if (!number || field_parse_number(number, &uid) < 0 || uid >= OWNER_NONE)
		return OWNER_NONE;
	return (uid_t)uid;
}

uid_t process_owner(const Node *node, uid_t uid)
{
	return cgroup_container(cgroup_of(node)) ? cgroup_owner(node) : uid;
}

uid_t job_owner(const Job *job)
{
	if (job->kind == JOB_CGROUP)
		return cgroup_owner(job->node);
	return process_owner(job->node, job->user);
}

/* This also finds a container whose runtime is not known by its cgroups' names. In doubt, true. */
static bool is_in_pid_namespace(pid_t pid)
{
	char status[4096];
	const char *ids = proc_read(pid, "status", status, sizeof(status))
				  ? field_find(status, "NSpid")
				  : NULL;

	return !ids || ids[strspn(ids, "0123456789")] != '\n';
}

static void identify(const Connection *connection, Viewer *viewer)
{
	const Cgroup *container = cgroup_container(connection->cgroup);
	const Node *node = connection->cgroup->node;
	uid_t uid = connection->peer.uid;

	*viewer = (Viewer){ .uid = OWNER_NONE, .node = node };
	if (container) {
		snprintf(viewer->top, sizeof(viewer->top), "%s", container->node->path);
	} else if (uid != 0 && !is_in_pid_namespace(connection->peer.pid)) {
		viewer->uid = uid;
		snprintf(viewer->top, sizeof(viewer->top), USER_SLICE "%u.slice", uid);
	} else if (node->parent) {
		/* The host's root would have used the operator's socket. */
		snprintf(viewer->top, sizeof(viewer->top), "%s", node->path);
	}
}

static bool take_ration(Connection *connection)
{
	Cgroup *group = connection->counted_in;
	usec_t now = clock_now();
	size_t unread = 0;

	LIST_FOREACH(Connection, other, &connection->manager->server->stalled, in_stalled)
		if (other->counted_in == group)
			unread += stream_backlog(&other->stream);
	if (unread > UNREAD_BYTES_MAX ||
	    group->views_paid_until > now + BURST_VIEWS * VIEW_COST_USEC)
		return false;
	group->views_paid_until = max_u64(group->views_paid_until, now) + VIEW_COST_USEC;
	return true;
}

bool viewer_admit(Connection *connection, Viewer *ret)
{
	if (connection->admin) {
		*ret = (Viewer){ .all = true, .uid = OWNER_NONE };
		return true;
	}

	if (!connection->cgroup) {
		connection_fail(connection, -ESRCH);
		return false;
	}
	if (!take_ration(connection)) {
		connection_refuse(connection, "LimitExceeded",
				  "a group may look %ju times a second, and must read the replies",
				  (uintmax_t)(USEC_PER_SEC / VIEW_COST_USEC));
		return false;
	}
	connection->manager->server->served_operator = true;
	identify(connection, ret);
	return true;
}

static bool path_is_within(const char *path, const char *top)
{
	const char *rest = startswith(path, top);

	return rest && (!*rest || *rest == '/');
}

bool viewer_owns_path(const Viewer *viewer, const char *path)
{
	return viewer->all || (*viewer->top && path_is_within(path, viewer->top));
}

bool viewer_owns_job(const Viewer *viewer, const Job *job)
{
	return viewer_owns_path(viewer, job->node->path) ||
	       (viewer->uid != OWNER_NONE && job_owner(job) == viewer->uid);
}

static bool holds_own_job(const Viewer *viewer, const Node *node)
{
	if (node->below.count + node->n_waiting_below == 0)
		return false;
	LIST_FOREACH(Job, job, &node->jobs, in_node)
		if (viewer_owns_job(viewer, job))
			return true;
	LIST_FOREACH(Node, child, &node->children, in_parent)
		if (holds_own_job(viewer, child))
			return true;
	return false;
}

bool viewer_knows_cgroup(const Viewer *viewer, const Node *node)
{
	return viewer_owns_path(viewer, node->path) || node_is_within(viewer->node, node) ||
	       path_is_within(viewer->top, node->path) || holds_own_job(viewer, node);
}

Cgroup *viewer_resolve_cgroup(const Viewer *viewer, Connection *connection, const char *name)
{
	Cgroup *cgroup = tree_resolve(connection->manager->tree, name);

	if (cgroup &&
	    (viewer->all || (connection->cgroup && viewer_knows_cgroup(viewer, cgroup->node))))
		return cgroup;
	connection_error(connection, "UnknownCgroup", json_pack("{s:s}", "cgroup", name));
	return NULL;
}

void others_add(Others *others, const Job *job)
{
	others->n_granted += job->granted;
	others->n_waiting += !job->granted;
	if (job->granted && !job->borrowed) {
		others->reserved_bytes = add_sat(others->reserved_bytes, job->bytes);
		others->used_bytes = add_sat(others->used_bytes, job->used_bytes);
	}
}

json_t *others_describe(const Viewer *viewer, const Others *others)
{
	if (viewer->all)
		return NULL;
	return json_pack("{s:I s:I s:I s:I}", "granted", json_count(others->n_granted), "waiting",
			 json_count(others->n_waiting), "reserved_bytes",
			 json_count(others->reserved_bytes), "used_bytes",
			 json_count(others->used_bytes));
}

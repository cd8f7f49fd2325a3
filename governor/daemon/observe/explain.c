/* Explain: what holds work up, who is in the way, and which line of policy says so. */
#include <limits.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "core/explain.h"
#include "daemon/features.h"
#include "daemon/names.h"
#include "daemon/observe/blame.h"
#include "daemon/observe/describe.h"
#include "daemon/observe/viewer.h"
#include "daemon/sense/sampler.h"
#include "daemon/workloads/holder.h"
#include "host/activity.h"
#include "host/cgroup.h"
#include "host/process.h"

#define FINDINGS_MAX 16
#define LISTED_MAX 5
/* Following a family reads /proc, so it is done only among this many requests. */
#define RELATIVES_MAX 256

typedef struct Finding {
	Explanation why;
	const Node *node;
	const Job *first; /* or NULL */
	bool enforcement;
	json_t *waiters;
	uint64_t n_waiting;
	uint64_t weight; /* how much work its cause holds up, in this finding and others */
	size_t order;
} Finding;

typedef struct Inquiry {
	Manager *manager;
	Viewer viewer;
	const Node *node;
	pid_t pid; /* or 0 */
	unsigned n_followed;
	Finding findings[FINDINGS_MAX];
	size_t n_findings;
	bool truncated;
	json_t *holders;
	uint64_t n_holding;
} Inquiry;

static const struct {
	const char *name, *keys[3];
} obstacles[] = {
	[OBSTACLE_NONE] = { "enforcement", { "Enforce", "MaxPause" } },
	[OBSTACLE_CORDON] = { "cordon", { NULL } },
	[OBSTACLE_GATE] = { "gate", { "ThrottleAt", "ResumeAt" } },
	[OBSTACLE_ROOM] = { "room", { "ThrottleAt", "ResumeAt" } },
	[OBSTACLE_UNMEASURED] = { "unmeasured", { NULL } },
	[OBSTACLE_POOL_MAX] = { "pool_max", { "Max" } },
	[OBSTACLE_PER_LANE] = { "per_lane", { "PerLane" } },
	[OBSTACLE_MAX_PERMITS] = { "max_permits", { "MaxPermits" } },
	[OBSTACLE_MAX_RESERVED] = { "max_reserved", { "MaxReserved" } },
	[OBSTACLE_PAUSED] = { "room", { "MaxPause" } },
	[OBSTACLE_UNSAFE] = { "room", { NULL } },
	[OBSTACLE_QUEUE] = { "queue", { "Weight" } },
};

static void inquiry_done(Inquiry *inquiry)
{
	FOREACH_ARRAY(finding, inquiry->findings, inquiry->n_findings)
		json_decref(finding->waiters);
	json_decref(inquiry->holders);
}

static void list(const Governor *g, json_t *array, uint64_t *count, const Job *job)
{
	if ((*count)++ < LISTED_MAX)
		json_array_append_new(array, job_describe(g, job));
}

static Finding *find_or_add(Inquiry *inquiry, const Node *node, const Explanation *why)
{
	FOREACH_ARRAY(finding, inquiry->findings, inquiry->n_findings)
		if (!finding->enforcement && finding->why.obstacle == why->obstacle &&
		    (why->limit ? finding->why.limit == why->limit
				: streq(finding->why.text, why->text)))
			return finding;
	if (inquiry->n_findings == FINDINGS_MAX) {
		inquiry->truncated = true;
		return NULL;
	}
	inquiry->findings[inquiry->n_findings] = (Finding){
		.why = *why,
		.node = node,
		.enforcement = why->obstacle == OBSTACLE_NONE,
		.waiters = json_array(),
	};
	return &inquiry->findings[inquiry->n_findings++];
}

static bool is_about(Inquiry *inquiry, const Job *job)
{
	pid_t pid = job_pid(job);

	if (!inquiry->pid || pid == inquiry->pid)
		return inquiry->pid || node_is_within(job->node, inquiry->node);
	return job->node == inquiry->node && inquiry->n_followed++ < RELATIVES_MAX &&
	       (process_descends_from(pid, inquiry->pid) ||
		(job->granted && process_descends_from(inquiry->pid, pid)));
}

static void look_at_requests(Inquiry *inquiry)
{
	const Governor *g = inquiry->manager->governor;

	LIST_FOREACH(Job, job, &g->jobs, in_governor) {
		Finding *finding;
		Explanation why;

		if (!job->pool || !viewer_owns_job(&inquiry->viewer, job) ||
		    !is_about(inquiry, job))
			continue;
		if (job->granted) {
			list(g, inquiry->holders, &inquiry->n_holding, job);
			continue;
		}
		job_explain(g, job, &why);
		finding = find_or_add(inquiry, job->node, &why);
		if (!finding)
			continue;
		finding->first = finding->first ? finding->first : job;
		list(g, finding->waiters, &finding->n_waiting, job);
	}
}

static void look_at_restraint(Inquiry *inquiry, const Job *job)
{
	Explanation reason, why = { .limit = job->held_for };

	if (job->restraint == RESTRAINT_NONE)
		return;
	restraint_explain(inquiry->manager->governor, job, &reason);
	snprintf(why.text, sizeof(why.text), "%.60s %s %s%s, for %s so far: %.380s",
		 job->kind == JOB_CGROUP ? "it" : job->name ?: "a job", job->rehearsed ? "would be" : "is",
		 restraint_name(job->restraint), job->stuck ? " and stuck" : "",
		 format_duration(clock_now() - job->restrained_at).text, reason.text);
	find_or_add(inquiry, job->node, &why);
}

/* The cgroup that is asked about may be a part of a job. */
static void look_at_restraints(Inquiry *inquiry, const Node *node)
{
	LIST_FOREACH(Job, job, &node->jobs, in_node)
		if (viewer_owns_job(&inquiry->viewer, job))
			look_at_restraint(inquiry, job);
	for (const Node *above = node->parent; above && node == inquiry->node;
	     above = above->parent)
		if (above->job && viewer_owns_job(&inquiry->viewer, above->job))
			look_at_restraint(inquiry, above->job);
}

static void look_at_cgroup(Inquiry *inquiry, const Node *node)
{
	Explanation why;

	look_at_restraints(inquiry, node);
	if (!viewer_owns_path(&inquiry->viewer, node->path) && node != inquiry->viewer.node)
		return;
	node_explain(inquiry->manager->governor, node, &why);
	if (why.obstacle != OBSTACLE_NONE)
		find_or_add(inquiry, node, &why);
}

static bool is_in_the_way(const Finding *finding, const Job *holder)
{
	const Job *waiter = finding->first;
	Obstacle obstacle = finding->why.obstacle;

	if (!holder->pool || !holder->granted || holder->borrowed || obstacle == OBSTACLE_CORDON)
		return false;
	if (finding->why.limit || !waiter)
		return finding->why.limit && node_is_within(holder->node, finding->why.limit->node);
	if (obstacle == OBSTACLE_PER_LANE)
		return holder->own_lane == waiter->own_lane;
	if (obstacle == OBSTACLE_MAX_PERMITS || obstacle == OBSTACLE_MAX_RESERVED)
		return holder->node->group == waiter->node->group;
	return holder->pool == waiter->pool;
}

static json_t *describe_settings(const Manager *m, const Finding *finding)
{
	static const char *const stall_keys[] = { "StallThrottleAt", "StallResumeAt", NULL };
	Obstacle obstacle = finding->why.obstacle;
	const Limit *limit =
		obstacle == OBSTACLE_GATE || obstacle == OBSTACLE_ROOM ? finding->why.limit : NULL;
	bool stalled =
		obstacle == OBSTACLE_GATE && limit && limit->usage_bytes <= limit->resume_bytes;
	const char *path = (limit ? limit->node : finding->node)->group->node->path;
	json_t *settings = json_array();
	Setting setting;

	for (const char *const *key = stalled ? stall_keys : obstacles[obstacle].keys; *key; key++)
		if ((finding->first && (obstacle == OBSTACLE_POOL_MAX ||
					obstacle == OBSTACLE_PER_LANE)
			     ? policy_pool_setting(m->policy, finding->first->pool->name, *key,
						   &setting)
			     : policy_group_setting(m->policy, path, *key, &setting)) >= 0)
			json_array_append_new(settings, setting_describe(m, &setting));
	return settings;
}

static json_t *describe_users(const Viewer *viewer, const Limit *limit)
{
	json_t *users = json_array();
	Blame blame;

	if (!limit || !viewer_owns_path(viewer, limit->node->path))
		return users;
	blame = blame_find(limit);
	for (size_t i = 0; i < blame.count; i++)
		json_array_append_new(users, json_pack("{s:s s:s s:I}", "cgroup",
						       blame.nodes[i]->path, "cgroup_name",
						       cgroup_name(cgroup_of(blame.nodes[i])),
						       "usage_bytes", json_count(blame.bytes[i])));
	return users;
}

static json_t *describe_finding(const Manager *m, const Viewer *viewer, const Finding *finding)
{
	const Limit *limit = finding->why.limit;
	json_t *holders = json_array();
	uint64_t n_holding = 0;
	Others others = { 0 };

	LIST_FOREACH(Job, job, &m->governor->jobs, in_governor) {
		if (!is_in_the_way(finding, job))
			continue;
		if (viewer_owns_job(viewer, job))
			list(m->governor, holders, &n_holding, job);
		else
			others_add(&others, job);
	}
	return json_pack(
		"{s:s s:o* s:s s:s s:s s:o* s:o s:o s:O s:I s:I s:o s:I}", "cgroup_name",
		cgroup_name(cgroup_of(finding->node)), "others", others_describe(viewer, &others),
		"obstacle", obstacles[finding->why.obstacle].name, "cgroup", finding->node->path,
		"text", finding->why.text, "limit", limit ? limit_describe(limit) : NULL, "users",
		describe_users(viewer, limit), "settings", describe_settings(m, finding), "waiters",
		finding->waiters, "waiting", json_count(finding->n_waiting), "ahead",
		json_count(finding->first ? job_position(finding->first) : 0), "holders", holders,
		"holding", json_count(n_holding));
}

static uint64_t count_held(const Finding *finding)
{
	return finding->enforcement ? 1 : finding->n_waiting;
}

static int compare_findings(const void *a, const void *b)
{
	const Finding *left = a, *right = b;

	if (left->weight != right->weight)
		return left->weight > right->weight ? -1 : 1;
	if (count_held(left) != count_held(right))
		return count_held(left) > count_held(right) ? -1 : 1;
	return left->order < right->order ? -1 : 1;
}

/* First comes the cause that holds up the most work, and before that one that will not pass. */
static void rank_findings(Inquiry *inquiry)
{
	FOREACH_ARRAY(finding, inquiry->findings, inquiry->n_findings) {
		const Limit *limit = finding->why.limit;

		finding->order = (size_t)(finding - inquiry->findings);
		FOREACH_ARRAY(other, inquiry->findings, inquiry->n_findings)
			if (other == finding || (limit && other->why.limit == limit))
				finding->weight += count_held(other);
		if (limit && limit->gate.stuck && finding->weight > 0)
			finding->weight += UINT32_MAX;
	}
	qsort(inquiry->findings, inquiry->n_findings, sizeof(Finding), compare_findings);
}

static int answer(Connection *connection, Inquiry *inquiry)
{
	const Node *node = inquiry->node;
	const Limit *tightest = inquiry->manager->governor->root->limit;
	_cleanup_json_ json_t *findings = json_array();

	look_at_requests(inquiry);
	/* No gate holds a process that has its permit. */
	if (!inquiry->pid || inquiry->n_holding == 0)
		look_at_cgroup(inquiry, node);
	else
		look_at_restraints(inquiry, node);
	if (!inquiry->pid)
		NODE_FOREACH(below, (Node *)node)
			if (below != node && below->populated)
				look_at_cgroup(inquiry, below);
	rank_findings(inquiry);
	FOREACH_ARRAY(finding, inquiry->findings, inquiry->n_findings)
		if (json_array_append_new(findings, describe_finding(inquiry->manager,
								     &inquiry->viewer, finding)) <
		    0)
			return -ENOMEM;
	LIMIT_FOREACH_ABOVE(limit, node->parent ? node : inquiry->viewer.node ?: node)
		if (sub_sat(limit->throttle_bytes, limit->usage_bytes) <
		    sub_sat(tightest->throttle_bytes, tightest->usage_bytes))
			tightest = limit;
	return connection_reply(
		connection,
		json_pack("{s:s s:b s:s s:s s:s s:b s:b s:O s:b s:O s:I s:o}", "cgroup_name",
			  cgroup_name(cgroup_of(node)), "own_only", !inquiry->viewer.all, "cgroup",
			  node->path, "group", node->group->node->path, "section",
			  node->group->rules.name, "observe", node->group->rules.gate.observe,
			  "bypass", inquiry->manager->governor->bypass, "findings", findings,
			  "truncated", inquiry->truncated, "holders", inquiry->holders, "holding",
			  json_count(inquiry->n_holding), "tightest", limit_describe(tightest)));
}

/* NULL if there is no such process, or none that the caller may know of. */
static Cgroup *find_process(Connection *connection, const Viewer *viewer, pid_t pid)
{
	char path[PATH_MAX] = "/", folder[32];
	struct stat st;
	Cgroup *cgroup;

	snprintf(folder, sizeof(folder), "/proc/%d", pid);
	if (stat(folder, &st) < 0 || cgroup_path_of_pid(pid, path, sizeof(path)) == -ESRCH)
		return NULL;
	cgroup = tree_find_nearest(connection->manager->tree, path);
	if (viewer->all)
		return cgroup;
	if (!connection->cgroup)
		return NULL;
	if (viewer->uid != OWNER_NONE && process_owner(cgroup->node, st.st_uid) == viewer->uid)
		return cgroup;
	return viewer_owns_path(viewer, cgroup->node->path) ? cgroup : NULL;
}

static int method_explain(Connection *connection, void *state, json_t *parameters)
{
	Manager *m = connection->manager;
	_cleanup_(inquiry_done) Inquiry inquiry = { .manager = m, .holders = json_array() };
	const char *name = "/";
	uint64_t pid = 0;
	Cgroup *cgroup;

	if (!CONNECTION_PARSE(connection, parameters, OPTIONAL(STRING, "cgroup", &name),
			      OPTIONAL(NUMBER, "pid", &pid)) ||
	    !viewer_admit(connection, &inquiry.viewer))
		return 0;
	inquiry.pid = pid > INT_MAX ? -ESRCH : (pid_t)pid;
	/* A container has its own numbers for its processes. */
	if (inquiry.pid > 0 && !inquiry.viewer.all && inquiry.viewer.uid == OWNER_NONE)
		inquiry.pid = process_find_in_cgroup(connection->peer.pid, connection->cgroup->fd,
						     inquiry.pid);
	cgroup = pid ? find_process(connection, &inquiry.viewer, inquiry.pid)
		     : viewer_resolve_cgroup(&inquiry.viewer, connection, name);
	if (!cgroup && pid)
		return connection_refuse(connection, "UnknownProcess", "there is no process %ju%s",
					 (uintmax_t)pid, inquiry.viewer.all ? "" : " of yours");
	if (!cgroup)
		return 0;
	cgroup_refresh_path(cgroup);
	manager_decide(m);
	inquiry.node = cgroup->node;
	return answer(connection, &inquiry);
}

const Feature feature_why = {
	.name = "explanations",
	.methods =
		(const Method[]){
			{ "io.memgov.Monitor.Explain", method_explain },
			{ "io.memgov.Explain", method_explain },
			{ 0 },
		},
};

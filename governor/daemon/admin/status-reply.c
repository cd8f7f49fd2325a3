/* GetStatus: limits, groups, pools and permits. */
#include "base/clock.h"
#include "core/explain.h"
#include "daemon/features.h"
#include "daemon/names.h"
#include "daemon/observe/describe.h"
#include "daemon/observe/viewer.h"
#include "daemon/sense/sampler.h"
#include "daemon/serve/connection.h"

static json_t *describe_group(const Governor *g, const Group *group)
{
	const Node *node = group->node;
	const char *undrained = cgroup_undrained_reason(cgroup_of(node));
	Explanation why;

	node_explain(g, node, &why);
	return json_pack("{s:s s:s s:I s:s s:s s:s? s:I s:b s:I s:I s:I s:o s:I s:b s:b s:b s:s?}",
			 "cgroup_name", cgroup_name(cgroup_of(node)), "cgroup", node->path, "id",
			 json_count(node->id), "section", group->rules.name, "gate",
			 gate_word(node->held), "reason", node->held ? why.text : NULL, "weight",
			 json_count(group->rules.weight), "observe", group->rules.gate.observe,
			 "granted", json_count(group->n_granted), "waiting",
			 json_count(group->n_waiting), "reserved_bytes",
			 json_count(group->reserved_bytes), "allocation_bytes_per_second",
			 allocation_rate_describe(node), "participants",
			 json_count(group->n_participants), "cordoned", group->cordoned, "draining",
			 group->barrier != 0, "drained", !undrained, "drained_reason", undrained);
}

static json_t *describe_pool(const Pool *pool)
{
	return json_pack("{s:s s:o s:I s:I}", "name", pool->name, "max",
			 pool->max == COUNT_UNLIMITED ? json_null() : json_integer(pool->max),
			 "granted", json_count(pool->n_granted), "waiting",
			 json_count(pool->n_waiting));
}

static int add_restraint(const Governor *g, json_t *restraints, const Job *job, usec_t now)
{
	Explanation why;

	if (job->restraint == RESTRAINT_NONE)
		return 0;
	restraint_explain(g, job, &why);
	return json_array_append_new(
		restraints,
		json_pack("{s:s s:s s:I s:s s:s* s:o* s:b s:b s:I s:s}", "cgroup_name",
			  cgroup_name(cgroup_of(job->node)), "cgroup", job->node->path, "id",
			  json_count(job->node->id), "kind", restraint_name(job->restraint), "name",
			  job->kind == JOB_CGROUP ? NULL : job->name, "permit",
			  job->pool ? json_integer(json_count(job->id)) : NULL, "observed",
			  job->rehearsed, "stuck", job->stuck, "age_usec",
			  json_count(sub_sat(now, job->restrained_at)), "reason", why.text));
}

/* A user is shown the group that they are in, and those that are wholly theirs. */
static bool may_see_group(const Viewer *viewer, const Node *node)
{
	return viewer_owns_path(viewer, node->path) || node == viewer->node->group->node;
}

static int add_cgroups(const Governor *g, const Viewer *viewer, const Node *focus, json_t *status)
{
	json_t *limits = json_object_get(status, "limits"),
	       *groups = json_object_get(status, "groups");
	int r = 0;

	NODE_FOREACH(node, g->root) {
		bool inside = node_is_within(node, focus);
		bool own = inside && (viewer_owns_path(viewer, node->path) || node == viewer->node);

		if (node->limit && (inside || node_is_within(focus, node)) &&
		    !cgroup_repeats_limit(cgroup_of(node)) && viewer_knows_cgroup(viewer, node))
			r |= json_array_append_new(limits, limit_describe(node->limit));
		if (node_is_group(node) && (inside || node == focus->group->node) &&
		    may_see_group(viewer, node))
			r |= json_array_append_new(groups, describe_group(g, node->group));
		LIST_FOREACH(Limit, heap, &node->heaps, in_node)
			if (own && !heap->stale)
				r |= json_array_append_new(limits, limit_describe(heap));
	}
	return r < 0 ? -ENOMEM : 0;
}

static int add_jobs(const Governor *g, const Viewer *viewer, const Node *focus, json_t *status)
{
	Others others = { 0 };
	int r = 0;

	LIST_FOREACH(Pool, pool, &g->pools, in_governor)
		r |= json_array_append_new(json_object_get(status, "pools"), describe_pool(pool));
	LIST_FOREACH(Job, job, &g->jobs, in_governor) {
		if (!node_is_within(job->node, focus))
			continue;
		if (viewer_owns_job(viewer, job))
			r |= add_restraint(g, json_object_get(status, "restraints"), job,
					   clock_now());
		if (!job->pool)
			continue;
		if (viewer_owns_job(viewer, job))
			r |= json_array_append_new(json_object_get(status, "permits"),
						   job_describe(g, job));
		else
			others_add(&others, job);
	}
	if (!viewer->all)
		r |= json_object_set_new(status, "others", others_describe(viewer, &others));
	return r < 0 ? -ENOMEM : 0;
}

static int method_get_status(Connection *connection, void *state, json_t *parameters)
{
	_cleanup_json_ json_t *status = NULL, *notes = NULL, *degraded = NULL;
	Manager *m = connection->manager;
	const char *name = "/";
	const Cgroup *focus;
	Viewer viewer;
	int r;

	if (!CONNECTION_PARSE(connection, parameters, OPTIONAL(STRING, "cgroup", &name)) ||
	    !viewer_admit(connection, &viewer))
		return 0;
	focus = viewer_resolve_cgroup(&viewer, connection, name);
	if (!focus)
		return 0;
	if (viewer.all)
		sampler_refresh(m->sampler);
	else
		cgroup_refresh_path(connection->cgroup);
	manager_decide(m);
	r = manager_report(m, &notes, &degraded);
	if (r < 0)
		return r;
	/* These sentences may name anything on the host. */
	if (!viewer.all) {
		json_array_clear(notes);
		json_array_clear(degraded);
	}
	status = json_pack("{s:s s:s s:O s:O s:b s:[] s:[] s:[] s:[] s:[]}", "version",
			   MEMGOV_VERSION, "sensing", sampler_sensing(m->sampler), "notes", notes,
			   "degraded", degraded, "bypass", m->governor->bypass, "limits", "groups",
			   "pools", "permits", "restraints");
	r = add_cgroups(m->governor, &viewer, focus->node, status);
	if (r >= 0)
		r = add_jobs(m->governor, &viewer, focus->node, status);
	return r < 0 ? r : connection_reply(connection, TAKE_PTR(status));
}

const Feature feature_status = {
	.name = "status",
	.methods =
		(const Method[]){
			{ "io.memgov.Admin.GetStatus", method_get_status },
			{ "io.memgov.GetStatus", method_get_status },
			{ 0 },
		},
};

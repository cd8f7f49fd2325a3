/* What status, why and events all show. */
#include "daemon/observe/describe.h"

#include "base/clock.h"
#include "core/explain.h"
#include "daemon/names.h"
#include "daemon/workloads/holder.h"

json_t *limit_describe_public(const Limit *limit)
{
	return json_pack("{s:s s:s s:I s:I s:I s:I s:s}", "kind", limit_kind_name(limit->kind),
			 "cgroup", limit->node->path, "limit_bytes", json_count(limit->limit_bytes),
			 "usage_bytes", json_count(limit->usage_bytes), "throttle_bytes",
			 json_count(limit->throttle_bytes), "resume_bytes",
			 json_count(limit->resume_bytes), "gate", gate_word(limit->gate.closed));
}

json_t *allocation_rate_describe(const Node *node)
{
	const Cgroup *cgroup = cgroup_of(node);

	return cgroup->wire ? json_integer(json_count(cgroup->allocation_rate)) : json_null();
}

json_t *limit_describe(const Limit *limit)
{
	_cleanup_json_ json_t *entry = limit_describe_public(limit);
	bool heap = limit->kind == LIMIT_HEAP;

	if (json_object_update_new(
		    entry,
		    json_pack("{s:s s:I s:I s:I s:I s:o s:I s:b}", "cgroup_name",
			      cgroup_name(cgroup_of(limit->node)), "waiting",
			      json_count(limit->node->n_waiting_below), "id", json_count(limit->id),
			      "reserved_bytes", json_count(limit->node->below.unused_bytes),
			      "stall_ppm", json_count(limit->stall_ppm),
			      "allocation_bytes_per_second",
			      heap ? json_null() : allocation_rate_describe(limit->node),
			      "oom_kills", json_count(heap ? 0 : limit->node->sample.oom_kills),
			      "stuck", limit->gate.stuck)) < 0)
		return NULL;
	return TAKE_PTR(entry);
}

json_t *job_describe(const Governor *g, const Job *job)
{
	usec_t now = clock_now();
	bool waits = list_is_linked(&job->in_queue);
	bool restrained = job->restraint != RESTRAINT_NONE && !job->rehearsed;
	Standing standing = job_standing(g, job);
	Explanation why;

	if (waits)
		job_explain(g, job, &why);
	else if (restrained)
		restraint_explain(g, job, &why);
	return json_pack(
		"{s:I s:I s:s s:s s:I s:s s:i s:s s:s? s:s? s:I s:I s:b s:b s:I s:s* s:s?}",
		"owned_bytes", json_count(standing.owned_bytes), "claim_bytes",
		json_count(standing.claim_bytes), "kind", job_kind_name(job->kind), "cgroup_name",
		cgroup_name(cgroup_of(job->node)), "id", json_count(job->id), "cgroup",
		job->node->path, "pid", job_pid(job), "pool", job->pool ? job->pool->name : "",
		"lane", job->lane, "name", job->name, "reserved_bytes", json_count(job->bytes),
		"used_bytes", json_count(job->used_bytes), "granted", job->granted, "borrowed",
		job->borrowed, "age_usec",
		json_count(sub_sat(now, job->granted ? job->granted_at : job->arrived_at)),
		"restraint", restrained ? restraint_name(job->restraint) : NULL, "reason",
		waits || restrained ? why.text : NULL);
}

json_t *setting_describe(const Manager *m, const Setting *setting)
{
	const json_t *override =
		setting->override_key ? json_object_get(m->overrides, setting->override_key) : NULL;
	const json_t *until = json_object_get(override, "until");
	usec_t left = sub_sat((usec_t)json_integer_value(until), clock_now());

	return json_pack("{s:s s:s s:s s:s s:o}", "section", setting->section, "key", setting->key,
			 "value", setting->value, "origin", setting->origin, "expires_in_usec",
			 until ? json_integer(json_count(left)) : json_null());
}

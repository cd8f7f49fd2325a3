/* From the core's state and events to entries. */
#include "recording/writer.h"

#include "core/internal.h"
#include "recording/format.h"

#define NUMBER(value) ((json_int_t)(value))

/* Takes over more. */
static int add(json_t *entries, const char *kind, usec_t time, json_t *more)
{
	json_auto_t *entry = json_pack("{s:s s:I}", "e", kind, "t", NUMBER(time));

	return json_object_update_new(entry, more) < 0 || json_array_append(entries, entry) < 0
		       ? -ENOMEM
		       : 0;
}

static json_t *about(uint64_t id, const char *flag, bool value)
{
	return json_pack("{s:I s:b}", "id", NUMBER(id), flag, value);
}

int recording_add_time(json_t *entries, usec_t now)
{
	return add(entries, "time", now, json_object());
}

static int add_policy(json_t *entries, PolicySources sources, usec_t now)
{
	return add(entries, "policy", now,
		   json_pack("{s:o s:O* s:I}", "files", policy_files_to_json(sources.files),
			     "overrides", sources.overrides, "cpus", NUMBER(sources.n_cpus)));
}

static int add_node(json_t *entries, const Node *node, usec_t now)
{
	return add(entries, "cgroup", now,
		   json_pack("{s:I s:I s:s}", "id", NUMBER(node->id), "parent",
			     NUMBER(node->parent ? node->parent->id : 0), "path", node->path));
}

static int add_sample(json_t *entries, const Node *node)
{
	return add(entries, "sample", node->sampled_at,
		   fields_write(about(node->id, "failed", node->sample_failed), sample_fields,
				&node->sample));
}

static int add_heap(json_t *entries, const Limit *heap, uint64_t used_bytes, uint64_t limit_bytes)
{
	return add(entries, "heap", heap->reported_at,
		   json_pack("{s:I s:I s:I s:I}", "id", NUMBER(heap->id), "cgroup",
			     NUMBER(heap->node->id), "used_bytes", NUMBER(used_bytes),
			     "limit_bytes", NUMBER(limit_bytes)));
}

static json_t *describe_request(const Job *r)
{
	return json_pack("{s:I s:I s:s s:s* s:s* s:i s:I s:b s:I}", "id", NUMBER(r->id), "cgroup",
			 NUMBER(r->node->id), "pool", r->pool->name, "lane", r->lane, "name",
			 r->name, "sizing", (int)r->sizing, "bytes",
			 NUMBER(r->granted ? r->bytes : r->asked_bytes), "catch_up", r->catch_up,
			 "outer", NUMBER(r->outer ? r->outer->id : 0));
}

static int add_use(json_t *entries, const Job *r, usec_t now)
{
	return add(entries, "use", now,
		   json_pack("{s:I s:I}", "id", NUMBER(r->id), "bytes", NUMBER(r->used_bytes)));
}

static int add_end(json_t *entries, const Event *event)
{
	const Outcome *outcome = event->outcome;

	return add(entries, "end", event->time,
		   json_pack("{s:I s:o* s:b}", "id", NUMBER(event->job->id), "peak_bytes",
			     outcome ? json_integer(NUMBER(outcome->peak_bytes)) : NULL,
			     "oom_killed", outcome && outcome->result == RESULT_OOM_KILLED));
}

static int add_gate(json_t *entries, const Limit *limit, usec_t now)
{
	return add(entries, "gate", now, about(limit->id, "closed", limit->gate.closed));
}

int recording_add_event(json_t *entries, const Governor *g, PolicySources sources,
			const Event *event)
{
	const Node *node = event->node;
	usec_t now = event->time;

	switch (event->kind) {
	case EVENT_RULES_SET:
		return add_policy(entries, sources, now);
	case EVENT_BYPASS_SET:
		return add(entries, "bypass", now, json_pack("{s:b}", "on", g->bypass));
	case EVENT_NODE_ADDED:
		return add_node(entries, node, now);
	case EVENT_NODE_REMOVING:
		return add(entries, "remove", now, json_pack("{s:I}", "id", NUMBER(node->id)));
	case EVENT_SAMPLED:
		return add_sample(entries, node);
	case EVENT_HEAP_REPORTED:
		return event->report ? add_heap(entries, event->limit, event->report->usage_bytes,
						event->report->limit_bytes)
				     : add(entries, "heap-end", now,
					   json_pack("{s:I}", "id", NUMBER(event->limit->id)));
	case EVENT_REQUESTED:
		return add(entries, "request", now, describe_request(event->job));
	case EVENT_USE_REPORTED:
		return add_use(entries, event->job, now);
	case EVENT_JOB_ENDED:
		return add_end(entries, event);
	case EVENT_DRAIN_BEGUN:
	case EVENT_RESUMED:
		return add(entries, "cordon", now, about(node->id, "on", event->group->cordoned));
	case EVENT_DISPATCHING:
		return add(entries, "dispatch", now, json_object());
	case EVENT_GATE_CHANGED:
		return add_gate(entries, event->limit, now);
	case EVENT_HELD_CHANGED:
		return node_is_group(node)
			       ? add(entries, "held", now, about(node->id, "on", node->held))
			       : 0;
	case EVENT_GRANTED:
		return add(entries, "grant", now,
			   about(event->job->id, "observed", event->job->observed));
	default:
		return 0;
	}
}

static int add_size(const LearnedSize *size, void *userdata)
{
	return add(userdata, "size", 0,
		   json_pack("{s:s s:s s:I s:I}", "group", size->group, "name", size->name,
			     "peak_bytes", NUMBER(size->peak_bytes), "runs", NUMBER(size->n_runs)));
}

static int add_share(json_t *entries, const Queue *queue, usec_t now)
{
	json_auto_t *lanes = json_array();

	LIST_FOREACH(Lane, lane, &queue->lanes, in_share)
		if (json_array_append_new(lanes, json_string(lane->name)) < 0)
			return -ENOMEM;
	return add(entries, "share", now,
		   json_pack("{s:I s:s s:I s:O}", "cgroup", NUMBER(queue->group->node->id), "pool",
			     queue->pool->name, "credit_usec", NUMBER(queue->credit_usec), "lanes",
			     lanes));
}

static int add_request_state(json_t *entries, const Job *r, usec_t now)
{
	json_t *entry = fields_write(describe_request(r), job_fields, r);

	if (json_object_update_new(entry, json_pack("{s:b s:b s:b s:I s:b}", "borrowed",
						    r->borrowed, "reports", r->reports, "earlier",
						    r->order <= r->node->group->barrier_order,
						    "used_bytes", NUMBER(r->used_bytes), "observed",
						    r->observed)) < 0)
		json_decref(TAKE_PTR(entry));
	return add(entries, r->granted ? "holder" : "waiter", r->granted ? r->granted_at : now,
		   entry);
}

static int add_cgroup_state(json_t *entries, const Node *node, usec_t now)
{
	int r = add_node(entries, node, now);

	if (node->sampled_at)
		r |= add_sample(entries, node);
	LIST_FOREACH(Limit, heap, &node->heaps, in_node)
		r |= add_heap(entries, heap, heap->usage_bytes, heap->limit_bytes);
	if (node_is_group(node) && node->group->cordoned)
		r |= add(entries, "cordon", now, about(node->id, "on", true));
	return r;
}

int recording_begin(json_t *entries, const Governor *g, PolicySources sources, usec_t now)
{
	int r = add(entries, RECORDING_KIND, now, json_pack("{s:i}", "version", RECORDING_VERSION));

	r |= add_policy(entries, sources, now);
	NODE_FOREACH(node, g->root)
		r |= add_cgroup_state(entries, node, now);
	r |= add(entries, "bypass", now, json_pack("{s:b}", "on", g->bypass));
	r |= governor_sizes_each(g, add_size, entries);
	LIST_FOREACH(Pool, pool, &g->pools, in_governor)
		LIST_FOREACH(Queue, queue, &pool->line, in_line)
			r |= add_share(entries, queue, now);
	LIST_FOREACH(Job, job, &g->jobs, in_governor)
		r |= add_request_state(entries, job, now);
	LIST_FOREACH(Node, node, &g->silent, in_silent)
		r |= add(entries, "ceiling", now,
			 json_pack("{s:I s:I}", "id", NUMBER(node->id), "bytes",
				   NUMBER(node->ceiling_bytes)));
	LIST_FOREACH(Limit, limit, &g->limits, in_governor)
		r |= add(entries, "limit", now,
			 fields_write(json_pack("{s:I}", "id", NUMBER(limit->id)), limit_fields,
				      limit));
	r |= add(entries, "start", now, json_object());
	LIST_FOREACH(Limit, limit, &g->limits, in_governor)
		r |= limit->gate.closed ? add_gate(entries, limit, now) : 0;
	LIST_FOREACH(Group, group, &g->groups, in_governor)
		r |= group->node->held
			     ? add(entries, "held", now, about(group->node->id, "on", true))
			     : 0;
	return r < 0 ? -ENOMEM : 0;
}

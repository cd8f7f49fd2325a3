/* From the core's workings to entries, and back. */
#include "recording/workings.h"

typedef struct Turns {
	json_t *entries;
	usec_t now;
} Turns;

static int add_turn(const Turn *turn, void *userdata)
{
	const Turns *turns = userdata;

	return entry_add(turns->entries, "share", turns->now,
			 json_pack("{s:I s:s s:I s:I s:[s]}", "cgroup", NUMBER(turn->node->id),
				   "pool", turn->pool, "credit_usec", NUMBER(turn->credit_usec),
				   "brief_usec", NUMBER(turn->brief_usec), "lanes", turn->lane));
}

int workings_add_turns(json_t *entries, const Governor *g, usec_t now)
{
	return governor_turns_each(g, add_turn, &(Turns){ entries, now });
}

static json_t *about(uint64_t id)
{
	return json_pack("{s:I}", "id", NUMBER(id));
}

static bool is_short(const Node *node)
{
	LIMIT_FOREACH_ABOVE(limit, node)
		if (limit->n_restrained > 0)
			return true;
	return false;
}

static int add_node(json_t *entries, const Node *node, bool whole, usec_t now)
{
	json_t *entry;
	int r = 0;

	if (node->job && node->job->granted && (whole || is_short(node))) {
		entry = about(node->id);
		r = entry_add(entries, "job", now,
			      entry_unless_failed(entry, job_save(node->job, figures_in(entry))));
	}
	if (r < 0 ||
	    (!whole && node->below.count == 0 && node->n_waiting_below == 0 && !is_short(node)))
		return r;
	entry = about(node->id);
	r = node_save(node, figures_in(entry));
	/* Most have nothing to say. */
	if (r >= 0 && json_object_size(entry) == 1) {
		json_decref(entry);
		return 0;
	}
	return entry_add(entries, "ceiling", now, entry_unless_failed(entry, r));
}

int workings_add_rest(json_t *entries, const Governor *g, bool whole, usec_t now)
{
	int r = 0;

	NODE_FOREACH(node, g->root)
		r |= add_node(entries, node, whole, now);
	LIST_FOREACH(Limit, limit, &g->limits, in_governor) {
		json_t *entry;

		if (!whole && limit->node->n_waiting_below == 0 && limit->n_restrained == 0)
			continue;
		entry = about(limit->id);
		r |= entry_add(entries, "limit", now,
			       entry_unless_failed(entry, limit_save(limit, figures_in(entry))));
	}
	return r < 0 ? -ENOMEM : 0;
}

static int load_turns(Governor *g, const json_t *entry)
{
	const json_t *lanes = json_object_get(entry, "lanes");
	Turn turn = { .node = map_get(&g->nodes, entry_number(entry, "cgroup")),
		      .pool = entry_text(entry, "pool"),
		      .credit_usec = (int64_t)entry_number(entry, "credit_usec"),
		      .brief_usec = entry_number(entry, "brief_usec") };
	int r = 0;

	for (size_t i = 0; r >= 0 && turn.node && turn.pool && i < json_array_size(lanes); i++) {
		turn.lane = json_string_value(json_array_get(lanes, i));
		r = governor_load_turn(g, &turn);
	}
	return r < 0 ? r : 1;
}

int workings_load(Governor *g, const char *kind, const json_t *entry, usec_t now)
{
	Node *node = map_get(&g->nodes, entry_number(entry, "id"));

	if (streq(kind, "share"))
		return load_turns(g, entry);
	if (streq(kind, "job")) {
		governor_find_jobs(g, now);
		if (node && node->job && node->job->granted)
			governor_load_job(g, node->job, figures_in(entry), now);
	} else if (streq(kind, "ceiling")) {
		if (node)
			governor_load_node(g, node, figures_in(entry), now);
	} else if (streq(kind, "limit")) {
		if (node && node->limit)
			governor_load_limit(g, node->limit, figures_in(entry), now);
	} else {
		return 0;
	}
	return 1;
}

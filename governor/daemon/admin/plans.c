/* The operator's methods on plans: Reclaim, GetPlan and CancelPlan. */
#include "base/clock.h"
#include "daemon/enforce/reclaim.h"
#include "daemon/features.h"
#include "daemon/serve/connection.h"
#include "host/writes.h"
#include "policy/pattern.h"

typedef struct Goal {
	uint64_t bytes, ppm; /* the one that is not given is UINT64_MAX */
} Goal;

static int add_step(Plan *plan, const Cgroup *cgroup, Goal goal)
{
	uint64_t current;
	Step *step;
	int r = cgroup->settings.present ? cgroup_read_current(cgroup->fd, &current) : -ENOENT;

	if (r >= 0)
		r = plan_add(plan, cgroup->id, cgroup->node->path,
			     goal.ppm == UINT64_MAX ? goal.bytes
						    : mul_div(current, goal.ppm, PPM_WHOLE),
			     STEP_PENDING, &step);
	if (r >= 0)
		step->initial_bytes = step->current_bytes = current;
	return cgroup_is_gone(r) ? 0 : r;
}

static int fill(Manager *m, Plan *plan, const Pattern *pattern, const char *glob, Goal goal)
{
	const Cgroup *named;
	int r = 0;

	NODE_FOREACH(node, m->governor->root)
		if (r >= 0 && pattern_matches(pattern, node->path, strlen(node->path)))
			r = add_step(plan, cgroup_of(node), goal);
	named = r >= 0 && plan->n_steps == 0 ? tree_resolve(m->tree, glob) : NULL;
	return named ? add_step(plan, named, goal) : r;
}

static const char *describe_error(const Step *step)
{
	if (step->error >= 0 || (step->state != STEP_FAILED && step->state != STEP_PENDING))
		return NULL;
	return step->error == -ENODATA ? "nothing more can be reclaimed" : strerror(-step->error);
}

static int reply_with_plan(Connection *connection, bool with_steps)
{
	static const Plan none;
	Manager *m = connection->manager;
	const Plan *plan = m->reclaimer->asked ? m->reclaimer->asked : &none;
	_cleanup_json_ json_t *steps = json_array(), *counts = json_object();
	uint64_t wanted = 0, freed = 0;
	int r = 0;

	reclaimer_read_progress(m->reclaimer);
	for (StepState state = 0; state < STEP_STATE_COUNT; state++)
		r |= json_object_set_new(counts, step_state_to_string(state),
					 json_integer(json_count(plan->counts[state])));
	FOREACH_ARRAY(slot, plan->steps, plan->n_steps) {
		const Step *s = *slot;

		wanted += sub_sat(s->initial_bytes, s->target_bytes);
		freed += sub_sat(s->initial_bytes, max_u64(s->current_bytes, s->target_bytes));
		if (with_steps)
			r |= json_array_append_new(
				steps,
				json_pack("{s:s s:I s:s s:I s:I s:I s:s?}", "cgroup", s->path, "id",
					  json_count(s->cgroup_id), "state",
					  step_state_to_string(s->state), "initial_bytes",
					  json_count(s->initial_bytes), "current_bytes",
					  json_count(s->current_bytes), "target_bytes",
					  json_count(s->target_bytes), "error", describe_error(s)));
	}
	if (r < 0)
		return -ENOMEM;
	return connection_reply(
		connection,
		json_pack("{s:{s:b s:b s:O s:I s:I s:I s:O}}", "plan", "finished",
			  plan_is_finished(plan), "paused", m->governor->rules->max_in_flight == 0,
			  "counts", counts, "rounds", json_count(plan->n_rounds), "wanted_bytes",
			  json_count(wanted), "freed_bytes", json_count(freed), "steps", steps));
}

static int method_reclaim(Connection *connection, void *state, json_t *parameters)
{
	_cleanup_(plan_freep) Plan *plan = plan_new(clock_now());
	_cleanup_(pattern_freep) Pattern *pattern = NULL;
	Manager *m = connection->manager;
	Goal goal = { UINT64_MAX, UINT64_MAX };
	const char *glob = "", *reason;
	int r;

	if (!CONNECTION_PARSE(connection, parameters, REQUIRED(STRING, "glob", &glob),
			      OPTIONAL(NUMBER, "to_bytes", &goal.bytes),
			      OPTIONAL(NUMBER, "to_ppm", &goal.ppm)))
		return 0;
	if ((goal.bytes == UINT64_MAX) == (goal.ppm == UINT64_MAX))
		return connection_invalid_parameter(connection, "to_bytes");
	if (m->reclaimer->asked && !plan_is_finished(m->reclaimer->asked))
		return connection_refuse(
			connection, "BadPlan",
			"another plan is under way; wait for it, or use memgovctl plan cancel");
	r = plan ? pattern_new(glob, &pattern, &reason) : -ENOMEM;
	if (r == -EINVAL)
		return connection_refuse(connection, "BadPlan", "cannot use '%s': %s", glob,
					 reason);
	if (r >= 0)
		r = fill(m, plan, pattern, glob, goal);
	if (r < 0)
		return r;
	if (plan->n_steps == 0)
		return connection_refuse(connection, "BadPlan",
					 "'%s' matches no cgroup that has the memory controller",
					 glob);
	plan_seal(plan);
	r = reclaimer_adopt(m->reclaimer, plan);
	if (r < 0)
		return r;
	plan = NULL;
	return reply_with_plan(connection, true);
}

static int method_get_plan(Connection *connection, void *state, json_t *parameters)
{
	bool steps = true;

	return CONNECTION_PARSE(connection, parameters, OPTIONAL(BOOL, "steps", &steps))
		       ? reply_with_plan(connection, steps)
		       : 0;
}

static int method_cancel_plan(Connection *connection, void *state, json_t *parameters)
{
	int r;

	if (!connection_parse(connection, parameters, NULL, 0))
		return 0;
	r = reclaimer_cancel(connection->manager->reclaimer);
	return r < 0 ? r : reply_with_plan(connection, true);
}

const Feature feature_plans = {
	.name = "plan methods",
	.methods =
		(const Method[]){
			{ "io.memgov.Admin.Reclaim", method_reclaim },
			{ "io.memgov.Admin.GetPlan", method_get_plan },
			{ "io.memgov.Admin.CancelPlan", method_cancel_plan },
			{ 0 },
		},
};

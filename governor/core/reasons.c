/* The core's reasons, in words. They name no cgroup that is not on the caller's own path. */
#include <stdarg.h>

#include "base/text.h"
#include "core/internal.h"

#define SIZE(bytes) format_size(bytes).text

_printf_(4, 5) static void say(Explanation *ret, Obstacle obstacle, const Limit *limit,
			       const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	text_vformat(ret->text, sizeof(ret->text), format, arguments);
	va_end(arguments);
	ret->obstacle = obstacle;
	ret->limit = limit;
}

static void gate_explain(const Limit *limit, Explanation *ret)
{
	const GateRules *rules = &limit->node->group->rules.gate;
	const char *stuck = limit->gate.stuck ? " and stuck" : "";

	if (limit->usage_bytes <= limit->resume_bytes)
		say(ret, OBSTACLE_GATE, limit,
		    "the gate of %s is closed%s: it is stalled on memory %s of the time, and opens "
		    "at %s",
		    limit_name(limit).text, stuck, format_percent(limit->stall_ppm).text,
		    format_percent(rules->stall_resume_ppm).text);
	else
		say(ret, OBSTACLE_GATE, limit,
		    "the gate of %s is closed%s: %s of %s is in use, and it opens at %s",
		    limit_name(limit).text, stuck, SIZE(limit->usage_bytes),
		    SIZE(limit->limit_bytes), SIZE(limit->resume_bytes));
}

static void explain_cordon(const Node *node, Explanation *ret)
{
	say(ret, OBSTACLE_CORDON, NULL, "%s is cordoned for a drain, until memgovctl resume",
	    node->cordon_kept ? node->path : node->group->node->path);
}

void node_explain(const Governor *g, const Node *node, Explanation *ret)
{
	const Limit *limit = node_closed_limit(g, node);

	if (node->held && node_is_cordoned(node))
		explain_cordon(node, ret);
	else if (node->held && limit)
		gate_explain(limit, ret);
	else
		*ret = (Explanation){ .obstacle = OBSTACLE_NONE };
}

static void explain_turn(const Job *job, Explanation *ret)
{
	const Pool *pool = job->pool;

	if (pool->n_granted >= pool->max)
		say(ret, OBSTACLE_POOL_MAX, NULL, "the pool %s has granted %u of its %u permits",
		    pool->name, pool->n_granted, pool->max);
	else
		say(ret, OBSTACLE_QUEUE, NULL, "others in the pool %s go first", pool->name);
}

void job_explain(const Governor *g, const Job *job, Explanation *ret)
{
	const Group *group = job->node->group;
	Estimate estimate = job_estimate(g, job);
	uint64_t bytes = estimate.bytes;
	Verdict v = job_judge(g, job, bytes);

	if (job_can_borrow(job) && job_excess_bytes(g, job) > 0)
		v = job_judge_excess(g, job, job_excess_bytes(g, job));
	if (v.obstacle == OBSTACLE_CORDON)
		explain_cordon(job->node, ret);
	else if (v.obstacle == OBSTACLE_GATE)
		gate_explain(v.limit, ret);
	else if (v.obstacle == OBSTACLE_ROOM)
		say(ret, v.obstacle, v.limit,
		    "%s has no room for %s%s: of %s, %s is in use and %s more is reserved",
		    limit_name(v.limit).text,
		    job->sizing == SIZING_LEARNED &&
				    bytes > max_u64(estimate.size_bytes, estimate.owned_bytes)
			    ? "a guess of "
			    : "",
		    SIZE(bytes), SIZE(v.limit->limit_bytes), SIZE(v.limit->usage_bytes),
		    SIZE(v.limit->node->below.unused_bytes));
	else if (v.obstacle == OBSTACLE_QUEUE)
		say(ret, v.obstacle, v.limit, "%s is keeping room for a job whose turn it is",
		    limit_name(v.limit).text);
	else if (v.obstacle == OBSTACLE_PAUSED)
		say(ret, v.obstacle, v.limit, "jobs that are paused in %s go on first",
		    limit_name(v.limit).text);
	else if (v.obstacle == OBSTACLE_UNSAFE)
		say(ret, v.obstacle, v.limit,
		    "the jobs that run in %s may need the rest of it to finish",
		    limit_name(v.limit).text);
	else if (v.obstacle == OBSTACLE_UNMEASURED)
		say(ret, v.obstacle, NULL, "the memory in use cannot be measured just now");
	else if (v.obstacle == OBSTACLE_PER_LANE)
		say(ret, v.obstacle, NULL, "the lane %s holds %u of its %u permits", job->lane,
		    job->own_lane->n_granted, job->pool->per_lane);
	else if (v.obstacle == OBSTACLE_MAX_PERMITS)
		say(ret, v.obstacle, NULL, "%s holds %u of its %u permits", group->node->path,
		    group->n_granted, group->rules.max_permits);
	else if (v.obstacle == OBSTACLE_MAX_RESERVED)
		say(ret, v.obstacle, NULL, "%s has reserved %s of its %s, and this needs %s",
		    group->node->path, SIZE(group->claimed_bytes),
		    SIZE(group->rules.max_reserved_bytes), SIZE(bytes));
	else
		explain_turn(job, ret);
}

uint32_t job_position(const Job *job)
{
	uint32_t count = 0;

	LIST_FOREACH(Lane, lane, &job->own_lane->queue->lanes, in_queue)
		LIST_FOREACH(Job, other, &lane->waiters, in_queue) {
			if (!job_is_older(other, job))
				break;
			count++;
		}
	return count;
}

void size_explain(const Governor *g, const Node *node, uint64_t bytes, Explanation *ret)
{
	Limit *limit;

	size_is_too_large(g, node, bytes, &limit);
	if (limit)
		say(ret, OBSTACLE_ROOM, limit, "%s can never fit in %s, whose gate closes at %s",
		    SIZE(bytes), limit_name(limit).text, SIZE(limit->throttle_bytes));
	else
		say(ret, OBSTACLE_MAX_RESERVED, NULL, "%s is more than the %s that %s may reserve",
		    SIZE(bytes), SIZE(node->group->rules.max_reserved_bytes),
		    node->group->node->path);
}

/* One review of a limit, from the figures to the time of the next. */
#include "core/enforce/rule.h"

bool limit_is_watched(const Limit *limit)
{
	const Node *node = limit->node;
	uint64_t bytes = add_sat(node->sample.usage_bytes,
				 max_u64(node->below.unused_bytes, limit->untried_bytes));

	/* Below this, no job can be in the way of another's claim. */
	return limit->n_restrained > 0 || limit->filling ||
	       bytes + 2 * limit_look_bytes(limit) >=
		       percent_of(limit->limit_bytes, 100 - GROWING_CLAIM_PERCENT);
}

/* Takes the excess from the jobs that grow, last in order first, before the kernel takes from all.
 */
static void reclaim(Review *r)
{
	Limit *limit = r->limit;
	const Sample *whole = &limit->node->sample;
	uint64_t current = limit->node->parent ? whole->current_bytes : whole->usage_bytes;
	uint64_t excess = sub_sat(current, limit->resume_bytes);

	if (current < limit->throttle_bytes || r->g->now - limit->reclaimed_at < 2 * SETTLE_USEC)
		return;
	for (List *link = r->order.prev; link && link != &r->order; link = link->prev) {
		Job *job = CONTAINER_OF(link, Job, in_order);
		const Sample *own = &job->node->sample;
		uint64_t bytes = sub_sat(own->current_bytes, own->usage_bytes);
		unsigned means = job_means(r->g, job, limit);

		/* Parking takes a job to swap whole, and only while it is paused. */
		if (!(means & ENFORCE_PARK))
			bytes += own->swappable_bytes;
		bytes = min_u64(bytes, excess);
		if (!(means & ENFORCE_RECLAIM) || bytes < limit_step_bytes(limit) ||
		    !job_wants_more(r->g, job) || job_is_within_size(job, limit))
			continue;
		excess -= bytes;
		limit->reclaimed_at = r->g->now;
		EMIT(r->g, .kind = EVENT_RECLAIM, .job = job, .limit = limit,
		     .number = sub_sat(own->current_bytes, bytes));
	}
}

void limit_review(Governor *g, Limit *limit)
{
	Review r = { .g = g, .limit = limit, .usage_bytes = node_held_bytes(limit->node) };

	limit->slack_bytes = limit->free_bytes = BYTES_MAX;
	limit->untried_bytes = limit->room_bytes = 0;
	if (r.usage_bytes < percent_of(limit->limit_bytes, FILL_PERCENT))
		limit->roomy_at = limit->reviewed_at;
	brake_note_usage(&r);
	limit->understated = false;
	if (limit->node->below.n_pausable > 0)
		order_note_untried(&r);
	if (limit->node->n_restrainable_below > 0 && limit_is_watched(limit))
		order_make(&r);
	loss_choose_victim(&r);
	ORDER_FOREACH(job, &r)
		pause_judge(&r, job);
	loss_resolve(&r);
	reclaim(&r);
	brake_plan(&r);
	limit->reviewed_at = g->now;
	ORDER_FOREACH(job, &r)
		list_remove(&job->in_order);
}

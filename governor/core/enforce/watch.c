/*
 * Between two reviews of a limit: when the next one comes, and what holds if it is late.
 *
 * The brake is a memory.high on the limit itself, kept a little ahead of its usage. While reviews
 * keep up, nothing reaches it. If jobs allocate faster than that, or in one system call that no
 * pause can interrupt, the kernel slows them down there, more the further they go.
 */
#include "core/enforce/survey.h"

/* Nothing signals a free, so it is looked for this often while anyone waits for one. */
#define RESTRAINED_INTERVAL_USEC (100 * USEC_PER_MSEC)
#define BITE_USEC (250 * USEC_PER_MSEC)
#define RECLAIM_INTERVAL_USEC (2 * USEC_PER_SEC)

/* Takes the excess from the growers, last in line first, before the kernel takes it from all. */
void watch_reclaim(Survey *s)
{
	Limit *limit = s->limit;
	const Sample *whole = &limit->node->sample;
	uint64_t current = limit->node->parent ? whole->current_bytes : whole->usage_bytes;
	uint64_t excess = sub_sat(current, limit->resume_bytes);

	if (current < limit->throttle_bytes ||
	    s->g->now - limit->reclaimed_at < RECLAIM_INTERVAL_USEC)
		return;
	for (List *link = s->order.prev; link && link != &s->order; link = link->prev) {
		Job *job = CONTAINER_OF(link, Job, in_order);
		const Sample *own = &job->node->sample;
		uint64_t bytes = sub_sat(own->current_bytes, own->usage_bytes);

		/* Parking takes a job to swap whole, and only while it is paused. */
		if (!(job_means(s->g, job) & ENFORCE_PARK))
			bytes += own->swappable_bytes;
		bytes = min_u64(bytes, excess);
		if (!(job_means(s->g, job) & ENFORCE_RECLAIM) || bytes < limit_step_bytes(limit) ||
		    job_is_protected(job, limit))
			continue;
		excess -= bytes;
		limit->reclaimed_at = s->g->now;
		EMIT(s->g, .kind = EVENT_RECLAIM, .job = job, .limit = limit,
		     .number = sub_sat(own->current_bytes, bytes));
	}
}

static uint64_t longest_lead_bytes(const Limit *limit)
{
	return max_u64(limit->limit_bytes / 8,
		       sub_sat(limit->limit_bytes / 3, limit->node->sample.usage_bytes));
}

/* Jobs that have reached the brake are ahead of what is known of them, so it gives way slowly. */
static uint64_t lead_bytes(const Survey *s)
{
	const Limit *limit = s->limit;
	uint64_t usage = limit->node->sample.usage_bytes;
	size_t n_free = s->n_wanting + s->n_starting - min_u64(limit->n_restrained, s->n_wanting);

	if (limit->brake_bytes > 0 && usage + limit->limit_bytes / 64 >= limit->brake_bytes &&
	    (s->n_jobs != limit->n_restrained + 1 || s->hope == HOPE_UNKNOWN))
		return limit->limit_bytes / 32;
	if (n_free >= CROWD)
		return limit->limit_bytes / 16;
	return longest_lead_bytes(limit);
}

bool watch_brake_is_far(const Survey *s)
{
	const Limit *limit = s->limit;

	return limit->brake_bytes >
	       limit->node->sample.current_bytes + 2 * longest_lead_bytes(limit);
}

/*
 * The kernel's delay begins at about 1.3% over, and is 0.1 s for each 256K at 4%. So the brake is
 * 1% below where jobs are to stop, and does nothing to those that keep to that.
 */
static uint64_t highest_brake(const Survey *s)
{
	const Limit *limit = s->limit;
	uint64_t usage = limit->node->sample.usage_bytes, percent = limit->limit_bytes / 100;

	if (survey_has_rivals(s))
		return max_u64(s->brink_bytes - 3 * percent, usage) - percent;
	if (s->advancing)
		return s->brink_bytes - percent;
	/* Near the top, a job that wakes up or has yet to stop has little room to be noticed in. */
	if (usage >= limit->resume_bytes || limit->n_restrained > 0)
		return max_u64(s->brink_bytes, usage) - percent;
	return BYTES_UNLIMITED;
}

static uint64_t wanted_brake(const Survey *s)
{
	const Limit *limit = s->limit;
	const Sample *sample = &limit->node->sample;
	uint64_t bytes = add_sat(sample->current_bytes, lead_bytes(s));

	if (!limit_has_brake(s->g, limit))
		return 0;
	WANTING_FOREACH(job, s) {
		if (job->spared == DENIAL_FULL)
			return 0;
		/* It may not have stopped yet. */
		if (job_is_paused(job) && s->g->now - job->restrained_at < BITE_USEC &&
		    limit->brake_bytes > 0 &&
		    (job->denial == DENIAL_FULL || limit_is_braked(s->g, limit)))
			return limit->brake_bytes;
	}
	if (s->n_jobs > 1 || s->hope == HOPE_UNKNOWN)
		bytes = min_u64(bytes, highest_brake(s));
	return bytes < limit->limit_bytes ? bytes : 0;
}

static void move_brake(Survey *s)
{
	Limit *limit = s->limit;
	uint64_t wanted = wanted_brake(s), set = limit->brake_bytes;
	uint64_t distance = max_u64(wanted, set) - min_u64(wanted, set);
	uint64_t ahead = sub_sat(min_u64(wanted, set), limit->node->sample.usage_bytes);

	/* Each move is a record and a write, so it stays while it is about right. */
	if (distance == 0 ||
	    (wanted > 0 && set > 0 &&
	     distance <= max_u64(min_u64(ahead / 3, lead_bytes(s) / 4), limit->limit_bytes / 256)))
		return;
	limit->brake_bytes = wanted;
	EMIT(s->g, .kind = EVENT_BRAKE, .limit = limit);
}

static uint64_t next_budget(const Survey *s)
{
	const Limit *limit = s->limit;
	uint64_t step = limit_step_bytes(limit), room;

	if (s->n_jobs == 0 && limit_has_brake(s->g, limit))
		return lead_bytes(s) / 3;
	if (limit->node->n_restrainable_below == 0)
		return BYTES_UNLIMITED;
	if (s->n_jobs == 0)
		return max_u64(sub_sat(limit->limit_bytes / 4, limit->node->sample.usage_bytes),
			       limit->limit_bytes / 32);
	room = sub_sat(s->n_wanting > 1 ? s->stop_bytes : s->brink_bytes,
		       s->usage_bytes + s->promised_bytes);
	if (s->n_wanting > 1)
		room = min_u64(room, s->slack_bytes > 0 ? (uint64_t)s->slack_bytes : 4 * step);
	/* Room that is promised may be taken at any speed, but not by just anybody. */
	return max_u64(step, min_u64(room / 2, limit->limit_bytes / 32));
}

void watch_plan(Survey *s)
{
	Limit *limit = s->limit;

	move_brake(s);
	limit->budget_bytes = next_budget(s);
	if (limit->n_restrained > 0 || s->pending)
		limit->interval = RESTRAINED_INTERVAL_USEC;
	else if (s->n_wanting > 0 || limit->has_victim)
		limit->interval = USEC_PER_SEC;
	else
		limit->interval = USEC_INFINITY;
	EMIT(s->g, .kind = EVENT_REVIEWED, .limit = limit);
}

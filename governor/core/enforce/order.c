/*
 * The order in which jobs are to reach their claims, and how much each may take meanwhile.
 *
 * The job with least left to take goes first: if any order is safe, that one is. What a job takes
 * comes out of the room of those before it. Those after it get it back when it ends.
 */
#include "core/enforce/rule.h"

/* A job that has passed its size is treated like one that never had any. */
static bool is_of_unknown_size(const Job *job)
{
	return job->pausable && (job->size_bytes == 0 || job->growth.high_bytes > job->size_bytes);
}

/* What such a job has freed is kept for it, since it may well take that again. */
static uint64_t freed_bytes(const Job *job)
{
	if (!is_of_unknown_size(job) || job->restraint == RESTRAINT_PARK)
		return 0;
	return sub_sat(job->growth.high_bytes, max_u64(job->used_bytes, job->owned_bytes));
}

static uint64_t held_bytes(const Job *job)
{
	if (job->restraint == RESTRAINT_PARK)
		return 0;
	return max_u64(job->used_bytes, job->owned_bytes) + freed_bytes(job);
}

static bool has_stated_size(const Job *job)
{
	return job->pausable && job->sizing == SIZING_STATED && job->pool;
}

/* Whether it has yet to show that it keeps to the size that it stated. */
static bool is_untried(const Review *r, const Job *job)
{
	usec_t age = r->g->now - job->granted_at;

	if (!has_stated_size(job) || !job_wants_more(r->g, job))
		return false;
	if (r->limit->understated)
		return age < STALLED_USEC;
	return age < SETTLE_USEC && !limit_lately(r->g, r->limit).kept_to_size;
}

static uint64_t untried_bytes(const Review *r, const Job *job)
{
	bool is_new = r->g->now - job->granted_at < FRESH_USEC;

	if (is_untried(r, job))
		return max_u64(job->owned_bytes,
			       is_new || r->limit->understated ? NEWCOMER_BYTES : 0);
	return is_new && job->pausable && job->pool && job->size_bytes == 0 ? NEWCOMER_BYTES : 0;
}

void order_note_untried(Review *r)
{
	RUNNING_FOREACH(job, r->limit->node)
		r->limit->understated |= has_stated_size(job) &&
					 job->used_bytes > with_margin(job->owned_bytes) &&
					 job_wants_more(r->g, job);
	RUNNING_FOREACH(job, r->limit->node)
		r->limit->untried_bytes += untried_bytes(r, job);
}

/* Whether others may count on its memory. One that rests may never end, unless it has before. */
static bool gives_back(const Review *r, const Job *job)
{
	if (!job_may_end(job, r->g->now) || job_holds_others(job) ||
	    (is_untried(r, job) && job->used_bytes <= job->owned_bytes))
		return false;
	return job_wants_more(r->g, job) || !job_is_lasting(r->g, r->limit, job) ||
	       (job->sizing == SIZING_LEARNED && job->size_bytes > 0);
}

static void update_jobs(Review *r)
{
	Limit *limit = r->limit;
	bool roomy = node_held_bytes(limit->node) < percent_of(limit->limit_bytes, FILL_PERCENT);
	usec_t rest = 0;

	RUNNING_FOREACH(job, limit->node) {
		/* Where one job of unknown size grows in stages, so may the others. */
		if (job->young && is_of_unknown_size(job)) {
			rest = max_u64(rest, job->growth.rest_usec);
			job->growth.rest_usec = max_u64(job->growth.rest_usec, limit->rest_usec);
		}
		job_refresh(r->g, job);
		/* What it came by while there was room is no runaway's. */
		if (roomy && !job_wants_more(r->g, job))
			job->growth.base_bytes = job->growth.high_bytes;
		/* What it loses by its ending is not kept for it. */
		if (job->stopped)
			job->growth.high_bytes = min_u64(job->growth.high_bytes, job->used_bytes);
		/* One that has outlived its ending is a job like any other again. */
		if (job->stopped && r->g->now - job->stopped_at >= STALLED_USEC)
			job->stopped = RESULT_UNKNOWN;
		job->gives_back = gives_back(r, job);
		if (job->gives_back || job_wants_more(r->g, job))
			list_append(&r->order, &job->in_order);
		if (job->gives_back || is_untried(r, job))
			limit->room_bytes += held_bytes(job);
	}
	limit->rest_usec = rest;
}

static void take_stock(Review *r)
{
	const Node *node = r->limit->node;
	uint64_t lent = 0, governed = 0, parked = 0;
	bool parks = false;

	RUNNING_FOREACH(job, node) {
		lent += job_lent_bytes(job);
		if (job->restraint == RESTRAINT_PARK)
			parked += job->used_bytes;
		else if (!job->borrowed && !job->guarded_only)
			governed += job->reports ? job->used_bytes : job->bytes;
		/* Nobody knows how much of it has been fetched back so far. */
		if (job->moving && !job->restraint)
			r->kept_bytes += job->used_bytes;
		r->kept_bytes += freed_bytes(job);
		if (job->restraint != RESTRAINT_PARK)
			r->n_may_end += job_is_paused(job) ||
					job_is_worth_waiting_for(job, r->limit, r->g->now);
		r->promised |= job->pool &&
			       job->owned_bytes > job->used_bytes + limit_step_bytes(r->limit);
		r->pending |= job->moving || job->stopped;
		parks = parks || (job_wants_more(r->g, job) &&
				  (job_means(r->g, job, r->limit) & ENFORCE_PARK));
	}
	r->kept_bytes += sub_sat(node->below.unused_bytes, lent);
	if (parked == 0)
		r->kept_bytes += limit_unexplained_fall_bytes(r->limit);
	/* What was parked stays charged, as clean copies of swap, until something needs the room.
	 */
	if (parks)
		r->usage_bytes =
			sub_sat(r->usage_bytes, min_u64(node->sample.swapped_bytes, parked));
	else
		r->usage_bytes = sub_sat(r->limit->usage_bytes, node->sample.reread_bytes);
	r->other_bytes = sub_sat(r->usage_bytes, governed);
	r->limit->free_bytes = sub_sat(review_left_bytes(r), r->kept_bytes);
	r->limit->room_bytes += r->limit->free_bytes;
}

/* No job claims more than it could ever have. Returns what it has yet to take. */
static uint64_t note_need(const Review *r, Job *job, bool overbooked)
{
	uint64_t room = r->limit->room_bytes, claim;

	if (!job->gives_back && !is_untried(r, job))
		room += held_bytes(job);
	job->overbooked = overbooked;
	claim = min_u64(job_claim_bytes(r->g, job, room), room);
	for (const Node *node = job->node; node != r->limit->node; node = node->parent)
		claim = min_u64(claim, node->sample.limit_bytes);
	job->need_bytes = sub_sat(claim, held_bytes(job));
	return job->need_bytes;
}

static void note_claims(Review *r)
{
	uint64_t needed = 0;

	ORDER_FOREACH(job, r)
		needed += note_need(r, job, false);
	if (needed > r->limit->free_bytes)
		ORDER_FOREACH(job, r)
			note_need(r, job, true);
}

static bool goes_before(const List *a_link, const List *b_link)
{
	const Job *a = CONTAINER_OF(a_link, Job, in_order),
		  *b = CONTAINER_OF(b_link, Job, in_order);

	return a->need_bytes != b->need_bytes ? a->need_bytes < b->need_bytes : job_is_older(a, b);
}

static bool is_more_urgent(const Job *a, const Job *b)
{
	if ((a->traits.deadline > 0) != (b->traits.deadline > 0))
		return a->traits.deadline > 0;
	return a->node->group->rules.weight > b->node->group->rules.weight;
}

/* Whether a change from this job to that would only leave one more half grown. */
static bool is_under_way(const Review *r, const Job *job, const Job *paused)
{
	return job_is_paused(paused) && job_steps_freely(r->g, job) &&
	       2 * held_bytes(job) >= held_bytes(paused);
}

/*
 * Any job that the free room is enough for can go first, and the rest are as safe as they were. If
 * it is enough for none, the job that is under way goes on.
 */
static void choose_first(Review *r)
{
	Job *first = NULL, *chosen = NULL;
	uint64_t room = r->limit->free_bytes;

	ORDER_FOREACH(job, r) {
		if (!job->gives_back)
			continue;
		if (!first)
			first = chosen = job;
		if (job->need_bytes <= room
			    ? is_more_urgent(job, chosen)
			    : first->need_bytes > room && is_under_way(r, job, chosen))
			chosen = job;
	}
	if (chosen != first)
		list_append(&first->in_order, &chosen->in_order);
}

/* One that sleeps may be waiting for a job that is paused. */
static bool is_at_work(const Review *r, const Job *job)
{
	return sub_sat(r->g->now, max_u64(job->busy_at, job->growth.grew_at)) <
	       STOPPED_RESTS * REST_USEC;
}

/*
 * How far short a job's own pace makes it stop. The first of those that grow may run on into the
 * headroom. It stops short only if one before it is at work and will give memory back, and others
 * are held back already: until then the load may well fit.
 */
static uint64_t stopping_bytes(const Review *r, const Job *job, bool is_behind, bool gets_room)
{
	uint64_t bytes = job->growth.overshoot_bytes;

	if (is_behind || r->promised)
		return bytes;
	if (!gets_room || r->limit->n_restrained <= (job->held_for == r->limit))
		return 0;
	return sub_sat(bytes, limit_headroom_bytes(r->limit));
}

/*
 * It takes a moment to pause a job, in which that goes on growing. So each but the first is stopped
 * short of what it could have, and what it may overshoot by is kept from those behind it.
 */
static void allot(Review *r)
{
	uint64_t look = limit_look_bytes(r->limit), room = r->limit->free_bytes, slack = room;
	uint64_t reach = clamp_u64(OVERSHOOT_BYTES, look, 2 * look);
	uint64_t margin = r->promised ? reach + reach / 2 : min_u64(r->kept_bytes, reach);
	bool is_behind = false, gets_room = false;
	Job *tightest = NULL;

	ORDER_FOREACH(job, r) {
		uint64_t overshoot =
			min_u64(is_untried(r, job) ? reach : job->need_bytes, reach / 2);
		bool counts = !job->guarded_only && !job_holds_others(job);
		uint64_t short_by = max_u64(margin, stopping_bytes(r, job, is_behind, gets_room));

		job->slack_bytes =
			sub_sat(slack + freed_bytes(job), min_u64(job->need_bytes, short_by));
		/* A cgroup that never asked owns what it holds, and is left alone until it takes
		 * more. */
		job->must_wait = is_behind && job->pool && job->gives_back && slack < overshoot;
		if (!job->held_for || job->held_for == r->limit)
			job->waits_for = tightest;
		/* Those that run side by side all overshoot at once. */
		if (is_behind && !job->restraint)
			overshoot = max_u64(overshoot,
					    min_u64(job->need_bytes, job->growth.overshoot_bytes));
		if (counts && job->need_bytes > 0 && job_wants_more(r->g, job)) {
			is_behind = true;
			margin = reach + reach / 2;
		}
		if (job->restraint == RESTRAINT_PARK)
			overshoot += job->used_bytes;
		if (counts && job->slack_bytes > 0 &&
		    (job_is_stepping(r->g, job) || job_is_paused(job)))
			slack = sub_sat(slack, overshoot);
		if (!job->gives_back)
			continue;
		if (sub_sat(room, job->need_bytes) < slack) {
			slack = sub_sat(room, job->need_bytes);
			tightest = job;
		}
		room += held_bytes(job);
		gets_room |= is_at_work(r, job);
	}
	r->limit->slack_bytes = slack;
}

void order_make(Review *r)
{
	update_jobs(r);
	take_stock(r);
	note_claims(r);
	list_sort(&r->order, goes_before);
	choose_first(r);
	allot(r);
}

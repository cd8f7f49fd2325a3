/*
 * Whose the next room is, when a limit has too little for all who wait.
 *
 * Small jobs fit wherever a little comes free, and would keep a large one out for ever. So one
 * waiter is the limit's next, and others may not take the room that it needs:
 *
 *  - at once, if they are of a group with a worse claim. A group that holds nothing has the best.
 *    After that it goes by bytes times time, over weight;
 *  - once eight have passed it, if they came later.
 *
 * Keeping room is no use if what stands in the way is a job that will not end soon. Nobody knows
 * how long a job will take, so one that has already run far longer than others do counts as
 * lasting, and a waiter that cannot fit beside the lasting jobs holds nobody back.
 */
#include "core/internal.h"

/* For a waiter that has waited this many job lengths, or times StuckAfter=, only age counts. */
#define OVERDUE_LENGTHS 8

static usec_t job_length(const Governor *g, const Limit *limit)
{
	return max_u64(limit_lately(g, limit).longest_usec, USEC_PER_SEC);
}

/*
 * How far a group is ahead of the limit's level. A group earns little by having been away, and one
 * that had the limit to itself owes little for that.
 */
static int64_t lead_of(const Governor *g, const Limit *limit, const Group *group)
{
	int64_t span = (int64_t)min_u64(mul_div(limit->limit_bytes / KIB, job_length(g, limit),
						USEC_PER_MSEC * group->rules.weight),
					INT64_MAX / 4);
	int64_t lead = (int64_t)(group_served(g, group) - limit->level);

	if (lead < -span / 8)
		return -span / 8;
	return lead < span ? lead : span;
}

/* What it holds now will go on being served for a while. */
static int64_t outlook_of(const Governor *g, const Limit *limit, const Group *group)
{
	uint64_t coming = mul_div(group->claimed_bytes / KIB, job_length(g, limit),
				  USEC_PER_MSEC * group->rules.weight);

	return lead_of(g, limit, group) + (int64_t)min_u64(coming, INT64_MAX / 4);
}

int line_compare_groups(const Governor *g, const Limit *limit, const Group *a, const Group *b)
{
	int64_t a_outlook, b_outlook;

	if (a == b || a->n_granted == 0 || b->n_granted == 0)
		return (a->n_granted > 0) - (b->n_granted > 0);
	a_outlook = outlook_of(g, limit, a);
	b_outlook = outlook_of(g, limit, b);
	return (a_outlook > b_outlook) - (a_outlook < b_outlook);
}

static bool goes_before(const Governor *g, const Limit *limit, const Job *a, const Job *b)
{
	int order = line_compare_groups(g, limit, a->node->group, b->node->group);
	usec_t waited = sub_sat(g->now, min_u64(a->arrived_at, b->arrived_at));
	usec_t overdue = OVERDUE_LENGTHS *
			 max_u64(job_length(g, limit), limit->node->group->rules.gate.stuck_after);

	/* Groups that hold nothing can come without end, and must not pass a waiter for ever. */
	if (order != 0 && waited < overdue)
		return order < 0;
	return job_is_older(a, b);
}

/* Whether it would fit once every job but the lasting ones has ended. */
static bool has_hope(const Limit *limit, const Job *job, uint64_t bytes)
{
	uint64_t staying = sub_sat(limit_committed_bytes(limit), limit->node->below.claimed_bytes);

	/* A learned size that is too large runs alone. */
	if (job->sizing == SIZING_LEARNED && limit->lasting_bytes == 0)
		bytes = 0;
	return add_sat(staying + limit->lasting_bytes, bytes) < limit->throttle_bytes;
}

bool line_keeps_room_from(const Governor *g, const Limit *limit, const Job *job, uint64_t bytes)
{
	const Job *next = limit->next;

	if (!next || next == job ||
	    add_sat(limit_committed_bytes(limit), next->bytes + bytes) <=
		    min_u64(limit_fill_bytes(limit, next), limit_fill_bytes(limit, job)))
		return false;
	if (next->node->group == job->node->group && limit->passers[0] <= next->arrived_at)
		return false;
	return goes_before(g, limit, next, job);
}

static void set_next(Governor *g, Limit *limit, Job *job)
{
	/* Those that the last one held back may go now. */
	if (limit->next)
		limit_changed(g, limit);
	limit->next = job;
	limit->swept_at = 0;
}

void line_note_shortage(Governor *g, Limit *limit, Job *job, uint64_t bytes)
{
	Group *group = job->node->group;

	group->served = limit->level + (uint64_t)lead_of(g, limit, group);
	group->served_at = g->now;
	if (limit->next != job && has_hope(limit, job, bytes) &&
	    (!limit->next || goes_before(g, limit, job, limit->next)))
		set_next(g, limit, job);
}

/* They are kept in order, so the first tells whether all of them came after a waiter. */
void line_note_grant(const Job *job)
{
	LIMIT_FOREACH_ABOVE(limit, job->node)
		for (size_t i = 0; i < PASSES_MAX && limit->passers[i] < job->arrived_at; i++) {
			if (i > 0)
				limit->passers[i - 1] = limit->passers[i];
			limit->passers[i] = job->arrived_at;
		}
}

void line_forget(Governor *g, const Job *job)
{
	LIST_FOREACH(Limit, heap, &job->node->heaps, in_node)
		if (heap->next == job)
			set_next(g, heap, NULL);
	for (const Node *node = job->node; node; node = node->parent)
		if (node->limit && node->limit->next == job)
			set_next(g, node->limit, NULL);
}

/* Each job that ends shows how long jobs take here, so even if all take hours, room is kept. */
bool job_is_lasting(const Governor *g, const Limit *limit, const Job *job)
{
	return sub_sat(g->now, job->granted_at) >=
	       max_u64(limit->node->group->rules.gate.stuck_after,
		       2 * limit_lately(g, limit).longest_usec);
}

/* A guess is made to fit beside a job that stated its size, once that has outlasted the others. */
static void find_lasting(const Governor *g, Limit *limit)
{
	usec_t usual = 2 * max_u64(limit_lately(g, limit).longest_usec, STOPPED_RESTS * REST_USEC);

	limit->lasting_bytes = limit->sure_bytes = 0;
	RUNNING_FOREACH(job, limit->node) {
		uint64_t claimed = max_u64(job_reserved_bytes(job), job->used_bytes);
		bool lasting = job_is_lasting(g, limit, job);

		if (!job_is_counted(job))
			continue;
		if (lasting)
			limit->lasting_bytes += claimed;
		if (lasting || (job->sizing == SIZING_STATED && g->now - job->granted_at >= usual))
			limit->sure_bytes += claimed;
	}
}

void line_review(Governor *g, Limit *limit)
{
	Job *next = limit->next;

	find_lasting(g, limit);
	if (!next)
		return;
	limit->level += (uint64_t)lead_of(g, limit, next->node->group);
	if (!has_hope(limit, next, job_estimate(g, next).bytes))
		set_next(g, limit, NULL);
}

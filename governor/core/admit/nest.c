/*
 * Jobs inside jobs. A nested job borrows the outer one's permit, or it could wait for a permit that
 * only the outer one's end would free. One borrows at a time. If it is known to be the larger, it
 * first waits for the difference, and the outer one reserves that until it ends.
 */
#include "core/internal.h"

bool job_can_borrow(const Job *job)
{
	return job->outer && !job->outer->borrower;
}

/* The job whose permit all of this runs on. */
static Job *lender_of(const Job *job)
{
	Job *lender = job->outer;

	while (lender->borrowed && lender->outer)
		lender = lender->outer;
	return lender;
}

uint64_t job_excess_bytes(const Governor *g, const Job *job)
{
	Estimate e = job_estimate(g, job);
	uint64_t known = max_u64(e.owned_bytes, min_u64(e.bytes, e.size_bytes));

	return sub_sat(known, job_reserved_bytes(lender_of(job)));
}

static void pass_up(Governor *g, Job *outer, uint64_t nested_bytes)
{
	for (; outer; outer = outer->borrowed ? outer->outer : NULL) {
		room_account(g, outer, false);
		outer->nested_bytes = nested_bytes;
		room_account(g, outer, true);
		nested_bytes = job_reserved_bytes(outer);
	}
}

void job_set_awaited(Governor *g, Job *job, bool awaited)
{
	Job *lender = lender_of(job);

	if (lender->awaited == awaited)
		return;
	room_account(g, lender, false);
	lender->awaited = awaited;
	room_account(g, lender, true);
}

void job_borrow(Governor *g, Job *job)
{
	uint64_t own = job_reserved_bytes(lender_of(job));

	/* A guess is no reason to take more room, nor to keep it if the permit passes to it. */
	job->bytes = min_u64(job->bytes, own + job_excess_bytes(g, job));
	job->borrowed = true;
	job->outer->borrower = job;
	pass_up(g, job->outer, job->bytes);
}

void job_consider_out_of_turn(Governor *g, Job *job)
{
	bool observed = job->node->group->rules.gate.observe && !job_is_cordoned(g, job);

	if (job_is_waiting(job) && !list_is_linked(&job->in_out_of_turn) &&
	    (job_can_borrow(job) || g->bypass || observed || tenants_owe_permit(job)))
		list_append(&g->out_of_turn, &job->in_out_of_turn);
}

void job_leave_outer(Governor *g, Job *job)
{
	Job *outer = job->outer;

	job_set_awaited(g, job, false);
	list_remove(&job->in_outer);
	job->outer = NULL;
	if (outer->borrower == job) {
		outer->borrower = NULL;
		pass_up(g, outer, 0);
	}
	LIST_FOREACH(Job, inner, &outer->inners, in_outer)
		if (job_is_waiting(inner)) {
			job_consider_out_of_turn(g, inner);
			break;
		}
}

/* What may be done to a job, each change of its state, and what comes back from those. */
#include <stdio.h>

#include "base/text.h"
#include "core/enforce/survey.h"

/* A visitor is let in for this long, unless the limit is full. */
#define VISIT_USEC (2 * USEC_PER_SEC)

/* Pausing the cgroup would pause a job in it that was promised otherwise, or is paused by itself.
 */
static bool stands_for_others(const Job *job)
{
	if (job->borrower && job->borrower->pausable)
		return true;
	if (job->kind != JOB_CGROUP || job->node->n_running_below == 1)
		return false;
	RUNNING_FOREACH(inner, job->node)
		if (inner != job && inner->kind != JOB_PERMIT &&
		    (inner->pausable || job_is_within_size(inner)))
			return true;
	return false;
}

unsigned job_means(const Governor *g, const Job *job)
{
	const Group *group = job->node->group;
	unsigned means = 0;

	if (g->bypass || job->catch_up || job->stopped || job->node->sample_failed)
		return 0;
	if (g->now < job->left_alone_until || !backoff_allows(&job->backoff, g->now))
		return 0;
	if (job->kind == JOB_CGROUP)
		means = group->rules.enforce;
	else if (job->pausable && group_is_throttled(g, group))
		means = ENFORCE_PARK | (job->repeatable ? ENFORCE_REQUEUE : 0) |
			(group->rules.enforce & ENFORCE_KILL);
	if (means & ENFORCE_ALL_PAUSES)
		means |= ENFORCE_PAUSE;
	if (job->traits.forbidden & ENFORCE_PAUSE)
		means &= ~(unsigned)ENFORCE_ALL_PAUSES;
	means &= ~job->traits.forbidden;
	return means && stands_for_others(job) ? 0 : means;
}

bool job_breathes(const Job *job)
{
	return job->traits.nature != NATURE_FINITE && growth_usual_bytes(&job->growth) > 0;
}

bool job_is_within_size(const Job *job)
{
	if (job_breathes(job) &&
	    job->used_bytes <= with_margin(growth_usual_bytes(&job->growth)) + MIB)
		return true;
	for (const Job *each = job; each && each->pool; each = each->borrowed ? each->outer : NULL)
		if (job->used_bytes <= max_u64(each->promised_bytes, each->lent_bytes))
			return true;
	return false;
}

void job_note_growth(Governor *g, Job *job, uint64_t used_bytes)
{
	uint64_t step = BYTES_UNLIMITED, room = BYTES_UNLIMITED;

	LIMIT_FOREACH_ABOVE(limit, job->node)
		if (limit->kind != LIMIT_HEAP) {
			step = min_u64(step, limit_step_bytes(limit));
			room = min_u64(room, sub_sat(limit->limit_bytes, limit->usage_bytes));
		}
	/* One that was here before, and is at rest, may drift a little. */
	if (!job->young && !growth_is_under_way(&job->growth, g->now))
		step = max_u64(step,
			       min_u64(max_u64(job->growth.mark_bytes / 8, 4 * step), room / 3));
	if (growth_observe(&job->growth, used_bytes, step, g->now))
		job->step_number = ++g->n_steps;
}

static void count_restraint(const Job *job, int delta)
{
	if (job->restraint == RESTRAINT_NONE)
		return;
	job->held_for->n_restrained += delta;
	if (job_is_paused(job) && !job->rehearsed)
		job->held_for->n_paused += delta;
}

void job_set_restraint(Job *job, Limit *limit, Restraint restraint)
{
	count_restraint(job, -1);
	job->restraint = restraint;
	job->held_for = limit;
	if (restraint != RESTRAINT_NONE)
		job->rehearsed = job->node->group->rules.gate.observe;
	count_restraint(job, 1);
}

static void describe(const Job *job, const Limit *limit, const char *ending, char *text,
		     size_t size)
{
	snprintf(text, size, "%s has grown to %s, and %s is at %s of %s%s",
		 job->kind == JOB_CGROUP ? "it" : job->name ?: "a command",
		 format_size(job->used_bytes).text, limit_name(limit).text,
		 format_size(node_held_bytes(limit->node)).text, format_size(limit->limit_bytes).text, ending);
}

static const char *denial_ending(const Job *job)
{
	return job->denial == DENIAL_ROOM ? ", with the rest kept for others to finish" : "";
}

void restraint_explain(const Job *job, Explanation *ret)
{
	*ret = (Explanation){ .obstacle = OBSTACLE_ROOM, .limit = job->held_for };
	if (job->held_for)
		describe(job, job->held_for,
			 job->stopped ? ", and nothing else has freed any" : denial_ending(job),
			 ret->text, sizeof(ret->text));
}

void job_announce(Governor *g, Event event, const char *ending)
{
	char detail[768];

	describe(event.job, event.limit, ending, detail, sizeof(detail));
	event.detail = detail;
	event.observed = event.job->node->group->rules.gate.observe;
	governor_emit(g, event);
}

void limit_note_progress(Governor *g, Limit *limit)
{
	limit->progress_at = limit->stirred_at = g->now;
	limit->low_bytes = limit->node->sample.usage_bytes;
}

void limit_note_end(Governor *g, Limit *limit, const Job *job)
{
	if (job->peak_bytes >= limit_step_bytes(limit))
		limit_note_progress(g, limit);
}

void job_lift(Governor *g, Job *job, const char *why)
{
	Limit *limit = job->held_for;
	bool paused = job_is_paused(job);
	usec_t duration = sub_sat(g->now, job->restrained_at);
	char detail[256];

	if (job->restraint == RESTRAINT_NONE)
		return;
	job->moving = job->restraint == RESTRAINT_PARK && !job->rehearsed;
	if (paused && !job->rehearsed)
		job->paused_usec += duration;
	job_set_restraint(job, NULL, RESTRAINT_NONE);
	job->denial = DENIAL_NONE;
	job->grew_at = g->now;
	growth_resume(&job->growth, g->now);
	limit_changed(g, limit);
	snprintf(detail, sizeof(detail), "after %s%s%s", format_duration(duration).text,
		 why ? ", " : "", why ?: "");
	EMIT(g, .kind = paused ? EVENT_RESUME : EVENT_UNCLAMP, .job = job, .limit = limit,
	     .word = paused ? "thaw" : "unclamp", .detail = detail, .alarming = why,
	     .observed = job->rehearsed);
}

void job_restrain(Governor *g, Job *job, Limit *limit, Restraint restraint)
{
	static const Event events[] = {
		[RESTRAINT_CLAMP] = { .kind = EVENT_CLAMP, .word = "clamp" },
		[RESTRAINT_PAUSE] = { .kind = EVENT_PAUSE, .word = "pause" },
		[RESTRAINT_PARK] = { .kind = EVENT_PARK, .word = "park" },
	};
	Event event = events[restraint];
	Denial denial = job->denial;

	if (job->restraint == restraint)
		return;
	/* A park goes on from a pause. A pause is a wait of its own, even after a clamp. */
	if (restraint != RESTRAINT_PARK) {
		job_lift(g, job, NULL);
		job->restrained_at = g->now;
	}
	/* The first wait starts the search for progress. */
	if (limit->n_restrained == 0 && limit->full_since == 0)
		limit->low_bytes = limit->node->sample.usage_bytes;
	job_set_restraint(job, limit, restraint);
	job->denial = denial;
	job->moving = restraint == RESTRAINT_PARK && !job->rehearsed;
	event.job = job;
	event.limit = limit;
	job_announce(g, event, denial_ending(job));
}

void job_set_victim(Governor *g, Job *job, Limit *limit)
{
	if (job->victim_of == limit)
		return;
	job->victim_of = limit;
	EMIT(g, .kind = EVENT_VICTIM, .job = job);
}

void job_release(Governor *g, Job *job, const Limit *limit)
{
	if (!limit || job->held_for == limit)
		job_lift(g, job, NULL);
	if (!limit || job->victim_of == limit)
		job_set_victim(g, job, NULL);
}

void governor_set_traits(Governor *g, Job *job, const Traits *traits, usec_t now)
{
	g->now = now;
	job->traits = *traits;
	EMIT(g, .kind = EVENT_TRAITS_SET, .job = job);
	if (job->restraint != RESTRAINT_NONE || job->victim_of)
		job_review_later(g, job);
}

void governor_report_job(Governor *g, Job *job, Report report, uint64_t number, usec_t now)
{
	uint64_t seed = now;

	g->now = now;
	EMIT(g, .kind = EVENT_JOB_REPORTED, .job = job, .job_report = report, .number = number);
	switch (report) {
	case REPORT_BUSY:
		job->busy_at = now;
		return;
	case REPORT_MOVED:
		job->moving = false;
		if (job->restraint == RESTRAINT_NONE)
			growth_resume(&job->growth, now);
		break;
	case REPORT_FAILED:
		backoff_fail(&job->backoff, -(int)min_u64(number, INT32_MAX), &seed, now);
		job->stopped = RESULT_UNKNOWN;
		job_lift(g, job, NULL);
		break;
	case REPORT_ENDED:
		job->stopped = RESULT_UNKNOWN;
		job_lift(g, job, NULL);
		break;
	case REPORT_VISITED:
		job->visited_until = now + VISIT_USEC;
		job_lift(g, job, NULL);
		break;
	case REPORT_CLAIMED:
		job->left_alone_until = add_sat(now, number);
		job_lift(g, job, NULL);
		break;
	case REPORT_ASLEEP:
		job_lift(g, job, NULL);
		job->growth.asleep = true;
		/* What it took before it slept is no reason to pause it now. */
		job->step_number = 0;
		break;
	}
	job_review_later(g, job);
}

bool job_is_held_long(const Governor *g, const Job *job)
{
	return job_is_paused(job) && !job->rehearsed &&
	       sub_sat(g->now, job->restrained_at) > 2 * job->node->group->rules.max_pause;
}

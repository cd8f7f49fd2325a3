/* What may be done to a job, each change of its state, and what comes back from those. */
#include <stdio.h>

#include "base/text.h"
#include "core/enforce/rule.h"

bool job_holds_others(const Job *job)
{
	if (job->borrower && job->borrower->pausable)
		return true;
	if (job->kind != JOB_CGROUP || job->node->n_running_below == 1)
		return job->kind == JOB_CGROUP && !job->pool && job->node->n_waiting_below > 0;
	RUNNING_FOREACH(inner, job->node)
		if (inner != job && (inner->pausable || inner->used_bytes <= inner->owned_bytes))
			return true;
	return false;
}

static unsigned policy_means(const Governor *g, const Job *job)
{
	const Group *group = job->node->group;
	unsigned means = 0;

	if (job->kind == JOB_CGROUP && !job->guarded_only)
		means = group->rules.enforce;
	else if (job->pausable && group_is_throttled(g, group))
		means = ENFORCE_PARK | (job->repeatable ? ENFORCE_REQUEUE : 0) |
			(group->rules.enforce & ENFORCE_KILL);
	return means & ENFORCE_ALL_PAUSES ? means | ENFORCE_PAUSE : means;
}

/* Where there is swap, a cgroup that nothing else holds back first pays for its own growth. */
static unsigned guard_means(const Governor *g, const Job *job, const Limit *limit)
{
	const Sample *whole = &limit->node->sample;
	bool swaps = job->node->sample.swappable_bytes > 0 ||
		     whole->parkable_bytes > whole->swappable_bytes;

	if (!limit_is_guarded(g, limit) || job->node->group->rules.gate.guard == GUARD_NO)
		return 0;
	if (job->kind == JOB_CGROUP && swaps && limit_can_swap(limit) &&
	    !(policy_means(g, job) & ENFORCE_PARK) && !(job->traits.forbidden & ENFORCE_KILL))
		return ENFORCE_KILL | ENFORCE_CLAMP;
	return ENFORCE_KILL;
}

unsigned job_means(const Governor *g, const Job *job, const Limit *limit)
{
	unsigned means;

	if (g->bypass || job->node->sample_failed || !backoff_allows(&job->backoff, g->now))
		return 0;
	/* Nobody else is under a cgroup's own limit, so only the guard has any business there. */
	if (!limit_holds_job(limit, job))
		return guard_means(g, job, limit) & ENFORCE_KILL & ~job->traits.forbidden;
	means = (policy_means(g, job) | guard_means(g, job, limit)) & ~job->traits.forbidden;
	if (job->traits.forbidden & ENFORCE_PAUSE)
		means &= ~(unsigned)ENFORCE_ALL_PAUSES;
	if (job->catch_up || g->now < job->left_alone_until || job_holds_others(job))
		means &= ENFORCE_KILL;
	return means;
}

bool job_can_be_victim(const Governor *g, const Job *job, const Limit *limit)
{
	return !(job->traits.forbidden & ENFORCE_KILL) &&
	       (job_means(g, job, limit) & (ENFORCE_KILL | ENFORCE_PAUSE | ENFORCE_CLAMP));
}

static bool is_protected(const Job *job, const Limit *limit)
{
	for (const Node *node = job->node; node != limit->node; node = node->parent)
		if (job->node->sample.usage_bytes > node->sample.protected_bytes ||
		    node->sample.protected_bytes == 0)
			return false;
	return job->node != limit->node;
}

bool job_is_within_size(const Job *job, const Limit *limit)
{
	if (is_protected(job, limit))
		return true;
	for (const Job *each = job; each && each->pool; each = each->borrowed ? each->outer : NULL)
		if (job->used_bytes <= each->owned_bytes)
			return true;
	return false;
}

/* A cgroup that never asked owns the most that it has held, so only a step past that counts. */
bool job_is_stepping(const Governor *g, const Job *job)
{
	usec_t at = job->pool ? job->growth.stepped_at
			      : min_u64(job->growth.stepped_at, job->growth.grew_at);

	return at > 0 && sub_sat(g->now, at) <= REST_USEC;
}

bool job_wants_more(const Governor *g, const Job *job)
{
	return job->restraint || job->moving || job_is_stepping(g, job) ||
	       growth_is_under_way(&job->growth, g->now);
}

bool job_may_end(const Job *job, usec_t when)
{
	usec_t age = sub_sat(when, job->traits.started_at ?: job->granted_at);

	if (job->guarded_only || job->traits.nature == NATURE_SERVICE)
		return false;
	return job->traits.nature == NATURE_FINITE ||
	       age < AGE_STUCK_AFTERS * job->node->group->rules.gate.stuck_after;
}

bool job_is_worth_waiting_for(const Job *job, const Limit *limit, usec_t when)
{
	return job_may_end(job, when) &&
	       max_u64(job->used_bytes, job->owned_bytes) >= limit_step_bytes(limit);
}

void job_note_growth(Governor *g, Job *job, uint64_t used_bytes)
{
	uint64_t step = BYTES_UNLIMITED, high;

	LIMIT_FOREACH_ABOVE(limit, job->node)
		if (limit->kind != LIMIT_HEAP)
			step = min_u64(step, limit_step_bytes(limit));
	if (job->growth.span_at == 0)
		growth_start(&job->growth, used_bytes, REST_USEC, g->now);
	high = job->growth.high_bytes;
	/* A pause is excused when it ends, so what comes to light during one dates from its start.
	 */
	growth_observe(&job->growth, used_bytes, step, job->node->group->rules.gate.stuck_after,
		       job_is_paused(job) ? job->restrained_at : g->now);
	if (job->growth.high_bytes > high)
		job->growth.rose_at = g->now;
}

/* What looked like its cgroup's own growth was the command's, not yet reported at that reading. */
void job_note_command_end(const Job *command)
{
	for (const Node *node = command->node; node; node = node->parent)
		if (node->job && !node->job->pool && !node->job->restraint)
			node->job->growth.stepped_at = node->job->growth.grew_at = 0;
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
	text_format(text, size, "%s has grown to %s, and %s is at %s of %s%s",
		 job->kind == JOB_CGROUP ? "it" : job->name ?: "a command",
		 format_size(job->used_bytes).text, limit_name(limit).text,
		 format_size(node_held_bytes(limit->node)).text, format_size(limit->limit_bytes).text, ending);
}

/* The job that it waits for is named only to those who could see it anyway. */
static const char *awaited_name(const Job *job)
{
	const Job *other = job->waits_for;

	if (!other ||
	    !(other->node->group == job->node->group ||
	      (job->pool && (job->user == 0 || (other->pool && other->user == job->user)))))
		return "others";
	return other->name ?: "another command";
}

void restraint_explain(const Governor *g, const Job *job, Explanation *ret)
{
	Standing standing;
	char ending[224], kept[128] = "";

	*ret = (Explanation){ .obstacle = OBSTACLE_ROOM, .limit = job->held_for };
	if (!job->held_for)
		return;
	standing = job_standing(g, job);
	if (job->shortage == SHORTAGE_KEPT)
		text_format(kept, sizeof(kept), ", with the rest kept for %s to finish",
			    awaited_name(job));
	snprintf(ending, sizeof(ending), "%s; it owns %s and claims %s", kept,
		 format_size(standing.owned_bytes).text, format_size(standing.claim_bytes).text);
	describe(job, job->held_for, job->stopped ? ", and nothing else has freed any" : ending,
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
	if (paused)
		growth_excuse(&job->growth, duration);
	job_set_restraint(job, NULL, RESTRAINT_NONE);
	job->stuck = false;
	job->busy_at = g->now;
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
	Explanation why;

	/* A park goes on from a pause. A pause is a wait of its own, even after a clamp. */
	if (restraint != RESTRAINT_PARK) {
		job_lift(g, job, NULL);
		job->restrained_at = g->now;
	}
	job_set_restraint(job, limit, restraint);
	job->moving = restraint == RESTRAINT_PARK && !job->rehearsed;
	event.job = job;
	event.limit = limit;
	restraint_explain(g, job, &why);
	event.detail = why.text;
	event.observed = job->rehearsed;
	governor_emit(g, event);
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
	if (job->granted)
		job_refresh(g, job);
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
			growth_excuse(&job->growth, sub_sat(now, job->busy_at));
		job->busy_at = now;
		break;
	case REPORT_FAILED:
		backoff_fail(&job->backoff, -(int)min_u64(number, INT32_MAX), &seed, now);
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
		/* What it took before it slept is no reason to pause it now. */
		job->growth.stepped_at = 0;
		break;
	case REPORT_STALLED:
		/* That is no rest, unless it has long been waiting only for its disk. */
		if (job_steps_freely(g, job) &&
		    now - job->growth.rose_at <= 2 * KERNEL_SLEEP_MAX_USEC)
			growth_excuse(&job->growth, sub_sat(now, job->growth.stepped_at));
		return;
	case REPORT_ENDED:
		job->stopped = RESULT_UNKNOWN;
		job_lift(g, job, NULL);
		/* The others may have taken all that was freed, and would have no room to show it
		 * again. */
		if (number >= STEP_MIN_BYTES) {
			growth_rebase(&job->growth, job->used_bytes, number);
			break;
		}
		job_set_victim(g, job, NULL);
		job->growth = (Growth){ 0 };
		break;
	}
	job_review_later(g, job);
}

bool job_is_held_long(const Governor *g, const Job *job)
{
	return job_is_paused(job) && !job->rehearsed &&
	       sub_sat(g->now, job->restrained_at) > 2 * job->node->group->rules.max_pause;
}

/*
 * Memory may run out before the daemon has run again, so the kernel is told beforehand whom to end.
 * If a chosen process is the one that asks for the page too many, BPF ends it, and the kernel kills
 * nobody. If another asks, the kernel kills the process with the highest oom_score_adj.
 */
#include "daemon/guard/culprit.h"
#include "daemon/log.h"
#include "daemon/observe/kills.h"
#include "host/activity.h"
#include "host/process.h"

/* An innocent process may grow by this part of itself, and this much more, and stay innocent. */
#define LEEWAY_DIVISOR 8
#define LEEWAY_BYTES MIB

/* The record is for a daemon that dies. This one gives each process its own score back. */
static int record_mark(Culprit *c, const Suspect *s)
{
	if (c->mark.recorded)
		return 0;
	return change_make(&c->mark, c->manager->enforcer->records_fd, cgroup_of(c->job->node),
			   (Change){ .kind = CHANGE_SCORE,
				     .before = (uint64_t)s->score,
				     .after = OOM_SCORE_FIRST });
}

static void set_mark(Culprit *c, Suspect *s, bool marked)
{
	int r = 0;

	if (s->ended || s->score == OOM_SCORE_FIRST)
		return;
	if (marked)
		r = record_mark(c, s);
	if (r < 0)
		log_limited(r, "Cannot mark the processes of %s", c->job->node->path);
	else if (marked != s->marked &&
		 process_write_oom_score(s->process.pid, marked ? OOM_SCORE_FIRST : s->score) >= 0)
		s->marked = marked;
}

static uint64_t allowance_of(const Suspect *s)
{
	if (s->verdict != VERDICT_INNOCENT)
		return 0;
	/* BPF reads the score itself, and the children of such a process may have another. */
	if (s->honest || (s->exempt && s->score >= 0))
		return ALLOWANCE_UNLIMITED;
	return s->own_before + s->own_before / LEEWAY_DIVISOR + LEEWAY_BYTES;
}

/* How much any other process must have grown to be ended: little, if the chosen ones are many. */
static uint64_t least_growth(const Culprit *c)
{
	uint64_t least = BYTES_UNLIMITED, count = 0;

	SUSPECT_FOREACH(s, c)
	if (s->verdict == VERDICT_CHOSEN && s->blamed_bytes > 0) {
		least = min_u64(least, s->blamed_bytes);
		count++;
	}
	if (count > 0)
		return least / (2 * count);
	return max_u64(sub_sat(c->job->used_bytes, job_usual_bytes(c->job)) / 2,
		       c->job->victim_of->limit_bytes / 32);
}

static void disarm(Culprit *c)
{
	VictimWatch *watch = kills_watch(c->manager->kills);

	if (c->armed_for)
		victim_watch_disarm(watch, c->armed_for, c->job->id);
	c->armed_for = 0;
}

static void arm(Culprit *c, VictimWatch *watch)
{
	Target target = { .job = c->job->id,
			  .cgroup = c->job->node->id,
			  .since_ns = c->first_look * 1000,
			  .least_bytes = least_growth(c),
			  .ancestor = (uint32_t)culprit_top(c),
			  .uid = c->job->user,
			  .whole = culprit_is_one_command(c) };
	int r = 0;

	SUSPECT_FOREACH(s, c)
	{
		if (r >= 0 && (!s->has_allowance || s->allowance != allowance_of(s)))
			r = victim_watch_allow(watch, c->job->id, s->process.pid, allowance_of(s));
		if (r < 0)
			break;
		s->has_allowance = true;
		s->allowance = allowance_of(s);
	}
	if (r < 0 || c->armed_for != c->limit_id)
		disarm(c);
	if (r >= 0)
		r = victim_watch_arm(watch, c->limit_id, &target);
	if (r >= 0)
		c->armed_for = c->limit_id;
	else if (r != -EOPNOTSUPP)
		log_limited(r, "Cannot have BPF guard against %s", c->job->node->path);
}

void culprit_mark(Culprit *c)
{
	VictimWatch *watch = kills_watch(c->manager->kills);
	const Suspect *next = suspects_next_in_line(&c->suspects);

	if (watch && c->judgement != -EPERM && (c->job->kind == JOB_CGROUP || culprit_top(c) > 0))
		arm(c, watch);
	else
		disarm(c);
	SUSPECT_FOREACH(s, c)
	set_mark(c, s, s->verdict == VERDICT_CHOSEN || s == next);
}

void culprit_unmark(Culprit *c)
{
	disarm(c);
	if (!c->mark.recorded)
		return;
	/* Until no child turns up that was born with the mark. */
	for (unsigned pass = 0, n_new = 1; n_new > 0 && pass < PASSES_OVER_FORKS; pass++) {
		SUSPECT_FOREACH(s, c)
		if (s->marked && process_is_alive(&s->process))
			set_mark(c, s, false);
		n_new = (unsigned)culprit_look(c);
	}
	change_forget(&c->mark, c->manager->enforcer->records_fd, cgroup_of(c->job->node));
}

/*
 * Whether somebody is waiting for a paused job, so that the pause must yield. Whoever stops,
 * reloads or enters a job sends it a signal, or starts a process beside it. Both can be seen
 * without asking anybody. But a job can do both to itself, so what they buy is bounded.
 */
#include "base/clock.h"
#include "daemon/enforce/enforcer.h"

#define POLL_USEC (200 * USEC_PER_MSEC)
/* A visitor that is gone by then did not need the job. */
#define VISITOR_USEC (400 * USEC_PER_MSEC)
/* At a full limit the brake slows the visitor, and a thaw may cost a job. */
#define VISITOR_AT_FULL_USEC (5 * USEC_PER_SEC)
/* systemd's default TimeoutStopSec= */
#define STOP_USEC (90 * USEC_PER_SEC)
/* After a burst of brief thaws, one for each interval. */
#define VISITS_BURST 5
#define VISITS_INTERVAL_USEC (20 * USEC_PER_SEC)

#define RELOAD_SIGNALS (SIGNAL_BIT(SIGHUP) | SIGNAL_BIT(SIGUSR1) | SIGNAL_BIT(SIGUSR2))

static void make_way(Control *c, Report report, const char *why, usec_t now)
{
	Manager *m = c->enforcer->manager;

	manager_announce(m, (Event){ .word = "yield", .node = c->job->node, .detail = why });
	governor_report_job(m->governor, c->job, report, STOP_USEC, now);
}

/* Returns whether it was thawed. */
static bool allow_visit(Control *c, const char *why, usec_t now)
{
	if (sub_sat(c->visits_paid_at, now) > (VISITS_BURST - 1) * VISITS_INTERVAL_USEC)
		return false;
	c->visits_paid_at = max_u64(c->visits_paid_at, now) + VISITS_INTERVAL_USEC;
	make_way(c, REPORT_VISITED, why, now);
	return true;
}

/*
 * A blocked signal gets the job one brief thaw. If it has gone at the next pause, the job has read
 * it. If it is still there, the job is not listening. Returns whether it was thawed.
 */
static bool answer_signals(Control *c, usec_t now)
{
	int trim_signal = c->job->node->group->rules.trim_signal;
	uint64_t ours = trim_signal > 0 ? SIGNAL_BIT(trim_signal) : 0;
	PendingSignals signals = freezer_poll(control_freezer(c));
	uint64_t taken = (signals.ready | (c->blocked_signals & ~signals.blocked)) & ~ours;
	uint64_t fresh = (signals.ready | (signals.blocked & ~c->blocked_signals)) & ~ours;

	c->blocked_signals &= signals.blocked;
	if ((taken & STOP_SIGNALS) && !c->told_to_stop) {
		c->told_to_stop = true;
		make_way(c, REPORT_CLAIMED, "it has been told to stop", now);
	} else if (!(fresh & (STOP_SIGNALS | RELOAD_SIGNALS)) ||
		   !allow_visit(c, "it has a signal to answer", now)) {
		return false;
	}
	c->blocked_signals = signals.blocked;
	return true;
}

static void answer_visitors(Control *c, usec_t now)
{
	usec_t patience = c->job->shortage == SHORTAGE_FULL ? VISITOR_AT_FULL_USEC : VISITOR_USEC;

	if (c->job->kind != JOB_CGROUP || !freezer_holds_any(control_freezer(c)) ||
	    !freezer_has_visitor(control_freezer(c)))
		c->visited_since = 0;
	else if (c->visited_since == 0)
		c->visited_since = now;
	else if (now - c->visited_since >= patience)
		allow_visit(c, "a process that was started in it may need it", now);
}

/*
 * What runs beside an empty freezer is no visitor, but the job itself. Its first process cannot be
 * frozen while it is being started, and systemd may put it back in the unit's cgroup after that.
 */
static void freeze_latecomers(Control *c)
{
	if (c->job->kind != JOB_CGROUP || c->put_off || c->unfrozen ||
	    freezer_holds_any(control_freezer(c)) || freezer_fill(control_freezer(c), 0) <= 0)
		return;
	c->straggling = true;
	c->filled_at = clock_now();
	/* It may be what cleans up after a unit that was killed. */
	c->asked_at = 0;
}

void control_poll_paused(Control *c, usec_t now)
{
	bool is_due = sub_sat(now, c->polled_at) >= POLL_USEC;

	if (!c->pause.recorded || !job_is_paused(c->job))
		return;
	if (is_due || cgroup_of(c->job->node)->read_at == now)
		freeze_latecomers(c);
	/* It takes a second look to see that a thread is filling memory, and that cannot wait. */
	if (c->straggling && !c->outran) {
		control_pace_stragglers(c);
		if (c->outran || !c->straggling)
			control_mark_changed(c);
	}
	if (!is_due)
		return;
	c->polled_at = now;
	if (c->straggling)
		control_mark_changed(c);
	if (!answer_signals(c, now))
		answer_visitors(c, now);
}

/* Whether somebody is waiting for a paused job, so that the pause must yield. */
#include <signal.h>

#include "daemon/enforce/enforcer.h"
#include "host/activity.h"

#define POLL_USEC (200 * USEC_PER_MSEC)
#define POLLED_PROCESSES_MAX 64
/* A visitor that is gone by then did not need the job. */
#define VISITOR_USEC (400 * USEC_PER_MSEC)
/* At a full limit the brake slows the visitor, and a thaw may cost a job. */
#define VISITOR_AT_FULL_USEC (5 * USEC_PER_SEC)
/* systemd's default TimeoutStopSec= */
#define STOP_USEC (90 * USEC_PER_SEC)

#define STOP_SIGNALS                                                                               \
	(SIGNAL_BIT(SIGTERM) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGABRT) |    \
	 SIGNAL_BIT(SIGPWR) | SIGNAL_BIT(SIGRTMIN + 3))
#define RELOAD_SIGNALS (SIGNAL_BIT(SIGHUP) | SIGNAL_BIT(SIGUSR1) | SIGNAL_BIT(SIGUSR2))

typedef struct Poll {
	uint64_t signals;
	unsigned count;
} Poll;

static int poll_process(pid_t pid, void *userdata)
{
	Poll *poll = userdata;

	poll->signals |= process_pending_signals(pid);
	return ++poll->count < POLLED_PROCESSES_MAX ? 0 : -E2BIG;
}

static int find_any(pid_t pid, void *userdata)
{
	return -EEXIST;
}

static void make_way(Control *c, Report report, const char *why, usec_t now)
{
	Manager *m = c->enforcer->manager;

	manager_announce(m, (Event){ .word = "yield", .node = c->job->node, .detail = why });
	governor_report_job(m->governor, c->job, report, STOP_USEC, now);
}

/*
 * Whoever stops, reloads or probes a job sends it a signal, or starts a process beside it. Both can
 * be seen without asking anybody.
 */
void control_poll_paused(Control *c, usec_t now)
{
	int trim_signal = c->job->node->group->rules.trim_signal;
	usec_t patience = c->job->denial == DENIAL_FULL ? VISITOR_AT_FULL_USEC : VISITOR_USEC;
	Poll poll = { 0 };

	if (!c->pause.recorded || !job_is_paused(c->job) || sub_sat(now, c->polled_at) < POLL_USEC)
		return;
	c->polled_at = now;
	freezer_each_inside(control_freezer(c), poll_process, &poll);
	if (trim_signal > 0)
		poll.signals &= ~SIGNAL_BIT(trim_signal);
	if (c->top > 0 || freezer_each_outside(c->cgroup->fd, find_any, NULL) != -EEXIST)
		c->visited_since = 0;
	else if (c->visited_since == 0)
		c->visited_since = now;

	if (poll.signals & STOP_SIGNALS)
		make_way(c, REPORT_CLAIMED, "it has been told to stop", now);
	else if (poll.signals & RELOAD_SIGNALS)
		make_way(c, REPORT_VISITED, "it has a signal to answer", now);
	else if (c->visited_since > 0 && now - c->visited_since >= patience)
		make_way(c, REPORT_VISITED, "a process that was started in it may need it", now);
}

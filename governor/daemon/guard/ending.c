/*
 * Signals go to one process at a time. cgroup.kill would take the exempt ones too, and on a unit's
 * cgroup also the ExecStopPost= that follows.
 */
#include <signal.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "daemon/guard/culprit.h"
#include "daemon/observe/kills.h"
#include "daemon/workloads/holder.h"
#include "host/process.h"
#include "host/reaper.h"

/* A process gets SIGTERM first if the room will last for twice the shorter of these. */
#define GRACE_MIN_USEC (100 * USEC_PER_MSEC)
#define GRACE_MAX_USEC (5 * USEC_PER_SEC)

static bool is_to_end(const Suspect *s)
{
	return s->ended ? !s->told : s->verdict == VERDICT_CHOSEN;
}

static usec_t age_of(const Suspect *s)
{
	return mul_div(sub_sat(process_ticks_now(), s->process.started_ticks) + 1, USEC_PER_SEC,
		       (uint64_t)sysconf(_SC_CLK_TCK));
}

static uint64_t growth_rate(const Culprit *c, const Suspect *largest)
{
	uint64_t grown = 0;
	usec_t usec = 0;

	SUSPECT_FOREACH(s, c)
	if (is_to_end(s)) {
		grown += s->grown_bytes;
		usec = max_u64(usec, age_of(s));
	}
	/* The job may have been followed since long before they began. */
	usec = min_u64(usec, sub_sat(c->ran_at_growth, c->ran_at_first));
	if (grown >= MIB && usec > 0)
		return mul_div(grown, USEC_PER_SEC, usec);
	return mul_div(largest->bytes, USEC_PER_SEC, age_of(largest));
}

static const Suspect *find_largest(const Culprit *c, bool to_end)
{
	const Suspect *largest = NULL;

	SUSPECT_FOREACH(s, c)
	if (is_to_end(s) == to_end && !s->told && (!largest || s->bytes > largest->bytes))
		largest = s;
	return largest;
}

static uint64_t room_of(const Limit *limit)
{
	return limit ? sub_sat(limit->limit_bytes, limit->usage_bytes) : 0;
}

/* A command is past caring: one that left on SIGTERM with status 0 would pass for finished. */
static usec_t grace_of(const Culprit *c, uint64_t rate)
{
	usec_t usec = mul_div(room_of(culprit_limit(c)), USEC_PER_SEC / 2, max_u64(rate, 1));

	if (c->job->kind != JOB_CGROUP || c->struck || job_is_paused(c->job) ||
	    usec < GRACE_MIN_USEC)
		return 0;
	return min_u64(usec, GRACE_MAX_USEC);
}

/* Likewise, Restart=on-failure would not bring back a main process that had left politely. */
static bool may_leave_politely(const Culprit *c, const Suspect *s)
{
	return s->catches_term &&
	       (suspect_parent(c, s) || c->job->traits.nature == NATURE_SERVICE ||
		!endswith(c->job->node->path, ".service"));
}

/* A step never takes its runner's unit with it. */
static bool dies_whole(Culprit *c)
{
	return c->job->kind == JOB_CGROUP ? culprit_choose_groups(c) : culprit_is_one_command(c);
}

/*
 * Where a whole tree or cgroup is to go, it is stopped first. A child that was forked while its
 * parent was being killed would belong to no tree.
 */
static void stop_whole(Culprit *c)
{
	size_t n_new = 1;

	for (unsigned pass = 0; n_new > 0 && pass < PASSES_OVER_FORKS; pass++) {
		SUSPECT_FOREACH(s, c)
		if (is_to_end(s) && !s->stopped)
			s->stopped = process_signal(&s->process, SIGSTOP) >= 0;
		n_new = culprit_look(c);
		SUSPECT_FOREACH(s, c)
		if (s->stopped)
			s->verdict = VERDICT_CHOSEN;
		dies_whole(c);
	}
}

/* Before the signal, so that a wrapper finds the reason when it finds its child dead. */
static void tell_wrappers(const Culprit *c)
{
	if (culprit_is_one_command(c))
		permit_mark_stopped(c->job->userdata);
	SUSPECT_FOREACH(s, c)
	if (is_to_end(s) && s->command)
		permit_mark_stopped(s->command->userdata);
}

/* The terminal of one that is dead is found through its parent. Wrappers speak for themselves. */
static int open_terminal(const Culprit *c, const Suspect *s)
{
	int fd;

	if (c->job->kind != JOB_CGROUP || s->command)
		return -ENOTTY;
	fd = process_open_terminal(&s->process);
	if (fd < 0 && s->ended && suspect_parent(c, s))
		fd = process_open_terminal(&suspect_parent(c, s)->process);
	return fd;
}

static void tell(Culprit *c, uint64_t rate, int terminal_fd)
{
	const Suspect *largest = find_largest(c, true), *other = find_largest(c, false);
	_cleanup_free_ pid_t *pids = calloc(c->by_pid.count, sizeof(pid_t));
	char name[4 * sizeof(largest->process.name)], spared[sizeof(name) + 32];
	const Limit *limit = culprit_limit(c);
	Kill kill = { .node = c->job->node,
		      .job = largest->command ?: c->job,
		      .process = name,
		      .pid = largest->process.pid,
		      .owner = largest->uid,
		      .by_memgov = true,
		      .pids = pids ?: &largest->process.pid,
		      .growth_rate = rate };

	if (kill.job->kind == JOB_CGROUP)
		kill.job = NULL;
	SUSPECT_FOREACH(s, c)
	if (is_to_end(s)) {
		kill.bytes += s->bytes;
		if (pids)
			pids[kill.n_pids++] = s->process.pid;
	}
	kill.n_pids = max_u64(kill.n_pids, 1);
	if (other && other->bytes > kill.bytes) {
		text_escape_into(name, sizeof(name), other->process.name);
		snprintf(spared, sizeof(spared), "process %d (%s)", other->process.pid, name);
		kill.spared = spared;
	}
	text_escape_into(name, sizeof(name), largest->process.name);
	kills_tell(c->manager->kills, &kill, limit ? limit->node : NULL,
		   (Telling){ .observed = c->job->rehearsed, .terminal_fd = terminal_fd });
}

/* A process that BPF ends meanwhile is part of the same ending. */
static void signal_chosen(Culprit *c, usec_t grace)
{
	SUSPECT_FOREACH(s, c)
	{
		bool politely = grace > 0 && !s->stopped && may_leave_politely(c, s);

		if (!is_to_end(s) || s->ended)
			continue;
		s->ended = process_signal(&s->process, politely ? SIGTERM : SIGKILL) != -EPERM;
		if (!s->ended)
			s->verdict = VERDICT_INNOCENT;
		else if (politely)
			c->kill_at = clock_now() + grace;
	}
	c->room_at_term = room_of(culprit_limit(c));
	kills_catch_up(c->manager->kills);
}

static void reap_ended(const Culprit *c)
{
	pid_t *pids = calloc(c->by_pid.count + 1, sizeof(pid_t)), *next = pids;

	if (!pids)
		return;
	SUSPECT_FOREACH(s, c)
	if (s->ended)
		*next++ = s->process.pid;
	reap_in_background(pids);
}

static int choose(Culprit *c)
{
	culprit_look(c);
	if (!find_largest(c, true))
		return c->judgement < 0 ? c->judgement : -ESRCH;
	return 0;
}

int culprit_end(Culprit *c)
{
	_cleanup_close_ int terminal_fd = -1;
	uint64_t rate;
	int r = choose(c);

	if (r < 0)
		return r;
	rate = growth_rate(c, find_largest(c, true));
	terminal_fd = open_terminal(c, find_largest(c, true));
	tell_wrappers(c);
	if (dies_whole(c))
		stop_whole(c);
	signal_chosen(c, grace_of(c, rate));
	if (!find_largest(c, true))
		return -EPERM;
	reap_ended(c);
	if (c->job->victim_of)
		culprit_mark(c);
	if (c->job->stopped != RESULT_REQUEUED)
		tell(c, rate, terminal_fd);
	SUSPECT_FOREACH(s, c)
	{
		s->told = s->ended;
		s->writes_tmpfs = false;
	}
	c->struck = false;
	c->has_ended_some = true;
	c->ending_since = c->ending_since ?: clock_now();
	return 0;
}

bool culprit_follow_ending(Culprit *c)
{
	bool insist = c->kill_at > 0 && (clock_now() >= c->kill_at ||
					 room_of(culprit_limit(c)) < c->room_at_term / 2);

	SUSPECT_FOREACH(s, c)
	if (s->ended && process_is_alive(&s->process)) {
		if (!insist)
			return false;
		process_signal(&s->process, SIGKILL);
	}
	c->kill_at = 0;
	if (insist) {
		reap_ended(c);
		return false;
	}
	SUSPECT_FOREACH(s, c)
	if (s->ended)
		culprit_drop(c, s);
	c->ending_since = 0;
	return true;
}

void culprit_rehearse(Culprit *c)
{
	if (choose(c) >= 0)
		tell(c, growth_rate(c, find_largest(c, true)), -1);
}

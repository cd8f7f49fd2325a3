/* Keeps a Culprit for each job that the core blames, and looks at its processes when that is due.
 */
#include "base/clock.h"
#include "daemon/features.h"
#include "daemon/guard/culprit.h"
#include "daemon/observe/kills.h"
#include "daemon/sense/sampler.h"

/* It is looked at again when the limit's usage has moved by this part of the limit. */
#define STEP_DIVISOR 128
/* Looking takes at most a third of the daemon's time then, and otherwise a hundredth. */
#define REST_FACTOR 2
#define IDLE_REST_FACTOR 100
#define IDLE_REST_MIN_USEC (200 * USEC_PER_MSEC)
/* What has been seen of a job is kept this long, in case the blame comes back to it. */
#define REMEMBER_USEC (5 * USEC_PER_SEC)
#define FOLLOW_MIN_USEC (2 * USEC_PER_MSEC)

typedef struct Culprits {
	List all;
	sd_event_source *timer, *struck_source;
} Culprits;

static Culprit *find(const Culprits *culprits, uint64_t job_id)
{
	LIST_FOREACH(Culprit, c, &culprits->all, in_guard)
		if (c->job->id == job_id)
			return c;
	return NULL;
}

static bool is_observed(const Job *job)
{
	return job->node->group->rules.gate.observe ||
	       (job->victim_of && job->victim_of->node->group->rules.gate.observe);
}

static void unmark(Culprits *culprits, Culprit *c)
{
	bool was_recorded = c->mark.recorded;

	culprit_unmark(c);
	/* The culprits of one cgroup share a record. */
	LIST_FOREACH(Culprit, other, &culprits->all, in_guard)
		if (was_recorded && other->job->node == c->job->node && other->mark.recorded)
			change_make(&other->mark, c->manager->enforcer->records_fd,
				    cgroup_of(c->job->node), other->mark);
}

static void culprit_free(Culprits *culprits, Culprit *c)
{
	list_remove(&c->in_guard);
	unmark(culprits, c);
	/* Nothing would follow its SIGTERM. */
	if (c->kill_at > 0) {
		c->kill_at = 1;
		culprit_follow_ending(c);
	}
	SUSPECT_FOREACH(s, c)
	culprit_drop(c, s);
	map_clear(&c->by_pid);
	free(c);
}

static void look_and_mark(Culprits *culprits, Culprit *c)
{
	const Job *job = c->job;

	if (job->victim_of) {
		culprit_look(c);
		c->usage_at_look = job->victim_of->usage_bytes;
	}
	if (job->victim_of && !is_observed(job) && !(job->traits.forbidden & ENFORCE_KILL))
		culprit_mark(c);
	else
		unmark(culprits, c);
}

static Culprit *culprit_new(Manager *m, Culprits *culprits, Job *job)
{
	Culprit *c = calloc(1, sizeof(Culprit));

	if (!c)
		return NULL;
	c->manager = m;
	c->job = job;
	list_append(&culprits->all, &c->in_guard);
	return c;
}

static void on_event(Manager *m, void *state, const Event *event)
{
	Job *job = event->job;
	Culprit *c;

	if (event->kind != EVENT_VICTIM && event->kind != EVENT_STOP &&
	    event->kind != EVENT_JOB_ENDED)
		return;
	c = find(state, job->id);
	if (event->kind == EVENT_JOB_ENDED) {
		if (c)
			culprit_free(state, c);
		return;
	}
	if (m->stopping || job->kind == JOB_PERMIT || (!c && !(c = culprit_new(m, state, job))))
		return;
	if (job->victim_of || event->limit)
		c->limit_id = (job->victim_of ?: event->limit)->id;
	/* At once: the pause that may come next takes longer than a fast job needs. */
	if (event->kind == EVENT_VICTIM)
		look_and_mark(state, c);
	/* A service is requeued by systemd. */
	else if (job->stopped == RESULT_KILLED || (job->kind != JOB_CGROUP && !job->rehearsed))
		c->must_stop = true;
}

static void on_killed(Manager *m, void *state, const Victim *victim)
{
	Culprit *c = victim->job ? find(state, victim->job) : NULL;

	if (c)
		culprit_add_struck(c, victim);
	else if (victim->job)
		kills_tell_victim(m->kills, victim);
	/* The marked processes may all be gone. */
	LIST_FOREACH(Culprit, other, &((Culprits *)state)->all, in_guard)
		other->usage_at_look = 0;
	sd_event_source_set_enabled(((Culprits *)state)->struck_source, SD_EVENT_ONESHOT);
	manager_decide_later(m);
}

static bool look_is_due(const Culprit *c, usec_t now)
{
	const Limit *limit = c->job->victim_of;
	uint64_t moved = max_u64(limit->usage_bytes, c->usage_at_look) -
			 min_u64(limit->usage_bytes, c->usage_at_look);
	usec_t rested = now - c->last_look;

	if (moved >= limit->limit_bytes / STEP_DIVISOR)
		return rested >= REST_FACTOR * c->look_usec;
	return rested >= max_u64(IDLE_REST_FACTOR * c->look_usec, IDLE_REST_MIN_USEC);
}

static void report_to_core(Culprit *c, Report report, uint64_t number)
{
	governor_report_job(c->manager->governor, c->job, report, number, clock_now());
}

static uint64_t growth_of_survivors(Culprit *c)
{
	uint64_t bytes = 0;

	culprit_look(c);
	SUSPECT_FOREACH(s, c)
	bytes += s->exempt || s->honest ? 0 : s->grown_bytes;
	return bytes;
}

/* The core must not judge the limit again by readings from before the ending. */
static void finish_ending(Culprit *c)
{
	for (const Node *node = c->job->node; node; node = node->parent)
		if (node == c->job->node || node->limit)
			cgroup_sample(cgroup_of(node), clock_now());
	c->usage_at_look = 0;
	c->must_stop = false;
	if (!culprit_is_one_command(c))
		report_to_core(c, REPORT_ENDED, growth_of_survivors(c));
	/* A command's wrapper ends the job, unless some of it has been spared. */
	else if (!list_is_empty(&c->suspects))
		report_to_core(c, REPORT_ENDED, 0);
}

static void carry_out(Culprit *c)
{
	bool must_stop = c->must_stop && c->job->stopped;
	int r = 0;

	c->must_stop = false;
	/* BPF may have been quicker. */
	if (must_stop)
		kills_catch_up(c->manager->kills);
	if (must_stop && c->job->rehearsed)
		culprit_rehearse(c);
	else if (c->struck || (must_stop && !c->ending_since))
		r = culprit_end(c);
	if (r < 0)
		report_to_core(c, REPORT_FAILED, (uint64_t)-r);
	if (c->ending_since && culprit_follow_ending(c))
		finish_ending(c);
}

/* Ahead of the core, which may let the job go as soon as it sees the room. */
static int on_struck(sd_event_source *source, void *userdata)
{
	LIST_FOREACH(Culprit, c, &((Culprits *)userdata)->all, in_guard)
		if (c->struck)
			carry_out(c);
	return 0;
}

static void forgetting(Manager *m, void *state)
{
	kills_catch_up(m->kills);
	on_struck(NULL, state);
}

static int on_timer(sd_event_source *source, uint64_t usec, void *userdata)
{
	manager_decide_later(userdata);
	return 0;
}

static void act(Manager *m, void *state)
{
	Culprits *culprits = state;
	usec_t next = USEC_INFINITY;

	LIST_FOREACH(Culprit, c, &culprits->all, in_guard) {
		usec_t now;

		carry_out(c);
		now = clock_now();
		if (c->job->victim_of && look_is_due(c, now))
			look_and_mark(culprits, c);
		if (c->ending_since)
			next = min_u64(next, now + FOLLOW_MIN_USEC + (now - c->ending_since) / 8);
		else if (!c->job->victim_of && now - c->last_look > REMEMBER_USEC)
			culprit_free(culprits, c);
	}
	if (next != USEC_INFINITY)
		manager_set_timer(m, &culprits->timer, next, on_timer, m);
}

static int start(Manager *m, void *state)
{
	Culprits *culprits = state;
	int r = sd_event_add_defer(m->event, &culprits->struck_source, on_struck, culprits);

	return r < 0 ? r : sd_event_source_set_priority(culprits->struck_source, PRIORITY_KILLS);
}

static void stopping(Manager *m, void *state)
{
	Culprits *culprits = state;

	LIST_FOREACH(Culprit, c, &culprits->all, in_guard)
		culprit_free(culprits, c);
	culprits->struck_source = sd_event_source_disable_unref(culprits->struck_source);
	culprits->timer = sd_event_source_disable_unref(culprits->timer);
}

const Feature feature_guard = {
	.name = "the guard",
	.state_size = sizeof(Culprits),
	.start = start,
	.stopping = stopping,
	.event = on_event,
	.act = act,
	.forgetting = forgetting,
	.killed = on_killed,
};

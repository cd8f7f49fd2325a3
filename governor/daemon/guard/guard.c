/* Hears which jobs the core blames, and marks or ends their processes. */
#include "daemon/guard/guard.h"

#include "base/clock.h"
#include "daemon/enforce/enforcer.h"
#include "daemon/features.h"
#include "host/activity.h"
#include "host/control.h"

typedef struct Culprit {
	Manager *manager;
	Job *job;
	Change score;
	bool stopped;
	List in_guard;
} Culprit;

typedef struct Culprits {
	List culprits;
} Culprits;

/* Only processes at the job's usual score, which is what the undo gives them back. */
static int mark_process(pid_t pid, void *userdata)
{
	Culprit *c = userdata;
	int score, r = 0;

	if (process_read_oom_score(pid, &score) < 0 || score < 0 || score == OOM_SCORE_FIRST)
		return 0;
	if (!c->score.recorded)
		r = change_make(&c->score, c->manager->enforcer->records_fd,
				cgroup_of(c->job->node),
				(Change){ .kind = CHANGE_SCORE,
					  .before = (uint64_t)score,
					  .after = OOM_SCORE_FIRST });
	if (r >= 0 && (uint64_t)score == c->score.before)
		process_write_oom_score(pid, OOM_SCORE_FIRST);
	return r;
}

static void culprit_free(Culprit *c)
{
	change_undo(&c->score, c->manager->enforcer->records_fd, cgroup_of(c->job->node));
	list_remove(&c->in_guard);
	free(c);
}

static int end(Culprit *c)
{
	Control *control = control_of(c->manager->enforcer, c->job);

	if (c->job->kind == JOB_CGROUP)
		return c->job->stopped == RESULT_KILLED ? cgroup_kill(cgroup_of(c->job->node)->fd)
							: 0;
	if (!control)
		return -ESRCH;
	control_pause(control);
	return control->error < 0 ? control->error : freezer_kill(control_freezer(control));
}

static void on_event(Manager *m, void *state, const Event *event)
{
	Culprits *guard = state;
	Culprit *found = NULL;

	if (event->kind != EVENT_VICTIM && event->kind != EVENT_STOP &&
	    event->kind != EVENT_JOB_ENDED)
		return;
	LIST_FOREACH(Culprit, c, &guard->culprits, in_guard)
		if (c->job == event->job)
			found = c;
	if (event->kind == EVENT_JOB_ENDED) {
		if (found)
			culprit_free(found);
	} else if (!found && !event->job->node->group->rules.gate.observe &&
		   (found = calloc(1, sizeof(Culprit)))) {
		found->manager = m;
		found->job = event->job;
		list_append(&guard->culprits, &found->in_guard);
	}
}

static void act(Manager *m, void *state)
{
	Culprits *guard = state;

	LIST_FOREACH(Culprit, c, &guard->culprits, in_guard) {
		Job *job = c->job;
		int r = job->stopped && !c->stopped ? end(c) : 0;

		c->stopped = job->stopped;
		if (r < 0)
			governor_report_job(m->governor, job, REPORT_FAILED, (uint64_t)-r,
					    clock_now());
		else if (!job->victim_of && !job->stopped)
			culprit_free(c);
		else if (job->kind == JOB_CGROUP && !c->score.recorded)
			cgroup_each_process_below(cgroup_of(job->node)->fd, mark_process, c);
	}
}

static void stop(Manager *m, void *state)
{
	LIST_FOREACH(Culprit, c, &((Culprits *)state)->culprits, in_guard)
		culprit_free(c);
}

const Feature feature_guard = {
	.name = "the guard",
	.state_size = sizeof(Culprits),
	.stop = stop,
	.event = on_event,
	.act = act,
};

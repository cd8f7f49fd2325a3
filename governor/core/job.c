/* A request's life: arrival, grant, borrowing, reports of use, and its end. */
#include "core/internal.h"

static bool is_waiting(const Job *job)
{
	return !job->granted && !job->refused;
}

static bool is_counted(const Job *job)
{
	return job->granted && !job->borrowed && !job->observed;
}

void job_attach(Governor *g, Job *job)
{
	Group *group = job->node->group;

	if (job->own_lane)
		job->own_lane->n_jobs++;
	if (is_waiting(job))
		queue_add(job);
	if (job->granted) {
		group->n_working++;
		group->took_part = true;
	}
	if (is_counted(job)) {
		queue_count_holder(job, 1);
		room_take(g, job);
	}
}

void job_detach(Governor *g, Job *job)
{
	if (job->own_lane)
		job->own_lane->n_jobs--;
	if (is_waiting(job)) {
		queue_remove(job);
		starvation_forget(g, job);
	}
	if (job->granted)
		job->node->group->n_working--;
	if (is_counted(job)) {
		queue_count_holder(job, -1);
		room_give_back(g, job);
	}
}

static const char *copy_label(char **storage, const char *label)
{
	char *copy = *storage;

	if (!label || !*label)
		return NULL;
	*storage = stpcpy(copy, label) + 1;
	return copy;
}

static size_t label_size(const char *label)
{
	return label ? strlen(label) + 1 : 0;
}

static int job_new(Governor *g, const JobSpec *spec, Pool *pool, bool capped, Job **ret)
{
	Job *job = calloc(1, sizeof(Job) + label_size(spec->lane) + label_size(spec->name));
	char *storage;
	int r = -ENOMEM;

	if (job) {
		storage = (char *)(job + 1);
		job->node = spec->node;
		job->sizing = spec->sizing;
		job->lane = copy_label(&storage, spec->lane);
		job->name = copy_label(&storage, spec->name);
		r = lane_ensure(g, spec->node->group, pool, job->lane, capped, &job->own_lane);
	}
	if (r >= 0)
		r = size_attach(g, job);
	if (r < 0) {
		free(job);
		pool_free_if_unused(pool);
		return r;
	}
	job->id = spec->id;
	job->kind = spec->kind;
	job->order = ++g->counter;
	job->pool = pool;
	job->bytes = job->asked_bytes = min_u64(spec->bytes, BYTES_MAX);
	job->catch_up = spec->catch_up;
	job->arrived_at = g->now;
	job->userdata = spec->userdata;
	if (spec->outer && spec->outer->granted) {
		job->outer = spec->outer;
		list_append(&spec->outer->inners, &job->in_outer);
	}
	pool->n_jobs++;
	list_append(&g->jobs, &job->in_governor);
	list_append(&spec->node->jobs, &job->in_node);
	*ret = job;
	return 0;
}

static bool can_borrow(const Job *job)
{
	return job->outer && !job->outer->borrower;
}

void job_consider_express(Governor *g, Job *job)
{
	if (is_waiting(job) && !list_is_linked(&job->in_express) &&
	    (can_borrow(job) || g->bypass ||
	     (job->node->group->rules.gate.observe && !job_is_cordoned(g, job))))
		list_append(&g->express, &job->in_express);
}

static bool can_never_fit(const Governor *g, const Node *node, Sizing sizing, uint64_t bytes)
{
	Limit *limit;

	return sizing == SIZING_STATED && size_is_too_large(g, node, bytes, &limit);
}

int governor_add_job(Governor *g, const JobSpec *spec, usec_t now, Job **ret)
{
	const Group *group = spec->node->group;
	Pool *pool = pool_find_active(g, spec->pool);
	Job *job;
	int r;

	if (!pool)
		return -ENOENT;
	if (can_never_fit(g, spec->node, spec->sizing, spec->bytes))
		return -EFBIG;
	if (group->n_waiting + group->n_working >= GROUP_JOBS_MAX)
		return -EMFILE;
	g->now = now;
	r = job_new(g, spec, pool, true, &job);
	if (r < 0)
		return r;
	job->bytes = job_size(g, job);
	job->unopposed =
		pool->n_ready == 0 && pool->n_granted < pool->max && list_is_empty(&g->changed);
	job_attach(g, job);
	EMIT(g, .kind = EVENT_REQUESTED, .job = job);
	job_consider_express(g, job);
	share_review_arrival(g, job);
	barrier_review(g, spec->node->group);
	*ret = job;
	return 0;
}

/* Out of turn, so the reservation can only be raised for the sake of later requests. */
static void lend(Governor *g, Job *job)
{
	Job *outer = job->outer;

	job->borrowed = true;
	outer->borrower = job;
	if (job->sizing == SIZING_STATED && is_counted(outer) && job->bytes > outer->bytes) {
		outer->asked_bytes = job->bytes;
		room_update(g, outer, job->bytes, outer->used_bytes);
	}
}

static void become_holder(Governor *g, Job *job, usec_t granted_at)
{
	job->granted = true;
	job->granted_at = job->grew_at = granted_at;
	job_attach(g, job);
	barrier_note_grant(g, job);
}

int governor_restore_job(Governor *g, const JobSpec *spec, bool borrowed, usec_t granted_at,
			 usec_t now, Job **ret)
{
	Job *job;
	Pool *pool;
	int r;

	g->now = now;
	r = pool_ensure(g, spec->pool, &pool);
	if (r >= 0)
		r = job_new(g, spec, pool, false, &job);
	if (r < 0)
		return r;
	job->arrived_at = min_u64(granted_at, now);
	if (borrowed && can_borrow(job))
		lend(g, job);
	become_holder(g, job, job->arrived_at);
	EMIT(g, .kind = EVENT_RESTORED, .job = job);
	*ret = job;
	return 0;
}

void job_grant(Governor *g, Job *job)
{
	job->guessed = job_size_is_guess(g, job);
	job_detach(g, job);
	if (!job->borrowed && !job->observed)
		starvation_note_grant(g, job);
	become_holder(g, job, g->now);
	EMIT(g, .kind = EVENT_GRANTED, .job = job);
	share_review(g, job->own_lane->queue);
}

void job_grant_express(Governor *g, Job *job)
{
	const Pool *pool = job->pool;

	list_remove(&job->in_express);
	job->bytes = job_size(g, job);
	if (can_borrow(job)) {
		lend(g, job);
	} else if (!g->bypass) {
		if (!job->node->group->rules.gate.observe || job_is_cordoned(g, job))
			return;
		/* Uncounted, or a group that is only observed could fill the pool for the others.
		 */
		job->observed = pool->n_granted >= pool->max ||
				job_judge(g, job, job->bytes).obstacle != OBSTACLE_NONE;
		if (job->observed)
			EMIT(g, .kind = EVENT_WOULD_HOLD, .job = job);
	}
	job_grant(g, job);
}

void job_refuse_if_hopeless(Governor *g, Job *job)
{
	if (!is_waiting(job) ||
	    !(job->pool->retired || can_never_fit(g, job->node, job->sizing, job->asked_bytes)))
		return;
	job_detach(g, job);
	job->refused = true;
	job_attach(g, job);
	EMIT(g, .kind = EVENT_REFUSED, .job = job, .error = job->pool->retired ? -ENOENT : -EFBIG);
}

void governor_report_use(Governor *g, Job *job, uint64_t used_bytes, usec_t now)
{
	uint64_t bytes, before = job->bytes;

	g->now = now;
	used_bytes = min_u64(used_bytes, BYTES_MAX);
	bytes = job_note_use(g, job, used_bytes);
	if (is_counted(job))
		room_update(g, job, bytes, used_bytes);
	job->used_bytes = used_bytes;
	EMIT(g, .kind = EVENT_USE_REPORTED, .job = job);
	if (job->bytes < before)
		group_review(g, job->node->group);
}

/* A borrower that outlives the permit takes it over. */
static void release_inners(Governor *g, Job *job)
{
	Job *borrower = job->borrower;

	LIST_FOREACH(Job, inner, &job->inners, in_outer) {
		inner->outer = NULL;
		list_remove(&inner->in_outer);
	}
	if (!borrower)
		return;
	job_detach(g, borrower);
	borrower->borrowed = false;
	job_attach(g, borrower);
}

/* The others may be waiting for a permit that only the outer one's end would free. */
static void leave_outer(Governor *g, Job *job)
{
	Job *outer = job->outer;

	list_remove(&job->in_outer);
	if (outer->borrower == job)
		outer->borrower = NULL;
	LIST_FOREACH(Job, inner, &outer->inners, in_outer)
		if (is_waiting(inner)) {
			job_consider_express(g, inner);
			break;
		}
}

void governor_end_job(Governor *g, Job *job, const Outcome *outcome, usec_t now)
{
	Group *group = job->node->group;
	Queue *queue = job->own_lane ? job->own_lane->queue : NULL;
	Pool *pool = job->pool;

	g->now = now;
	EMIT(g, .kind = EVENT_JOB_ENDED, .job = job, .outcome = outcome);
	share_charge_release(g, job);
	job_detach(g, job);
	size_detach(g, job, job->granted ? outcome : NULL);
	release_inners(g, job);
	if (job->outer)
		leave_outer(g, job);
	list_remove(&job->in_governor);
	list_remove(&job->in_node);
	pool->n_jobs--;

	/* A waiter's going frees nothing, and a ready share is checked before its turn anyway. */
	if (job->granted)
		group_review(g, group);
	else if (queue && queue->n_waiting == 0)
		share_review(g, queue);
	free(job);
	pool_wake(g, pool);
	pool_free_if_unused(pool);
	barrier_review(g, group);
}

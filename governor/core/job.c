/* A job's life: its arrival, its grant, reports of its use, and its end. */
#include "core/internal.h"

void job_attach(Governor *g, Job *job)
{
	Group *group = job->node->group;

	if (job->own_lane)
		job->own_lane->n_jobs++;
	if (job_is_waiting(job) && job->pool)
		queue_add(job);
	if (job->granted && job->kind != JOB_CGROUP) {
		group->n_working++;
		group->took_part = true;
	}
	if (job_is_counted(job)) {
		queue_count_holder(job, 1);
		list_append(&job->pool->holders, &job->in_pool);
	}
	if (job->granted)
		room_take(g, job);
}

void job_detach(Governor *g, Job *job)
{
	if (job->own_lane)
		job->own_lane->n_jobs--;
	if (job_is_waiting(job) && job->pool) {
		queue_remove(job);
		line_forget(g, job);
	}
	if (job->granted && job->kind != JOB_CGROUP)
		job->node->group->n_working--;
	if (job_is_counted(job))
		queue_count_holder(job, -1);
	list_remove(&job->in_pool);
	if (job->granted)
		room_give_back(g, job);
}

static const char *copy_label(char **storage, const char *label)
{
	char *copy = *storage;

	if (!label || !*label)
		return NULL;
	*storage = stpcpy(copy, label) + 1;
	return copy;
}

static Job *job_allocate(const JobSpec *spec)
{
	const char *const labels[] = { spec->lane, spec->name, spec->digest, spec->scope };
	size_t size = sizeof(Job);
	char *storage;
	Job *job;

	FOREACH_ARRAY(label, labels, ELEMENTSOF(labels))
		size += *label ? strlen(*label) + 1 : 0;
	job = malloc(size);
	if (!job)
		return NULL;
	*job = (Job){
		.id = spec->id,
		.kind = spec->kind,
		.node = spec->node,
		.asked_bytes = min_u64(spec->bytes, BYTES_MAX),
		.bytes = min_u64(spec->bytes, BYTES_MAX),
		.first_bytes = min_u64(spec->first_bytes, BYTES_MAX),
		.owner = spec->owner,
		.user = spec->user,
		.sizing = spec->sizing,
		.catch_up = spec->catch_up,
		.pausable = spec->pausable,
		.repeatable = spec->repeatable,
		.userdata = spec->userdata,
		.young = true,
	};
	storage = (char *)(job + 1);
	job->lane = copy_label(&storage, spec->lane);
	job->name = copy_label(&storage, spec->name);
	job->digest = copy_label(&storage, spec->digest);
	job->scope = copy_label(&storage, spec->scope);
	return job;
}

static void take_cgroup(Governor *g, Job *job)
{
	/* It asked, so it stands for whatever Enforce= made a job of here. */
	if (job->node->job) {
		job->node->job->young = false;
		governor_end_job(g, job->node->job, NULL, g->now);
	}
	job->node->job = job;
	job->reports = true;
	job->pausable = job->node->group->rules.enforce & ENFORCE_ALL_PAUSES;
	job->oom_kills = job->node->sample.oom_kills;
	if (job->pool)
		NODE_FOREACH(node, job->node)
			node_place_later(g, node);
}

int job_new(Governor *g, const JobSpec *spec, Pool *pool, bool capped, Job **ret)
{
	Job *job = job_allocate(spec), *outer = spec->outer;
	int r = job ? 0 : -ENOMEM;

	if (spec->kind == JOB_CGROUP && spec->node->job && spec->node->job->pool)
		r = -EEXIST;
	if (r >= 0 && pool)
		r = lane_ensure(g, spec->node->group, pool, job->lane, capped, &job->own_lane);
	if (r < 0) {
		free(job);
		if (pool)
			pool_free_if_unused(pool);
		return r;
	}
	job->order = ++g->counter;
	job->pool = pool;
	job->arrived_at = spec->place > 0 ? min_u64(spec->place, g->now) : g->now;
	if (job->kind == JOB_CGROUP)
		take_cgroup(g, job);
	else
		job->traits = (Traits){ .forbidden = ~0U, .nature = NATURE_FINITE };
	if (!outer && job->kind != JOB_PERMIT && pool)
		outer = job_enclosing(job);
	if (outer && outer->granted) {
		job->outer = outer;
		list_append(&outer->inners, &job->in_outer);
	}
	if (pool)
		pool->n_jobs++;
	list_append(&g->jobs, &job->in_governor);
	list_append(&spec->node->jobs, &job->in_node);
	*ret = job;
	return 0;
}

static bool can_never_fit(const Governor *g, const Node *node, JobKind kind, Sizing sizing,
			  uint64_t bytes)
{
	Limit *limit;

	/* A cgroup's own limit is often its very size. */
	if (kind == JOB_CGROUP && node->parent)
		node = node->parent;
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
	if (can_never_fit(g, spec->node, spec->kind, spec->sizing, spec->bytes))
		return -EFBIG;
	if (group->n_waiting + group->n_working >= GROUP_JOBS_MAX)
		return -EMFILE;
	g->now = now;
	r = job_new(g, spec, pool, true, &job);
	if (r < 0)
		return r;
	job->bytes = job_estimate(g, job).bytes;
	job->unopposed = pool->n_ready == 0 && pool->n_granted < pool->max &&
			 list_is_empty(&g->changed) && g->n_expected == 0;
	if (spec->place > 0 && g->n_expected > 0)
		g->n_expected--;
	job_attach(g, job);
	EMIT(g, .kind = EVENT_REQUESTED, .job = job);
	job_consider_out_of_turn(g, job);
	queue_review_arrival(g, job);
	barrier_review(g, spec->node->group);
	*ret = job;
	return 0;
}

void job_start(Governor *g, Job *job, usec_t granted_at)
{
	job->granted = true;
	job->granted_at = granted_at;
	job->first_reserved_bytes = job->bytes;
	/* Nothing can take room back from a job that cannot be paused, so it keeps its guess
	 * longer. */
	if (job->young)
		growth_start(&job->growth, 0,
			     job->pausable || !job->pool ? REST_USEC : STOPPED_RESTS * REST_USEC,
			     granted_at);
	job_attach(g, job);
	job_review_later(g, job);
	if (job->kind != JOB_CGROUP)
		barrier_note_grant(g, job);
	else if (job->pool)
		barrier_review(g, job->node->group);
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
	granted_at = min_u64(granted_at, now);
	job->arrived_at = min_u64(job->arrived_at, granted_at);
	job->owned_bytes = job->size_bytes = job->bytes;
	if (job->sizing == SIZING_LEARNED && job->kind == JOB_CGROUP) {
		Estimate e = job_estimate(g, job);

		job_take_size(job, e);
		job->owned_bytes = e.owned_bytes;
		job->bytes = max_u64(e.owned_bytes, min_u64(e.bytes, e.size_bytes));
	}
	if (borrowed && job_can_borrow(job))
		job_borrow(g, job);
	job_start(g, job, granted_at);
	EMIT(g, .kind = EVENT_RESTORED, .job = job);
	*ret = job;
	return 0;
}

/* Room that does not exist is promised to nobody: not to catch-up work, nor to one that runs alone.
 */
static void promise(Governor *g, Job *job)
{
	Estimate e = job_estimate(g, job);

	job_take_size(job, e);
	job->owned_bytes = min_u64(e.owned_bytes, job->bytes);
	LIMIT_FOREACH_ABOVE(limit, job->node) {
		if (limit->kind == LIMIT_HEAP || !limit_holds_job(limit, job) || job->borrowed ||
		    job->observed)
			continue;
		limit->started_at = g->now;
		if (add_sat(limit_committed_bytes(limit), job->bytes) >
			    limit_fill_bytes(limit, job) &&
		    !job->catch_up)
			tenants_make_room(g, limit, job->user);
		if (job->catch_up)
			job->bytes = min_u64(job->bytes, sub_sat(limit->resume_bytes,
								 limit_committed_bytes(limit)));
		if (job->sizing == SIZING_LEARNED && job->owned_bytes >= limit->throttle_bytes)
			job->owned_bytes = 0;
	}
	job->owned_bytes = min_u64(job->owned_bytes, job->bytes);
}

void job_grant(Governor *g, Job *job)
{
	promise(g, job);
	if (job->outer)
		job_set_awaited(g, job, false);
	job_detach(g, job);
	if (!job->borrowed && !job->observed)
		line_note_grant(job);
	job_start(g, job, g->now);
	if (job->kind == JOB_CGROUP && job->node->sampled_at)
		job_note_use(g, job, node_held_bytes(job->node));
	EMIT(g, .kind = EVENT_GRANTED, .job = job);
	queue_review(g, job->own_lane->queue);
}

/* Whether a nested job has all the room it needs. If not, it is looked at again with each sample.
 */
static bool has_room_to_borrow(Governor *g, Job *job)
{
	uint64_t excess = job_excess_bytes(g, job);
	Verdict verdict;

	if (excess == 0 || g->bypass || job->node->group->rules.gate.observe)
		return true;
	job_set_awaited(g, job, true);
	verdict = job_judge_excess(g, job, excess);
	if (verdict.limit)
		limit_want(g, verdict.limit);
	return verdict.obstacle == OBSTACLE_NONE;
}

void job_grant_out_of_turn(Governor *g, Job *job)
{
	const Pool *pool = job->pool;

	job->bytes = job_estimate(g, job).bytes;
	if (job_can_borrow(job) && !has_room_to_borrow(g, job))
		return;
	list_remove(&job->in_out_of_turn);
	if (job_can_borrow(job)) {
		job_borrow(g, job);
	} else if (!g->bypass && !job->node->group->rules.gate.observe) {
		if (!tenants_owe_permit(job) ||
		    job_judge(g, job, job->bytes).obstacle != OBSTACLE_NONE)
			return;
	} else if (!g->bypass) {
		if (job_is_cordoned(g, job))
			return;
		/* Uncounted, or a group that is only observed could fill the pool for others. */
		job->observed = pool->n_granted >= pool->max ||
				job_judge(g, job, job->bytes).obstacle != OBSTACLE_NONE;
		if (job->observed)
			EMIT(g, .kind = EVENT_WOULD_HOLD, .job = job);
	}
	job_grant(g, job);
}

void job_refuse_if_hopeless(Governor *g, Job *job)
{
	if (!job_is_waiting(job) ||
	    !(job->pool->retired ||
	      can_never_fit(g, job->node, job->kind, job->sizing, job->asked_bytes)))
		return;
	job_detach(g, job);
	job->refused = true;
	job_attach(g, job);
	EMIT(g, .kind = EVENT_REFUSED, .job = job, .error = job->pool->retired ? -ENOENT : -EFBIG);
}

void job_note_use(Governor *g, Job *job, uint64_t used_bytes)
{
	uint64_t before = job->bytes;

	used_bytes = min_u64(used_bytes, BYTES_MAX);
	job_note_growth(g, job, used_bytes);
	estimate_note_use(g, job, used_bytes);
	room_update(g, job, job->bytes, used_bytes);
	job_refresh(g, job);
	if (job->bytes < before && job->pool)
		group_review(g, job->node->group);
}

void governor_report_use(Governor *g, Job *job, uint64_t used_bytes, usec_t now)
{
	g->now = now;
	job_note_use(g, job, used_bytes);
	EMIT(g, .kind = EVENT_USE_REPORTED, .job = job);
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
	borrower->observed = job->observed;
	job_attach(g, borrower);
}

static void leave_pool(Governor *g, Pool *pool, Queue *queue, Group *group, bool granted)
{
	pool->n_jobs--;
	/* A waiter's going frees nothing, and a ready queue is checked before its turn anyway. */
	if (granted)
		group_review(g, group);
	else if (queue && queue->n_waiting == 0)
		queue_review(g, queue);
	pool_wake(g, pool);
	pool_free_if_unused(pool);
	barrier_review(g, group);
}

static void forget_waits_for(const Job *job)
{
	LIMIT_FOREACH_ABOVE(limit, job->node)
		if (limit->n_restrained > 0)
			RUNNING_FOREACH(other, limit->node)
				if (other->waits_for == job)
					other->waits_for = NULL;
}

void governor_end_job(Governor *g, Job *job, const Outcome *outcome, usec_t now)
{
	g->now = now;
	if (job->granted)
		estimate_note_end(g, job, outcome);
	if (job_is_paused(job) && !job->rehearsed)
		job->paused_usec += sub_sat(now, job->restrained_at);
	EMIT(g, .kind = EVENT_JOB_ENDED, .job = job, .outcome = outcome);
	job_set_restraint(job, NULL, RESTRAINT_NONE);
	if (job->granted && job->pausable && job->kind != JOB_CGROUP)
		job_note_command_end(job);
	if (job->granted)
		forget_waits_for(job);
	queue_charge_release(g, job);
	job_detach(g, job);
	release_inners(g, job);
	if (job->outer)
		job_leave_outer(g, job);
	list_remove(&job->in_governor);
	list_remove(&job->in_node);
	if (job->node->job == job)
		job->node->job = NULL;
	if (job->kind == JOB_CGROUP && job->pool)
		NODE_FOREACH(node, job->node)
			node_place_later(g, node);
	if (job->pool)
		leave_pool(g, job->pool, job->own_lane ? job->own_lane->queue : NULL,
			   job->node->group, job->granted);
	free(job);
}

Job *node_find_job(const Node *node, uint64_t id)
{
	if (node->job && node->job->id == id)
		return node->job;
	LIST_FOREACH(Job, job, &node->running, in_running)
		if (job->id == id)
			return job;
	return NULL;
}

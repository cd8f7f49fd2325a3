/*
 * How much memory a job needs: what it stated, what it needed before, or else a guess.
 *
 * A job that cannot be paused owns the most that it is expected to need. One that can owns only
 * what it stated. It claims the rest, and counts for its typical use, so that the room which it
 * does not need yet is lent to others.
 */
#include "core/internal.h"

static const char *scope_of(const Job *job)
{
	const Node *node = job->node->group->node;

	if (job->scope)
		return job->scope;
	/* A unit or a container that is a group of its own has another path at its next run. */
	if (job->kind == JOB_CGROUP && node->group->rules.builtin && node->parent)
		node = node->parent;
	return node->path;
}

Lately limit_lately(const Governor *g, const Limit *limit)
{
	const Lately *lately = &limit->lately;
	usec_t span = max_u64(limit->node->group->rules.gate.stuck_after, 4 * lately->longest_usec);

	return sub_sat(g->now, lately->ended_at) > span ? (Lately){ 0 } : *lately;
}

static bool can_be_paused(const Job *job)
{
	return job->pausable &&
	       !(job->kind == JOB_CGROUP && (job->traits.forbidden & ENFORCE_PAUSE));
}

static uint64_t halved(uint64_t guess_bytes, uint32_t times)
{
	return min_u64(guess_bytes, GUESS_MAX_BYTES) >> min_u64(times, 63);
}

/* A part of the room that lasting jobs leave. It halves with each job that shows how jobs are. */
static uint64_t guess_for(const Governor *g, const Limit *limit, const Job *job, uint32_t n_runs)
{
	uint64_t others = sub_sat(limit->usage_bytes, limit->node->below.used_bytes);
	uint64_t room = sub_sat(limit->resume_bytes, others + limit->sure_bytes);
	Lately lately = limit_lately(g, limit);
	uint64_t bytes;

	/* One with a limit of its own may be a server, of which other jobs say nothing. */
	if (can_be_paused(job) && job->first_bytes > 0)
		bytes = halved(percent_of(room, GROWING_CLAIM_PERCENT), 0);
	else if (can_be_paused(job))
		bytes = max_u64(halved(room / STRANGERS, lately.count),
				typical_to_bytes(lately.typical_bytes));
	else
		bytes = halved(mul_div(room, 4, 9), n_runs);
	return n_runs > 0 ? bytes : max_u64(bytes, limit->limit_bytes / STRANGERS / STRANGERS);
}

static uint64_t guess(const Governor *g, const Job *job, uint32_t n_runs)
{
	uint64_t bytes = BYTES_MAX;

	LIMIT_FOREACH_ABOVE(limit, job->node)
		if (limit_holds_job(limit, job))
			bytes = min_u64(bytes, guess_for(g, limit, job, n_runs));
	return bytes;
}

/* What is known of this very job, or else of all of its name. */
static Size find_size(const Governor *g, const Job *job, bool *ret_is_own)
{
	const char *name = job->name ?: "";
	Size own = { 0 }, size;

	if (job->digest)
		own = sizes_find(&g->sizes, scope_of(job), name, job->digest);
	*ret_is_own = own.n_runs > 0;
	if (own.n_runs > 0)
		return own;
	size = sizes_find(&g->sizes, scope_of(job), name, NULL);
	/* What its whole group has learned of the name is better than a guess. */
	if (size.peak_bytes == 0 && job->scope)
		size = sizes_find(&g->sizes, job->node->group->node->path, name, NULL);
	size.peak_bytes = max_u64(size.peak_bytes, own.peak_bytes);
	size.typical_bytes = max_u64(size.typical_bytes, own.peak_bytes);
	return size;
}

static uint64_t least_bytes(const Job *job)
{
	return max_u64(job->asked_bytes, job->pool ? job->pool->reserve_bytes : 0);
}

static Estimate estimate_learned(const Governor *g, const Job *job)
{
	bool is_own;
	Size size = find_size(g, job, &is_own);
	uint64_t most = job->first_bytes ?: BYTES_MAX, least = least_bytes(job);
	uint64_t known = clamp_u64(with_margin(size.peak_bytes), least, max_u64(most, least));
	Estimate e = { .size_bytes = size.n_runs > 0 ? known : 0 };

	if (can_be_paused(job)) {
		e.unproven = !is_own && size.n_runs < 2 * SIZES_SPAN_RUNS;
		e.bytes = min_u64(typical_to_bytes(size.typical_bytes), known);
		if (size.n_runs == 0)
			e.bytes = min_u64(max_u64(e.bytes, guess(g, job, 0)), most);
		e.bytes = max_u64(e.bytes, least);
		return e;
	}
	/* One small run does not vouch for the next, but a limit of its own does. */
	e.owned_bytes = size.n_runs == 0 && job->first_bytes > 0 ? job->first_bytes : known;
	e.bytes = max_u64(e.owned_bytes, job->first_bytes > 0 ? 0 : guess(g, job, size.n_runs));
	return e;
}

Estimate job_estimate(const Governor *g, const Job *job)
{
	uint64_t most = min_u64(job->node->group->rules.max_reserved_bytes, BYTES_MAX);
	uint64_t bytes = job->sizing == SIZING_POOL ? job->pool->reserve_bytes : job->asked_bytes;
	Estimate e = { .bytes = bytes, .owned_bytes = bytes, .size_bytes = bytes };

	if (job->sizing == SIZING_STATED)
		return e;
	if (job->sizing == SIZING_LEARNED)
		e = estimate_learned(g, job);
	e.bytes = min_u64(e.bytes, most);
	e.owned_bytes = min_u64(e.owned_bytes, most);
	return e;
}

static usec_t time_since(const Governor *g, const Job *job, usec_t at)
{
	if (job->restraint == RESTRAINT_CLAMP)
		return 0;
	return at > 0 ? sub_sat(job_is_paused(job) ? job->restrained_at : g->now, at)
		      : USEC_INFINITY;
}

static bool is_growing(const Governor *g, const Job *job)
{
	return time_since(g, job, job->growth.grew_at) <= job->growth.rest_usec;
}

void job_take_size(Job *job, Estimate e)
{
	job->size_bytes = e.size_bytes;
	job->size_unproven = e.unproven;
}

uint64_t job_claim_bytes(const Governor *g, const Job *job, uint64_t room_bytes)
{
	const Growth *growth = &job->growth;
	uint64_t high = max_u64(growth->high_bytes, job->used_bytes);
	uint64_t stopped = percent_of(high, STOPPED_CLAIM_PERCENT);
	uint64_t unknown = percent_of(room_bytes, GROWING_CLAIM_PERCENT);
	bool settled = time_since(g, job, max_u64(growth->grew_at, growth->stepped_at)) >
		       STOPPED_RESTS * growth->rest_usec;

	/* A learned size is a peak and a margin, and a job that settles at the peak needs none. */
	if (settled && job->sizing == SIZING_LEARNED &&
	    with_margin(with_margin(high)) >= job->size_bytes)
		return high;
	if (job->size_bytes > 0 && high <= job->size_bytes) {
		/* The small jobs of a name end first, and say little of one that has yet to stop.
		 */
		bool doubted = job->overbooked && job->size_unproven && !growth->rested &&
			       is_growing(g, job);

		return max_u64(job->size_bytes, doubted ? unknown : 0);
	}
	/* A cgroup that never asked may drift a little from the size that it had come to rest at.
	 */
	if (is_growing(g, job) && (job->pool || high > with_margin(growth->base_bytes)))
		return max_u64(stopped, unknown);
	return settled ? high : stopped;
}

Standing job_standing(const Governor *g, const Job *job)
{
	Estimate e = job_estimate(g, job);
	uint64_t room = BYTES_MAX, claim;

	LIMIT_FOREACH_ABOVE(limit, job->node)
		if (limit->kind != LIMIT_HEAP)
			room = min_u64(room, max_u64(limit->room_bytes ?: limit->limit_bytes,
						     e.owned_bytes));
	if (!job->granted)
		return (Standing){ e.owned_bytes,
				   max_u64(e.owned_bytes,
					   e.size_bytes
						   ?: percent_of(room, GROWING_CLAIM_PERCENT)) };
	claim = min_u64(job_claim_bytes(g, job, room), room);
	return (Standing){ job->owned_bytes,
			   max_u64(claim, max_u64(job->used_bytes, job->owned_bytes)) };
}

/* What a running job counts for: what it did at its start, until it has shown otherwise. */
static uint64_t reserved_bytes(const Governor *g, const Job *job)
{
	const Group *group = job->node->group;
	uint64_t spare = sub_sat(group->rules.max_reserved_bytes, group->reserved_bytes);
	uint64_t bytes = job->first_reserved_bytes, used = job->used_bytes;

	if (!job->pool)
		return job->owned_bytes;
	if (job->sizing != SIZING_LEARNED)
		return job->bytes;
	/* A stranger that has begun counts for no more than twice what it would claim if it
	 * stopped. */
	if (can_be_paused(job) && job->size_bytes == 0 && g->now - job->granted_at >= REST_USEC)
		bytes = min_u64(bytes,
				2 * percent_of(job->growth.high_bytes, STOPPED_CLAIM_PERCENT));
	bytes = max_u64(bytes, typical_to_bytes(can_be_paused(job) ? used : job->peak_bytes));
	bytes = min_u64(bytes, job_claim_bytes(g, job, BYTES_MAX));
	if (!can_be_paused(job) && is_growing(g, job))
		bytes = max_u64(bytes, job->first_reserved_bytes);
	return min_u64(max_u64(bytes, job->owned_bytes), add_sat(job->bytes, spare));
}

void job_refresh(Governor *g, Job *job)
{
	uint64_t bytes;

	/* Its twin may have ended, and shown its size. */
	if (job->sizing == SIZING_LEARNED && job->pausable &&
	    job->sizes_generation != g->sizes.generation) {
		job->sizes_generation = g->sizes.generation;
		job_take_size(job, job_estimate(g, job));
	}
	if (!job->pool && !job->guarded_only)
		job->owned_bytes = job->growth.high_bytes;
	else if (job->pausable && !can_be_paused(job) && !job->guarded_only)
		job->owned_bytes = max_u64(job->owned_bytes, job->size_bytes);
	bytes = job->reports ? reserved_bytes(g, job) : job->bytes;
	if (bytes != job->bytes)
		room_update(g, job, bytes, job->used_bytes);
}

/* In one run there can be any number of jobs of a name, and one that ran away speaks for no other.
 */
static void teach(Governor *g, const Job *job, Size size, bool only_itself)
{
	if (!job->digest || !only_itself)
		sizes_note(&g->sizes, scope_of(job), job->name ?: "", NULL, size);
	if (job->digest)
		sizes_note(&g->sizes, scope_of(job), job->name ?: "", job->digest, size);
}

/* The time since its last reading counts at the larger of the two. A pause does not count. */
static void note_mean(const Governor *g, Job *job, uint64_t used_bytes)
{
	usec_t until = job_is_paused(job) ? job->restrained_at : g->now;
	usec_t ran = sub_sat(until, job->granted_at + job->paused_usec);

	if (ran <= job->mean_usec)
		return;
	job->mean_bytes = mul_div(job->mean_bytes, job->mean_usec, ran) +
			  mul_div(max_u64(used_bytes, job->used_bytes), ran - job->mean_usec, ran);
	job->mean_usec = ran;
}

void estimate_note_use(Governor *g, Job *job, uint64_t used_bytes)
{
	note_mean(g, job, used_bytes);
	/* At once, since no pause could make up for its twins having started. */
	if (used_bytes > job->peak_bytes && job->sizing == SIZING_LEARNED && !job->pausable)
		teach(g, job, (Size){ .peak_bytes = used_bytes }, false);
	job->peak_bytes = max_u64(job->peak_bytes, used_bytes);
}

static void note_lately(const Governor *g, Limit *limit, const Job *job, Size size)
{
	Lately l = limit_lately(g, limit);

	l.longest_usec = max_u64(job->mean_usec, l.longest_usec - l.longest_usec / SIZES_SPAN_RUNS);
	l.ended_at = g->now;
	if (size.n_runs > 0 && size.peak_bytes > 0)
		l.typical_bytes = average_in(l.typical_bytes, l.count++, size.typical_bytes);
	if (job->sizing == SIZING_STATED && job->pool)
		l.kept_to_size = size.peak_bytes <= job->asked_bytes;
	limit->lately = l;
}

/* Nobody says how a cgroup's work came out, but it shows if it was cut short. */
static Result result_of(const Governor *g, const Job *job, const Outcome *outcome)
{
	if (job->stopped && !job->rehearsed)
		return job->stopped;
	if (outcome && outcome->result != RESULT_UNKNOWN)
		return outcome->result;
	if (job->kind != JOB_CGROUP)
		return RESULT_UNKNOWN;
	if (job->node->sample.oom_kills > job->oom_kills)
		return RESULT_OOM_KILLED;
	/* One that is told to stop during a pause is left alone for that. */
	if (!job->young || job_is_paused(job) || job->stuck || g->now < job->left_alone_until)
		return RESULT_UNKNOWN;
	return RESULT_SUCCESS;
}

void estimate_note_end(Governor *g, Job *job, const Outcome *outcome)
{
	uint64_t peak = min_u64(outcome ? outcome->peak_bytes : 0, BYTES_MAX);
	Result result = result_of(g, job, outcome);
	bool killed = result == RESULT_OOM_KILLED || (result == RESULT_KILLED && job->stopped);
	Size size = { max_u64(peak, job->peak_bytes), .n_runs = result == RESULT_SUCCESS };

	if (job->guarded_only)
		return;
	note_mean(g, job, 0);
	size.typical_bytes = job->mean_bytes;
	/* It was too brief for the readings to have caught its shape. */
	if (peak > with_margin(job->peak_bytes) && job->mean_usec < SETTLE_USEC)
		size.typical_bytes = peak;
	size.typical_bytes = size.typical_bytes ?: size.peak_bytes;
	LIMIT_FOREACH_ABOVE(limit, job->node)
		note_lately(g, limit, job, size);
	if (job->sizing != SIZING_LEARNED || size.peak_bytes == 0)
		return;
	/* A job that was cut short for its size showed only a part of it. */
	if (killed && !job->pausable)
		size.peak_bytes = min_u64(2 * size.peak_bytes, BYTES_MAX);
	if (size.n_runs > 0 && job->kind == JOB_CGROUP && !(outcome && outcome->result))
		result_await(g, job, scope_of(job), size);
	else
		teach(g, job, size, killed || result == RESULT_REQUEUED);
}

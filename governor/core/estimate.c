/*
 * What a job reserves when nobody says: what it needed before, or else a guess. A guess shrinks to
 * fit once its job has shown its size, and that lets the next one in.
 *
 * A job that can be paused is sized by what is likely, since being wrong then costs only time. Any
 * other is sized by the worst that has been seen.
 */
#include "core/internal.h"

/* The guess halves with each finished run, so one small run does not vouch for the rest. */
#define TRUSTED_RUNS 8
#define GUESS_MAX_BYTES (4 * GIB)
/* About what an interpreter takes to start and print an error. */
#define IDLE_RUN_BYTES (16 * MIB)
/* After this many jobs have ended under a limit, a stranger there is feared half as much. */
#define GUESS_HALVED_AFTER 4
#define LATELY_MIN_USEC (60 * USEC_PER_SEC)

/* How long a job must have stopped growing for its guess to be dropped. */
#define QUIET_USEC (2 * USEC_PER_SEC)
#define PAUSABLE_QUIET_USEC (500 * USEC_PER_MSEC)
/* After this many of those, one that is still growing reserves only this many times its peak. */
#define CREEPING_QUIETS 4
#define CREEPING_FACTOR 4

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

	if (sub_sat(g->now, lately->ended_at) > max_u64(LATELY_MIN_USEC, 4 * lately->longest_usec))
		return (Lately){ 0 };
	return *lately;
}

/* Two strangers fit, or four that can be paused, in the room that lasting jobs leave. */
static uint64_t guess_for(const Governor *g, const Limit *limit, const Job *job, uint32_t n_runs)
{
	uint64_t others = sub_sat(limit->usage_bytes, limit->node->below.used_bytes);
	uint64_t room = sub_sat(limit->resume_bytes, others + limit->sure_bytes);
	uint64_t most = job->pausable ? room / 4 : mul_div(room, 4, 9), bytes;
	Lately lately = limit_lately(g, limit);

	bytes = mul_div(most, GUESS_HALVED_AFTER, GUESS_HALVED_AFTER + (uint64_t)lately.count);
	if (job->pausable)
		bytes = max_u64(bytes, lately.typical_bytes);
	else
		bytes = max_u64(max_u64(bytes, most / 4), with_margin(lately.largest_bytes));
	/* Its namesakes say more about it than its neighbours do. */
	if (n_runs > 0 && !job->pausable)
		bytes = most;
	return max_u64(min_u64(bytes, most), limit->limit_bytes / 64);
}

static uint64_t guess(const Governor *g, const Job *job, uint32_t n_runs)
{
	uint64_t bytes = GUESS_MAX_BYTES;

	LIMIT_FOREACH_ABOVE(limit, job->node)
		if (limit_holds_job(limit, job))
			bytes = min_u64(bytes, guess_for(g, limit, job, n_runs));
	return bytes >> n_runs;
}

/* What is known of all jobs of its name, under whichever name and scope they were learned. */
static Size find_namesakes(const Governor *g, const Job *job)
{
	const char *name = job->name ?: "", *group = job->node->group->node->path;
	Size size = sizes_find(&g->sizes, scope_of(job), name, NULL), earlier = { 0 };

	if (size.n_runs == 0 && (job->former_name || job->scope))
		earlier = sizes_find(&g->sizes, group, job->former_name ?: name, NULL);
	if (earlier.n_runs == 0)
		return size;
	earlier.peak_bytes = max_u64(earlier.peak_bytes, size.peak_bytes);
	return earlier;
}

static uint64_t least_bytes(const Job *job)
{
	return max_u64(job->asked_bytes, job->pool ? job->pool->reserve_bytes : 0);
}

static Estimate estimate_learned(const Governor *g, const Job *job)
{
	Size own = { 0 }, size;
	uint64_t known, doubt = 0;

	if (job->digest)
		own = sizes_find(&g->sizes, scope_of(job), job->name ?: "", job->digest);
	size = own.n_runs > 0 ? own : find_namesakes(g, job);
	/* A twin that is still running has shown this much already. */
	known = max_u64(own.peak_bytes, size.peak_bytes);
	if (job->pausable && job->digest && own.n_runs == 0)
		known = max_u64(own.peak_bytes, size.typical_bytes);
	known = max_u64(with_margin(known), least_bytes(job));

	if (job->first_bytes > 0 && size.n_runs == 0)
		known = job->first_bytes;
	else if (job->first_bytes > 0)
		known = min_u64(known, job->first_bytes);
	else if (job->pool && size.n_runs < TRUSTED_RUNS && !(job->pausable && own.n_runs > 0))
		doubt = guess(g, job, size.n_runs);
	/* A cgroup's end looks like success, but one that took next to nothing may have failed. */
	if (job->first_bytes > 0 && size.n_runs < TRUSTED_RUNS && size.peak_bytes < IDLE_RUN_BYTES)
		doubt = job->first_bytes >> size.n_runs;
	return (Estimate){ max_u64(known, doubt), known };
}

Estimate job_estimate(const Governor *g, const Job *job)
{
	uint64_t most = min_u64(job->node->group->rules.max_reserved_bytes, BYTES_MAX);
	Estimate estimate = { 0 };

	if (job->sizing == SIZING_STATED)
		return (Estimate){ job->asked_bytes, job->asked_bytes };
	if (job->sizing == SIZING_POOL)
		estimate.bytes = job->pool->reserve_bytes;
	else
		estimate = estimate_learned(g, job);
	return (Estimate){ min_u64(estimate.bytes, most), min_u64(estimate.known_bytes, most) };
}

static void teach(Governor *g, const Job *job, uint64_t bytes, bool finished)
{
	sizes_note(&g->sizes, scope_of(job), job->name ?: "", NULL, bytes, finished);
	if (job->digest)
		sizes_note(&g->sizes, scope_of(job), job->name ?: "", job->digest, bytes, finished);
}

static uint64_t fitted_bytes(const Job *job)
{
	return max_u64(job->peak_bytes + job->peak_bytes / 4, least_bytes(job));
}

/* What is left of a guess, now that the job has run for a while. */
static uint64_t shrink_guess(const Governor *g, Job *job)
{
	usec_t rise = sub_sat(job->grew_at, job->granted_at), quiet = sub_sat(g->now, job->grew_at);
	usec_t enough = job->pausable ? PAUSABLE_QUIET_USEC : QUIET_USEC;
	uint64_t bytes = fitted_bytes(job);

	if (job_is_paused(job))
		return job->bytes;
	if (quiet >= max_u64(rise, enough))
		job->guessed = false;
	else if (rise + quiet >= CREEPING_QUIETS * enough)
		bytes = CREEPING_FACTOR * job->peak_bytes;
	else
		return job->bytes;
	/* Its twins may be larger than it, which is no reason to keep room for it. */
	if (find_namesakes(g, job).n_runs > 0 && !job->pausable)
		bytes = max_u64(bytes, job_estimate(g, job).known_bytes);
	return min_u64(job->bytes, max_u64(bytes, least_bytes(job)));
}

uint64_t estimate_note_use(Governor *g, Job *job, uint64_t used_bytes)
{
	const Group *group = job->node->group;
	uint64_t spare = sub_sat(group->rules.max_reserved_bytes, group->reserved_bytes);

	if (used_bytes > with_margin(job->peak_bytes))
		job->grew_at = g->now;
	/* At once, so that its twins that still wait are sized by it. */
	if (used_bytes > job->peak_bytes && job->sizing == SIZING_LEARNED)
		teach(g, job, used_bytes, false);
	job->peak_bytes = max_u64(job->peak_bytes, used_bytes);

	if (job->sizing != SIZING_LEARNED)
		return job->bytes;
	/* Nobody was promised room for a cgroup that never asked, so it keeps it only to start. */
	if (!job->pool)
		return sub_sat(g->now, job->grew_at) < QUIET_USEC ? job->bytes : 0;
	if (used_bytes > job->bytes)
		return min_u64(min_u64(fitted_bytes(job), BYTES_MAX), add_sat(job->bytes, spare));
	return job->guessed ? shrink_guess(g, job) : job->bytes;
}

static void note_lately(const Governor *g, Limit *limit, const Job *job, uint64_t peak_bytes)
{
	Lately l = limit_lately(g, limit);
	usec_t ran = sub_sat(g->now - job->granted_at, job->paused_usec);

	l.longest_usec = max_u64(ran, l.longest_usec - l.longest_usec / 16);
	l.ended_at = g->now;
	if (peak_bytes > 0) {
		uint64_t weight = min_u64(l.count++, 15);

		l.largest_bytes = max_u64(peak_bytes, l.largest_bytes - l.largest_bytes / 64);
		l.typical_bytes = (l.typical_bytes * weight + peak_bytes) / (weight + 1);
	}
	limit->lately = l;
}

/* Nobody says how a cgroup's work came out, but it shows if it was cut short. */
static Result result_of(const Job *job, const Outcome *outcome)
{
	if (job->stopped && !job->rehearsed)
		return job->stopped;
	if (outcome && outcome->result != RESULT_UNKNOWN)
		return outcome->result;
	if (job->kind != JOB_CGROUP)
		return RESULT_UNKNOWN;
	if (job->node->sample.oom_kills > job->oom_kills)
		return RESULT_OOM_KILLED;
	if (!job->young || job_is_paused(job) || job->stuck)
		return RESULT_UNKNOWN;
	return RESULT_SUCCESS;
}

void estimate_note_end(Governor *g, const Job *job, const Outcome *outcome)
{
	uint64_t peak =
		max_u64(min_u64(outcome ? outcome->peak_bytes : 0, BYTES_MAX), job->peak_bytes);
	Result result = result_of(job, outcome);
	bool whole = result == RESULT_SUCCESS;

	LIMIT_FOREACH_ABOVE(limit, job->node)
		note_lately(g, limit, job, whole ? peak : 0);
	if (job->sizing != SIZING_LEARNED || peak == 0)
		return;
	/* A job that was cut short showed only part of its size. */
	if (result == RESULT_OOM_KILLED)
		teach(g, job, max_u64(min_u64(2 * peak, BYTES_MAX), guess(g, job, 0)), true);
	else if (result == RESULT_REQUEUED)
		teach(g, job, min_u64(peak + peak / 2, BYTES_MAX), false);
	else if (whole && job->kind == JOB_CGROUP && !(outcome && outcome->result))
		result_await(g, job, scope_of(job), peak);
	else
		teach(g, job, peak, whole);
}

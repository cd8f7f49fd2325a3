/*
 * What a job reserves when nobody says: the largest peak of its recent runs, or else a guess that
 * lets two unknown jobs start. A guess shrinks to fit once its job has stopped growing, and that
 * lets the next one in.
 */
#include <stdio.h>

#include "core/internal.h"

#define JOBS_MAX 4096
/* A peak is remembered for between one and two spans of this many runs. */
#define SPAN_RUNS 16
/* The guess halves with each finished run, so one small run does not vouch for the rest. */
#define TRUSTED_RUNS 8
#define GUESS_MAX_BYTES (4 * GIB)
#define SETTLE_MIN_USEC (2 * USEC_PER_SEC)

typedef struct Job {
	uint64_t peak_bytes, earlier_peak_bytes; /* in this span of runs, and in the one before */
	uint32_t n_runs, n_requests;
	List in_use;
	const char *group, *name;
	char key[]; /* "group\nname", which is unique since both are printable; then the group */
} Job;

static uint64_t job_peak(const Job *job)
{
	return max_u64(job->peak_bytes, job->earlier_peak_bytes);
}

static void job_free(Governor *g, Job *job)
{
	map_remove_string(&g->jobs, job->key);
	list_remove(&job->in_use);
	free(job);
}

void jobs_free(Governor *g)
{
	LIST_FOREACH(Job, job, &g->jobs_by_use, in_use)
		free(job);
	map_clear(&g->jobs);
}

static void forget_oldest(Governor *g)
{
	LIST_FOREACH(Job, job, &g->jobs_by_use, in_use)
		if (job->n_requests == 0) {
			job_free(g, job);
			return;
		}
}

static int job_ensure(Governor *g, const char *group, const char *name, Job **ret)
{
	size_t group_size = strlen(group) + 1, key_size = group_size + strlen(name) + 1;
	_cleanup_free_ Job *fresh = calloc(1, sizeof(Job) + key_size + group_size);
	Job *job;

	if (!fresh)
		return -ENOMEM;
	snprintf(fresh->key, key_size, "%s\n%s", group, name);
	fresh->name = fresh->key + group_size;
	fresh->group = memcpy(fresh->key + key_size, group, group_size);
	job = map_get_string(&g->jobs, fresh->key);
	if (!job) {
		if (map_put_string(&g->jobs, fresh->key, fresh) < 0)
			return -ENOMEM;
		job = TAKE_PTR(fresh);
		if (g->jobs.count > JOBS_MAX)
			forget_oldest(g);
	}
	list_append(&g->jobs_by_use, &job->in_use);
	*ret = job;
	return 0;
}

int job_attach(Governor *g, Request *request)
{
	int r;

	if (request->sizing != SIZING_LEARNED)
		return 0;
	r = job_ensure(g, request->node->group->node->path, request->name ? request->name : "",
		       &request->job);
	if (r >= 0)
		request->job->n_requests++;
	return r;
}

/* A little under half of the room that the tightest limit would have if no permit were held. */
static uint64_t guess(const Governor *g, const Request *request)
{
	uint64_t bytes = GUESS_MAX_BYTES;

	LIMIT_FOREACH_ABOVE(limit, request->node) {
		uint64_t others = sub_sat(limit->usage_bytes, limit->node->below.used_bytes);
		/* Holders that never end must not keep unknown jobs out for good. */
		uint64_t halvings =
			sub_sat(g->now, max_u64(limit->turnover_at, request->arrived_at)) /
			limit->node->group->rules.gate.stuck_after;

		bytes = min_u64(bytes, mul_div(sub_sat(limit->resume_bytes, others), 4, 9) >>
					       min_u64(halvings, 63));
	}
	return bytes;
}

static uint64_t with_margin(uint64_t bytes)
{
	return bytes + bytes / 16;
}

static uint64_t doubt(const Governor *g, const Request *request)
{
	return request->job->n_runs < TRUSTED_RUNS ? guess(g, request) >> request->job->n_runs : 0;
}

static uint64_t least_size(const Request *request)
{
	return max_u64(request->asked_bytes, request->pool->reserve_bytes);
}

uint64_t request_size(const Governor *g, const Request *request)
{
	uint64_t bytes;

	if (request->sizing == SIZING_STATED)
		return request->asked_bytes;
	if (request->sizing == SIZING_POOL)
		bytes = request->pool->reserve_bytes;
	else
		bytes = max_u64(max_u64(with_margin(job_peak(request->job)), doubt(g, request)),
				least_size(request));
	return min_u64(bytes, min_u64(request->node->group->rules.max_reserved_bytes, BYTES_MAX));
}

bool request_size_is_guess(const Governor *g, const Request *request)
{
	return request->job && doubt(g, request) > with_margin(job_peak(request->job));
}

uint64_t job_note_use(Governor *g, Request *request, uint64_t used_bytes)
{
	usec_t rise, quiet;
	uint64_t fitted;
	Job *job = request->job;

	if (used_bytes > with_margin(request->peak_bytes))
		request->grew_at = g->now;
	request->peak_bytes = max_u64(request->peak_bytes, used_bytes);
	if (!job)
		return request->bytes;
	/* At once, so that its twins that still wait are sized by it. */
	job->peak_bytes = max_u64(job->peak_bytes, used_bytes);

	rise = request->grew_at - request->granted_at;
	quiet = g->now - request->grew_at;
	fitted = max_u64(request->peak_bytes + request->peak_bytes / 4, least_size(request));
	if (request->guessed && quiet >= max_u64(rise, SETTLE_MIN_USEC)) {
		request->guessed = false;
		return min_u64(request->bytes, job->n_runs > 0
						       ? max_u64(fitted, with_margin(job_peak(job)))
						       : fitted);
	}
	return used_bytes > request->bytes ? min_u64(fitted, BYTES_MAX) : request->bytes;
}

static void learn(Governor *g, Request *request, const Outcome *outcome)
{
	uint64_t peak = max_u64(min_u64(outcome->peak_bytes, BYTES_MAX), request->peak_bytes);
	Job *job = request->job;

	/* A job that was killed showed only part of its size. */
	if (outcome->oom_killed)
		peak = max_u64(min_u64(2 * peak, BYTES_MAX), guess(g, request));
	if (++job->n_runs % SPAN_RUNS == 0) {
		job->earlier_peak_bytes = job->peak_bytes;
		job->peak_bytes = 0;
	}
	job->peak_bytes = max_u64(job->peak_bytes, peak);
	g->sizes_generation++;
}

void job_detach(Governor *g, Request *request, const Outcome *outcome)
{
	Job *job = request->job;

	if (!job)
		return;
	if (outcome)
		learn(g, request, outcome);
	if (--job->n_requests == 0 && job->n_runs == 0)
		job_free(g, job);
}

uint64_t governor_sizes_generation(const Governor *g)
{
	return g->sizes_generation;
}

int governor_sizes_each(const Governor *g, int (*visit)(const LearnedSize *size, void *userdata),
			void *userdata)
{
	LIST_FOREACH(Job, job, &g->jobs_by_use, in_use) {
		LearnedSize size = { job->group, job->name, job_peak(job), job->n_runs };
		int r = job->n_runs > 0 ? visit(&size, userdata) : 0;

		if (r < 0)
			return r;
	}
	return 0;
}

int governor_sizes_load(Governor *g, const LearnedSize *size)
{
	Job *job;
	int r = job_ensure(g, size->group, size->name, &job);

	if (r < 0)
		return r;
	job->peak_bytes = min_u64(size->peak_bytes, BYTES_MAX);
	job->n_runs = (uint32_t)max_u64(size->n_runs, 1);
	return 0;
}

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

typedef struct Size {
	uint64_t peak_bytes, earlier_peak_bytes; /* in this span of runs, and in the one before */
	uint32_t n_runs, n_jobs;
	List in_use;
	const char *group, *name;
	char key[]; /* "group\nname", which is unique since both are printable; then the group */
} Size;

static uint64_t size_peak(const Size *known)
{
	return max_u64(known->peak_bytes, known->earlier_peak_bytes);
}

static void size_free(Governor *g, Size *known)
{
	map_remove_string(&g->sizes, known->key);
	list_remove(&known->in_use);
	free(known);
}

void sizes_free(Governor *g)
{
	LIST_FOREACH(Size, known, &g->sizes_by_use, in_use)
		free(known);
	map_clear(&g->sizes);
}

static void forget_oldest(Governor *g)
{
	LIST_FOREACH(Size, known, &g->sizes_by_use, in_use)
		if (known->n_jobs == 0) {
			size_free(g, known);
			return;
		}
}

static int size_ensure(Governor *g, const char *group, const char *name, Size **ret)
{
	size_t group_size = strlen(group) + 1, key_size = group_size + strlen(name) + 1;
	_cleanup_free_ Size *fresh = calloc(1, sizeof(Size) + key_size + group_size);
	Size *known;

	if (!fresh)
		return -ENOMEM;
	snprintf(fresh->key, key_size, "%s\n%s", group, name);
	fresh->name = fresh->key + group_size;
	fresh->group = memcpy(fresh->key + key_size, group, group_size);
	known = map_get_string(&g->sizes, fresh->key);
	if (!known) {
		if (map_put_string(&g->sizes, fresh->key, fresh) < 0)
			return -ENOMEM;
		known = TAKE_PTR(fresh);
		if (g->sizes.count > JOBS_MAX)
			forget_oldest(g);
	}
	list_append(&g->sizes_by_use, &known->in_use);
	*ret = known;
	return 0;
}

int size_attach(Governor *g, Job *job)
{
	int r;

	if (job->sizing != SIZING_LEARNED)
		return 0;
	r = size_ensure(g, job->node->group->node->path, job->name ? job->name : "", &job->known);
	if (r >= 0)
		job->known->n_jobs++;
	return r;
}

/* A little under half of the room that the tightest limit would have if no permit were held. */
static uint64_t guess(const Governor *g, const Job *job)
{
	uint64_t bytes = GUESS_MAX_BYTES;

	LIMIT_FOREACH_ABOVE(limit, job->node) {
		uint64_t others = sub_sat(limit->usage_bytes, limit->node->below.used_bytes);
		/* Holders that never end must not keep unknown jobs out for good. */
		uint64_t halvings = sub_sat(g->now, max_u64(limit->turnover_at, job->arrived_at)) /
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

static uint64_t doubt(const Governor *g, const Job *job)
{
	return job->known->n_runs < TRUSTED_RUNS ? guess(g, job) >> job->known->n_runs : 0;
}

static uint64_t least_size(const Job *job)
{
	return max_u64(job->asked_bytes, job->pool->reserve_bytes);
}

uint64_t job_size(const Governor *g, const Job *job)
{
	uint64_t bytes;

	if (job->sizing == SIZING_STATED)
		return job->asked_bytes;
	if (job->sizing == SIZING_POOL)
		bytes = job->pool->reserve_bytes;
	else
		bytes = max_u64(max_u64(with_margin(size_peak(job->known)), doubt(g, job)),
				least_size(job));
	return min_u64(bytes, min_u64(job->node->group->rules.max_reserved_bytes, BYTES_MAX));
}

bool job_size_is_guess(const Governor *g, const Job *job)
{
	return job->known && doubt(g, job) > with_margin(size_peak(job->known));
}

uint64_t job_note_use(Governor *g, Job *job, uint64_t used_bytes)
{
	usec_t rise, quiet;
	uint64_t fitted;
	Size *known = job->known;

	if (used_bytes > with_margin(job->peak_bytes))
		job->grew_at = g->now;
	job->peak_bytes = max_u64(job->peak_bytes, used_bytes);
	if (!known)
		return job->bytes;
	/* At once, so that its twins that still wait are sized by it. */
	known->peak_bytes = max_u64(known->peak_bytes, used_bytes);

	rise = job->grew_at - job->granted_at;
	quiet = g->now - job->grew_at;
	fitted = max_u64(job->peak_bytes + job->peak_bytes / 4, least_size(job));
	if (job->guessed && quiet >= max_u64(rise, SETTLE_MIN_USEC)) {
		job->guessed = false;
		return min_u64(job->bytes, known->n_runs > 0
						   ? max_u64(fitted, with_margin(size_peak(known)))
						   : fitted);
	}
	return used_bytes > job->bytes ? min_u64(fitted, BYTES_MAX) : job->bytes;
}

static void learn(Governor *g, Job *job, const Outcome *outcome)
{
	uint64_t peak = max_u64(min_u64(outcome->peak_bytes, BYTES_MAX), job->peak_bytes);
	Size *known = job->known;

	/* A job that was killed showed only part of its size. */
	if (outcome->result == RESULT_OOM_KILLED)
		peak = max_u64(min_u64(2 * peak, BYTES_MAX), guess(g, job));
	if (++known->n_runs % SPAN_RUNS == 0) {
		known->earlier_peak_bytes = known->peak_bytes;
		known->peak_bytes = 0;
	}
	known->peak_bytes = max_u64(known->peak_bytes, peak);
	g->sizes_generation++;
}

void size_detach(Governor *g, Job *job, const Outcome *outcome)
{
	Size *known = job->known;

	if (!known)
		return;
	if (outcome && (outcome->result == RESULT_SUCCESS || outcome->result == RESULT_OOM_KILLED))
		learn(g, job, outcome);
	if (--known->n_jobs == 0 && known->n_runs == 0)
		size_free(g, known);
}

uint64_t governor_sizes_generation(const Governor *g)
{
	return g->sizes_generation;
}

int governor_sizes_each(const Governor *g, int (*visit)(const LearnedSize *size, void *userdata),
			void *userdata)
{
	LIST_FOREACH(Size, known, &g->sizes_by_use, in_use) {
		LearnedSize size = { known->group, known->name, size_peak(known), known->n_runs,
				     NULL };
		int r = known->n_runs > 0 ? visit(&size, userdata) : 0;

		if (r < 0)
			return r;
	}
	return 0;
}

size_t governor_sizes_forget(Governor *g, const char *group, const char *name)
{
	size_t count = 0;

	LIST_FOREACH(Size, known, &g->sizes_by_use, in_use)
		if (known->n_runs > 0 && streq(known->name, name) &&
		    (!group || streq(known->group, group))) {
			known->peak_bytes = known->earlier_peak_bytes = known->n_runs = 0;
			count++;
		}
	g->sizes_generation++;
	return count;
}

int governor_sizes_load(Governor *g, const LearnedSize *size)
{
	Size *known;
	int r = size_ensure(g, size->group, size->name, &known);

	if (r < 0)
		return r;
	known->peak_bytes = min_u64(size->peak_bytes, BYTES_MAX);
	known->n_runs = (uint32_t)max_u64(size->n_runs, 1);
	return 0;
}

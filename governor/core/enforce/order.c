/*
 * The order in which growing jobs are to finish, and how much each may take.
 *
 * Pausing everybody at the limit is too late: half-grown jobs then hold all the memory, and none
 * can finish. So, as in the banker's algorithm, each job may take only what those ahead of it do
 * not need, counting on what each gives back when it ends. With 600M free and jobs that peak at
 * 250M, two run, and the third is paused once it has taken 100M.
 *
 * A job's peak is what it needed before, or else a guess from the others under the limit.
 */
#include "core/enforce/survey.h"

/* Needs that differ by less than this share of the limit count as equal, and age decides. */
#define NEED_CLASSES 32
/* No job is expected to be more than this many times the largest seen so far. */
#define SURPRISE_MAX 32
/* This many jobs of known size halve the fear of one that takes half the limit. */
#define DOUBT_HALVED_AFTER 8
/* A job that grows this many times more slowly than another begins to matter less. */
#define SLOWER_BY 4
#define SHOWN_USEC (2 * USEC_PER_SEC)

typedef struct Guess {
	uint64_t worst_bytes;   /* what room is kept for */
	uint64_t typical_bytes; /* what a job that is let run will probably take */
} Guess;

/* With nothing to go by, a job may need most of what there is. Each one seen lessens that. */
static uint64_t doubt_bytes(const Survey *s, uint64_t attainable_bytes, uint64_t n_seen)
{
	uint64_t half = min_u64(s->limit->limit_bytes / 2, attainable_bytes);
	uint64_t most = attainable_bytes - attainable_bytes / (survey_is_crowded(s) ? 8 : 3);

	if (n_seen == 0 || limit_is_braked(s->g, s->limit))
		return most;
	return max_u64(mul_div(most, 2, 2 + n_seen),
		       mul_div(half, DOUBT_HALVED_AFTER, DOUBT_HALVED_AFTER + n_seen));
}

/* One that is small and has only just stopped may be waiting for the CPU. */
static bool has_shown_size(const Survey *s, const Job *job)
{
	if (!job->young || job->growth.rate == 0 || job_breathes(job))
		return false;
	return job->used_bytes >= s->limit->limit_bytes / 16 ||
	       sub_sat(s->g->now, job->growth.grew_at) >= SHOWN_USEC;
}

static Guess guess_from_others(const Survey *s, uint64_t free_bytes)
{
	Lately lately = limit_lately(s->g, s->limit);
	uint64_t rested = lately.largest_bytes, rising = 0, attainable = free_bytes, worst;
	uint64_t count = lately.count, sum = lately.typical_bytes * count;

	RUNNING_FOREACH(job, s->limit->node) {
		if (list_is_linked(&job->in_order)) {
			attainable += job->restraint == RESTRAINT_PARK ? 0 : job->used_bytes;
			rising = max_u64(rising, sub_sat(job->peak_bytes, job->growth.base_bytes));
		} else if (has_shown_size(s, job)) {
			rested = max_u64(rested, job->peak_bytes);
			sum += job->peak_bytes;
			count++;
		}
	}
	worst = min_u64(doubt_bytes(s, attainable, count), SURPRISE_MAX * max_u64(rising, rested));
	worst = max_u64(worst, with_margin(max_u64(rested, rising)));
	/* One that has outgrown all the others and is still growing may be only half way. */
	if (rising > with_margin(rested))
		worst = max_u64(worst, min_u64(2 * rising, attainable * 3 / 4));
	return (Guess){ worst, count > 0 ? sum / count : worst };
}

static bool size_holds(const Job *job)
{
	return job->used_bytes < job->promised_bytes;
}

/* By the time that a slow job has taken much, a fast one will long have shown its size. */
static uint64_t reach_bytes(const Survey *s, const Job *job)
{
	uint64_t rate = SLOWER_BY * min_u64(job->growth.rate, BYTES_MAX), bytes;

	/* In a crowd, and at the brake, a job's rate shows only how much of the CPU it gets. */
	if (survey_is_crowded(s))
		return BYTES_UNLIMITED;
	if (job->restraint != RESTRAINT_NONE || rate >= s->fastest_rate ||
	    limit_is_braked(s->g, s->limit))
		return BYTES_UNLIMITED;
	bytes = mul_div(s->limit->limit_bytes, rate, s->fastest_rate);
	return mul_div(bytes, rate, s->fastest_rate);
}

static uint64_t need_of(const Survey *s, const Job *job, const Guess *guess)
{
	uint64_t peak =
		max_u64(job->growth.base_bytes + guess->worst_bytes, with_margin(job->peak_bytes));
	uint64_t need;

	if (size_holds(job))
		peak = job->promised_bytes;
	for (const Node *node = job->node; node != s->limit->node; node = node->parent)
		peak = min_u64(peak, node->sample.limit_bytes);
	need = min_u64(sub_sat(peak, job->used_bytes), reach_bytes(s, job));
	return need + (job->restraint == RESTRAINT_PARK ? job->used_bytes : 0);
}

/*
 * What is set aside for a job before the next one gets any. Spare room then goes to a few that can
 * finish with it, rather than to many that cannot.
 */
static uint64_t claim_of(const Survey *s, const Job *job, const Guess *guess)
{
	uint64_t used = job->used_bytes;

	if (job_is_held_elsewhere(job, s->limit))
		return 0;
	if (size_holds(job) || job->restraint == RESTRAINT_PARK)
		return job->need_bytes;
	return min_u64(max_u64(sub_sat(guess->typical_bytes, used), used / 2), job->need_bytes);
}

static uint64_t class_of(const Survey *s, const Job *job)
{
	return job->need_bytes / (s->limit->limit_bytes / NEED_CLASSES + 1);
}

/* Those that cannot be held back are ahead whatever is decided, and those held elsewhere behind. */
static int tier_of(const Survey *s, const Job *job)
{
	if (job_is_held_elsewhere(job, s->limit))
		return 3;
	if (!job->restrainable)
		return 0;
	return job->traits.deadline > 0 ? 1 : 2;
}

static bool goes_before(const Survey *s, const Job *a, const Job *b)
{
	const Group *a_group = a->node->group, *b_group = b->node->group;

	if (tier_of(s, a) != tier_of(s, b))
		return tier_of(s, a) < tier_of(s, b);
	/* Changing horses would leave one more job half grown. */
	if (a->restraint != b->restraint)
		return a->restraint < b->restraint;
	if (a_group->turn_at != b_group->turn_at)
		return a_group->turn_at < b_group->turn_at;
	if (a_group->rules.weight != b_group->rules.weight)
		return a_group->rules.weight > b_group->rules.weight;
	if (class_of(s, a) != class_of(s, b))
		return class_of(s, a) < class_of(s, b);
	return job_is_older(a, b);
}

/* By insertion, since qsort() may allocate. The list is by age, so it is nearly in order. */
static void sort(Survey *s)
{
	WANTING_FOREACH(job, s) {
		List *next = &job->in_order;

		while (next->prev != &s->order &&
		       goes_before(s, job, CONTAINER_OF(next->prev, Job, in_order)))
			next = next->prev;
		if (next != &job->in_order)
			list_append(next, &job->in_order);
	}
}

/* Of this job and those after it in its tier: the first that can finish, or else the nearest to. */
static Job *choose_next(Survey *s, Job *first, uint64_t room_bytes)
{
	Job *best = first;

	for (Job *job = first; job && tier_of(s, job) == tier_of(s, first);
	     job = LIST_NEXT_ITEM(&s->order, job, Job, in_order)) {
		if (job->need_bytes <= room_bytes) {
			best = job;
			break;
		}
		if (class_of(s, job) < class_of(s, best))
			best = job;
	}
	if (best != first)
		list_append(&first->in_order, &best->in_order);
	return best;
}

void order_allot(Survey *s)
{
	uint64_t room = sub_sat(s->stop_bytes, s->usage_bytes + s->promised_bytes);
	Guess guess = guess_from_others(s, room);
	int64_t slack = INT64_MAX;

	WANTING_FOREACH(job, s) {
		job->need_bytes = need_of(s, job, &guess);
		job->restrainable = job_means(s->g, job) & (ENFORCE_CLAMP | ENFORCE_PAUSE);
	}
	sort(s);
	for (Job *job = survey_leader(s); job;
	     job = LIST_NEXT_ITEM(&s->order, job, Job, in_order)) {
		int64_t spare;

		/* Once there is no slack, the order of the rest changes nothing. */
		if (slack > 0)
			job = choose_next(s, job, room);
		job->slack_bytes = slack;

		/* What it takes comes out of the room of those before it. Those after get it back.
		 */
		slack -= (int64_t)claim_of(s, job, &guess);
		spare = (int64_t)room - (int64_t)job->need_bytes;
		if (spare < slack)
			slack = spare;
		room += job->restraint == RESTRAINT_PARK ? 0 : job->used_bytes;
	}
	s->slack_bytes = slack;
}

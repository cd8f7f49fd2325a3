/* Guesses each workload's peak, and shares out the room that is left. */
#include "core/enforce/banker.h"

/* Needs that differ by less than this share of the limit count as equal, and age decides. */
#define NEED_CLASSES 32
/* No workload is expected to be more than this many times the largest seen so far. */
#define SURPRISE_MAX 32
/* This many siblings of known size halve the fear of one that takes half the limit. */
#define DOUBT_HALVED_AFTER 12

typedef struct Guess {
	uint64_t worst_bytes;   /* what room is kept for */
	uint64_t typical_bytes; /* what a workload that is let run will probably take */
} Guess;

static uint64_t with_margin(uint64_t bytes)
{
	return add_sat(bytes, bytes / 16);
}

/* With no sibling to go by, the first workload may need all there is. Each sibling lessens that. */
static uint64_t doubt_bytes(const Ladder *ladder, uint64_t attainable_bytes)
{
	uint64_t half = min_u64(ladder->facts.limit_bytes / 2, attainable_bytes);

	if (ladder->n_counted == 0)
		return attainable_bytes;
	return mul_div(half, DOUBT_HALVED_AFTER, DOUBT_HALVED_AFTER + ladder->n_counted);
}

static Guess guess_from_siblings(const Ladder *ladder, uint64_t free_bytes)
{
	uint64_t settled = 0, rising = 0, largest = 0, sum = 0, attainable = free_bytes, worst;
	size_t count = min_u64(ladder->n_peaks, LADDER_PEAKS);

	for (size_t i = 0; i < count; i++) {
		settled = max_u64(settled, ladder->peaks[i]);
		sum += ladder->peaks[i];
	}
	for (size_t i = 0; i < ladder->n_active; i++) {
		const Contender *c = ladder->order[i];

		attainable += c->facts.usage_bytes;
		largest = max_u64(largest, c->growth.peak_bytes - c->growth.base_bytes);
		/* A service that has been at rest says nothing of the jobs beside it. */
		if (c->young && c->growing) {
			rising = max_u64(rising, c->growth.peak_bytes);
		} else if (c->young) {
			settled = max_u64(settled, c->growth.peak_bytes);
			sum += c->growth.peak_bytes;
			count++;
		}
	}

	worst = min_u64(doubt_bytes(ladder, attainable), SURPRISE_MAX * max_u64(largest, settled));
	worst = max_u64(worst, with_margin(max_u64(settled, rising)));
	/* One that has outgrown every sibling and is still growing may be only half way. */
	if (rising > with_margin(settled))
		worst = max_u64(worst, min_u64(2 * rising, attainable * 3 / 4));
	return (Guess){ worst, count > 0 ? sum / count : worst };
}

static bool history_holds(const Contender *c)
{
	return c->facts.history_bytes > 0 &&
	       c->facts.usage_bytes < with_margin(c->facts.history_bytes);
}

static uint64_t need_of(const Contender *c, const Guess *guess)
{
	uint64_t peak = max_u64(guess->worst_bytes, with_margin(c->growth.peak_bytes));

	if (history_holds(c))
		peak = with_margin(c->facts.history_bytes);
	return sub_sat(min_u64(peak, c->facts.ceiling_bytes), c->facts.usage_bytes);
}

/*
 * What is set aside for a growing workload before the next one gets any. Spare room then goes to
 * a few that can finish with it, rather than to many that cannot.
 */
static uint64_t claim_of(const Contender *c, const Guess *guess)
{
	uint64_t usage = c->facts.usage_bytes;

	if (!c->growing || c->facts.paused_elsewhere)
		return 0;
	if (history_holds(c))
		return c->need_bytes;
	return min_u64(max_u64(sub_sat(guess->typical_bytes, usage), usage / 2), c->need_bytes);
}

static int compare_u64(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static int compare_priority(const Contender *a, const Contender *b)
{
	if (a->facts.paused_elsewhere != b->facts.paused_elsewhere)
		return a->facts.paused_elsewhere ? 1 : -1;
	if (a->facts.weight != b->facts.weight)
		return compare_u64(b->facts.weight, a->facts.weight);
	if (a->overdue != b->overdue)
		return a->overdue ? -1 : 1;
	return a->rank != b->rank ? compare_u64(a->rank, b->rank)
				  : compare_u64(a->serial, b->serial);
}

/* By insertion, since qsort() may allocate. The list is by age, so it is nearly in order. */
static void sort_by_priority(Contender **order, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		Contender *c = order[i];
		size_t j = i;

		for (; j > 0 && compare_priority(c, order[j - 1]) < 0; j--)
			order[j] = order[j - 1];
		order[j] = c;
	}
}

/* Brings to the front the first that can finish in this room, or else the one nearest to it. */
static void choose_next(Contender **order, size_t count, uint64_t room_bytes)
{
	size_t best = 0;
	Contender *chosen;

	for (size_t i = 0; i < count && !order[i]->facts.paused_elsewhere; i++) {
		if (order[i]->need_bytes <= room_bytes) {
			best = i;
			break;
		}
		if (order[i]->rank < order[best]->rank)
			best = i;
	}
	chosen = order[best];
	memmove(order + 1, order, best * sizeof(Contender *));
	order[0] = chosen;
}

void banker_allot(Ladder *ladder)
{
	uint64_t room = sub_sat(ladder->stop_bytes, ladder->facts.usage_bytes);
	uint64_t class_bytes = ladder->facts.limit_bytes / NEED_CLASSES + 1;
	Guess guess = guess_from_siblings(ladder, room);
	int64_t slack = INT64_MAX;

	for (size_t i = 0; i < ladder->n_active; i++) {
		Contender *c = ladder->order[i];

		c->need_bytes = need_of(c, &guess);
		c->rank = c->need_bytes / class_bytes;
	}
	sort_by_priority(ladder->order, ladder->n_active);

	for (size_t i = 0; i < ladder->n_active; i++) {
		Contender *c;
		int64_t spare;

		/* Once there is no slack, the order of the rest changes nothing. */
		if (slack > 0)
			choose_next(ladder->order + i, ladder->n_active - i, room);
		c = ladder->order[i];
		c->slack_bytes = slack;

		/* What it takes comes out of the room of those before it; those after get it back.
		 */
		slack -= (int64_t)claim_of(c, &guess);
		spare = (int64_t)room - (int64_t)c->need_bytes;
		if (spare < slack)
			slack = spare;
		room += c->facts.usage_bytes;
	}
	ladder->slack_bytes = slack;
}

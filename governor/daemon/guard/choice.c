/*
 * Size is no guilt: a process is blamed for what it has been seen to take. The job was over what it
 * owns before anyone looked, and that part is shared out in the same proportions. The fewest
 * processes that have half of the blame are chosen.
 */
#include "daemon/guard/choice.h"

#include "base/units.h"

/* Less growth than this part of the excess is what any process may show. */
#define NOISE_DIVISOR 32
/* A process with less than this part of the excess is a small one. */
#define SMALL_DIVISOR 16

static int compare_u64(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static int youngest_first(const void *a, const void *b)
{
	const Process *x = &(*(Suspect *const *)a)->process, *y = &(*(Suspect *const *)b)->process;

	return compare_u64(y->started_ticks, x->started_ticks) ?: y->pid - x->pid;
}

/* One that has been ended already is counted first, so that no other dies for the same bytes. */
static int most_blamed_first(const void *a, const void *b)
{
	const Suspect *x = *(Suspect *const *)a, *y = *(Suspect *const *)b;

	return y->ended - x->ended ?: compare_u64(y->blamed_bytes, x->blamed_bytes);
}

static void blame_growth(Suspect **suspects, size_t count, uint64_t grown, uint64_t excess)
{
	for (size_t i = 0; i < count; i++) {
		Suspect *s = suspects[i];
		uint64_t share = mul_div(s->grown_bytes, max_u64(excess, grown), grown);

		if (!s->honest)
			s->blamed_bytes = min_u64(share, max_u64(s->bytes, s->grown_bytes));
	}
}

/* A guess is never made between users, since one could arrange for it to be wrong. */
static int blame_youth(Suspect **suspects, size_t count, uint64_t excess)
{
	const Suspect *large = NULL;
	uint64_t left = excess;

	qsort(suspects, count, sizeof(Suspect *), youngest_first);
	for (size_t i = 0; i < count; i++) {
		Suspect *s = suspects[i];

		if (s->honest)
			continue;
		s->blamed_bytes = min_u64(s->bytes, left);
		left -= s->blamed_bytes;
		if (s->bytes < excess / SMALL_DIVISOR)
			continue;
		if (large && large->uid != s->uid)
			return -ESRCH;
		large = s;
	}
	return 0;
}

/* Returns the last one chosen. */
static const Suspect *choose_most_blamed(Suspect **suspects, size_t count, uint64_t total)
{
	const Suspect *last = NULL;
	uint64_t covered = 0;

	qsort(suspects, count, sizeof(Suspect *), most_blamed_first);
	for (size_t i = 0; i < count; i++) {
		Suspect *s = suspects[i];

		if (s->exempt || s->blamed_bytes == 0)
			continue;
		if (!last || s->ended || 2 * covered < total) {
			s->verdict = VERDICT_CHOSEN;
			covered += s->blamed_bytes;
			last = s;
		} else if (2 * s->blamed_bytes >= last->blamed_bytes) {
			s->verdict = VERDICT_GROWING;
		}
	}
	return last;
}

/* Where the growth is in small processes, those like them that came just before are part of it. */
static void choose_others_like(const Suspect *model, Suspect **suspects, size_t count,
			       uint64_t excess)
{
	uint64_t left = excess;

	qsort(suspects, count, sizeof(Suspect *), youngest_first);
	for (size_t i = 0; i < count; i++) {
		Suspect *s = suspects[i];

		if (s->exempt || s->honest || s->uid != model->uid ||
		    !streq(s->process.name, model->process.name) || s->bytes > left ||
		    s->bytes > excess / SMALL_DIVISOR || s->bytes < model->bytes / 4)
			continue;
		s->verdict = VERDICT_CHOSEN;
		left -= s->bytes;
	}
}

int suspects_choose(Suspect **suspects, size_t count, Excess excess)
{
	uint64_t over = sub_sat(excess.used_bytes, excess.owned_bytes);
	uint64_t noise = max_u64(over / NOISE_DIVISOR, MIB);
	uint64_t held = 0, grown = 0, blamed = 0, exempt = 0;
	const Suspect *last;

	for (size_t i = 0; i < count; i++) {
		suspects[i]->verdict = VERDICT_INNOCENT;
		suspects[i]->blamed_bytes = 0;
		held += suspects[i]->bytes;
		grown += suspects[i]->honest ? 0 : suspects[i]->grown_bytes;
	}
	/* What no process holds, as the files of one that has gone, is no process's fault. */
	over = min_u64(over, sub_sat(held, excess.owned_bytes));
	if (grown >= noise)
		blame_growth(suspects, count, grown, over);
	else if (!excess.may_guess || over < noise || blame_youth(suspects, count, over) < 0)
		return -ESRCH;

	for (size_t i = 0; i < count; i++) {
		blamed += suspects[i]->blamed_bytes;
		exempt += suspects[i]->exempt ? suspects[i]->blamed_bytes : 0;
	}
	if (blamed < noise)
		return -ESRCH;
	if (2 * exempt > blamed)
		return -EPERM;
	last = choose_most_blamed(suspects, count, blamed);
	if (last->bytes <= over / SMALL_DIVISOR)
		choose_others_like(last, suspects, count, over);
	return 0;
}

const Suspect *suspects_next_in_line(const List *suspects)
{
	const Suspect *next = NULL;
	uint64_t ended = 0;

	LIST_FOREACH(Suspect, s, suspects, in_suspects) {
		if (s->ended)
			ended = max_u64(ended, s->blamed_bytes);
		else if (s->verdict == VERDICT_CHOSEN)
			return NULL;
		else if (!s->exempt && (!next || s->blamed_bytes > next->blamed_bytes))
			next = s;
	}
	return next && ended > 0 && next->blamed_bytes > ended / SMALL_DIVISOR ? next : NULL;
}

/* From growth and room to verdicts: reclaim, clamp, pause and kill, each within its bounds. */
#include "core/enforce/ladder.h"

#include "core/enforce/banker.h"

/* From a charge to the freeze that answers it, on a host whose CPUs are all busy. */
#define REACTION_USEC (100 * USEC_PER_MSEC)
/* Nothing signals a free, so it is looked for this often while anyone waits for one. */
#define RESTRAINED_INTERVAL_USEC (100 * USEC_PER_MSEC)
#define RECLAIM_INTERVAL_USEC (2 * USEC_PER_SEC)
/* After this long under half the limit, the next shortage may be of another kind of work. */
#define EPISODE_GAP_USEC (60 * USEC_PER_SEC)

/* A workload that has not grown for this long is taken for a service that will not finish. */
static usec_t patience(const Contender *c)
{
	return c->facts.max_pause / 3;
}

static uint64_t watch_bytes(const Ladder *ladder)
{
	return ladder->facts.limit_bytes / 3;
}

/* How far below a line usage must fall before what was stopped at that line goes on. */
static uint64_t hysteresis_bytes(const Ladder *ladder)
{
	return max_u64(2 * ladder_step_bytes(ladder), ladder->facts.limit_bytes / 128);
}

static void set_restraint(Ladder *ladder, Contender *c, Restraint restraint, Denial denial,
			  usec_t now)
{
	c->denial = denial;
	if (c->restraint == restraint)
		return;
	if (c->restraint == RESTRAINT_NONE) {
		/* The first wait starts the search for progress. */
		if (ladder->n_restrained++ == 0 && ladder->full_since == 0)
			ladder->low_bytes = ladder->facts.usage_bytes;
		c->restrained_at = now;
	} else if (restraint == RESTRAINT_NONE) {
		ladder->n_restrained--;
		growth_resume(&c->growth, now);
	}
	c->restraint = restraint;
}

static void note_progress(Ladder *ladder, usec_t now)
{
	ladder->progress_at = now;
	ladder->low_bytes = ladder->facts.usage_bytes;
	LIST_FOREACH(Contender, c, &ladder->contenders, in_ladder) {
		c->spared = DENIAL_NONE;
		c->stuck = false;
	}
}

int ladder_add(Ladder *ladder, Contender *contender, bool started, usec_t now)
{
	if (ladder->n_contenders == ladder->capacity) {
		size_t capacity = 2 * ladder->capacity + 4;
		Contender **order = reallocarray(ladder->order, capacity, sizeof(Contender *));

		if (!order)
			return -ENOMEM;
		ladder->order = order;
		ladder->capacity = capacity;
	}
	*contender = (Contender){
		.facts = contender->facts,
		.serial = ladder->n_added++,
		.added_at = now,
		.young = started,
		.growth = { .base_bytes = started ? 0 : BYTES_UNLIMITED },
	};
	if (started && ladder->watching)
		growth_resume(&contender->growth, now);
	list_append(&ladder->contenders, &contender->in_ladder);
	ladder->n_contenders++;
	return 0;
}

uint64_t ladder_remove(Ladder *ladder, Contender *contender, bool finished, usec_t now)
{
	uint64_t peak = contender->growth.peak_bytes;
	/* One that ended while held back, or past saving, was cut short. */
	bool whole = contender->restraint != RESTRAINT_PAUSE && !contender->stuck;

	set_restraint(ladder, contender, RESTRAINT_NONE, DENIAL_NONE, now);
	list_remove(&contender->in_ladder);
	ladder->n_contenders--;
	ladder->n_active = 0;
	if (!finished || !ladder->watching || peak < ladder_step_bytes(ladder))
		return 0;

	note_progress(ladder, now);
	if (!whole)
		return 0;
	ladder->peaks[ladder->n_peaks++ % LADDER_PEAKS] = peak;
	ladder->n_counted += !contender->counted;
	return peak;
}

void ladder_done(Ladder *ladder)
{
	free(ladder->order);
	*ladder = (Ladder){ 0 };
}

bool ladder_needs_contenders(const Ladder *ladder)
{
	return ladder->n_restrained > 0 || ladder->facts.usage_bytes >= watch_bytes(ladder);
}

/* A workload at rest may drift by this much before it counts as growing again. */
static uint64_t allowance_bytes(const Ladder *ladder, const Contender *c)
{
	uint64_t step = ladder_step_bytes(ladder);
	uint64_t room = sub_sat(ladder->facts.limit_bytes, ladder->facts.usage_bytes);

	if (c->active || c->young)
		return step;
	return max_u64(step, min_u64(max_u64(c->growth.mark_bytes / 8, 4 * step), room / 3));
}

static void observe(Ladder *ladder, Contender *c, usec_t now)
{
	uint64_t usage = c->facts.usage_bytes;
	uint64_t fall = max_u64(c->growth.mark_bytes / 8, ladder->facts.limit_bytes / 32);
	bool waits = c->restraint != RESTRAINT_NONE || c->facts.paused_elsewhere;

	/* What it did while nobody watched is no step. */
	if (!ladder->watching || c->growth.marked_at == 0)
		growth_rebase(&c->growth, usage, now);
	c->stepped = growth_observe(&c->growth, usage, allowance_bytes(ladder, c), fall, now);
	if (c->facts.paused_elsewhere)
		growth_resume(&c->growth, now);

	c->active = waits || growth_is_within(&c->growth, patience(c), now);
	c->growing = waits || (c->active && growth_is_under_way(&c->growth, now));
	c->overdue = c->restraint != RESTRAINT_NONE && now - c->restrained_at > c->facts.max_pause;
	if (!c->active && now - c->added_at > patience(c))
		c->young = false;
	if (c->active && !c->growing && !c->counted && c->growth.rate > 0) {
		c->counted = true;
		ladder->n_counted++;
	}
}

static void survey(Ladder *ladder, usec_t now)
{
	const LadderFacts *facts = &ladder->facts;
	uint64_t fastest = 0, overshoot;

	ladder->n_active = 0;
	ladder->rate = 0;
	LIST_FOREACH(Contender, c, &ladder->contenders, in_ladder) {
		observe(ladder, c, now);
		if (c->active)
			ladder->order[ladder->n_active++] = c;
		if (c->growing) {
			ladder->rate = add_sat(ladder->rate, c->growth.rate);
			fastest = max_u64(fastest, c->growth.rate);
		}
	}
	ladder->watching = true;

	overshoot = mul_div(fastest, REACTION_USEC, USEC_PER_SEC);
	ladder->stop_bytes = clamp_u64(sub_sat(facts->limit_bytes, overshoot), facts->resume_bytes,
				       facts->throttle_bytes);
	ladder->stop_bytes = max_u64(ladder->stop_bytes, facts->limit_bytes / 2);

	/* Only a new low is progress, or a neighbour that breathes would prolong every pause. */
	if (facts->usage_bytes + hysteresis_bytes(ladder) <= ladder->low_bytes)
		note_progress(ladder, now);
}

/* A clamp only slows a workload down, so it has to start sooner than a pause. */
static uint64_t clamp_line_bytes(const Ladder *ladder)
{
	return clamp_u64(ladder->facts.resume_bytes, ladder->facts.limit_bytes / 2,
			 ladder->stop_bytes);
}

static bool is_past(const Ladder *ladder, uint64_t line_bytes, bool was_past)
{
	return ladder->facts.usage_bytes + (was_past ? hysteresis_bytes(ladder) : 0) >= line_bytes;
}

/* Waiting is no use against a shortage that lies much further off than the longest wait. */
static bool is_limit_near(const Ladder *ladder, const Contender *c)
{
	uint64_t room = sub_sat(ladder->stop_bytes, ladder->facts.usage_bytes);

	return mul_div(ladder->rate, c->facts.max_pause, USEC_PER_SEC / 2) >= room;
}

static Denial denial_of(const Ladder *ladder, const Contender *c)
{
	bool waits = c->restraint != RESTRAINT_NONE;

	/* Once stopped, it stays so until there is room at the lowest line that a rate can set. */
	if (is_past(ladder, ladder->stop_bytes, waits))
		return DENIAL_FULL;
	if (c->slack_bytes <= (waits ? (int64_t)hysteresis_bytes(ladder) : 0) &&
	    (waits || is_limit_near(ladder, c)))
		return DENIAL_ROOM;
	return DENIAL_NONE;
}

static bool has_company(const Ladder *ladder)
{
	return ladder->n_contenders > 1 || ladder->facts.has_bystanders;
}

/* The mildest restraint that answers the denial, or the next one if that has not sufficed. */
static Restraint choose_restraint(const Ladder *ladder, const Contender *c, Denial denial)
{
	bool may_clamp = c->facts.allowed & ENFORCE_CLAMP;
	bool may_pause = c->facts.allowed & ENFORCE_PAUSE;
	bool clamp_failed =
		c->restraint == RESTRAINT_PAUSE || (c->restraint == RESTRAINT_CLAMP && c->stepped);

	if (denial <= c->spared) {
		/* Never the one that others are waiting for. */
		bool awaited = c == ladder->order[0] &&
			       ladder->n_restrained > (c->restraint != RESTRAINT_NONE);
		bool slow_down = may_clamp && c->spared == DENIAL_NONE && has_company(ladder) &&
				 !awaited &&
				 is_past(ladder, clamp_line_bytes(ladder), c->restraint);

		return slow_down ? RESTRAINT_CLAMP : RESTRAINT_NONE;
	}
	if (may_pause && (!may_clamp || clamp_failed || (denial == DENIAL_FULL && c->stepped)))
		return RESTRAINT_PAUSE;
	return may_clamp ? RESTRAINT_CLAMP : RESTRAINT_NONE;
}

/* A clamp leaves the workload running, badly, so no progress elsewhere extends it. */
static bool has_expired(const Ladder *ladder, const Contender *c, usec_t now)
{
	usec_t since = c->restrained_at;

	if (c->restraint == RESTRAINT_PAUSE)
		since = max_u64(since, ladder->progress_at);
	return c->restraint != RESTRAINT_NONE && now - since >= c->facts.max_pause;
}

/* Whether nothing is left to try on it once its restraint runs out. */
static bool is_last_resort(const Contender *c)
{
	return c->denial == DENIAL_FULL &&
	       (c->restraint == RESTRAINT_PAUSE || !(c->facts.allowed & ENFORCE_PAUSE));
}

static void judge(Ladder *ladder, Contender *c, usec_t now)
{
	Denial denial = denial_of(ladder, c);
	Restraint restraint;

	if (has_expired(ladder, c, now)) {
		/* One that waited for others' sake may still be stopped once more, at the limit. */
		if (now - ladder->progress_at >= c->facts.max_pause)
			c->spared = is_last_resort(c) ? DENIAL_FULL : DENIAL_ROOM;
		c->expired = true;
		set_restraint(ladder, c, RESTRAINT_NONE, DENIAL_NONE, now);
		return;
	}
	if (c->restraint == RESTRAINT_NONE && !c->stepped)
		return;

	restraint = c->facts.usage_bytes > c->facts.protected_bytes
			    ? choose_restraint(ladder, c, denial)
			    : RESTRAINT_NONE;
	if (restraint != RESTRAINT_NONE && denial == DENIAL_NONE)
		denial = DENIAL_ROOM;
	/* A pause at the limit is a wait of its own, even if a clamp led up to it. */
	if (restraint == RESTRAINT_PAUSE && c->restraint == RESTRAINT_CLAMP)
		c->restrained_at = now;
	set_restraint(ladder, c, restraint, restraint == RESTRAINT_NONE ? DENIAL_NONE : denial,
		      now);
}

static bool runs_alone(const Ladder *ladder, const Contender *one)
{
	LIST_FOREACH(Contender, c, &ladder->contenders, in_ladder)
		if (c != one && c->restraint != RESTRAINT_PAUSE && !c->facts.paused_elsewhere)
			return false;
	return !ladder->facts.has_bystanders;
}

/*
 * With everything paused nothing could ever free memory. Nor does slowing the last one down help
 * anyone, so its clamp leaves it all but a thirty-second of the limit.
 */
static void keep_one_running(Ladder *ladder, const Contender *previous, usec_t previous_since,
			     usec_t now)
{
	Contender *first = ladder->order[0];
	bool may_clamp = first->facts.allowed & ENFORCE_CLAMP;
	uint64_t brink = ladder->facts.limit_bytes - ladder->facts.limit_bytes / 32;

	if (!runs_alone(ladder, first))
		return;
	first->clamp_floor_bytes =
		first->facts.usage_bytes + sub_sat(brink, ladder->facts.usage_bytes);
	if (first->restraint != RESTRAINT_PAUSE)
		return;
	set_restraint(ladder, first, may_clamp ? RESTRAINT_CLAMP : RESTRAINT_NONE,
		      may_clamp ? DENIAL_FULL : DENIAL_NONE, now);
	if (first == previous)
		first->restrained_at = previous_since;
}

static void restrain(Ladder *ladder, usec_t now)
{
	const Contender *first = ladder->n_active > 0 ? ladder->order[0] : NULL;
	const Contender *clamped = first && first->restraint == RESTRAINT_CLAMP ? first : NULL;
	usec_t clamped_at = clamped ? clamped->restrained_at : 0;

	for (size_t i = 0; i < ladder->n_active; i++)
		judge(ladder, ladder->order[i], now);
	if (first)
		keep_one_running(ladder, clamped, clamped_at, now);
}

static uint64_t gain_bytes(const Contender *c)
{
	return sub_sat(c->facts.usage_bytes, c->growth.base_bytes);
}

static bool wants_more(const Ladder *ladder, const Contender *c, usec_t since)
{
	/* One that has just started counts as growing before it has taken a step. */
	return c->restraint != RESTRAINT_NONE || c->stuck ||
	       (c->growth.grew_at > since && c->growing &&
		gain_bytes(c) >= ladder_step_bytes(ladder));
}

/* Of those that still want more, the one that has taken most. Notes since when each has wanted. */
static Contender *find_culprit(Ladder *ladder, usec_t since, usec_t now)
{
	Contender *culprit = NULL;

	LIST_FOREACH(Contender, c, &ladder->contenders, in_ladder) {
		if (!wants_more(ladder, c, since))
			continue;
		if (c->wanting_since < since)
			c->wanting_since = c->restraint != RESTRAINT_NONE
						   ? max_u64(c->restrained_at, since)
						   : now;
		if (c->facts.usage_bytes > c->facts.protected_bytes &&
		    (!culprit || gain_bytes(c) > gain_bytes(culprit)))
			culprit = c;
	}
	return culprit;
}

static void judge_stuck(Ladder *ladder, usec_t now)
{
	uint64_t line = ladder->full_since ? min_u64(ladder->full_bytes, ladder->stop_bytes)
					   : ladder->stop_bytes;
	bool full = is_past(ladder, line, ladder->full_since != 0);
	Contender *culprit = NULL;

	for (size_t i = 0; i < ladder->n_active; i++)
		full |= ladder->order[i]->denial == DENIAL_FULL;
	if (!full) {
		ladder->full_since = 0;
	} else if (ladder->full_since == 0) {
		ladder->full_since = now;
		ladder->low_bytes = ladder->facts.usage_bytes;
	}
	ladder->full_bytes = line;

	if (ladder->full_since != 0)
		culprit =
			find_culprit(ladder, max_u64(ladder->full_since, ladder->progress_at), now);
	if (culprit && !culprit->stuck &&
	    now - culprit->wanting_since <
		    min_u64(ladder->facts.stuck_after, culprit->facts.max_pause) &&
	    !(is_last_resort(culprit) && has_expired(ladder, culprit, now) &&
	      now - ladder->progress_at >= culprit->facts.max_pause))
		culprit = NULL;

	LIST_FOREACH(Contender, c, &ladder->contenders, in_ladder) {
		/* The verdict comes once. If the kill frees nothing, nobody else pays for that. */
		c->kill = c == culprit && !c->stuck && (c->facts.allowed & ENFORCE_KILL);
		c->stuck = c == culprit;
	}
}

/* Takes the excess from the growers, last in line first, before the kernel takes it from all. */
static void share_reclaim(Ladder *ladder, usec_t now)
{
	const LadderFacts *facts = &ladder->facts;
	uint64_t excess = sub_sat(facts->current_bytes, facts->resume_bytes);

	if (facts->current_bytes < facts->throttle_bytes ||
	    now - ladder->reclaimed_at < RECLAIM_INTERVAL_USEC)
		return;
	for (size_t i = ladder->n_active; i-- > 0;) {
		Contender *c = ladder->order[i];
		uint64_t bytes = min_u64(c->facts.reclaimable_bytes, excess);

		if (!(c->facts.allowed & ENFORCE_RECLAIM) || bytes < ladder_step_bytes(ladder) ||
		    (!c->stepped && c->restraint == RESTRAINT_NONE) ||
		    c->facts.usage_bytes <= c->facts.protected_bytes)
			continue;
		c->reclaim_bytes = bytes;
		excess -= bytes;
		ladder->reclaimed_at = now;
	}
}

static void plan_next_look(Ladder *ladder, bool engaged)
{
	const LadderFacts *facts = &ladder->facts;
	uint64_t line = engaged ? ladder->stop_bytes : facts->limit_bytes / 2;
	uint64_t room = sub_sat(line, facts->usage_bytes), step = ladder_step_bytes(ladder);

	if (engaged && ladder->n_active > 1)
		room = min_u64(room,
			       ladder->slack_bytes > 0 ? (uint64_t)ladder->slack_bytes : 4 * step);
	ladder->budget_bytes = max_u64(step, min_u64(room / 2, facts->limit_bytes / 32));
	if (ladder->n_restrained > 0)
		ladder->interval = RESTRAINED_INTERVAL_USEC;
	else
		ladder->interval = ladder->n_active > 0 ? USEC_PER_SEC : USEC_INFINITY;
}

static void stand_down(Ladder *ladder)
{
	ladder->watching = false;
	ladder->full_since = 0;
	ladder->n_active = 0;
	ladder->budget_bytes = max_u64(watch_bytes(ladder) - ladder->facts.usage_bytes,
				       ladder->facts.limit_bytes / 32);
	ladder->interval = USEC_INFINITY;
}

void ladder_decide(Ladder *ladder, usec_t now)
{
	bool engaged = ladder->n_restrained > 0 ||
		       ladder->facts.usage_bytes >= ladder->facts.limit_bytes / 2;

	if (ladder->watching)
		LIST_FOREACH(Contender, c, &ladder->contenders, in_ladder) {
			c->reclaim_bytes = c->clamp_floor_bytes = 0;
			c->kill = c->expired = false;
			c->stuck &= engaged;
		}
	if (!ladder_needs_contenders(ladder)) {
		stand_down(ladder);
		return;
	}

	survey(ladder, now);
	if (engaged) {
		if (now - ladder->engaged_at > EPISODE_GAP_USEC)
			ladder->n_counted = 0;
		ladder->engaged_at = now;
		banker_allot(ladder);
		judge_stuck(ladder, now);
		restrain(ladder, now);
		share_reclaim(ladder, now);
	} else {
		ladder->full_since = 0;
	}
	plan_next_look(ladder, engaged);
}

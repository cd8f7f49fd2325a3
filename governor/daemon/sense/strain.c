/*
 * The kernel adds a cgroup's stall and refaults to every ancestor's, whatever caused them. So one
 * service that crawls at its own memory.high makes a nearly empty host look starved. Two rules find
 * the cause:
 *
 * - A limit causes nothing unless it is *full*: it has forced reclaim in the last few seconds.
 * - While a cgroup below it is full too, it answers only for what the others below it suffer.
 *   Stall does not add up, so it cannot be had by subtraction: the others are read, and the worst
 *   of them counts.
 *
 * Cache that a full limit evicts, and that is then read again, was in use. It counts as usage for
 * as long as that goes on. But no room would satisfy a scan of a huge file, which must not keep all
 * other work waiting for good. So after StuckAfter= the count starts again from nothing.
 */
#include "daemon/sense/strain.h"

/* A task sleeps for up to 2 s after it hits memory.high, and the tick looks once a second. */
#define FULL_USEC (4 * USEC_PER_SEC)

#define SURVEY_USEC USEC_PER_SEC
#define SURVEY_READS_MAX 128

/* What is read again in this time is in use. */
#define REREAD_WINDOW_USEC (10 * USEC_PER_SEC)
/* It takes this long to fill a limit that way, so that a few passes over a file close no gate. */
#define REREAD_RISE_USEC (20 * USEC_PER_SEC)

void strain_note_hits(Cgroup *cgroup, uint64_t hits, usec_t now)
{
	if (hits == cgroup->strain.hits)
		return;
	cgroup->strain.hits = hits;
	cgroup->strain.full_until = now + FULL_USEC;
	for (const Node *node = cgroup->node->parent; node; node = node->parent)
		cgroup_of(node)->strain.full_below_until = now + FULL_USEC;
}

static Symptoms since(Symptoms before, Symptoms now)
{
	return (Symptoms){ sub_sat(now.stall_usec, before.stall_usec),
			   sub_sat(now.refaulted_bytes, before.refaulted_bytes) };
}

static Symptoms scaled(Symptoms symptoms, usec_t numerator, usec_t denominator)
{
	return (Symptoms){ mul_div(symptoms.stall_usec, numerator, denominator),
			   mul_div(symptoms.refaulted_bytes, numerator, denominator) };
}

bool strain_has_grown(const Strain *strain, Symptoms totals)
{
	Symptoms change = since(strain->seen, totals);

	return change.stall_usec > 0 || change.refaulted_bytes > 0;
}

static void survey(Cgroup *cgroup, usec_t now)
{
	_cleanup_(probe_close) Probe probe = PROBE_CLOSED;
	Strain *strain = &cgroup->strain;
	Symptoms totals = strain->surveyed;
	Sample sample;

	if (probe_read_cgroup(&probe, cgroup->fd, &sample) >= 0)
		totals = (Symptoms){ sample.stall_usec, probe.refaulted_bytes };
	if (strain->surveyed_at)
		strain->per_second = scaled(since(strain->surveyed, totals), USEC_PER_SEC,
					    now - strain->surveyed_at);
	strain->surveyed = totals;
	strain->surveyed_at = now;
}

/* What is suffered each second below this cgroup, outside the cgroups that are full. */
static Symptoms suffered_by_others(const Cgroup *cgroup, usec_t now, unsigned *reads_left)
{
	Symptoms all = { 0 };

	LIST_FOREACH(Node, node, &cgroup->node->children, in_parent) {
		Cgroup *child = cgroup_of(node);
		Symptoms part;

		if (!node->populated || now < child->strain.full_until)
			continue;
		if (now < child->strain.full_below_until) {
			part = suffered_by_others(child, now, reads_left);
		} else {
			if (*reads_left > 0 && now >= child->strain.surveyed_at + SURVEY_USEC) {
				survey(child, now);
				(*reads_left)--;
			}
			part = child->strain.per_second;
		}
		all.stall_usec = max_u64(all.stall_usec, part.stall_usec);
		all.refaulted_bytes = add_sat(all.refaulted_bytes, part.refaulted_bytes);
	}
	return all;
}

static Symptoms caused(const Cgroup *cgroup, Symptoms change, usec_t elapsed, usec_t now)
{
	unsigned reads_left = SURVEY_READS_MAX;
	Symptoms others;

	if (now >= cgroup->strain.full_until)
		return (Symptoms){ 0 };
	if (now >= cgroup->strain.full_below_until)
		return change;
	others = scaled(suffered_by_others(cgroup, now, &reads_left), elapsed, USEC_PER_SEC);
	return (Symptoms){ min_u64(change.stall_usec, others.stall_usec),
			   min_u64(change.refaulted_bytes, others.refaulted_bytes) };
}

static void follow_rereading(Strain *strain, uint64_t refaulted_bytes, usec_t elapsed,
			     const Sample *sample)
{
	uint64_t cache = sub_sat(sample->current_bytes, sample->usage_bytes);
	uint64_t kept = mul_div(strain->recent_bytes, sub_sat(REREAD_WINDOW_USEC, elapsed),
				REREAD_WINDOW_USEC);
	uint64_t fresh =
		mul_div(refaulted_bytes, REREAD_WINDOW_USEC, max_u64(elapsed, REREAD_WINDOW_USEC));
	/* A long gap between readings does not show that it went on all that time. */
	uint64_t rise =
		mul_div(sample->current_bytes, min_u64(elapsed, FULL_USEC), REREAD_RISE_USEC);

	/* Twice the cache, so that it stays above the cache between one refault and the next. */
	strain->recent_bytes = min_u64(add_sat(kept, fresh), 2 * cache);
	strain->reread_bytes =
		min_u64(min_u64(strain->recent_bytes, cache), strain->reread_bytes + rise);
}

static void give_others_a_turn(Strain *strain, usec_t stuck_after, usec_t now)
{
	if (strain->reread_bytes > 0 && now - strain->reread_since > stuck_after)
		strain->reread_bytes = 0;
	if (strain->reread_bytes == 0)
		strain->reread_since = now;
}

void strain_account(Cgroup *cgroup, Symptoms totals, usec_t now, Sample *sample)
{
	Strain *strain = &cgroup->strain;

	if (strain->seen_at) {
		usec_t elapsed = sub_sat(now, strain->seen_at);
		Symptoms own = caused(cgroup, since(strain->seen, totals), elapsed, now);

		strain->stall_usec += own.stall_usec;
		if (now >= strain->full_until)
			strain->recent_bytes = 0;
		follow_rereading(strain, own.refaulted_bytes, elapsed, sample);
	}
	give_others_a_turn(strain, cgroup->node->group->rules.gate.stuck_after, now);
	strain->seen = totals;
	strain->seen_at = now;

	sample->stall_usec = strain->stall_usec;
	sample->reread_bytes = strain->reread_bytes;
	sample->usage_bytes += strain->reread_bytes;
}

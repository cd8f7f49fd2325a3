/*
 * What permits have reserved and not yet used. Adding whole reservations to usage would count
 * bytes twice.
 *
 * A holder that reports its use has the rest of its reservation unused. The silent holders of a
 * cgroup share a ceiling: a grant sets it to max(ceiling, usage) + size, a release takes the size
 * off, and unused is the ceiling less usage, between 0 and the sizes held.
 */
#include "core/internal.h"

uint64_t limit_committed_bytes(const Limit *limit)
{
	return add_sat(limit->usage_bytes, limit->unseen_bytes + limit->node->below.unused_bytes);
}

/* Differences are added modulo 2^64, so a decrease is a very large number. */
static void add_up(Node *node, Holdings delta)
{
	for (; node; node = node->parent) {
		uint64_t passed;

		node->below.count += delta.count;
		node->below.claimed_bytes += delta.claimed_bytes;
		node->below.used_bytes += delta.used_bytes;
		node->below.unused_bytes += delta.unused_bytes;
		/* Whatever a cgroup's holders claim, they cannot take more than its limit. */
		passed = min_u64(node->below.unused_bytes, node->sample.limit_bytes);
		delta.unused_bytes = passed - node->unused_passed_up;
		node->unused_passed_up = passed;
	}
}

static void update_silent(Governor *g, Node *node)
{
	uint64_t unused =
		min_u64(sub_sat(node->ceiling_bytes, node->silent_usage_bytes), node->silent_bytes);

	add_up(node, (Holdings){ .unused_bytes = unused - node->silent_unused_bytes });
	node->silent_unused_bytes = unused;
	if (node->silent_bytes == 0) {
		node->ceiling_bytes = 0;
		list_remove(&node->in_silent);
	} else if (!list_is_linked(&node->in_silent)) {
		list_append(&g->silent, &node->in_silent);
	}
}

static void account(Governor *g, const Job *job, bool add)
{
	uint64_t sign = add ? 1 : UINT64_MAX, bytes = job->bytes, used = job->used_bytes;
	Node *node = job->node;

	node->group->reserved_bytes += sign * bytes;
	add_up(node, (Holdings){
			     .count = sign,
			     .claimed_bytes = sign * max_u64(bytes, used),
			     .used_bytes = sign * used,
			     .unused_bytes = job->reports ? sign * sub_sat(bytes, used) : 0,
		     });
	if (job->reports)
		return;
	node->silent_bytes += sign * bytes;
	node->ceiling_bytes = add ? max_u64(node->ceiling_bytes, node->silent_usage_bytes) + bytes
				  : sub_sat(node->ceiling_bytes, bytes);
	update_silent(g, node);
}

void room_take(Governor *g, Job *job)
{
	account(g, job, true);
	LIMIT_FOREACH_ABOVE(limit, job->node)
		limit->turnover_at = g->now;
}

void room_give_back(Governor *g, Job *job)
{
	account(g, job, false);
	LIMIT_FOREACH_ABOVE(limit, job->node) {
		limit->turnover_at = g->now;
		limit->needs_sample = limit->kind != LIMIT_HEAP && !list_is_empty(&limit->parked);
		limit_changed(g, limit);
	}
}

/* Bytes that have left a reservation stay counted until a sample can have seen them. */
static void note_growth(const Node *node, uint64_t bytes)
{
	if (bytes > 0)
		LIMIT_FOREACH_ABOVE(limit, node)
			limit->unseen_bytes = min_u64(limit->unseen_bytes + bytes, BYTES_MAX);
}

void room_update(Governor *g, Job *job, uint64_t bytes, uint64_t used_bytes)
{
	uint64_t grown = sub_sat(min_u64(used_bytes, job->bytes), job->used_bytes);

	/* What it has used so far may already have been taken for the silent ones' growth. */
	if (!job->reports)
		job->node->ceiling_bytes += grown;
	account(g, job, false);
	job->reports = true;
	job->bytes = bytes;
	job->used_bytes = used_bytes;
	account(g, job, true);
	note_growth(job->node, grown);
}

void room_note_sample(Governor *g, Node *node)
{
	uint64_t before = node->silent_unused_bytes;

	/* Growth that reporting holders account for must not use up the silent ones' ceiling. */
	node->silent_usage_bytes = sub_sat(node->sample.usage_bytes, node->below.used_bytes);
	if (node->below.count > 0) {
		update_silent(g, node);
		note_growth(node, sub_sat(before, node->silent_unused_bytes));
	}
	if (node->limit)
		node->limit->unseen_bytes = 0;
}

/* The drain barrier. `drained` may be wrongly false, and must never be wrongly true. */
#include "core/internal.h"

static void count_state(Group *group, FlushState state, int delta)
{
	group->n_unasked += state == FLUSH_UNASKED ? delta : 0;
	group->n_acknowledged += state == FLUSH_ACKNOWLEDGED ? delta : 0;
	group->n_failed += state == FLUSH_FAILED ? delta : 0;
}

static void set_state(Participant *participant, FlushState state)
{
	count_state(participant->node->group, participant->state, -1);
	participant->state = state;
	count_state(participant->node->group, state, 1);
}

void participant_move(Participant *participant, Group *from, Group *to)
{
	if (from) {
		count_state(from, participant->state, -1);
		from->n_participants--;
		list_remove(&participant->in_group);
	}
	if (to) {
		count_state(to, participant->state, 1);
		to->n_participants++;
		to->took_part = true;
		list_append(&to->participants, &participant->in_group);
	}
}

void barrier_void(Group *group, const char *why)
{
	if (group->barrier && !group->voided)
		group->voided = why;
}

bool group_drain_is_hopeless(const Group *group)
{
	return !group->barrier || group->voided || group->n_lost > 0 || group->n_failed > 0;
}

const char *group_undrained_reason(const Group *group)
{
	if (!group->barrier)
		return "no drain has been asked for";
	if (group->voided)
		return group->voided;
	if (group->n_lost > 0 || group->n_expected > 0)
		return "a participant was lost without acknowledging; resume forgets it";
	if (group->n_failed > 0)
		return "a participant failed to flush";
	if (group->n_working > 0)
		return "permits are still held";
	if (group->n_earlier > 0 || (!group->cordoned && group->n_waiting > 0))
		return "requests still wait";
	if (group->n_acknowledged < group->n_participants)
		return "a participant has not acknowledged yet";
	if (group->node->sample_failed)
		return "the cgroup cannot be read";
	if (group->node->populated && !group->took_part)
		return "it has processes, but never had a participant or a permit";
	return NULL;
}

void barrier_review(Governor *g, Group *group)
{
	if (group->barrier && !group->voided && group->n_unasked > 0 && group->n_working == 0 &&
	    group->n_earlier == 0)
		LIST_FOREACH(Participant, participant, &group->participants, in_group) {
			if (participant->state != FLUSH_UNASKED)
				continue;
			set_state(participant, FLUSH_ASKED);
			participant->flush = ++g->counter;
			EMIT(g, .kind = EVENT_FLUSH, .participant = participant,
			     .number = participant->flush);
		}
	if (group->drained != !group_undrained_reason(group)) {
		group->drained = !group->drained;
		EMIT(g, .kind = EVENT_DRAINED_CHANGED, .group = group);
	}
}

void barrier_note_grant(Governor *g, const Job *job)
{
	Group *group = job->node->group;

	if (job->order > group->barrier_order && !job->catch_up && !job->borrowed)
		barrier_void(group, "new work has begun since the barrier");
	if (group->n_acknowledged > 0)
		LIST_FOREACH(Participant, participant, &group->participants, in_group)
			if (participant->state == FLUSH_ACKNOWLEDGED)
				set_state(participant, FLUSH_UNASKED);
	barrier_review(g, group);
}

int governor_join(Governor *g, Node *node, uint64_t id, const char *name, bool expected, usec_t now,
		  Participant **ret)
{
	size_t size = name && *name ? strlen(name) + 1 : 0;
	Group *group = node->group;
	Participant *participant;

	if (group->n_participants >= GROUP_PARTICIPANTS_MAX)
		return -EMFILE;
	participant = calloc(1, sizeof(Participant) + size);
	if (!participant)
		return -ENOMEM;
	g->now = now;
	participant->id = id;
	participant->node = node;
	participant->name = size > 0 ? memcpy(participant + 1, name, size) : NULL;
	participant_move(participant, NULL, group);
	group->n_expected -= expected && group->n_expected > 0;
	barrier_void(group, "a participant has joined since the barrier");
	EMIT(g, .kind = EVENT_JOINED, .participant = participant);
	barrier_review(g, group);
	*ret = participant;
	return 0;
}

void governor_leave(Governor *g, Participant *participant, bool clean, usec_t now)
{
	Group *group = participant->node->group;

	g->now = now;
	if (!clean && participant->state != FLUSH_ACKNOWLEDGED && group->n_lost < INT32_MAX)
		group->n_lost++;
	participant_move(participant, group, NULL);
	EMIT(g, .kind = EVENT_PARTICIPANT_ENDED, .participant = participant);
	free(participant);
	barrier_review(g, group);
}

int governor_begin_work(Governor *g, Participant *participant, usec_t now)
{
	Group *group = participant->node->group;

	if (group->cordoned && !g->bypass)
		return -EBUSY;
	g->now = now;
	set_state(participant, FLUSH_UNASKED);
	barrier_void(group, "a participant has taken input since the barrier");
	EMIT(g, .kind = EVENT_WORK_BEGUN, .participant = participant);
	barrier_review(g, group);
	return 0;
}

int governor_acknowledge(Governor *g, Participant *participant, uint64_t number, bool failed,
			 usec_t now)
{
	Group *group = participant->node->group;

	if (participant->state != FLUSH_ASKED || participant->flush != number)
		return -ESTALE;
	g->now = now;
	/* What a permit that is still held produces comes after this flush, so it is asked again.
	 */
	set_state(participant, failed                 ? FLUSH_FAILED
			       : group->n_working > 0 ? FLUSH_UNASKED
						      : FLUSH_ACKNOWLEDGED);
	EMIT(g, .kind = EVENT_ACKNOWLEDGED, .participant = participant, .number = number);
	barrier_review(g, group);
	return 0;
}

static void announce(Governor *g, Group *group, EventKind kind)
{
	LIST_FOREACH(Participant, participant, &group->participants, in_group)
		set_state(participant, FLUSH_UNASKED);
	EMIT(g, .kind = kind, .group = group);
	hold_review_subtree(g, group->node);
	group_review(g, group);
	barrier_review(g, group);
}

void governor_drain(Governor *g, Group *group, bool cordon, usec_t now)
{
	g->now = now;
	group->barrier = ++g->counter;
	group->voided = NULL;
	/* Draining again must not let in the requests that the cordon has been holding. */
	if (!group->cordoned || !cordon) {
		group->barrier_order = group->barrier;
		group->n_earlier = group->n_waiting;
	}
	group->cordoned = cordon;
	announce(g, group, EVENT_DRAIN_BEGUN);
}

void governor_resume(Governor *g, Group *group, usec_t now)
{
	g->now = now;
	group->cordoned = false;
	NODE_FOREACH(node, group->node)
		node->cordon_kept &= node->group != group;
	group->voided = NULL;
	group->barrier = group->barrier_order = 0;
	group->n_earlier = group->n_lost = group->n_expected = 0;
	announce(g, group, EVENT_RESUMED);
}

void governor_restore_cordon(Governor *g, Node *top, usec_t now)
{
	g->now = now;
	if (node_is_group(top))
		top->group->cordoned = true;
	else
		NODE_FOREACH(node, top)
			node->cordon_kept |= node->group == top->group;
	hold_review_subtree(g, top);
	group_review(g, top->group);
}

void governor_restore_participants(Governor *g, Group *group, uint32_t count, uint32_t lost,
				   usec_t now)
{
	g->now = now;
	group->n_expected = count;
	group->n_lost = lost;
	group->took_part |= count > 0;
}

/* What the core decides in a replay, passed on to the audience and to the jobs of the recording. */
#include "recording/playback.h"

int part_ensure(Playback *p, uint64_t id, Part **ret)
{
	Part *part = map_get(&p->parts, id);

	if (!part) {
		part = calloc(1, sizeof(Part));
		if (!part || map_put(&p->parts, id, part) < 0) {
			free(part);
			return -ENOMEM;
		}
		list_append(&p->all_parts, &part->in_playback);
	}
	*ret = part;
	return 0;
}

static void schedule_release(Playback *p, Part *part, usec_t when)
{
	List *next = &p->releases;

	part->release_at = when;
	while (next->prev && next->prev != &p->releases &&
	       CONTAINER_OF(next->prev, Part, in_releases)->release_at > when)
		next = next->prev;
	list_append(next, &part->in_releases);
}

static void on_job_event(Playback *p, const Event *event)
{
	Part *part = event->job->userdata;
	usec_t recorded = part->fate.granted_at[SIDE_RECORDED];

	if (event->kind == EVENT_GRANTED) {
		part->fate.granted_at[SIDE_REPLAYED] = event->time;
		if (recorded && part->fate.left_at && recorded != event->time)
			schedule_release(p, part,
					 event->time + sub_sat(part->fate.left_at, recorded));
	} else if (event->kind == EVENT_REFUSED) {
		part->fate.refused = recorded != 0;
	} else if (event->kind == EVENT_JOB_ENDED) {
		part->job = NULL;
		list_remove(&part->in_releases);
	}
}

void playback_on_event(const Event *event, void *userdata)
{
	Playback *p = userdata;
	const Audience *a = p->audience;
	Limit *limit = event->limit;
	int r = 0;

	if (event->kind == EVENT_PAUSE || event->kind == EVENT_RESUME ||
	    (event->kind == EVENT_JOB_ENDED && job_is_paused(event->job)))
		r = a->paused(a->userdata, SIDE_REPLAYED, event->job->id, event->node,
			      event->kind == EVENT_PAUSE, event->time);
	else if (event->kind == EVENT_STOP)
		r = a->stopped(a->userdata, SIDE_REPLAYED, event->job->id, event->node,
			       event->job->name, event->time);
	if (event->job && event->job->pool)
		on_job_event(p, event);
	else if (event->kind == EVENT_LIMIT_ADDED && limit->kind == LIMIT_HEAP)
		r = map_put(&p->heaps, limit->id, limit);
	else if (event->kind == EVENT_LIMIT_REMOVED && limit->kind == LIMIT_HEAP)
		map_remove(&p->heaps, limit->id);
	else if (event->kind == EVENT_GATE_CHANGED && p->started)
		r = a->gate(a->userdata, SIDE_REPLAYED, limit, limit->gate.closed, event->time);
	else if (event->kind == EVENT_HELD_CHANGED && p->started && node_is_group(event->node))
		r = a->held(a->userdata, SIDE_REPLAYED, event->node, event->node->held,
			    event->time);
	if (r < 0)
		p->error = r;
}

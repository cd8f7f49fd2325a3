/* Collects what a replay reports. */
#include "ctl/policy/comparison.h"

#include "core/explain.h"

static Track *track_ensure(Comparison *c, TrackKind kind, uint64_t id, const char *name)
{
	Map *map = &c->tracks_by_id[kind];
	Track *track = map_get(map, id);

	if (track)
		return track;
	track = calloc(1, sizeof(Track));
	if (!track)
		return NULL;
	list_append(&c->tracks, &track->in_comparison);
	track->kind = kind;
	track->name = strdup(name ? name : "(gone)");
	return track->name && map_put(map, id, track) >= 0 ? track : NULL;
}

static Track *gate_track(Comparison *c, const Limit *limit)
{
	return track_ensure(c, TRACK_GATE, limit->id, limit->node ? limit_name(limit).text : NULL);
}

static int toggle(Track *track, Side side, bool on, usec_t time)
{
	Toggles *toggles = track ? &track->sides[side] : NULL;

	if (!toggles)
		return -ENOMEM;
	if (on == (toggles->count % 2 == 1))
		return 0;
	if (toggles->count == toggles->capacity) {
		usec_t *times =
			reallocarray(toggles->times, 2 * toggles->capacity + 2, sizeof(usec_t));

		if (!times)
			return -ENOMEM;
		toggles->times = times;
		toggles->capacity = 2 * toggles->capacity + 2;
	}
	toggles->times[toggles->count++] = time;
	return 0;
}

static int on_span(void *userdata, usec_t start, usec_t end)
{
	Comparison *c = userdata;

	c->start = start;
	c->end = max_u64(end, start + 1);
	return 0;
}

static int on_usage(void *userdata, const Limit *limit, usec_t time)
{
	Comparison *c = userdata;
	Track *track = gate_track(c, limit);
	uint64_t column = mul_div(sub_sat(time, c->start), TIMELINE_COLUMNS - 1, c->end - c->start);
	uint64_t percent =
		min_u64(mul_div(limit->usage_bytes, 100, max_u64(limit->limit_bytes, 1)), 100);

	if (track && !track->percent)
		track->percent = calloc(TIMELINE_COLUMNS, 1);
	if (!track || !track->percent)
		return -ENOMEM;
	track->percent[column] = (uint8_t)max_u64(track->percent[column], percent + 1);
	return 0;
}

static int on_gate(void *userdata, Side side, const Limit *limit, bool closed, usec_t time)
{
	return toggle(gate_track(userdata, limit), side, closed, time);
}

static int on_held(void *userdata, Side side, const Node *node, bool held, usec_t time)
{
	return toggle(track_ensure(userdata, TRACK_GROUP, node->id, node->path), side, held, time);
}

static int on_paused(void *userdata, Side side, uint64_t job_id, const Node *node, bool paused,
		     usec_t time)
{
	return toggle(track_ensure(userdata, TRACK_JOB, job_id, node ? node->path : NULL), side,
		      paused, time);
}

static int on_stopped(void *userdata, Side side, uint64_t job_id, const Node *node,
		      const char *name, usec_t time)
{
	const char *path = node ? node->path : "(gone)";
	_cleanup_free_ char *label = NULL;

	if (name && !endswith(path, name) && asprintf(&label, "%s in %s", name, path) < 0)
		return -ENOMEM;
	return toggle(track_ensure(userdata, TRACK_STOP, job_id, label ?: path), side, true, time);
}

/* One that is never granted waits until it gave up in the recording, or else to the end. */
static usec_t wait_of(const Comparison *c, const Fate *fate, Side side)
{
	usec_t until = fate->granted_at[side];

	if (side == SIDE_REPLAYED && fate->refused)
		return 0;
	if (!until && !fate->granted_at[SIDE_RECORDED])
		until = fate->left_at;
	return sub_sat(until ?: c->end, fate->arrived_at);
}

static bool times_differ(const Comparison *c, usec_t a, usec_t b)
{
	return max_u64(a, b) - min_u64(a, b) > c->tolerance;
}

static int on_fate(void *userdata, const Fate *fate)
{
	size_t size = strlen(fate->cgroup) + strlen(fate->pool) + 2;
	_cleanup_free_ Waits *fresh = calloc(1, sizeof(Waits) + size);
	Comparison *c = userdata;
	Waits *waits;

	if (!fresh)
		return -ENOMEM;
	snprintf(fresh->cgroup, size, "%s\n%s", fate->cgroup, fate->pool);
	fresh->pool = strchr(fresh->cgroup, '\n') + 1;
	waits = map_get_string(&c->waits_by_key, fresh->cgroup);
	if (!waits) {
		if (map_put_string(&c->waits_by_key, fresh->cgroup, fresh) < 0)
			return -ENOMEM;
		waits = TAKE_PTR(fresh);
		list_append(&c->waits, &waits->in_comparison);
	}
	waits->n_requests++;
	waits->n_refused += fate->refused;
	waits->n_different += times_differ(c, fate->granted_at[0], fate->granted_at[1]);
	for (Side side = SIDE_RECORDED; side <= SIDE_REPLAYED; side++) {
		usec_t waited = wait_of(c, fate, side);

		waits->n_granted[side] += fate->granted_at[side] != 0;
		waits->total[side] += waited;
		waits->longest[side] = max_u64(waits->longest[side], waited);
	}
	return 0;
}

Audience comparison_audience(Comparison *comparison)
{
	return (Audience){ on_span,   on_usage,   on_gate, on_held,
			   on_paused, on_stopped, on_fate, comparison };
}

void comparison_done(Comparison *comparison)
{
	LIST_FOREACH(Track, track, &comparison->tracks, in_comparison) {
		free(track->name);
		free(track->percent);
		free(track->sides[0].times);
		free(track->sides[1].times);
		free(track);
	}
	LIST_FOREACH(Waits, waits, &comparison->waits, in_comparison)
		free(waits);
	FOREACH_ARRAY(map, comparison->tracks_by_id, TRACK_KIND_COUNT)
		map_clear(map);
	map_clear(&comparison->waits_by_key);
}

bool track_is_empty(const Track *track)
{
	return track->sides[0].count + track->sides[1].count == 0;
}

bool track_differs(const Comparison *comparison, const Track *track)
{
	const Toggles *a = &track->sides[0], *b = &track->sides[1];

	for (size_t i = 0; i < a->count && i < b->count; i++)
		if (times_differ(comparison, a->times[i], b->times[i]))
			return true;
	return a->count != b->count;
}

usec_t toggles_total(const Comparison *comparison, const Toggles *toggles)
{
	usec_t total = 0;

	for (size_t i = 0; i < toggles->count; i += 2)
		total += sub_sat(i + 1 < toggles->count ? toggles->times[i + 1] : comparison->end,
				 toggles->times[i]);
	return total;
}

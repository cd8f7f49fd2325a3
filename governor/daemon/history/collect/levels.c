/*
 * A limit may write a row each second for five minutes, which shows a burst in detail, and earns
 * one back every ten seconds. Each row has the highest use since the one before, so no peak is
 * lost.
 */
#include "daemon/history/collect/levels.h"

#include "base/clock.h"
#include "daemon/history/store/writes.h"
#include "daemon/names.h"

#define ROW_COST_USEC (10 * USEC_PER_SEC)
#define BURST_ROWS 300
#define WRITES_PER_FLUSH 64
/* A change counts from this fraction of the limit. */
#define STEPS 200
#define FULL_WRITTEN_AFTER_USEC (60 * USEC_PER_SEC)

typedef struct Level {
	const Limit *limit;
	uint64_t peak_bytes;
	usec_t full, closed_at; /* closed_at is 0 while the gate is open */
	uint64_t written_bytes, written_limit_bytes, limit_bytes;
	usec_t paid_until;
	List in_touched;
} Level;

static void count_full_time(Level *level, usec_t now)
{
	if (level->closed_at)
		level->full += sub_sat(now, level->closed_at);
	level->closed_at = level->limit->gate.closed ? now : 0;
}

static void write_row(Levels *levels, Level *level, uint64_t usage_bytes, usec_t now)
{
	const Cgroup *cgroup = cgroup_of(level->limit->node);

	if (!cgroup_repeats_limit(cgroup))
		store_write(levels->store, write_level,
			    json_pack("{s:I s:s s:s s:I s:I s:I s:I}", "time",
				      json_count(wall_clock_at(now)), "cgroup", cgroup->node->path,
				      "cgroup_name", cgroup_name(cgroup), "limit_bytes",
				      json_count(level->limit_bytes), "peak_bytes",
				      json_count(level->peak_bytes), "usage_bytes",
				      json_count(usage_bytes), "full_usec",
				      json_count(level->full)));
	level->peak_bytes = level->written_bytes = usage_bytes;
	level->written_limit_bytes = level->limit_bytes;
	level->full = 0;
	level->paid_until = max_u64(level->paid_until, now) + ROW_COST_USEC;
}

static bool has_changed(const Level *level, uint64_t usage_bytes, bool early)
{
	uint64_t step = level->limit_bytes / STEPS;

	if (level->full > 0 &&
	    (early || !level->closed_at || level->full >= FULL_WRITTEN_AFTER_USEC))
		return true;
	if (level->written_limit_bytes && level->written_limit_bytes != level->limit_bytes)
		return true;
	return level->peak_bytes > level->written_bytes + step ||
	       usage_bytes + step < level->written_bytes;
}

static void note_sample(Level *level)
{
	level->limit_bytes = level->limit->limit_bytes;
	level->peak_bytes = max_u64(level->peak_bytes, level->limit->node->sample.usage_bytes);
}

static void touch(Levels *levels, Level *level)
{
	if (!list_is_linked(&level->in_touched))
		list_append(&levels->touched, &level->in_touched);
}

/* A limit with much room is read seldom, but it holds at least what is found below it. */
static void note_below(Levels *levels, const Node *node)
{
	for (const Node *above = node->parent; above; above = above->parent) {
		Level *level = above->limit ? map_get(&levels->by_limit, above->id) : NULL;

		if (!level)
			continue;
		level->peak_bytes = max_u64(level->peak_bytes, node->sample.usage_bytes);
		touch(levels, level);
	}
}

static void add(Levels *levels, const Limit *limit)
{
	Level *level = calloc(1, sizeof(Level));

	if (!level || map_put(&levels->by_limit, limit->id, level) < 0) {
		free(level);
		return;
	}
	level->limit = limit;
	note_sample(level);
	touch(levels, level);
}

void levels_event(Levels *levels, const Event *event)
{
	Level *level;

	if (!event->node || (event->limit && event->limit->kind == LIMIT_HEAP))
		return;
	if (event->kind == EVENT_SAMPLED)
		note_below(levels, event->node);
	level = map_get(&levels->by_limit, event->node->id);
	if (level)
		touch(levels, level);
	if (!level) {
		if (event->kind == EVENT_LIMIT_ADDED && event->limit)
			add(levels, event->limit);
	} else if (event->kind == EVENT_SAMPLED) {
		note_sample(level);
	} else if (event->kind == EVENT_GATE_CHANGED) {
		count_full_time(level, event->time);
	} else if (event->kind == EVENT_LIMIT_REMOVED) {
		count_full_time(level, event->time);
		if (has_changed(level, 0, true))
			write_row(levels, level, 0, event->time);
		list_remove(&level->in_touched);
		free(map_remove(&levels->by_limit, event->node->id));
	}
}

void levels_flush(Levels *levels, bool early)
{
	usec_t now = clock_now();
	unsigned n_writes = 0;

	LIST_FOREACH(Level, level, &levels->touched, in_touched) {
		uint64_t usage = level->limit->node->sample.usage_bytes;

		note_sample(level);
		count_full_time(level, now);
		if ((early || level->paid_until <= now + BURST_ROWS * ROW_COST_USEC) &&
		    has_changed(level, usage, early) && n_writes++ < WRITES_PER_FLUSH)
			write_row(levels, level, usage, now);
		if (!level->closed_at && !has_changed(level, usage, true))
			list_remove(&level->in_touched);
	}
}

void levels_stop(Levels *levels)
{
	levels_flush(levels, true);
	MAP_FOREACH(Level, level, &levels->by_limit)
		free(level);
	map_clear(&levels->by_limit);
	levels->touched = (List){ 0 };
}

/* Leaves to the next daemon whose turn it is, and what this one has seen of the jobs that run. */
#include "base/clock.h"
#include "base/file.h"
#include "daemon/features.h"
#include "daemon/log.h"
#include "daemon/record.h"
#include "daemon/serve/connection.h"
#include "daemon/workloads/places.h"
#include "recording/workings.h"

#define RECORD "turns"
/* The record grows with the groups that have work. Writing it may take a fiftieth of the time. */
#define TIME_DIVISOR 50

typedef struct Turns {
	int records_fd;
	bool restored, changed;
	usec_t rests_until;
} Turns;

static void save(const Manager *m, Turns *turns, bool whole)
{
	_cleanup_json_ json_t *entries = json_array();
	const Governor *g = m->governor;
	int r = workings_add_turns(entries, g, clock_now());

	if (r >= 0)
		r = workings_add_rest(entries, g, whole, clock_now());
	if (r >= 0)
		r = record_write(turns->records_fd, RECORD,
				 json_pack("{s:I s:O s:o}", "waiting",
					   json_count(g->root->n_waiting_below), "entries", entries,
					   "places", places_save(m)));
	/* An older one would mislead. */
	if (r < 0)
		record_remove(turns->records_fd, RECORD);
	turns->changed = false;
}

static int restore(Manager *m, void *state)
{
	_cleanup_json_ json_t *record = NULL;
	const json_t *entries;
	Turns *turns = state;
	uint64_t n_expected;

	governor_find_jobs(m->governor, clock_now());
	record_read(turns->records_fd, RECORD, &record);
	places_load(m, record);
	entries = json_object_get(record, "entries");
	for (size_t i = 0; i < json_array_size(entries); i++) {
		const json_t *entry = json_array_get(entries, i);

		workings_load(m->governor, entry_text(entry, "e") ?: "", entry, clock_now());
	}
	/* Those that are held still are back already. */
	n_expected = sub_sat(entry_number(record, "waiting"), m->governor->root->n_waiting_below);
	governor_loaded(m->governor, (uint32_t)min_u64(n_expected, INT32_MAX), clock_now());
	turns->restored = true;
	turns->changed = record;
	/* Without one, the next daemon would honour none of the places that this one gives out. */
	if (!record)
		save(m, turns, false);
	return 0;
}

static void on_event(Manager *m, void *state, const Event *event)
{
	bool matters = event->kind == EVENT_REVIEWED
			       ? event->limit->n_restrained > 0
			       : event->job && event->kind != EVENT_USE_REPORTED;

	((Turns *)state)->changed |= matters;
}

static void tick(Manager *m, void *state)
{
	Turns *turns = state;
	usec_t started;

	if (!turns->changed || clock_now() < turns->rests_until)
		return;
	started = cpu_clock_now();
	save(m, turns, false);
	turns->rests_until = clock_now() + (cpu_clock_now() - started) * TIME_DIVISOR;
}

/* Before the connections are closed, while the waiters are still there. */
static void stopping(Manager *m, void *state)
{
	if (((Turns *)state)->restored)
		save(m, state, true);
}

static int start(Manager *m, void *state)
{
	return ((Turns *)state)->records_fd = records_open(m->runtime_fd, "turns");
}

static void stop(Manager *m, void *state)
{
	closep(&((Turns *)state)->records_fd);
}

const Feature feature_turns = {
	.name = "turns",
	.state_size = sizeof(Turns),
	.start = start,
	.restore = restore,
	.stopping = stopping,
	.stop = stop,
	.event = on_event,
	.tick = tick,
};

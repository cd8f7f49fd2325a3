/* Places in line that are kept for callers who will ask again. */
#include "daemon/workloads/places.h"

#include <signal.h>

#include "base/clock.h"
#include "daemon/enforce/hand-over.h"
#include "daemon/features.h"
#include "daemon/serve/connection.h"
#include "recording/format.h"

/* Past this, the oldest are forgotten. */
#define KEPT_MAX 16384

struct Places {
	json_t *kept; /* each by its key, oldest first */
	/* A daemon that crashes has not saved the places that it gave out in between these. */
	usec_t saved_at, loaded_at;
};

typedef struct PlaceKey {
	char text[48];
} PlaceKey;

static PlaceKey key_of(const Node *node, const char *what, uint64_t number)
{
	PlaceKey key;

	snprintf(key.text, sizeof(key.text), "%ju%s%ju", (uintmax_t)node->id, what,
		 (uintmax_t)number);
	return key;
}

static PlaceKey key_of_job(const Node *node, usec_t place)
{
	return key_of(node, "@", place);
}

static PlaceKey key_of_process(const Node *node, uint64_t pid)
{
	return key_of(node, "/", pid);
}

static void keep(json_t *kept, PlaceKey key, const Job *job)
{
	json_object_set_new(kept, key.text,
			    json_pack("{s:I s:I s:I}", "place", json_count(job->arrived_at),
				      "cgroup", json_count(job->node->id), "pid",
				      json_count(job->owner)));
}

static bool take(Places *places, PlaceKey key, usec_t claimed)
{
	return entry_number(json_object_get(places->kept, key.text), "place") == claimed &&
	       json_object_del(places->kept, key.text) == 0;
}

usec_t place_check(const Cgroup *cgroup, pid_t pid, usec_t claimed)
{
	Places *places = cgroup->manager->places;

	if (claimed == 0 || take(places, key_of_job(cgroup->node, claimed), claimed) ||
	    take(places, key_of_process(cgroup->node, (uint64_t)pid), claimed))
		return claimed;
	if (claimed >= places->saved_at && claimed < places->loaded_at &&
	    clock_now() - places->loaded_at < HAND_OVER_USEC)
		return claimed;
	return 0;
}

void place_keep(const Job *job)
{
	json_t *kept = cgroup_of(job->node)->manager->places->kept;

	if (json_object_size(kept) >= KEPT_MAX)
		json_object_del(kept, json_object_iter_key(json_object_iter(kept)));
	keep(kept,
	     job->stopped ? key_of_job(job->node, job->arrived_at)
			  : key_of_process(job->node, job->owner),
	     job);
}

json_t *places_save(const Manager *m)
{
	json_t *kept = json_copy(m->places->kept);

	LIST_FOREACH(Job, job, &m->governor->jobs, in_governor)
		if (job_is_waiting(job))
			keep(kept, key_of_job(job->node, job->arrived_at), job);
	return json_pack("{s:o s:I}", "kept", kept, "saved_at", json_count(clock_now()));
}

void places_load(Manager *m, const json_t *record)
{
	const json_t *saved = json_object_get(record, "places");

	json_object_update(m->places->kept, json_object_get(saved, "kept"));
	m->places->saved_at = entry_number(saved, "saved_at");
	m->places->loaded_at = record ? clock_now() : 0;
}

static void on_event(Manager *m, void *state, const Event *event)
{
	const Job *job = event->job;

	if (event->kind == EVENT_JOB_ENDED && job->pool &&
	    (!job->granted || (job->stopped && !job->rehearsed)))
		place_keep(job);
}

/* Most requests are withdrawn by a process that is exiting. */
static void tick(Manager *m, void *state)
{
	const char *key;
	json_t *entry;
	void *next;

	json_object_foreach_safe(m->places->kept, next, key, entry) {
		pid_t pid = (pid_t)entry_number(entry, "pid");

		if (!tree_find_id(m, entry_number(entry, "cgroup")) ||
		    (pid > 0 && kill(pid, 0) < 0 && errno == ESRCH))
			json_object_del(m->places->kept, key);
	}
}

static int start(Manager *m, void *state)
{
	m->places = state;
	m->places->kept = json_object();
	return m->places->kept ? 0 : -ENOMEM;
}

static void stop(Manager *m, void *state)
{
	json_decref(m->places->kept);
}

const Feature feature_places = {
	.name = "places",
	.state_size = sizeof(Places),
	.start = start,
	.stop = stop,
	.event = on_event,
	.tick = tick,
};

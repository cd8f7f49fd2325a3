/* Record: the core's state, and then every input and decision. */
#include "base/clock.h"
#include "daemon/features.h"
#include "daemon/serve/connection.h"
#include "recording/writer.h"

#define BATCH_ENTRIES 256
#define BEHIND_BYTES (6 * MIB)

typedef struct Recording {
	Connection *connection;
	usec_t until;
	json_t *entries; /* NULL once one could not be kept */
	List in_recordings;
} Recording;

static void recording_free(Connection *connection, void *userdata)
{
	Recording *recording = userdata;

	list_remove(&recording->in_recordings);
	json_decref(recording->entries);
	free(recording);
}

static PolicySources sources_of(const Manager *m)
{
	return (PolicySources){ m->policy_files, m->overrides, m->n_cpus };
}

static void flush(Recording *recording)
{
	Connection *connection = recording->connection;
	usec_t now = clock_now();

	if (!recording->entries || stream_backlog(&connection->stream) > BEHIND_BYTES) {
		connection_refuse(connection, "LimitExceeded",
				  "the recording could not be kept up with");
	} else if (recording_add_time(recording->entries, now) < 0 || now >= recording->until) {
		connection_reply(connection, json_pack("{s:O}", "entries", recording->entries));
	} else {
		connection_notify(connection, json_pack("{s:O}", "entries", recording->entries));
		json_array_clear(recording->entries);
		return;
	}
	recording_free(connection, recording);
}

static void on_event(Manager *m, void *state, const Event *event)
{
	LIST_FOREACH(Recording, recording, (List *)state, in_recordings)
		if (recording_add_event(recording->entries, m->governor, sources_of(m), event) < 0)
			json_decref(TAKE_PTR(recording->entries));
}

static void act(Manager *m, void *state)
{
	LIST_FOREACH(Recording, recording, (List *)state, in_recordings)
		if (json_array_size(recording->entries) >= BATCH_ENTRIES)
			flush(recording);
}

static void tick(Manager *m, void *state)
{
	manager_decide(m);
	LIST_FOREACH(Recording, recording, (List *)state, in_recordings)
		flush(recording);
}

static int method_record(Connection *connection, void *state, json_t *parameters)
{
	_cleanup_free_ Recording *recording = malloc(sizeof(Recording));
	_cleanup_json_ json_t *entries = json_array();
	Manager *m = connection->manager;
	usec_t duration = USEC_INFINITY;

	if (!CONNECTION_PARSE(connection, parameters, OPTIONAL(NUMBER, "for_usec", &duration)) ||
	    !connection_require_more(connection))
		return 0;
	manager_decide(m);
	if (!recording || recording_begin(entries, m->governor, sources_of(m), clock_now()) < 0)
		return -ENOMEM;
	connection_notify(connection, json_pack("{s:O}", "entries", entries));
	*recording = (Recording){ connection, add_sat(clock_now(), duration), json_array(), { 0 } };
	list_append(state, &recording->in_recordings);
	connection_defer(connection, recording_free, TAKE_PTR(recording));
	return 0;
}

const Feature feature_recorder = {
	.name = "recordings",
	.state_size = sizeof(List),
	.event = on_event,
	.act = act,
	.tick = tick,
	.methods = (const Method[]){ { "io.memgov.Monitor.Record", method_record }, { 0 } },
};

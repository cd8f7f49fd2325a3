/* ReportHeap: a heap is a limit for as long as its connection is open. */
#include "base/clock.h"
#include "daemon/features.h"
#include "daemon/sense/tree.h"
#include "daemon/serve/server.h"

/* Above every cgroup's id, and below what a JSON reader that uses doubles can tell apart. */
#define FIRST_HEAP_ID (UINT64_C(1) << 52)

static int method_report_heap(Connection *connection, void *state, json_t *parameters)
{
	Node *node = connection->cgroup->node;
	uint64_t used = 0, limit = 0, *n_heaps = state;
	char reason[64];
	int r;

	if (!CONNECTION_PARSE(connection, parameters, REQUIRED(NUMBER, "used_bytes", &used),
			      REQUIRED(NUMBER, "limit_bytes", &limit)))
		return 0;
	if (limit == 0)
		return connection_invalid_parameter(connection, "limit_bytes");
	*n_heaps += !connection->heap;
	r = governor_report_heap(connection->manager->governor, node, FIRST_HEAP_ID + *n_heaps,
				 (uint64_t)connection->peer.pid, used, limit, clock_now(),
				 &connection->heap);
	if (r == -EMFILE) {
		snprintf(reason, sizeof(reason), "A group may report %d heaps.", GROUP_HEAPS_MAX);
		report_hoarding(connection->cgroup, reason);
		return connection_refuse(connection, "LimitExceeded", "%s", reason);
	}
	if (r < 0)
		return r;
	connection->heap->userdata = connection;
	return connection_reply(connection, json_pack("{s:s}", "gate", gate_word(node->held)));
}

static void on_event(Manager *m, void *state, const Event *event)
{
	if (event->kind == EVENT_LIMIT_REMOVED && event->limit->kind == LIMIT_HEAP)
		((Connection *)event->limit->userdata)->heap = NULL;
}

static void disconnected(Manager *m, void *state, Connection *connection)
{
	/* A gate that is closed at shutdown stays so for the next daemon, or until it expires. */
	if (connection->heap && !m->stopping)
		governor_remove_heap(m->governor, connection->heap, clock_now());
}

const Feature feature_heaps = {
	.name = "heaps",
	.state_size = sizeof(uint64_t),
	.event = on_event,
	.disconnected = disconnected,
	.methods = (const Method[]){ { "io.memgov.ReportHeap", method_report_heap }, { 0 } },
};

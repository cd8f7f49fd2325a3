/* What the server shares with its connections and their calls. */
#pragma once

#include "daemon/manager.h"

struct Server {
	Manager *manager;
	struct Listener {
		Server *server;
		bool admin;
		sd_event_source *source;
	} listeners[2];
	Map methods; /* of BoundMethod, by name */
	List connections, closing, stalled;
	Connection *serving; /* whose call is on the stack, and so cannot be freed */
	bool served_operator;
	bool served_before; /* in the tick before, when the reply may still have been on its way */
};

typedef struct BoundMethod {
	const Method *method;
	void *state;
} BoundMethod;

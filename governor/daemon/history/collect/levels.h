/* How full each limit has been: a row whenever that changes, and none while it does not. */
#pragma once

#include "daemon/history/store/store.h"
#include "daemon/sense/tree.h"

typedef struct Levels {
	HistoryStore *store;
	Map by_limit;
	List touched; /* those that may have something to write */
} Levels;

/* Allocates only when a limit is added or removed. */
void levels_event(Levels *levels, const Event *event);
/* Once a second. With early, also writes what would otherwise have waited for its turn. */
void levels_flush(Levels *levels, bool early);
void levels_stop(Levels *levels);

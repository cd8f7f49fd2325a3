/* Admit=: new services, scopes, containers and pods, which know nothing of memgov, are held still.
 */
#pragma once

#include "daemon/admit/admissions.h"

typedef struct Arrivals {
	Admissions *admissions;
	bool watching; /* the cgroups that were there at the start have been seen to */
	int undo_fd;
	Map by_cgroup; /* of Arrival, by id */
	List launching, queued;
	bool have_news;
	sd_event_source *timer;
} Arrivals;

/* Takes over an earlier daemon's holds, and finds what has arrived since it ended. */
void arrivals_restore(Arrivals *arrivals);
void arrivals_event(Arrivals *arrivals, const Event *event);
void arrivals_act(Arrivals *arrivals);
void arrivals_tick(Arrivals *arrivals);
/* Leaves those that are held to the next daemon. */
void arrivals_done(Arrivals *arrivals);

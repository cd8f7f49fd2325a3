/* Admit=: new services, scopes, containers and pods, which know nothing of memgov, are held still.
 */
#pragma once

#include "daemon/admit/admission.h"

typedef struct Arrivals {
	Admissions *admissions;
	bool watching; /* what is there at the start is not new */
	int undo_fd;
	Map by_cgroup; /* of Arrival, by id */
	List launching, queued;
	bool have_news;
	sd_event_source *timer;
} Arrivals;

void arrivals_event(Arrivals *arrivals, const Event *event);
void arrivals_act(Arrivals *arrivals);
void arrivals_tick(Arrivals *arrivals);
/* Lets them all go. */
void arrivals_done(Arrivals *arrivals);

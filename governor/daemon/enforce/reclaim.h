/* Runs two plans under one MaxInFlight=: the operator's, and the one that Enforce=reclaim makes. */
#pragma once

#include "core/plans/plan.h"
#include "daemon/sense/tree.h"

struct Reclaimer {
	Manager *manager;
	int records_fd;
	List running;
	Plan *asked;     /* the operator's latest, kept when finished so that it can be shown */
	Plan *automatic; /* running */
	Plan *wishes;    /* collected for the next automatic one */
	bool unstored;
};

/* Takes over the plan if it can be stored. The last one must have finished. */
int reclaimer_adopt(Reclaimer *reclaimer, Plan *plan);
/* Fails, with nothing cancelled, if a restart could bring the plan back. */
int reclaimer_cancel(Reclaimer *reclaimer);
/* Brings each step's current_bytes up to date. */
void reclaimer_read_progress(Reclaimer *reclaimer);

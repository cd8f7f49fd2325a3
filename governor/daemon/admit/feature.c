/* The feature that makes whole cgroups wait: it passes each hook on to the three parts. */
#include "daemon/admit/arrival.h"
#include "daemon/admit/caller.h"
#include "daemon/enforce/undo.h"
#include "daemon/features.h"
#include "daemon/record.h"

typedef struct Admit {
	Admissions admissions;
	Callers callers;
	Arrivals arrivals;
} Admit;

static int start(Manager *m, void *state)
{
	Admit *admit = state;

	admit->admissions.manager = m;
	admit->callers.admissions = admit->arrivals.admissions = &admit->admissions;
	admit->admissions.records_fd = records_open(m->runtime_fd, "admissions");
	admit->arrivals.undo_fd = undo_records_open(m->runtime_fd);
	if (admit->admissions.records_fd < 0)
		return admit->admissions.records_fd;
	return admit->arrivals.undo_fd;
}

static int restore(Manager *m, void *state)
{
	Admit *admit = state;

	arrivals_restore(&admit->arrivals);
	return admissions_restore(&admit->admissions);
}

static void stopping(Manager *m, void *state)
{
	Admit *admit = state;

	callers_leave(&admit->callers, admit->arrivals.undo_fd);
}

static void stop(Manager *m, void *state)
{
	Admit *admit = state;

	arrivals_done(&admit->arrivals);
	admissions_done(&admit->admissions);
}

static void on_event(Manager *m, void *state, const Event *event)
{
	Admit *admit = state;

	arrivals_event(&admit->arrivals, event);
	callers_event(&admit->callers, event);
	admissions_event(&admit->admissions, event);
}

static void act(Manager *m, void *state)
{
	Admit *admit = state;

	/* First, so that no work starts before its permit is on record. */
	admissions_act(&admit->admissions);
	arrivals_act(&admit->arrivals);
	callers_act(&admit->callers);
}

static void tick(Manager *m, void *state)
{
	Admit *admit = state;

	admissions_tick(&admit->admissions);
	arrivals_tick(&admit->arrivals);
	callers_tick(&admit->callers);
}

static int method_admit(Connection *connection, void *state, json_t *parameters)
{
	return callers_add(&((Admit *)state)->callers, connection, parameters);
}

const Feature feature_admit = {
	.name = "admit",
	.state_size = sizeof(Admit),
	.start = start,
	.restore = restore,
	.stopping = stopping,
	.stop = stop,
	.event = on_event,
	.act = act,
	.tick = tick,
	.methods = (const Method[]){ { "io.memgov.Admit", method_admit }, { 0 } },
};

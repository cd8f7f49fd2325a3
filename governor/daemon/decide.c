/* A round of decisions: the core draws its conclusions, and then the features act on them. */
#include "base/clock.h"
#include "daemon/enforce/enforcer.h"
#include "daemon/sense/sampler.h"
#include "daemon/serve/connection.h"

/* Features that keep giving each other work must not keep the loop from its descriptors. */
#define ROUNDS_MAX 16

static int on_deadline(sd_event_source *source, uint64_t usec, void *userdata)
{
	Manager *m = userdata;

	m->deadline = USEC_INFINITY;
	manager_decide(m);
	return 0;
}

static void decide_once(Manager *m)
{
	usec_t now = clock_now();

	/* First, so that a permit does not go to a waiter that is known to be gone. */
	connections_reap(m->server);
	for (;;) {
		Node *stale;

		if (m->enforcer)
			enforcer_measure(m->enforcer, now);
		stale = governor_dispatch(m->governor, now);
		if (!stale)
			break;
		cgroup_sample(cgroup_of(stale), now);
	}
	m->undecided = false;
	connections_reap(m->server);
	MANAGER_CALL(m, act);
}

void manager_decide(Manager *m)
{
	unsigned rounds = 0;
	usec_t deadline;

	if (m->deciding || m->stopping)
		return;
	m->deciding = true;
	do
		decide_once(m);
	while (m->undecided && ++rounds < ROUNDS_MAX);
	m->deciding = false;
	sd_event_source_set_enabled(m->decide_source, SD_EVENT_OFF);

	/* A timer that is left early costs one idle wake-up; moving it costs a call every time. */
	deadline =
		m->undecided ? clock_now() + TIMER_ACCURACY_USEC : governor_deadline(m->governor);
	m->undecided = false;
	if (deadline < m->deadline &&
	    manager_set_timer(m, &m->deadline_source, deadline, on_deadline, m) >= 0)
		m->deadline = deadline;
}

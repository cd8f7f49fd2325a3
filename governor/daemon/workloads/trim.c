/*
 * Asks workloads to free memory. Slots and watches pass it to the library; this file also uses
 * systemd's memory-pressure protocol, TrimSignal= and TrimUnit=.
 */
#include "daemon/workloads/trim.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "daemon/features.h"
#include "daemon/log.h"
#include "host/cgroup.h"
#include "host/process.h"

#define PRESSURE_DIR "pressure"
/* The host's gate asks every cgroup at once, and the loop has other work then. */
#define CGROUPS_PER_ROUND 16
#define SIGNALS_PER_CGROUP_MAX 1024

struct Trims {
	int pressure_fd;
	List pending; /* of Cgroup */
};

/*
 * A FIFO, which the unit makes and holds open at both ends. An sd-event client spins when a socket
 * is closed under it and never connects again, but here it does not notice a restart at all.
 */
static void write_pressure_fifo(const Trims *trims, const Cgroup *cgroup)
{
	const char *unit = cgroup->depth > 0 ? cgroup_system_unit(cgroup) : NULL;
	_cleanup_close_ int fd =
		unit ? openat(trims->pressure_fd, unit,
			      O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC)
		     : -1;
	struct stat st;

	if (fd >= 0 && fstat(fd, &st) == 0 && S_ISFIFO(st.st_mode) && write(fd, "", 1) < 0 &&
	    errno != EAGAIN)
		log_limited(negative_errno(), "Cannot ask %s to free memory", unit);
}

typedef struct Signalling {
	const Cgroup *cgroup;
	unsigned count;
} Signalling;

static int signal_process(pid_t pid, void *userdata)
{
	Signalling *s = userdata;

	if (pid != 1 && pid != getpid())
		process_signal_if_ready(pid, s->cgroup->path,
					s->cgroup->node->group->rules.trim_signal);
	return ++s->count < SIGNALS_PER_CGROUP_MAX ? 0 : -E2BIG;
}

static int on_unit_started(sd_bus_message *reply, void *userdata, sd_bus_error *unused)
{
	const sd_bus_error *error = sd_bus_message_get_error(reply);

	if (error)
		log_limited(0, "Cannot start a TrimUnit=: %s", error->message);
	return 0;
}

static void start_unit(Manager *m, const char *unit)
{
	sd_bus *bus;
	int r = manager_bus(m, &bus);

	if (r >= 0)
		r = sd_bus_call_method_async(bus, NULL, SYSTEMD_MANAGER, "StartUnit",
					     on_unit_started, NULL, "ss", unit, "fail");
	if (r < 0)
		log_limited(r, "Cannot ask systemd to start %s", unit);
}

static void ask(Manager *m, const Trims *trims, Cgroup *cgroup)
{
	const GroupRules *rules = &cgroup->node->group->rules;

	MANAGER_CALL(m, trim, cgroup);
	write_pressure_fifo(trims, cgroup);
	if (rules->trim_signal && cgroup->fd >= 0)
		cgroup_each_process(cgroup->fd, signal_process, &(Signalling){ cgroup, 0 });
}

static void act(Manager *m, void *state)
{
	Trims *trims = state;
	unsigned count = 0;

	LIST_FOREACH(Cgroup, cgroup, &trims->pending, in_trim) {
		const Group *group = cgroup->node->group;
		Cgroup *owner = cgroup_of(group->node);

		if (++count > CGROUPS_PER_ROUND) {
			manager_decide_later(m);
			break;
		}
		list_remove(&cgroup->in_trim);
		ask(m, trims, cgroup);
		if (group->rules.trim_unit &&
		    (!owner->trim_unit_at || sub_sat(cgroup->trimmed_at, owner->trim_unit_at) >=
						     group->rules.gate.trim_interval)) {
			owner->trim_unit_at = cgroup->trimmed_at;
			start_unit(m, group->rules.trim_unit);
		}
	}
}

/* At the group's own rate, however many limits above it ask. */
static void enqueue(Trims *trims, const Node *node, usec_t now)
{
	const GateRules *rules = &node->group->rules.gate;
	Cgroup *cgroup = cgroup_of(node);

	if (!node->populated || rules->observe || rules->trim_interval == USEC_INFINITY ||
	    (cgroup->trimmed_at && sub_sat(now, cgroup->trimmed_at) < rules->trim_interval))
		return;
	cgroup->trimmed_at = now;
	list_append(&trims->pending, &cgroup->in_trim);
}

void trim_request(const Cgroup *cgroup, usec_t now)
{
	NODE_FOREACH(node, cgroup->node)
		enqueue(cgroup->manager->trims, node, now);
	manager_decide_later(cgroup->manager);
}

static void on_event(Manager *m, void *state, const Event *event)
{
	if (event->kind == EVENT_NODE_REMOVED)
		list_remove(&cgroup_of(event->node)->in_trim);
	else if (event->kind == EVENT_TRIM && event->limit->kind == LIMIT_HEAP)
		enqueue(state, event->node, event->time);
	else if (event->kind == EVENT_TRIM)
		NODE_FOREACH(node, event->node)
			enqueue(state, node, event->time);
}

static int start(Manager *m, void *state)
{
	m->trims = state;
	return m->trims->pressure_fd = dir_ensure_at(m->runtime_fd, PRESSURE_DIR, 0755);
}

static void stop(Manager *m, void *state)
{
	closep(&((Trims *)state)->pressure_fd);
}

const Feature feature_trim = {
	.name = "trim requests",
	.state_size = sizeof(Trims),
	.start = start,
	.stop = stop,
	.event = on_event,
	.act = act,
};

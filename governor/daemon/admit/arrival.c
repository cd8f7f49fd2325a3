/*
 * A cgroup that gains its first process is watched until its launcher, systemd or a container
 * runtime, has executed the program proper. Only then is its job queued and, if there is no room,
 * its processes moved into a frozen child.
 *
 * Holding it any sooner would hold the launcher: podman and Docker keep a container locked while it
 * starts, so that stop and ps would hang, and podman gives up after four minutes. A runtime would
 * also take the child for the root of the container's cgroup namespace. The price is that the
 * program runs for the few milliseconds that it takes to notice and move it.
 *
 * The child is filled once. What is started there later, by exec or as a health check, runs. A pod
 * is one job, and each of its containers is an arrival of its own.
 */
#include "daemon/admit/arrival.h"

#include "base/clock.h"
#include "base/file.h"
#include "daemon/enforce/enforcer.h"
#include "daemon/enforce/hand-over.h"
#include "daemon/enforce/properties.h"
#include "daemon/enforce/undo.h"
#include "daemon/log.h"
#include "daemon/names.h"
#include "daemon/sense/sampler.h"
#include "host/family.h"
#include "host/freezer.h"
#include "host/unit.h"
#include "host/writes.h"

#define LOOK_INTERVAL_USEC (2 * USEC_PER_MSEC)
/* However many are launching, looking at them takes one part in this many of the daemon's time. */
#define LOOK_TIME_SHARE 4
/* A container can be created and then not started for days. */
#define DAWDLING_USEC (30 * USEC_PER_SEC)
#define DAWDLING_INTERVAL_USEC (50 * USEC_PER_MSEC)
/* About twice what runc takes to start a container. */
#define LAUNCH_BYTES (32 * MIB)
#define FREEZER_NUMBER (UINT64_C(1) << 61)

/* Only a unit's own process can extend its timeouts. */
#define ADVICE "; memgovctl adopt makes it wait safely"
#define CANNOT_ASK "systemd cannot be asked about its timeouts" ADVICE

typedef struct Arrival {
	Arrivals *arrivals;
	Cgroup *cgroup;
	Cgroup *whole; /* where its job is: the same cgroup, or its pod */
	usec_t seen_at;
	Change hold;
	bool measured; /* since it was held */
	sd_bus_slot *query;
	List in_arrivals;
} Arrival;

static Freezer freezer_of(const Arrival *a)
{
	return (Freezer){ .dir_fd = a->cgroup->fd, .number = FREEZER_NUMBER };
}

static Admission *admission_of(const Arrival *a)
{
	return admission_at(a->arrivals->admissions, a->whole);
}

static void arrival_free(Arrival *a)
{
	sd_bus_slot_unref(a->query);
	map_remove(&a->arrivals->by_cgroup, a->cgroup->id);
	list_remove(&a->in_arrivals);
	free(a);
}

/*
 * A pod waits from the start of its sandbox, and each container that follows runs until it has been
 * noticed and held. On a busy node that is long enough to take all its memory, so a pod that waits
 * has room for one launch. Its programs cannot see that, as they could on their own cgroup.
 */
static void clamp_pod(const Arrival *a)
{
	uint64_t bytes = 0;

	if (a->whole == a->cgroup)
		return;
	if (admission_waits(admission_of(a)) && cgroup_read_current(a->whole->fd, &bytes) >= 0)
		bytes += LAUNCH_BYTES;
	high_set(a->whole->manager->enforcer, a->whole, bytes, true);
}

/* After a failure it stays queued, and the tick tries again. */
static void let_go(Arrival *a)
{
	int r;

	clamp_pod(a);
	r = change_undo(&a->hold, a->arrivals->undo_fd, a->cgroup);
	if (r >= 0)
		arrival_free(a);
	else if (r != -EBUSY)
		log_limited(r, "Cannot let %s go, and will try again", a->cgroup->node->path);
}

static void waive(Arrival *a, const char *why)
{
	if (admission_waits(admission_of(a)))
		admission_waive(admission_of(a), why);
}

static int on_properties(sd_bus_message *reply, void *userdata, sd_bus_error *unused)
{
	Arrival *a = userdata;
	UnitProperties p;

	a->query = sd_bus_slot_unref(a->query);
	if (unit_read_properties(reply, &p) < 0)
		waive(a, CANNOT_ASK);
	else if (p.runtime_max || p.watchdog ||
		 (streq(p.active_state, "activating") &&
		  (p.start_timeout || p.job_timeout || p.job_running_timeout)))
		waive(a, "a wait would count against its timeout" ADVICE);
	return 0;
}

/* Whether it may be held until systemd has said if a timeout runs. If not, it is let in. */
static bool ask_for_timeouts(Arrival *a)
{
	const char *unit = cgroup_system_unit(a->cgroup);

	if (container_at(a->cgroup) ||
	    (unit && unit_ask(a->cgroup->manager, &a->query, unit, NULL, on_properties, a) >= 0))
		return true;
	/* A user's manager cannot be reached, but a scope has no start to time and no watchdog. */
	if (endswith(a->cgroup->path, ".scope"))
		return true;
	waive(a, CANNOT_ASK);
	return false;
}

static Change hold_of(const Job *job)
{
	return (Change){ .kind = CHANGE_PAUSE, .after = FREEZER_NUMBER, .job = job };
}

static void hold(Arrival *a)
{
	int r;

	if (!ask_for_timeouts(a))
		return;
	r = change_make(&a->hold, a->arrivals->undo_fd, a->cgroup, hold_of(admission_of(a)->job));
	if (r >= 0)
		r = freezer_fill(freezer_of(a), 0);
	if (r < 0) {
		log_limited(r, "Cannot hold %s", a->cgroup->node->path);
		waive(a, "it cannot be held still");
		return;
	}
	clamp_pod(a);
	admission_record(admission_of(a));
}

static bool pod_is_to_wait(Container *pod)
{
	container_refresh(pod);
	if (!pod->described || pod->pod.probed)
		return false;
	if (pod->pod.admit == POD_ADMIT_BY_POLICY)
		return pod->cgroup->node->group->rules.admit;
	return pod->pod.admit == POD_ADMIT_YES;
}

/* Whether a job that is there already, or the lack of any wish for one, settles it. */
static bool needs_no_wait(const Arrival *a)
{
	if (admission_of(a))
		return !admission_waits(admission_of(a));
	for (const Node *node = a->whole->node->parent; node; node = node->parent)
		if (admission_at(a->arrivals->admissions, cgroup_of(node)))
			return true;
	if (cgroup_is_pod(a->whole))
		return !pod_is_to_wait(container_at(a->whole));
	return !a->whole->node->group->rules.admit;
}

/* It must stay awake, to keep its service from timing out. */
static bool waits_by_itself(const Program *program)
{
	const char *command = program_next_word(program, program->words);

	return streq(basename(program->words), "memgovctl") && command && streq(command, "admit");
}

static void join_queue(Arrival *a, Admission *admission)
{
	admission->arrived = true;
	list_append(&a->arrivals->queued, &a->in_arrivals);
	a->arrivals->have_news = true;
	manager_decide_later(a->cgroup->manager);
}

static void queue(Arrival *a, const Program *program)
{
	Admission *admission = admission_of(a);
	int r = 0;

	if (container_at(a->cgroup) && a->cgroup == a->whole)
		container_refresh(container_at(a->cgroup));
	if (!admission)
		r = admission_new(a->arrivals->admissions, a->whole, &(Wish){ .program = program },
				  &admission);
	if (r < 0) {
		log_limited(0, "%s runs without waiting: %s", cgroup_name(a->whole),
			    r == -EFBIG ? "its size can never fit" : strerror(-r));
		arrival_free(a);
		return;
	}
	join_queue(a, admission);
}

static void look(Arrival *a)
{
	Program program;

	if (!a->cgroup->node->populated || needs_no_wait(a)) {
		arrival_free(a);
		return;
	}
	if (cgroup_find_program(a->cgroup->fd, &program) < 0)
		return;
	if (waits_by_itself(&program))
		arrival_free(a);
	else
		queue(a, &program);
}

static int on_timer(sd_event_source *source, uint64_t usec, void *userdata)
{
	Arrivals *arrivals = userdata;
	usec_t started = clock_now(), interval = DAWDLING_INTERVAL_USEC, now;

	LIST_FOREACH(Arrival, a, &arrivals->launching, in_arrivals) {
		if (started - a->seen_at < DAWDLING_USEC)
			interval = LOOK_INTERVAL_USEC;
		look(a);
	}
	if (list_is_empty(&arrivals->launching))
		return 0;
	now = clock_now();
	interval = max_u64(interval, (now - started) * (LOOK_TIME_SHARE - 1));
	return manager_set_timer(arrivals->admissions->manager, &arrivals->timer, now + interval,
				 on_timer, arrivals);
}

/* The cgroup whose job this one's processes would wait for, or NULL. */
static Cgroup *whole_of(Cgroup *cgroup)
{
	const Cgroup *outer = cgroup_container(cgroup);
	const char *name = strrchr(cgroup->path, '/') + 1;
	const Node *node = cgroup->node;

	if (outer && cgroup_is_pod(outer))
		return container_at(cgroup) && node->parent == outer->node ? cgroup_of(outer->node)
									   : NULL;
	if (!node->group->rules.admit)
		return NULL;
	if (outer)
		return outer == cgroup ? cgroup : NULL;
	if (!endswith(name, ".service") && !endswith(name, ".scope"))
		return NULL;
	return unit_is_plumbing(name) ? NULL : cgroup;
}

/* NULL if it is not to wait, or if there is no memory for that. */
static Arrival *arrival_new(Arrivals *arrivals, Cgroup *cgroup)
{
	Cgroup *whole = whole_of(cgroup);
	_cleanup_free_ Arrival *a = whole ? malloc(sizeof(Arrival)) : NULL;

	if (!a || map_put(&arrivals->by_cgroup, cgroup->id, a) < 0)
		return NULL;
	*a = (Arrival){ arrivals, cgroup, whole, .seen_at = clock_now() };
	list_append(&arrivals->launching, &a->in_arrivals);
	manager_set_timer(cgroup->manager, &arrivals->timer, 0, on_timer, arrivals);
	return TAKE_PTR(a);
}

static int fail_if_older(pid_t pid, void *userdata)
{
	Process process;

	return process_read(pid, &process) && process.started_ticks < *(uint64_t *)userdata
		       ? -ESTALE
		       : 0;
}

static void take_over(Arrival *a)
{
	Admission *admission = admission_of(a);

	if (!admission && admission_take_over(a->arrivals->admissions, a->whole, &admission) < 0) {
		/* That daemon died in the act of holding it, so it arrives anew. */
		change_undo(&a->hold, a->arrivals->undo_fd, a->cgroup);
		return;
	}
	join_queue(a, admission);
	clamp_pod(a);
	ask_for_timeouts(a);
}

void arrivals_restore(Arrivals *arrivals)
{
	const Manager *m = arrivals->admissions->manager;
	usec_t gap = hand_over_gap(m->options.runtime_dir);
	uint64_t since = sub_sat(process_ticks_now(),
				 mul_div(gap, (uint64_t)sysconf(_SC_CLK_TCK), USEC_PER_SEC));

	NODE_FOREACH(node, m->governor->root) {
		Arrival *a = node->parent && node->populated
				     ? arrival_new(arrivals, cgroup_of(node))
				     : NULL;

		if (!a)
			continue;
		if (change_take_over(&a->hold, arrivals->undo_fd, a->cgroup, hold_of(NULL)))
			take_over(a);
		else if (cgroup_each_process_below(a->cgroup->fd, fail_if_older, &since) < 0)
			arrival_free(a);
	}
	arrivals->watching = true;
}

void arrivals_event(Arrivals *arrivals, const Event *event)
{
	Arrival *a;

	if (event->kind == EVENT_GRANTED || event->kind == EVENT_JOB_ENDED)
		arrivals->have_news |= event->job->kind == JOB_CGROUP;
	if (event->kind != EVENT_NODE_POPULATED && event->kind != EVENT_NODE_REMOVED)
		return;
	a = map_get(&arrivals->by_cgroup, event->node->id);
	if (event->kind == EVENT_NODE_REMOVED && a) {
		change_forget(&a->hold, arrivals->undo_fd, a->cgroup);
		arrival_free(a);
	} else if (event->kind == EVENT_NODE_POPULATED && a) {
		arrivals->have_news = true;
	} else if (event->kind == EVENT_NODE_POPULATED && event->node->populated &&
		   arrivals->watching) {
		arrival_new(arrivals, cgroup_of(event->node));
	}
}

void arrivals_act(Arrivals *arrivals)
{
	if (!arrivals->have_news)
		return;
	arrivals->have_news = false;
	LIST_FOREACH(Arrival, a, &arrivals->queued, in_arrivals) {
		if (!admission_waits(admission_of(a)) || !a->cgroup->node->populated)
			let_go(a);
		else if (cgroup_may_be_probed(a->cgroup))
			waive(a, "its health check or its timeout would not wait for it");
		else if (!a->hold.recorded)
			hold(a);
	}
}

static bool is_told_to_stop(const Arrival *a)
{
	PendingSignals signals = freezer_poll(freezer_of(a));

	return (signals.ready | signals.blocked) & (STOP_SIGNALS | SIGNAL_BIT(SIGHUP));
}

void arrivals_tick(Arrivals *arrivals)
{
	LIST_FOREACH(Arrival, a, &arrivals->queued, in_arrivals) {
		if (a->hold.recorded && !a->measured)
			cgroup_sample(a->whole, clock_now());
		a->measured = a->hold.recorded;
		/* A frozen process cannot run its handler, so it would have to be killed. */
		if (is_told_to_stop(a))
			waive(a, "it has been told to stop");
	}
	arrivals->have_news = true;
}

void arrivals_done(Arrivals *arrivals)
{
	LIST_FOREACH(Arrival, a, &arrivals->queued, in_arrivals)
		arrival_free(a);
	LIST_FOREACH(Arrival, a, &arrivals->launching, in_arrivals)
		arrival_free(a);
	map_clear(&arrivals->by_cgroup);
	sd_event_source_disable_unref(arrivals->timer);
	closep(&arrivals->undo_fd);
}

/*
 * The simulated daemon and wrappers. The core learns only what they would tell it, and when. Its
 * decisions take as long to come true as they do in a guest on the counted clock.
 */
#include <math.h>

#include "tests/sim/machine.h"

/* From the charge that spends a budget to the end of the sample. */
#define WAKE_USEC 1000
/* Moving a process waits for an RCU grace period, and the daemon with it. */
#define FREEZE_USEC 12000
/* For one write to a file of the kernel's, and for each process that an action walks over. */
#define WRITE_USEC 500
#define PER_PROCESS_USEC 100
/* A process shows in its cgroup's usage before its program runs. */
#define NEWBORN_BYTES (4 * KIB)

/* As in daemon/sense/sampler.c, daemon/enforce and ctl/jobs/meter.c. */
#define BUDGET_FLOOR_BYTES MIB
#define CLAMP_MARGIN_BYTES (2 * MIB)
#define MEASURE_USEC (5 * USEC_PER_MSEC)
#define CGROUP_READING_USEC (500 * USEC_PER_MSEC)
#define CPU_READING_USEC (500 * USEC_PER_MSEC)
#define REPORT_MIN_USEC (50 * USEC_PER_MSEC)
#define REPORT_MAX_USEC (250 * USEC_PER_MSEC)

static bool has_wrapper(const Actor *a)
{
	return a->task->kind == TASK_COMMAND || a->task->kind == TASK_STEP;
}

static bool asks(const Actor *a)
{
	return task_is_in_runner(a->task) || a->stated_bytes > 0;
}

static void delayed_set(Machine *m, Delayed *d, double value, usec_t delay)
{
	if (value != d->after)
		*d = (Delayed){ delayed_get(m, d), value, m->world->now + delay };
}

/* Whether the job is this task, or the whole of the cgroup that it runs in. */
static bool job_covers(const Job *job, const Actor *a)
{
	return job == a->try.job ||
	       (job->kind == JOB_CGROUP && a->try.node && node_is_within(a->try.node, job->node));
}

/* Readings */

static uint64_t swappable(const Machine *m, double resident_bytes)
{
	return (uint64_t)fmax(fmin(resident_bytes, m->load->swap_bytes - m->swapped_bytes), 0);
}

static void sample(Machine *m, Node *node)
{
	Sample reading = { .limit_bytes = sim(node)->limit_bytes,
			   .oom_kills = sim(node)->oom_kills,
			   .brakeless = !node->parent };
	double bytes = 0;

	RUNNING_ACTOR_FOREACH(a, m)
		if (node_is_within(a->try.node, node))
			bytes += fmax(actor_resident_bytes(a), NEWBORN_BYTES);
	reading.usage_bytes = reading.current_bytes = (uint64_t)fmax(bytes, 0);
	reading.swappable_bytes = reading.parkable_bytes = swappable(m, bytes);
	if (node == m->top) {
		reading.stall_usec = (usec_t)m->stall_usec;
		m->charged_bytes = 0;
		m->look_at = 0;
	}
	governor_sample(m->world->g, node, &reading, m->world->now);
}

static void measure(Machine *m, Actor *a)
{
	Attempt *t = &a->try;
	Governor *g = m->world->g;
	usec_t now = m->world->now;
	Job *whole = t->node->job;

	if (whole && t->node->sampled_at != now &&
	    (task_is_in_runner(a->task) ||
	     t->node->sample.usage_bytes < (uint64_t)actor_resident_bytes(a) ||
	     (!whole->guarded_only && t->node->sampled_at < m->top->limit->fell_at) ||
	     now - t->node->sampled_at >= USEC_PER_SEC))
		sample(m, t->node);
	if (has_wrapper(a) && now - t->measured_at >= MEASURE_USEC) {
		t->measured_at = now;
		if ((uint64_t)t->bytes != t->job->used_bytes)
			governor_report_use(g, t->job, (uint64_t)t->bytes, now);
	}
	if (m->top->limit->n_restrained > 0 && now - t->busy_at >= CPU_READING_USEC &&
	    (t->job || whole) && (a->task->hot || t->rate > 0) && t->pace > 0.1) {
		t->busy_at = now;
		governor_report_job(g, t->job ?: whole, REPORT_BUSY, 0, now);
	}
}

/* A wrapper measures its command, more often while that changes. The tick reads a unit. */
static void report(Machine *m, Actor *a)
{
	Attempt *t = &a->try;
	uint64_t bytes = (uint64_t)t->bytes;

	if (has_wrapper(a)) {
		t->report_interval = fabs(t->bytes - t->reported_bytes) < MIB
					     ? clamp_u64(2 * t->report_interval, REPORT_MIN_USEC,
							 REPORT_MAX_USEC)
					     : REPORT_MIN_USEC;
		if (bytes != t->job->used_bytes) {
			governor_report_use(m->world->g, t->job, bytes, m->world->now);
			m->undecided = true;
		}
	} else {
		t->report_interval = CGROUP_READING_USEC;
		if (t->node->job && (bytes > t->reported_bytes || t->job)) {
			sample(m, t->node);
			m->undecided = true;
		}
	}
	t->reported_bytes = bytes;
	t->report_at = m->world->now + t->report_interval;
}

/* Actions */

static void set_traits(Machine *m, Actor *a, Job *job)
{
	Traits traits = { 0 };

	if (has_wrapper(a) && job == a->try.job)
		traits.nature = NATURE_FINITE;
	else if (a->task->kind == TASK_SERVICE)
		traits.nature = NATURE_SERVICE;
	governor_set_traits(m->world->g, job, &traits, m->world->now);
	m->undecided = true;
}

static void apply_park(Machine *m, Actor *a, Job *job, bool parked)
{
	Attempt *t = &a->try;

	if (parked != t->parked) {
		t->parked = parked;
		t->moving = true;
		t->page_out_bytes = parked ? t->bytes : 0;
	} else if (t->moving && (parked ? t->page_out_bytes <= 0 : t->swapped_bytes < MIB)) {
		t->moving = false;
		governor_report_job(m->world->g, job, REPORT_MOVED, 0, m->world->now);
		m->undecided = true;
	}
}

/* Makes true what the core says of the task's own job, and of its cgroup's. */
static void apply(Machine *m, Actor *a)
{
	Attempt *t = &a->try;
	Job *own = t->job, *whole = t->node->job;
	Job *job = own && (!whole || own->restraint >= whole->restraint) ? own : whole;
	usec_t walk = WRITE_USEC + PER_PROCESS_USEC * a->task->n_processes;
	bool marked = (own && own->victim_of) || (whole && whole->victim_of);
	bool frozen;

	if (!job)
		return;
	if (!t->has_traits) {
		t->has_traits = true;
		if (own && a->task->kind != TASK_PERMIT)
			set_traits(m, a, own);
		if (whole && whole != own)
			set_traits(m, a, whole);
	}
	apply_park(m, a, job, job->restraint == RESTRAINT_PARK);
	/* One that was parked stays still until it has been fetched back. */
	frozen = job_is_paused(job) || t->moving;
	if (frozen && !t->frozen.after)
		m->busy_until = m->world->now + FREEZE_USEC;
	delayed_set(m, &t->frozen, frozen, frozen ? FREEZE_USEC + walk : walk);

	delayed_set(m, &t->high_bytes,
		    job->restraint == RESTRAINT_CLAMP ? job->clamp_bytes + CLAMP_MARGIN_BYTES : 0,
		    WRITE_USEC);
	delayed_set(m, &t->marked, marked, walk);
	if (job->stopped || (whole && whole->stopped))
		delayed_set(m, &t->killed, job->stopped ?: whole->stopped, walk);
}

static void on_event(const Event *event, void *userdata)
{
	Machine *m = userdata;

	if (event->kind == EVENT_BRAKE)
		machine_trace(m, NULL, "brake at %.1fM", (double)event->limit->brake_bytes / MIB);
	if (!event->job) {
		if (event->word)
			machine_trace(m, NULL, "%s: %s", event->word, event->detail ?: "");
		return;
	}
	if (!event->word && event->kind != EVENT_STOP && event->kind != EVENT_VICTIM &&
	    event->kind != EVENT_JOB_FOUND && event->kind != EVENT_RECLAIM &&
	    event->kind != EVENT_PAUSE && event->kind != EVENT_PARK)
		return;
	LIVE_FOREACH(a, m) {
		if (a->fate > FATE_RUNNING || !job_covers(event->job, a))
			continue;
		a->n_pauses += event->kind == EVENT_PAUSE || event->kind == EVENT_CLAMP;
		a->n_parks += event->kind == EVENT_PARK;
		if (event->kind == EVENT_JOB_FOUND)
			a->try.has_traits = false;
		else if (event->kind == EVENT_RECLAIM)
			a->try.page_out_bytes =
				swappable(m, actor_resident_bytes(a) - event->number);
		if (event->kind == EVENT_VICTIM && a->fate == FATE_RUNNING)
			machine_trace(m, a, event->job->victim_of ? "marked" : "unmarked");
		else if (event->detail)
			machine_trace(m, a, "%s: %s", event->word ?: "end", event->detail);
	}
}

static void decide(Machine *m)
{
	Governor *g = m->world->g;
	const Limit *limit = m->top->limit;
	Node *stale;

	m->undecided = false;
	do {
		if (list_is_linked(&limit->in_reviews) && limit_is_watched(limit))
			RUNNING_ACTOR_FOREACH(a, m)
				measure(m, a);
		stale = governor_dispatch(g, m->world->now);
		if (stale)
			sample(m, stale);
	} while (stale);

	delayed_set(m, &m->brake_bytes, m->top->parent ? limit->brake_bytes : 0, WRITE_USEC);
	LIVE_FOREACH(a, m) {
		if (a->fate == FATE_WAITING && a->try.job->granted)
			actor_run(m, a);
		if (a->fate == FATE_RUNNING)
			apply(m, a);
	}
}

double daemon_budget(const Machine *m)
{
	const Limit *limit = m->top->limit;
	uint64_t bytes = limit->budget_bytes;

	if (m->look_at)
		return INFINITY;
	if (!limit->gate.closed)
		bytes = min_u64(bytes, sub_sat(limit->throttle_bytes, limit->usage_bytes));
	return max_u64(bytes, BUDGET_FLOOR_BYTES) - m->charged_bytes;
}

static usec_t next_sample_at(const Machine *m)
{
	const Node *top = m->top;
	usec_t interval = min_u64(node_sample_interval(top), top->limit->interval);

	return min_u64(m->look_at ?: USEC_INFINITY,
		       top->sampled_at + min_u64(interval, top->group->rules.gate.check_interval));
}

/* Every node and job is a new one, and the next daemon has to ask about them again. */
static void restart(Machine *m)
{
	_cleanup_free_ uint64_t *ids = calloc(2 * m->n_live + 1, sizeof(uint64_t));
	uint64_t *id = ids, top_id = m->top->id;
	World *w = m->world;

	require(ids);
	LIVE_FOREACH(a, m) {
		*id++ = a->try.node ? a->try.node->id : 0;
		*id++ = a->try.job ? a->try.job->id : 0;
	}
	w->also = NULL;
	world_restart(w, m->restart_after);
	w->also = on_event;
	m->top = map_get(&w->g->nodes, top_id);
	id = ids;
	LIVE_FOREACH(a, m) {
		a->try.node = map_get(&w->g->nodes, *id++);
		a->try.job = world_find_id(w, *id++);
		a->try.has_traits = false;
	}
	m->undecided = true;
}

usec_t daemon_work(Machine *m)
{
	usec_t now = m->world->now, next = USEC_INFINITY;

	if (m->restart_after > 0 && now - m->began_at >= m->restart_after) {
		m->busy_until = now + m->absent_for;
		if (!m->only_stalls)
			restart(m);
		m->restart_after = 0;
	}
	if (daemon_budget(m) <= 0)
		m->look_at = now + WAKE_USEC;
	if (now < m->busy_until)
		return m->busy_until;
	if (now >= next_sample_at(m)) {
		sample(m, m->top);
		m->undecided = true;
	}
	RUNNING_ACTOR_FOREACH(a, m) {
		if (now >= a->try.report_at)
			report(m, a);
		m->undecided |= a->try.moving;
	}
	m->undecided |= now >= governor_deadline(m->world->g);
	for (int round = 0; round < 16 && m->undecided; round++)
		decide(m);
	RUNNING_ACTOR_FOREACH(a, m)
		next = min_u64(next, a->try.report_at);
	return min_u64(min_u64(next, next_sample_at(m)), governor_deadline(m->world->g));
}

/* Beginnings and ends */

void daemon_start(Machine *m)
{
	char policy[1024] = "";

	if (m->load->policy)
		snprintf(policy, sizeof(policy), "[Group work]\nMatch=work.slice\n%s\n",
			 m->load->policy);
	m->world = world_new(policy);
	m->world->also = on_event;
	m->world->userdata = m;
	m->top =
		world_limit(m->world, m->load->on_host ? "/" : "/work.slice", m->load->limit_bytes);
}

static void ask(Machine *m, Actor *a)
{
	static const JobKind kinds[] = { JOB_COMMAND, JOB_STEP, JOB_PERMIT, JOB_CGROUP,
					 JOB_CGROUP };
	World *w = m->world;
	JobSpec spec = { .id = ++w->last_id,
			 .node = a->try.node,
			 .kind = kinds[a->task->kind],
			 .pool = "job",
			 .name = a->task->name,
			 .owner = a->task->kind == TASK_PERMIT ? 1 : 2 + (uint64_t)(a - m->actors),
			 .pausable = a->task->kind != TASK_PERMIT,
			 .repeatable = a->task->repeatable,
			 .place = a->place,
			 .sizing = a->stated_bytes ? SIZING_STATED : SIZING_LEARNED,
			 .bytes = a->stated_bytes };

	/* A second try does not believe the size that was stated for the first. */
	if (a->n_retries > 0)
		spec.sizing = SIZING_LEARNED;
	require(governor_add_job(w->g, &spec, w->now, &a->try.job) >= 0);
	a->place = a->try.job->arrived_at;
}

void daemon_begin(Machine *m, Actor *a)
{
	char path[64] = "/work.slice/runner.service";

	if (!task_is_in_runner(a->task))
		snprintf(path, sizeof(path), "/work.slice/task%td.service", a - m->actors);
	a->try.node = world_cgroup(m->world, path);
	if (asks(a))
		ask(m, a);
	else
		actor_run(m, a);
	m->undecided = true;
}

void daemon_end(Machine *m, Actor *a, Fate fate)
{
	static const Result results[] = { [FATE_NEW] = RESULT_REQUEUED,
					  [FATE_FINISHED] = RESULT_SUCCESS,
					  [FATE_ENDED] = RESULT_OOM_KILLED,
					  [FATE_OOM_KILLED] = RESULT_OOM_KILLED,
					  [FATE_STOPPED] = RESULT_KILLED };
	Outcome outcome = { .peak_bytes = (uint64_t)a->try.peak_bytes, .result = results[fate] };
	World *w = m->world;
	bool ran = a->fate == FATE_RUNNING;

	a->fate = FATE_NEW;
	require(a->try.node);
	if (fate == FATE_OOM_KILLED) {
		for (Node *node = a->try.node; node; node = node->parent)
			sim(node)->oom_kills++;
		sample(m, a->try.node);
	}
	if (a->try.job)
		governor_end_job(w->g, TAKE_PTR(a->try.job), ran ? &outcome : NULL, w->now);
	if (!task_is_in_runner(a->task)) {
		uint64_t id = a->try.node->id;

		governor_remove_node(w->g, a->try.node, w->now);
		governor_report_result(w->g, id, outcome.result, w->now);
	}
	a->try.node = NULL;
	m->undecided = true;
}

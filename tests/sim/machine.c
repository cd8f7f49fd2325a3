/* Begins and ends the tasks of a load, as a runner and systemd do, and keeps the score. */
#include "tests/sim/machine.h"

#include <math.h>

#define RETRIES_MAX 3
/* From a grant, or the start of a unit, to the first page. */
#define EXEC_USEC (5 * USEC_PER_MSEC)
#define BETWEEN_PLAYS_USEC SECONDS(600)
/* Whatever memgov still holds by then, it holds for ever. Without it, even thrashing ends. */
#define NEVER_USEC(load) (SECONDS(3600) + 100 * load_bound(load))

void machine_trace(const Machine *m, const Actor *a, const char *format, ...)
{
	va_list arguments;

	if (!m->trace)
		return;
	fprintf(m->trace, "%9.4f %7.1fM  ", (double)(m->world->now - m->began_at) / USEC_PER_SEC,
		m->resident_bytes / MIB);
	if (a)
		fprintf(m->trace, "#%td %s at %.1fM: ", a - m->actors, a->task->name,
			a->try.bytes / MIB);
	va_start(arguments, format);
	vfprintf(m->trace, format, arguments);
	va_end(arguments);
	fputc('\n', m->trace);
}

void actor_run(Machine *m, Actor *a)
{
	a->fate = FATE_RUNNING;
	a->try.began_at = m->world->now;
	a->try.asleep_until = m->world->now + EXEC_USEC;
	machine_trace(m, a, "starts");
}

static void begin(Machine *m, Actor *a)
{
	a->try = (Attempt){ 0 };
	a->fate = FATE_WAITING;
	if (m->governed)
		daemon_begin(m, a);
	else
		actor_run(m, a);
}

void actor_end(Machine *m, Actor *a, Fate fate)
{
	static const char *const words[] = { [FATE_NEW] = "requeued",
					     [FATE_FINISHED] = "finished",
					     [FATE_ENDED] = "ENDED by memgov",
					     [FATE_OOM_KILLED] = "KILLED by the kernel",
					     [FATE_STOPPED] = "STOPPED with its runner" };
	bool retried = m->governed && a->task->repeatable && a->n_retries < RETRIES_MAX &&
		       (fate == FATE_ENDED || fate == FATE_OOM_KILLED);

	machine_trace(m, a, "%s", words[fate]);
	if (m->governed && a->fate != FATE_NEW)
		daemon_end(m, a, fate);
	m->resident_bytes -= actor_resident_bytes(a);
	m->swapped_bytes -= a->try.swapped_bytes;
	a->try.bytes = a->try.swapped_bytes = 0;
	if (fate == FATE_NEW || retried) {
		a->n_retries++;
		begin(m, a);
		return;
	}
	a->fate = fate;
	a->ended_at = m->world->now - m->began_at;
	m->n_open -= a->task->kind != TASK_SERVICE;
	m->n_lost += fate != FATE_FINISHED && !a->task->runaway;
}

/* Returns when the next task is due, unless it waits for another to end. */
static usec_t begin_those_due(Machine *m)
{
	unsigned width = m->width ?: m->load->width ?: UINT32_MAX;
	size_t n_kept = 0, n_ending = 0;

	LIVE_FOREACH(a, m)
		if (a->fate <= FATE_RUNNING) {
			m->live[n_kept++] = a;
			n_ending += a->task->kind != TASK_SERVICE;
		}
	m->n_live = n_kept;
	for (; m->n_begun < m->load->n_tasks && n_ending < width; m->n_begun++) {
		Actor *a = &m->actors[m->n_begun];

		if (a->fate != FATE_NEW)
			continue;
		if (m->began_at + a->task->start > m->world->now)
			return m->began_at + a->task->start;
		m->live[m->n_live++] = a;
		n_ending += a->task->kind != TASK_SERVICE;
		begin(m, a);
	}
	return USEC_INFINITY;
}

static void set_up(Machine *m)
{
	const Load *load = m->load;

	if (!m->world) {
		m->actors = calloc(load->n_tasks, sizeof(Actor));
		m->live = calloc(load->n_tasks, sizeof(Actor *));
		if (m->governed)
			daemon_start(m);
		else
			m->world = calloc(1, sizeof(World));
		require(m->actors && m->live && m->world);
	}
	m->began_at = m->world->now += BETWEEN_PLAYS_USEC;
	m->n_live = m->n_begun = m->n_open = m->n_lost = 0;
	m->resident_bytes = m->swapped_bytes = 0;
	m->swapped = false;
	for (size_t i = 0; i < load->n_tasks; i++) {
		const Task *task = &load->tasks[i];

		m->actors[i] = (Actor){ .task = task, .stated_bytes = task->stated_bytes };
		if (m->governed == GOVERNED_TRUE_PEAKS && task->kind != TASK_SERVICE &&
		    !task->runaway)
			m->actors[i].stated_bytes = task_true_size(task);
		m->n_open += task->kind != TASK_SERVICE;
	}
}

static void finish(Machine *m)
{
	double ran = 0, paused = 0;

	m->took = m->world->now - m->began_at;
	FOREACH_ARRAY(a, m->actors, m->load->n_tasks) {
		bool serves = a->task->kind == TASK_SERVICE && a->fate == FATE_RUNNING;

		if (m->governed && (a->fate == FATE_WAITING || a->fate == FATE_RUNNING))
			daemon_end(m, a, FATE_STOPPED);
		if (serves)
			a->fate = FATE_FINISHED;
		m->n_lost += a->fate <= FATE_RUNNING && !a->task->runaway;
		ran += a->ran_for;
		paused += a->paused_for;
	}
	m->paused_share = paused / fmax(ran, 1);
	m->n_live = 0;
	m->resident_bytes = m->swapped_bytes = 0;
	if (m->governed)
		daemon_work(m);
}

void machine_play(Machine *m)
{
	usec_t end, longest = m->governed ? NEVER_USEC(m->load) : USEC_INFINITY;

	set_up(m);
	end = add_sat(m->began_at, m->patience ?: longest);
	while (m->n_open > 0 && m->world->now < end && !(m->patience && m->n_lost > 0)) {
		usec_t until = min_u64(begin_those_due(m), end);

		if (m->governed)
			until = min_u64(until, daemon_work(m));
		kernel_advance(m, until, m->governed ? daemon_budget(m) : INFINITY);
		if (m->watch)
			m->watch(m);
	}
	finish(m);
}

void machine_done(Machine *m)
{
	if (m->world && m->governed)
		world_free(m->world);
	else
		free(m->world);
	free(m->actors);
	free(m->live);
}

/* The simulated kernel: it shares out the CPUs and the disk, and acts at memory.high and the limit.
 */
#include <math.h>

#include "base/random.h"
#include "tests/sim/machine.h"

/* Bytes a microsecond. Swap is on a slow disk, which writes in runs and reads at random. */
#define PER_USEC(rate) ((double)(rate) / USEC_PER_SEC)
#define DISK_RATE PER_USEC(60 * MIB)
#define RANDOM_READ_RATE PER_USEC(20 * MIB)
#define DISK_STEP_USEC 10000.0
/* Touching a page that is in swap takes this many times as long as the work on one that is not. */
#define FAULT_COST 200
/* From mem_cgroup_handle_over_high(): it sleeps once for each batch, if for long enough. */
#define BATCH_BYTES (256.0 * KIB)
#define SLEEP_MIN_USEC 10000
#define SLEEP_MAX_USEC 2000000
/* As measured in a guest on the counted clock. */
#define FORK_USEC 850
/* Less than a page is nothing. */
#define SLACK_BYTES 1024.0

static const Phase *phase_of(const Actor *a)
{
	return &a->task->phases[a->try.phase];
}

static double wanted_bytes(const Actor *a)
{
	return phase_of(a)->bytes - a->try.bytes;
}

static bool is_still(const Machine *m, const Actor *a)
{
	return delayed_get(m, &a->try.frozen) || m->world->now < a->try.asleep_until;
}

/* They are forked one by one, by a parent that is held up as they are. */
static double n_processes(const Actor *a)
{
	return fmin(1 + a->try.grew_for / FORK_USEC, a->task->n_processes);
}

static bool can_swap(const Machine *m)
{
	return m->swapped_bytes + SLACK_BYTES < m->load->swap_bytes;
}

static double brake_bytes(const Machine *m)
{
	return delayed_get(m, &m->brake_bytes) ?: INFINITY;
}

static double clamp_bytes(const Machine *m, const Actor *a)
{
	return delayed_get(m, &a->try.high_bytes) ?: INFINITY;
}

/* Where reclaim begins. */
static double ceiling_bytes(const Machine *m)
{
	return fmin(m->load->limit_bytes, brake_bytes(m));
}

/* How far it is over the memory.high that it is furthest over, as a share of that. */
static double excess(const Machine *m, const Actor *a)
{
	return fmax(m->resident_bytes / brake_bytes(m),
		    actor_resident_bytes(a) / clamp_bytes(m, a)) -
	       1;
}

static double batch_bytes(const Actor *a)
{
	return a->task->huge_pages ? 2.0 * MIB : BATCH_BYTES;
}

static bool waits_for_disk(const Machine *m, const Actor *a)
{
	return can_swap(m) && (m->resident_bytes + SLACK_BYTES >= ceiling_bytes(m) ||
			       actor_resident_bytes(a) + SLACK_BYTES >= clamp_bytes(m, a));
}

static bool needs_its_pages(const Machine *m, const Actor *a)
{
	return a->task->hot && !is_still(m, a) && wanted_bytes(a) <= 0;
}

static bool is_fetching(const Machine *m, const Actor *a)
{
	return a->try.swapped_bytes > SLACK_BYTES &&
	       (needs_its_pages(m, a) || (a->try.moving && !a->try.parked));
}

static double rate_asked(const Machine *m, const Actor *a)
{
	double top = PER_USEC(task_top_rate(a->task)) * n_processes(a);

	if (is_still(m, a) || wanted_bytes(a) <= 0)
		return 0;
	return phase_of(a)->rate ? fmin(PER_USEC(phase_of(a)->rate), top) : top;
}

/* Sets each task's rates for this step. Returns the disk's rate for each user, or 0 if it is idle.
 */
static double share_out(Machine *m)
{
	double cpus = 0, disk_share;
	unsigned n_at_disk = 0;

	RUNNING_ACTOR_FOREACH(a, m) {
		a->try.rate = rate_asked(m, a);
		cpus += a->try.rate / PER_USEC(task_top_rate(a->task));
		n_at_disk += (a->try.rate > 0 && waits_for_disk(m, a)) || is_fetching(m, a) ||
			     a->try.page_out_bytes > 0;
	}
	disk_share = n_at_disk > 0 ? 1.0 / n_at_disk : 0;
	RUNNING_ACTOR_FOREACH(a, m) {
		Attempt *t = &a->try;

		if (cpus > m->load->n_cpus)
			t->rate *= m->load->n_cpus / cpus;
		t->pace = !is_still(m, a);
		t->fetch_rate = 0;
		if (t->rate > DISK_RATE * disk_share && waits_for_disk(m, a)) {
			t->pace = DISK_RATE * disk_share / t->rate;
			t->rate = DISK_RATE * disk_share;
		}
		if (is_fetching(m, a)) {
			t->fetch_rate = (t->moving ? DISK_RATE : RANDOM_READ_RATE) * disk_share;
			t->pace /= 1 + FAULT_COST * t->swapped_bytes / t->bytes / disk_share;
		}
	}
	return DISK_RATE * disk_share;
}

static double usec_until(const Machine *m, usec_t at)
{
	return at > m->world->now ? (double)(at - m->world->now) : INFINITY;
}

static double usec_to_take(double bytes, double rate)
{
	return bytes > SLACK_BYTES && rate > 0 ? bytes / rate : INFINITY;
}

static bool works_for_ever(const Actor *a)
{
	return a->task->kind == TASK_SERVICE && a->try.phase + 1 == a->task->n_phases;
}

/* How long the task goes on as it does now. */
static double steady_usec(const Machine *m, const Actor *a)
{
	const Attempt *t = &a->try;
	usec_t changes[] = { t->asleep_until, t->frozen.at, t->killed.at, t->high_bytes.at };
	double usec = INFINITY;

	FOREACH_ARRAY(at, changes, ELEMENTSOF(changes))
		if (*at > m->world->now)
			usec = fmin(usec, usec_until(m, *at));
	if (t->rate > 0) {
		usec = fmin(usec, wanted_bytes(a) / t->rate);
		if (n_processes(a) < a->task->n_processes)
			usec = fmin(usec, FORK_USEC);
		usec = fmin(usec,
			    usec_to_take(clamp_bytes(m, a) - actor_resident_bytes(a), t->rate));
		if (excess(m, a) > -1e-4 && !can_swap(m))
			usec = fmin(usec,
				    (batch_bytes(a) * n_processes(a) - t->unpaid_bytes) / t->rate);
	} else if (t->pace > 0 && !works_for_ever(a)) {
		usec = fmin(usec, (phase_of(a)->work - t->worked) / t->pace);
	}
	return usec;
}

static void move_to_swap(Machine *m, Actor *a, double bytes)
{
	a->try.swapped_bytes += bytes;
	m->swapped_bytes += bytes;
	m->resident_bytes -= bytes;
	m->swapped |= bytes > 0;
}

static double swap_room(const Machine *m)
{
	return fmax(m->load->swap_bytes - m->swapped_bytes, 0);
}

/* Pages that nobody is using go first, and each task gives in proportion. */
static void reclaim(Machine *m)
{
	for (int hot = 0; hot < 2; hot++) {
		double wanted = fmin(m->resident_bytes - ceiling_bytes(m), swap_room(m)), held = 0;

		if (wanted <= 0)
			return;
		RUNNING_ACTOR_FOREACH(a, m)
			if (hot || !needs_its_pages(m, a))
				held += actor_resident_bytes(a);
		RUNNING_ACTOR_FOREACH(a, m)
			if (held > 0 && (hot || !needs_its_pages(m, a)))
				move_to_swap(m, a,
					     actor_resident_bytes(a) * fmin(wanted / held, 1));
	}
}

static void sleep_over_high(Machine *m, Actor *a, double taken)
{
	double over = excess(m, a), usec;

	a->try.unpaid_bytes = over > 0 ? a->try.unpaid_bytes + taken : 0;
	if (a->try.unpaid_bytes + SLACK_BYTES < batch_bytes(a) * n_processes(a))
		return;
	a->try.unpaid_bytes = 0;
	usec = 64 * over * over * USEC_PER_SEC * batch_bytes(a) / BATCH_BYTES;
	if (usec > SLEEP_MIN_USEC)
		a->try.asleep_until = m->world->now + (usec_t)fmin(usec, SLEEP_MAX_USEC);
}

static void run(Machine *m, Actor *a, double usec, double disk_rate)
{
	Attempt *t = &a->try;
	double taken = fmin(t->rate * usec, fmax(wanted_bytes(a), 0));
	double fetched = fmin(t->fetch_rate * usec, t->swapped_bytes);
	double out = fmin(fmin(t->page_out_bytes, disk_rate * usec), swap_room(m));

	if (t->rate == 0)
		t->worked += t->pace * usec;
	else
		t->grew_for += usec;
	t->bytes = wanted_bytes(a) > 0 && taken == wanted_bytes(a) ? phase_of(a)->bytes
								   : t->bytes + taken;
	t->peak_bytes = fmax(t->peak_bytes, t->bytes);
	m->resident_bytes += taken;
	m->charged_bytes += taken + fetched;
	move_to_swap(m, a, fmin(out, actor_resident_bytes(a)) - fetched);
	t->page_out_bytes =
		can_swap(m) && actor_resident_bytes(a) > 0 ? t->page_out_bytes - out : 0;
	if (actor_resident_bytes(a) > clamp_bytes(m, a))
		move_to_swap(m, a, fmin(actor_resident_bytes(a) - clamp_bytes(m, a), swap_room(m)));
	if (taken > 0 && !can_swap(m))
		sleep_over_high(m, a, taken);
}

static void go_to_next_phase(Machine *m, Actor *a)
{
	Attempt *t = &a->try;

	while (wanted_bytes(a) <= 0 && t->worked >= phase_of(a)->work && t->pace > 0 &&
	       !works_for_ever(a)) {
		if (t->phase + 1 == a->task->n_phases) {
			actor_end(m, a, FATE_FINISHED);
			return;
		}
		t->phase++;
		t->worked = 0;
		if (wanted_bytes(a) < 0) {
			move_to_swap(m, a, t->swapped_bytes * wanted_bytes(a) / t->bytes);
			m->resident_bytes += wanted_bytes(a);
			t->bytes = phase_of(a)->bytes;
		}
	}
}

/* Any of those that are taking memory may be the one that finds none. */
static Actor *find_allocator(Machine *m)
{
	Actor *chosen = NULL;
	double sum = 0;

	RUNNING_ACTOR_FOREACH(a, m) {
		double rate = a->try.rate + a->try.fetch_rate;

		sum += rate;
		if (rate > 0 && random_between(&m->dice, 0, 999) < 1000 * rate / sum)
			chosen = a;
	}
	return chosen;
}

/* The kernel compares single processes. The permits are all in one, the runner's. */
static double badness(const Machine *m, const Actor *a)
{
	double bytes = a->try.bytes / a->task->n_processes;

	if (a->task->kind == TASK_PERMIT)
		RUNNING_ACTOR_FOREACH(other, m)
			if (other != a && other->task->kind == TASK_PERMIT)
				bytes += other->try.bytes;
	return bytes +
	       delayed_get(m, &a->try.marked) * (m->load->limit_bytes + m->load->swap_bytes);
}

static void run_out_of_memory(Machine *m)
{
	Actor *allocator = find_allocator(m), *chosen = NULL;

	if (allocator && !m->no_bpf && delayed_get(m, &allocator->try.marked)) {
		actor_end(m, allocator, FATE_ENDED);
		return;
	}
	RUNNING_ACTOR_FOREACH(a, m)
		if (!chosen || badness(m, a) > badness(m, chosen))
			chosen = a;
	require(chosen);
	actor_end(m, chosen, FATE_OOM_KILLED);
	if (task_is_in_runner(chosen->task) &&
	    (m->load->runner_stops || chosen->task->kind == TASK_PERMIT))
		FOREACH_ARRAY(a, m->actors, m->load->n_tasks)
			if (a->fate <= FATE_RUNNING && task_is_in_runner(a->task))
				actor_end(m, a, FATE_STOPPED);
}

/* Pressure is the share of time that those who would work are kept from it by memory. */
static void keep_time(Machine *m, usec_t usec)
{
	double stalled = 0, n_active = 0;

	RUNNING_ACTOR_FOREACH(a, m) {
		bool frozen = delayed_get(m, &a->try.frozen);

		a->ran_for += usec;
		a->paused_for += frozen ? usec : 0;
		if (!frozen && !is_still(m, a) && (a->task->hot || wanted_bytes(a) > 0)) {
			n_active++;
			stalled += 1 - a->try.pace;
		}
	}
	m->stall_usec += usec * stalled / fmax(n_active, 1);
	m->world->now += usec;
}

void kernel_advance(Machine *m, usec_t until, double budget_bytes)
{
	double disk_rate = share_out(m), rate = 0;
	double usec = fmin(sub_sat(until, m->world->now), usec_until(m, m->brake_bytes.at));

	RUNNING_ACTOR_FOREACH(a, m) {
		usec = fmin(usec, steady_usec(m, a));
		rate += a->try.rate + a->try.fetch_rate;
	}
	if (rate > 0) {
		usec = fmin(usec, budget_bytes / rate);
		usec = fmin(usec, usec_to_take(ceiling_bytes(m) - m->resident_bytes, rate));
		usec = fmin(usec, (m->load->limit_bytes - m->resident_bytes + swap_room(m) +
				   2 * SLACK_BYTES) /
					  rate);
	}
	if (disk_rate > 0)
		usec = fmin(usec, DISK_STEP_USEC);
	usec = fmax(ceil(usec), 1);

	keep_time(m, (usec_t)usec);
	RUNNING_ACTOR_FOREACH(a, m)
		run(m, a, usec, disk_rate);
	reclaim(m);
	while (m->resident_bytes > m->load->limit_bytes + SLACK_BYTES) {
		run_out_of_memory(m);
		reclaim(m);
	}
	RUNNING_ACTOR_FOREACH(a, m) {
		Result stopped = (Result)delayed_get(m, &a->try.killed);

		if (stopped)
			actor_end(m, a, stopped == RESULT_REQUEUED ? FATE_NEW : FATE_ENDED);
		else
			go_to_next_phase(m, a);
	}
}

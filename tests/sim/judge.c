/* Each load is judged by itself, since a sum hides the worst. */
#include "tests/sim/judge.h"

#define GRACE_USEC SECONDS(0.5)

static Score play(Machine *m)
{
	machine_play(m);
	return (Score){ m->took, m->n_lost, m->paused_share, 0 };
}

static unsigned find_faults(const Machine *m, const Machine *alone)
{
	unsigned faults = m->n_lost > 0 ? FAULT_LOST : 0;
	bool fits = !alone->swapped;

	for (size_t i = 0; i < m->load->n_tasks; i++) {
		const Actor *a = &m->actors[i];
		bool lost = a->fate != FATE_FINISHED,
		     lives_alone = alone->actors[i].fate == FATE_FINISHED;

		if (a->stated_bytes >= task_peak_bytes(a->task) &&
		    (lost || a->n_pauses + a->n_parks + a->n_retries > 0))
			faults |= FAULT_TOUCHED;
		if (lost && lives_alone && !a->task->runaway)
			faults |= FAULT_HARMED;
		fits &= lives_alone;
	}
	if (fits && m->took > alone->took + GRACE_USEC) {
		if (m->took > alone->took * 1.1)
			faults |= FAULT_SLOWER;
		if (m->took > alone->took * 1.25)
			faults |= FAULT_SLOW;
	}
	return faults;
}

Verdict judge_load(Machine settings)
{
	_cleanup_(machine_done) Machine alone = { .load = settings.load }, m = settings;
	Verdict verdict = { .n_tasks = (unsigned)m.load->n_tasks, .alone = play(&alone) };

	m.governed = GOVERNED_AS_GIVEN;
	verdict.first = play(&m);
	verdict.first.faults = find_faults(&m, &alone);
	verdict.learned = play(&m);
	verdict.learned.faults = find_faults(&m, &alone);
	return verdict;
}

void judge_peers(const Load *load, Verdict *verdict)
{
	_cleanup_(machine_done) Machine peaks = { .load = load, .governed = GOVERNED_TRUE_PEAKS };

	verdict->peaks = play(&peaks);
	for (unsigned count = 1; count <= (load->width ?: load->n_tasks); count++) {
		_cleanup_(machine_done) Machine fixed = {
			.load = load,
			.width = count,
			.patience = verdict->fixed.took ?: 1000 * load_bound(load) + SECONDS(3600)
		};
		Score score = play(&fixed);

		if (score.n_lost == 0 && fixed.n_open == 0) {
			verdict->fixed = score;
			verdict->best_count = count;
		}
	}
}

/* Advice from the first runs of each job of a workflow, tried on the runs that follow. */
#include "daemon/history/query/advice.h"
#include "tests/sim/families.h"
#include "tests/unit/testing.h"

#define SEEDS 200
/* From here on, the report no longer calls its confidence low. */
#define KNOWN_RUNS 10

typedef struct Score {
	double n_runs, n_fit, slack;
} Score;

static void score_add(Score *score, uint64_t peak_bytes, uint64_t limit_bytes)
{
	score->n_runs++;
	score->n_fit += peak_bytes <= limit_bytes;
	score->slack += 1 - (double)peak_bytes / (double)limit_bytes;
}

static void score_print(const Score *score, const char *name)
{
	print_message("%s: %.2f%% of %.0f runs fit, with a mean slack of %.0f%%\n", name,
		      100 * score->n_fit / score->n_runs, score->n_runs,
		      100 * score->slack / score->n_runs);
}

static void hold_out(const Load *load, const char *name, Score *advised, Score *plain)
{
	uint64_t known[KNOWN_RUNS];
	Peaks peaks = { 0 };
	size_t count = 0;
	Advice advice;

	FOREACH_ARRAY(task, load->tasks, load->n_tasks)
		if (streq(task->name, name) && count < KNOWN_RUNS)
			known[count++] = task_peak_bytes(task);
	while (count > 0)
		assert_int_equal(peaks_add(&peaks, (Peak){ known[--count], EVIDENCE_COMPLETE }), 0);
	advice = advise(&peaks, load->limit_bytes, false);
	FOREACH_ARRAY(task, load->tasks, load->n_tasks)
		if (streq(task->name, name) && count++ >= KNOWN_RUNS) {
			score_add(advised, task_peak_bytes(task), advice.limit_bytes);
			score_add(plain, task_peak_bytes(task), advice.needed_bytes / 100 * 115);
		}
	peaks_clear(&peaks);
}

static bool is_first_of_its_name(const Load *load, const Task *task)
{
	for (const Task *earlier = load->tasks; earlier < task; earlier++)
		if (streq(earlier->name, task->name))
			return false;
	return true;
}

TEST(at_least_99_later_runs_in_100_fit)
{
	Score advised = { 0 }, plain = { 0 };

	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		Load load = family_load(family_find("workflow"), seed);

		FOREACH_ARRAY(task, load.tasks, load.n_tasks)
			if (is_first_of_its_name(&load, task))
				hold_out(&load, task->name, &advised, &plain);
		load_done(&load);
	}
	score_print(&advised, "the advice");
	score_print(&plain, "the peak and 15%");
	assert_true(advised.n_runs > 0 && advised.n_fit >= 0.99 * advised.n_runs);
}

RUN_TESTS(T(at_least_99_later_runs_in_100_fit))

/* A cgroup's run teaches its size by its result, which comes after its end. */
#include "tests/sim/scene.h"

static Size run_once(Scene *s, uint64_t mib, Result result)
{
	Node *node = s->jobs[0]->node;

	governor_sample(s->g, node, &(Sample){ BYTES_UNLIMITED, mib * MIB }, s->w->now);
	governor_set_populated(s->g, node, false, s->w->now);
	governor_dispatch(s->g, s->w->now);
	governor_report_result(s->g, node->id, result, s->w->now);

	governor_sample(s->g, node, &(Sample){ BYTES_UNLIMITED }, s->w->now);
	governor_set_populated(s->g, node, true, s->w->now);
	governor_dispatch(s->g, s->w->now);
	s->jobs[0] = node->job;
	return sizes_find(&s->g->sizes, "/A", "0.service", NULL);
}

TEST(a_crash_loop_neither_lowers_a_size_nor_counts)
{
	WAYS(way, 3) {
		const Result results[] = { RESULT_FAILED, RESULT_KILLED, RESULT_UNKNOWN };
		SCENE(s, PAUSE, { 100 });
		Size size = run_once(s, 100, RESULT_SUCCESS);

		for (int i = 0; i < 100; i++)
			size = run_once(s, 2, results[way]);
		assert_int_equal(size.n_runs, 1);
		assert_mib(size.peak_bytes, 100);
	}
}

TEST(runs_that_succeed_lower_it)
{
	SCENE(s, PAUSE, { 100 });
	Size size = run_once(s, 100, RESULT_SUCCESS);

	for (int i = 0; i < 100; i++)
		size = run_once(s, 2, RESULT_SUCCESS);
	assert_mib(size.peak_bytes, 2);
}

TEST(where_nobody_can_tell_a_run_of_about_the_known_size_counts)
{
	SCENE(s, PAUSE, { 100 });

	assert_int_equal(run_once(s, 100, RESULT_UNKNOWN).n_runs, 1);
	assert_int_equal(run_once(s, 90, RESULT_UNKNOWN).n_runs, 2);
}

RUN_TESTS(T(a_crash_loop_neither_lowers_a_size_nor_counts), T(runs_that_succeed_lower_it),
	  T(where_nobody_can_tell_a_run_of_about_the_known_size_counts))

/* A cgroup's run teaches its size by its result, which comes after its end. */
#include "core/internal.h"
#include "tests/sim/growers.h"

static Size run_once(World *w, uint64_t mib, Result result)
{
	Node *node = service(w, "/A/0.service")->node;

	governor_sample(w->g, node,
			&(Sample){ .limit_bytes = BYTES_UNLIMITED, .usage_bytes = mib * MIB },
			w->now);
	governor_set_populated(w->g, node, false, w->now);
	governor_dispatch(w->g, w->now);
	governor_report_result(w->g, node->id, result, w->now);

	governor_sample(w->g, node, &(Sample){ .limit_bytes = BYTES_UNLIMITED }, w->now);
	governor_set_populated(w->g, node, true, w->now);
	governor_dispatch(w->g, w->now);
	return sizes_find(&w->g->sizes, "/A", "0.service", NULL);
}

TEST(a_crash_loop_neither_lowers_a_size_nor_counts)
{
	WAYS(way, 3) {
		const Result results[] = { RESULT_FAILED, RESULT_KILLED, RESULT_UNKNOWN };
		WORLD(w, POLICY("pause"));
		Size size = run_once(w, 100, RESULT_SUCCESS);

		for (int i = 0; i < 100; i++)
			size = run_once(w, 2, results[way]);
		assert_int_equal(size.n_runs, 1);
		assert_mib(size.peak_bytes, 100);
	}
}

TEST(runs_that_succeed_lower_it)
{
	WORLD(w, POLICY("pause"));
	Size size = run_once(w, 100, RESULT_SUCCESS);

	for (int i = 0; i < 100; i++)
		size = run_once(w, 2, RESULT_SUCCESS);
	assert_mib(size.peak_bytes, 2);
}

TEST(where_nobody_can_tell_a_run_of_about_the_known_size_counts)
{
	WORLD(w, POLICY("pause"));

	assert_int_equal(run_once(w, 100, RESULT_UNKNOWN).n_runs, 1);
	assert_int_equal(run_once(w, 90, RESULT_UNKNOWN).n_runs, 2);
}

RUN_TESTS(T(a_crash_loop_neither_lowers_a_size_nor_counts), T(runs_that_succeed_lower_it),
	  T(where_nobody_can_tell_a_run_of_about_the_known_size_counts))

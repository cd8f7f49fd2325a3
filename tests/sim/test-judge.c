/* What memgov promises, checked on each load of each family. tests/prove shows one that fails. */
#include "tests/sim/families.h"
#include "tests/sim/judge.h"

/* Plays the family's loads twice, and counts the plays that have any of these faults. */
static unsigned count_faults(const char *name, unsigned faults, unsigned *n_plays)
{
	const Family *family = family_find(name);
	unsigned count = 0;

	require(family);
	for (uint64_t seed = 1; seed <= family->n_loads; seed++) {
		_cleanup_(load_done) Load load = family_load(family, seed);
		Verdict verdict = judge_load((Machine){ .load = &load });

		count += !!(verdict.first.faults & faults) + !!(verdict.learned.faults & faults);
	}
	*n_plays = 2 * family->n_loads;
	return count;
}

/* Whether at most this share of each family's plays has the faults. The names end with NULL. */
static bool holds(unsigned faults, double share, const char *const *names)
{
	bool held = true;

	for (; *names; names++) {
		unsigned n_plays, count = count_faults(*names, faults, &n_plays);

		if (count > share * n_plays) {
			print_error("tests/prove --faults %s: %u of %u\n", *names, count, n_plays);
			held = false;
		}
	}
	return held;
}

#define SELDOM(faults, share, ...) holds(faults, share, (const char *const[]){ __VA_ARGS__, NULL })
#define NEVER(faults, ...) SELDOM(faults, 0, __VA_ARGS__)

TEST(a_job_within_its_stated_size_is_never_touched)
{
	assert_true(NEVER(FAULT_TOUCHED, "honest", "permits", "services", "leak"));
}

TEST(xfail_nothing_is_lost_beside_jobs_that_understate)
{
	expect_failure(NEVER(FAULT_HARMED, "honest", "permits", "services", "leak"));
}

TEST(xfail_jobs_that_grow_without_a_rest_all_finish)
{
	expect_failure(NEVER(FAULT_LOST, "in-step", "in-step-units", "forks", "forks-units"));
}

TEST(xfail_what_a_job_frees_on_its_way_changes_no_fate)
{
	expect_failure(NEVER(FAULT_LOST, "regrow", "regrow-units", "dips", "dips-units"));
}

TEST(with_swap_or_a_retry_every_job_finishes)
{
	assert_true(NEVER(FAULT_LOST, "swap", "retry"));
}

TEST(the_burst_finishes_with_no_sizes)
{
	assert_true(NEVER(FAULT_LOST, "burst"));
}

TEST(only_what_ran_away_dies)
{
	assert_true(NEVER(FAULT_LOST, "runaway", "runner"));
}

TEST(a_load_that_leaves_3_percent_free_is_left_alone)
{
	assert_true(NEVER(FAULT_LOST | FAULT_SLOWER, "innocent"));
}

TEST(a_load_that_fits_loses_nothing)
{
	assert_true(NEVER(FAULT_LOST, "fits", "fits-units"));
}

TEST(xfail_a_load_that_fits_is_hardly_slower)
{
	expect_failure(NEVER(FAULT_SLOW, "fits", "fits-units") &&
		       SELDOM(FAULT_SLOWER, 0.05, "fits", "fits-units"));
}

RUN_TESTS(T(a_job_within_its_stated_size_is_never_touched),
	  T(xfail_nothing_is_lost_beside_jobs_that_understate),
	  T(xfail_jobs_that_grow_without_a_rest_all_finish),
	  T(xfail_what_a_job_frees_on_its_way_changes_no_fate),
	  T(with_swap_or_a_retry_every_job_finishes), T(the_burst_finishes_with_no_sizes),
	  T(only_what_ran_away_dies), T(a_load_that_leaves_3_percent_free_is_left_alone),
	  T(a_load_that_fits_loses_nothing), T(xfail_a_load_that_fits_is_hardly_slower))

/* What memgov promises, checked on each load of each family. tests/prove shows one that fails. */
#include "base/random.h"
#include "tests/sim/families.h"
#include "tests/sim/judge.h"

/*
 * The manual names two kinds of load that the rule cannot always save. Huge pages can pass the
 * brake by more than the room that is kept. And what jobs state is theirs, even if it was far too
 * little.
 */
static bool is_within_the_rule(const Load *load)
{
	uint64_t understated = 0;

	FOREACH_ARRAY(task, load->tasks, load->n_tasks) {
		if (task->huge_pages)
			return false;
		if (task->stated_bytes < task_peak_bytes(task))
			understated += task->stated_bytes;
	}
	return understated <= load->limit_bytes / 3;
}

/* Plays each load of the family twice. Returns the share of plays that have any of these faults. */
static double share_with(const char *name, unsigned faults, bool (*counts)(const Load *load))
{
	const Family *family = family_find(name);
	unsigned count = 0, n_plays = 0;

	require(family);
	for (uint64_t seed = 1; seed <= family->n_loads; seed++) {
		_cleanup_(load_done) Load load = family_load(family, seed);
		Verdict verdict;

		if (counts && !counts(&load))
			continue;
		verdict = judge_load((Machine){ .load = &load });
		count += !!(verdict.first.faults & faults) + !!(verdict.learned.faults & faults);
		n_plays += 2;
	}
	require(n_plays >= family->n_loads / 2);
	return (double)count / n_plays;
}

/* Whether at most this share of each family's plays has the faults. The names end with NULL. */
static bool holds(unsigned faults, double most, bool (*counts)(const Load *load),
		  const char *const *names)
{
	bool held = true;

	for (; *names; names++) {
		double share = share_with(*names, faults, counts);

		if (share > most) {
			print_error("tests/prove --faults %s: %.0f%%\n", *names, 100 * share);
			held = false;
		}
	}
	return held;
}

#define NAMES(...)                                                                                 \
	(const char *const[])                                                                      \
	{                                                                                          \
		__VA_ARGS__, NULL                                                                  \
	}
#define NEVER(faults, ...) holds(faults, 0, NULL, NAMES(__VA_ARGS__))
#define NEVER_WITHIN_THE_RULE(faults, ...) holds(faults, 0, is_within_the_rule, NAMES(__VA_ARGS__))

TEST(a_job_within_its_stated_size_is_never_touched)
{
	assert_true(NEVER(FAULT_TOUCHED, "honest", "permits", "services", "leak"));
}

TEST(nothing_is_lost_beside_jobs_that_understate)
{
	assert_true(NEVER(FAULT_HARMED, "honest", "permits", "leak"));
}

TEST(jobs_that_grow_without_a_rest_all_finish)
{
	assert_true(NEVER(FAULT_LOST, "in-step", "in-step-units"));
	assert_true(NEVER_WITHIN_THE_RULE(FAULT_LOST, "forks", "dips"));
}

TEST(and_so_they_do_when_the_small_ones_of_their_name_end_first)
{
	const Family *family = family_find("one-name");

	require(family);
	for (uint64_t seed = 1; seed <= family->n_loads; seed++) {
		_cleanup_(load_done) Load load = family_load(family, seed);

		assert_int_equal(judge_load((Machine){ .load = &load }).first.n_lost, 0);
	}
}

/* Each unit that starts, or job that wakes, takes some memory before it can be paused. */
TEST(crowds_of_units_and_jobs_that_grow_again_seldom_lose_one)
{
	assert_true(
		holds(FAULT_LOST, 0.05, is_within_the_rule,
		      NAMES("services", "forks-units", "regrow", "regrow-units", "dips-units")));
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

static unsigned count_faulty_once_learned(const char *name)
{
	const Family *family = family_find(name);
	unsigned count = 0;

	require(family);
	for (uint64_t seed = 1; seed <= family->n_loads; seed++) {
		_cleanup_(load_done) Load load = family_load(family, seed);

		count += judge_load((Machine){ .load = &load }).learned.faults != 0;
	}
	return count;
}

/* Before that, jobs that grow at once take turns, since any of them might need two thirds. */
TEST(a_load_that_fits_is_hardly_slower_once_its_sizes_are_learned)
{
	assert_int_equal(count_faulty_once_learned("fits"), 0);
	/* Far from its limit a unit is read twice a second, so a late peak may not be learned. */
	assert_in_range(count_faulty_once_learned("fits-units"), 0, 1);
}

/* systemd starts a daemon that has crashed again after half a second. */
static bool survives_disturbance(const Load *load, uint64_t dice)
{
	_cleanup_(machine_done) Machine calm = { .load = load, .governed = GOVERNED_AS_GIVEN };
	const Machine ways[] = { { .absent_for = 0 },
				 { .absent_for = SECONDS(0.7) },
				 { .absent_for = SECONDS(0.7), .only_stalls = true } };

	machine_play(&calm);
	FOREACH_ARRAY(way, ways, ELEMENTSOF(ways)) {
		_cleanup_(machine_done) Machine disturbed = *way;

		disturbed.load = load;
		disturbed.governed = calm.governed;
		disturbed.restart_after = random_between(&dice, 1, calm.took);
		machine_play(&disturbed);
		if (disturbed.restart_after > 0 || disturbed.n_lost > calm.n_lost)
			return false;
	}
	return true;
}

TEST(a_restart_a_crash_or_a_stall_at_any_moment_loses_no_job_that_was_not_lost_anyway)
{
	for (const Family *family = families; family->name; family++)
		for (uint64_t seed = 1; seed <= 3; seed++) {
			_cleanup_(load_done) Load load = family_load(family, seed);

			/* Most first runs of that one lose a job or so, and any change of timing
			 * changes how many. */
			if (streq(family->name, "new-names"))
				continue;
			if (is_within_the_rule(&load) && !survives_disturbance(&load, seed))
				fail_msg("%s, seed %ju", family->name, (uintmax_t)seed);
		}
}

RUN_TESTS(T(a_job_within_its_stated_size_is_never_touched),
	  T(nothing_is_lost_beside_jobs_that_understate),
	  T(jobs_that_grow_without_a_rest_all_finish),
	  T(and_so_they_do_when_the_small_ones_of_their_name_end_first),
	  T(crowds_of_units_and_jobs_that_grow_again_seldom_lose_one),
	  T(with_swap_or_a_retry_every_job_finishes), T(the_burst_finishes_with_no_sizes),
	  T(only_what_ran_away_dies), T(a_load_that_leaves_3_percent_free_is_left_alone),
	  T(a_load_that_fits_loses_nothing),
	  T(a_load_that_fits_is_hardly_slower_once_its_sizes_are_learned),
	  T(a_restart_a_crash_or_a_stall_at_any_moment_loses_no_job_that_was_not_lost_anyway))

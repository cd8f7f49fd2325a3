/* What one user can keep from another, under a limit of 1000 MiB. */
#include "tests/sim/growers.h"

#define ALICE 1000
#define BOB 1001

TEST(an_idle_reservation_keeps_at_most_half_of_the_room_from_others)
{
	static const struct {
		uint32_t holder, asker;
		uint64_t mib;
		bool granted;
	} cases[] = { { ALICE, 0, 400, true },
		      { ALICE, BOB, 400, true },
		      { ALICE, 0, 500, false },
		      { ALICE, ALICE, 400, false },
		      { 0, ALICE, 400, false } };

	FOREACH_ARRAY(each, cases, ELEMENTSOF(cases)) {
		WORLD(w, POLICY("none"));
		Job *idle = COMMAND(w, STATED(900 * MIB), .user = each->holder);
		Job *job = REQUEST(w, .node = limited(w), STATED(each->mib * MIB),
				   .user = each->asker);

		assert_int_equal(job->granted, each->granted);
		assert_true(idle->owned_bytes + job->granted * job->owned_bytes < 950 * MIB);
		assert_int_equal(idle->owned_bytes == 900 * MIB, !each->granted);
	}
}

TEST(nor_do_several_users_keep_more_between_them)
{
	WORLD(w, POLICY("none"));

	COMMAND(w, STATED(450 * MIB), .user = ALICE);
	COMMAND(w, STATED(450 * MIB), .user = BOB);
	assert_true(REQUEST(w, .node = limited(w), STATED(400 * MIB))->granted);
}

TEST(nor_is_a_running_job_paused_for_more)
{
	WORLD(w, POLICY("pause"));

	COMMAND(w, STATED(900 * MIB), .user = ALICE);
	assert_false(job_is_paused(grow(w, service(w, "/A/backup.service"), 400)));
}

TEST(a_built_in_pool_has_a_permit_for_each_user_and_an_operators_cap_holds)
{
	WAYS(capped, 2) {
		WORLD(w, capped ? "[Pool build]\nMax=2\n" : "");
		JobSpec spec = {
			.node = world_cgroup(w, "/A"), .pool = "build", STATED(MIB), .user = ALICE
		};
		Job *first, *second;

		while (world_job(w, spec)->granted)
			;
		spec.user = 0;
		spec.node = world_cgroup(w, "/B");
		first = world_job(w, spec);
		second = world_job(w, spec);
		assert_int_equal(first->granted, !capped);
		assert_false(second->granted);
		world_end(w, first);
		assert_int_equal(second->granted, !capped);
	}
}

RUN_TESTS(T(an_idle_reservation_keeps_at_most_half_of_the_room_from_others),
	  T(nor_do_several_users_keep_more_between_them), T(nor_is_a_running_job_paused_for_more),
	  T(a_built_in_pool_has_a_permit_for_each_user_and_an_operators_cap_holds))

/* The sentences of the manual's rule, one at a time, under a limit of 1000 MiB. */
#include "tests/sim/growers.h"

static void teach(World *w, const char *name, uint64_t peak_mib, uint64_t typical_mib)
{
	LearnedSize size = { "/A", name, peak_mib * MIB, 32, NULL, typical_mib * MIB };

	require(governor_sizes_load(w->g, &size) >= 0);
}

TEST(the_manuals_example_starts_four_and_pauses_all_but_the_first)
{
	WORLD(w, POLICY("none"));
	Job *jobs[4];

	teach(w, "job", 376, 180);
	FOREACH_ARRAY(job, jobs, ELEMENTSOF(jobs))
		*job = COMMAND(w, .name = "job", .sizing = SIZING_LEARNED);
	assert_false(REQUEST(w, .node = limited(w), .kind = JOB_COMMAND, .pausable = true,
			     .name = "job", .sizing = SIZING_LEARNED)
			     ->granted);
	for (uint64_t mib = 10; mib <= 370; mib += 10)
		FOREACH_ARRAY(job, jobs, ELEMENTSOF(jobs)) {
			grow(w, *job, mib);
			assert_true(mib > 160 || !job_is_paused(*job));
		}
	assert_true(jobs[0]->used_bytes == 370 * MIB && jobs[0]->paused_usec == 0);
	for (size_t i = 1; i < ELEMENTSOF(jobs); i++) {
		assert_true(job_is_paused(jobs[i]));
		assert_in_range(jobs[i]->used_bytes, 160 * MIB, 210 * MIB);
		assert_ptr_equal(jobs[i]->waits_for, jobs[0]);
	}
}

TEST(what_a_job_of_unknown_size_frees_is_kept_for_it)
{
	WAYS(frees, 2) {
		WORLD(w, POLICY("none"));
		Job *first = grow(w, COMMAND(w, STATED(MIB)), 500), *second;

		if (frees) {
			governor_report_use(w->g, first, 100 * MIB, w->now);
			world_use(w, first->node, 100 * MIB);
		}
		world_advance(w, SECONDS(3));
		second = grow(w, COMMAND(w, STATED(MIB)), 600);
		assert_true(job_is_paused(second));
		assert_in_range(second->used_bytes, 400 * MIB, 490 * MIB);
	}
}

TEST(where_one_job_grows_in_stages_another_is_given_longer_even_if_it_stated_a_size)
{
	WAYS(in_stages, 2) {
		WORLD(w, POLICY("none"));
		Job *first = grow(w, COMMAND(w, STATED(MIB)), 100), *second;

		world_advance(w, in_stages ? SECONDS(0.5) : 0);
		grow(w, first, 300);
		second = grow(w, COMMAND(w, STATED(MIB)), 50);
		world_advance(w, SECONDS(0.5));
		assert_int_equal(job_standing(w->g, second).claim_bytes > 600 * MIB, in_stages);
	}
}

TEST(a_job_that_rests_at_its_learned_peak_keeps_no_margin_from_its_peer)
{
	WORLD(w, POLICY("pause"));
	Job *server;

	teach(w, "client.service", 600, 600);
	grow(w, service(w, "/A/client.service"), 600);
	world_advance(w, SECONDS(3));
	server = grow(w, service(w, "/A/server.service"), 360);
	assert_false(job_is_paused(server));
}

TEST(a_service_that_leaks_within_its_learned_size_is_still_the_victim)
{
	WORLD(w, POLICY("pause kill") "StuckAfter=1s\n");
	Job *healthy = grow(w, service(w, "/A/healthy.service"), 600), *leaker;

	world_advance(w, SECONDS(5));
	teach(w, "leaker.service", 400, 200);
	leaker = grow(w, service(w, "/A/leaker.service"), 400);
	assert_true(leaker->size_bytes > leaker->used_bytes);
	world_advance(w, SECONDS(2));
	assert_true(leaker->stopped == RESULT_KILLED && !healthy->stopped);
}

TEST(a_job_that_creeps_past_its_size_holds_up_other_starts_only_for_a_while)
{
	WORLD(w, POLICY("none"));
	Job *creeper = grow(w, COMMAND(w, STATED(400 * MIB)), 450);
	Job *job = REQUEST(w, .node = limited(w), .kind = JOB_COMMAND, .pausable = true,
			   STATED(50 * MIB));

	assert_false(job->granted);
	for (int i = 0; i < 55; i++) {
		governor_report_use(w->g, creeper, creeper->used_bytes + MIB, w->now);
		step(w, creeper);
		world_advance(w, SECONDS(0.19));
	}
	assert_true(job->granted);
}

TEST(catch_up_work_is_promised_no_room_that_does_not_exist)
{
	WORLD(w, POLICY("none"));
	Job *honest = COMMAND(w, STATED(600 * MIB));
	Job *job = REQUEST(w, .node = limited(w), STATED(900 * MIB), .catch_up = true);

	assert_true(job->granted && honest->owned_bytes + job->owned_bytes <= 950 * MIB);
}

TEST(a_service_is_not_paused_while_a_permit_in_it_is_within_its_size)
{
	WAYS(permit, 2) {
		WORLD(w, POLICY("pause"));
		Job *job = service(w, "/A/parser.service");

		COMMAND(w, STATED(400 * MIB));
		if (permit)
			REQUEST(w, .node = job->node, STATED(10 * MIB));
		assert_int_equal(job_is_paused(grow(w, job, 600)), !permit);
	}
}

TEST(a_service_is_not_paused_for_what_a_command_in_it_took)
{
	WORLD(w, POLICY("pause"));
	Job *unit = service(w, "/A/wrapper.service"), *other = service(w, "/A/other.service");
	Job *job = COMMAND(w, .node = unit->node, STATED(400 * MIB));

	assert_true(job_is_paused(grow(w, other, 600)));
	/* The cgroup is read before the wrapper reports. */
	for (uint64_t mib = 20; mib <= 400; mib += 20) {
		w->now += SECONDS(0.01);
		world_use(w, unit->node, (mib + 10) * MIB);
		governor_report_use(w->g, job, mib * MIB, w->now);
		world_dispatch(w);
	}
	sim(unit->node)->own_bytes = 10 * MIB;
	world_end(w, job);
	world_sample(w, unit->node);
	assert_false(job_is_paused(grow(w, other, 700)));
	assert_true(!job_is_paused(unit) && unit->paused_usec == 0);
}

/* Beside one that works for ever. */
static usec_t pause_of(Traits traits)
{
	WORLD(w, POLICY("pause") "MaxPause=10s\n");
	Job *busy = grow(w, COMMAND(w, STATED(600 * MIB)), 100);
	Job *job = service(w, "/A/grower.service");

	traits.deadline += traits.deadline > 0 ? w->now : 0;
	governor_set_traits(w->g, job, &traits, w->now);
	require(job_is_paused(grow(w, job, 500)));
	while (job_is_paused(job)) {
		governor_report_job(w->g, busy, REPORT_BUSY, 0, w->now);
		world_advance(w, SECONDS(1));
	}
	return job->paused_usec;
}

TEST(a_job_waits_for_one_that_works_but_not_a_service_nor_past_half_of_its_time)
{
	assert_in_range(pause_of((Traits){ 0 }), SECONDS(1200), SECONDS(1201));
	assert_in_range(pause_of((Traits){ .nature = NATURE_SERVICE }), SECONDS(10), SECONDS(11));
	assert_in_range(pause_of((Traits){ .deadline = SECONDS(60) }), SECONDS(29), SECONDS(31));
}

TEST(of_two_that_can_finish_the_one_with_a_timeout_or_more_weight_goes_first)
{
	WAYS(way, 3) {
		WORLD(w,
		      POLICY("pause") "[Group "
				      "heavy]\nMatch=A/heavy.service\nEnforce=pause\nWeight=2\n");
		Job *older = service(w, "/A/older.service");
		Job *younger = service(w, way == 1 ? "/A/heavy.service" : "/A/younger.service");

		if (way == 2)
			governor_set_traits(w->g, younger,
					    &(Traits){ .deadline = w->now + SECONDS(600) }, w->now);
		for (uint64_t mib = 10; mib <= 500; mib += 10) {
			grow(w, older, mib);
			grow(w, younger, mib);
		}
		assert_int_equal(job_is_paused(younger), way == 0);
		assert_int_equal(job_is_paused(older), way != 0);
	}
}

/* A server, and then a runaway beside it. Returns the runaway's cgroup, at 99% of the limit. */
static Node *run_away(World *w, uint64_t server_mib, bool soft)
{
	Node *limit = limited(w), *server = world_cgroup(w, "/A/db.service");
	Node *cron = world_cgroup(w, "/A/cron.service");

	sim(limit)->soft = soft;
	world_use(w, server, server_mib * MIB);
	world_advance(w, SECONDS(5));
	world_use(w, server, server_mib * MIB);
	while (world_usage(limit) < 990 * MIB && w->events[EVENT_STOP] == 0) {
		w->now += SECONDS(0.05);
		world_use(w, cron, sim(cron)->own_bytes + 2 * MIB);
	}
	assert_true(!server->job || (!server->job->stopped && !server->job->victim_of));
	return cron;
}

TEST(the_guard_ends_what_grew_however_large_its_neighbour_and_then_lets_go)
{
	for (uint64_t mib = 100; mib <= 900; mib += 200) {
		WORLD(w, POLICY("none") "Guard=yes\n");
		Node *cron = run_away(w, mib, false);

		assert_true(cron->job && cron->job->stopped == RESULT_KILLED);
		assert_true(world_usage(limited(w)) > 970 * MIB && w->events[EVENT_PAUSE] == 0);
		world_use(w, cron, 0);
		world_use(w, world_cgroup(w, "/A/db.service"), 0);
		world_advance(w, SECONDS(61));
		limited(w);
		assert_null(cron->job);
	}
}

TEST(and_not_a_server_that_came_to_rest_a_moment_before)
{
	WORLD(w, POLICY("none") "Guard=yes\n");
	Node *limit = limited(w), *server = world_cgroup(w, "/A/db.service");
	Node *cron = world_cgroup(w, "/A/cron.service");

	/* Each takes 20G a second, so the server has rested for only 20 ms when the limit is full.
	 */
	while (world_usage(limit) < 1000 * MIB && w->events[EVENT_STOP] == 0) {
		Node *grower = world_usage(limit) < 600 * MIB ? server : cron;

		w->now += 500;
		world_use(w, grower, sim(grower)->own_bytes + 10 * MIB);
	}
	assert_true(cron->job && cron->job->stopped == RESULT_KILLED);
	assert_false(server->job->stopped);
}

TEST(but_not_where_it_is_off_or_the_kernel_would_kill_nobody)
{
	static const char *const policies[] = { POLICY("none"), POLICY("none") "Guard=no\n",
						POLICY("none") "Guard=yes\n" };

	WAYS(way, 3) {
		WORLD(w, policies[way]);

		run_away(w, 500, way == 2);
		assert_int_equal(w->events[EVENT_STOP], 0);
	}
}

TEST(nobody_is_ended_in_place_of_one_that_is_exempt_or_that_freed_nothing)
{
	WAYS(exempt, 2) {
		WORLD(w, POLICY("none") "Guard=yes\n");
		Node *cron = run_away(w, 500, false), *login = world_cgroup(w, "/A/login.scope");

		if (exempt)
			governor_set_traits(w->g, cron->job, &(Traits){ .forbidden = ENFORCE_KILL },
					    w->now);
		governor_report_job(w->g, cron->job, exempt ? REPORT_FAILED : REPORT_ENDED,
				    exempt ? EPERM : 0, w->now);
		for (uint64_t mib = 2; mib <= 12; mib += 2) {
			world_advance(w, SECONDS(0.2));
			world_use(w, login, mib * MIB);
		}
		assert_int_equal(w->events[EVENT_STOP], 1);
	}
}

TEST(what_outlives_an_ending_and_has_taken_the_room_is_ended_next)
{
	WORLD(w, POLICY("none") "Guard=yes\n");
	Node *cron = run_away(w, 500, false);

	governor_report_job(w->g, cron->job, REPORT_ENDED, 400 * MIB, w->now);
	assert_non_null(cron->job->victim_of);
	world_use(w, cron, sim(cron)->own_bytes + 2 * MIB);
	assert_int_equal(w->events[EVENT_STOP], 2);
}

/* How far a job gets beside one that has come to rest, if it takes 10 MiB in each such time. */
static uint64_t mib_when_paused(usec_t step_usec, bool another_waits, bool works)
{
	WORLD(w, POLICY("pause"));
	Job *resting = grow(w, service(w, "/A/resting"), 400), *job;

	world_advance(w, SECONDS(5));
	governor_set_traits(w->g, resting, &(Traits){ .nature = NATURE_FINITE }, w->now);
	job = grow(w, service(w, "/A/growing"), 350);
	if (works)
		governor_report_job(w->g, resting, REPORT_BUSY, 0, w->now);
	if (another_waits)
		require(job_is_paused(grow_at(w, service(w, "/A/waiting"), 200, SECONDS(0.001))));
	return grow_at(w, job, 600, step_usec)->used_bytes / MIB;
}

TEST(a_fast_job_is_paused_sooner_once_another_waits)
{
	usec_t slow = SECONDS(0.05), fast = SECONDS(0.005);

	assert_int_equal(mib_when_paused(fast, false, true), mib_when_paused(slow, false, true));
	assert_in_range(mib_when_paused(fast, true, true), 360,
			mib_when_paused(slow, true, true) - 30);
	/* But not for the memory of one that sleeps. */
	assert_int_equal(mib_when_paused(fast, true, false), mib_when_paused(slow, true, false));
}

RUN_TESTS(T(a_fast_job_is_paused_sooner_once_another_waits),
	  T(the_manuals_example_starts_four_and_pauses_all_but_the_first),
	  T(what_a_job_of_unknown_size_frees_is_kept_for_it),
	  T(where_one_job_grows_in_stages_another_is_given_longer_even_if_it_stated_a_size),
	  T(a_job_that_rests_at_its_learned_peak_keeps_no_margin_from_its_peer),
	  T(a_service_that_leaks_within_its_learned_size_is_still_the_victim),
	  T(a_job_that_creeps_past_its_size_holds_up_other_starts_only_for_a_while),
	  T(catch_up_work_is_promised_no_room_that_does_not_exist),
	  T(a_service_is_not_paused_while_a_permit_in_it_is_within_its_size),
	  T(a_service_is_not_paused_for_what_a_command_in_it_took),
	  T(a_job_waits_for_one_that_works_but_not_a_service_nor_past_half_of_its_time),
	  T(of_two_that_can_finish_the_one_with_a_timeout_or_more_weight_goes_first),
	  T(the_guard_ends_what_grew_however_large_its_neighbour_and_then_lets_go),
	  T(and_not_a_server_that_came_to_rest_a_moment_before),
	  T(but_not_where_it_is_off_or_the_kernel_would_kill_nobody),
	  T(nobody_is_ended_in_place_of_one_that_is_exempt_or_that_freed_nothing),
	  T(what_outlives_an_ending_and_has_taken_the_room_is_ended_next))

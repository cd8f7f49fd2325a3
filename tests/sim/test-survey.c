/* What a review of a limit starts from. */
#include "tests/sim/scene.h"

TEST(a_limit_is_watched_from_a_quarter_full_or_while_a_job_is_held)
{
	SCENE(low, PAUSE, { 249 });
	SCENE(high, PAUSE, { 250 });
	SCENE(reserved, PAUSE, { 10, .size = 250 });
	SCENE(held, PAUSE, { 10, PAUSED(ROOM) });

	assert_false(limit_is_watched(low->limit));
	assert_true(limit_is_watched(high->limit) && limit_is_watched(reserved->limit) &&
		    limit_is_watched(held->limit));
}

TEST(only_a_limit_above_jobs_that_policy_pauses_has_a_brake)
{
	WAYS(way, 9) {
		SCENE(s,
		      way == 1   ? "Enforce=clamp\n"
		      : way == 2 ? PAUSE "Observe=yes\n"
				 : PAUSE,
		      { 1 });
		Node *node = s->limit->node;

		s->g->bypass = way == 3;
		node->sample_failed = way == 4;
		node->sample.parkable_bytes = way == 5;
		node->job = way == 6 ? s->jobs[0] : NULL;
		s->g->root->group->rules.enforce = ENFORCE_PAUSE;
		if (way == 7)
			node = s->g->root;
		if (way == 8) {
			node = world_limit(s->w, "/A/stopped.service", MIB);
			governor_set_populated(s->g, node, false, s->w->now);
			world_dispatch(s->w);
		}
		assert_int_equal(limit_has_brake(s->g, node->limit), way == 0);
	}
}

TEST(protection_has_to_hold_on_every_level_below_the_limit)
{
	static const uint64_t ways[][4] = {
		/* What it holds, its own protection, its slice's, and whether that protects it. */
		{ 100, 100, 100, true },
		{ 100, 99, 100, false },
		{ 100, 100, 99, false },
		{ 0, 0, 0, false }
	};

	for (size_t i = 0; i < ELEMENTSOF(ways); i++) {
		SCENE(s, PAUSE, { ways[i][0], .path = "/A/b.slice/c.service" }, { 1, .size = 1 });

		s->jobs[0]->node->sample.protected_bytes = ways[i][1] * MIB;
		s->jobs[0]->node->parent->sample.protected_bytes = ways[i][2] * MIB;
		assert_int_equal(job_is_protected(s->jobs[0], s->limit), ways[i][3]);
		assert_false(job_is_protected(s->jobs[1], s->limit));
	}
}

TEST(there_is_hope_in_a_job_that_may_end)
{
	static const struct {
		Part part;
		Hope hope;
	} cases[] = {
		{ { 0, .busy = true }, HOPE_NONE },
		{ { 100 }, HOPE_IDLE },
		{ { 100, .busy = true }, HOPE_BUSY },
		{ { 100, .busy = true, SERVICE }, HOPE_NONE },
		{ { 100, .busy = true, .usual = 120 }, HOPE_NONE },
		{ { 100, .age = 601 }, HOPE_NONE },
		{ { 100, .age = 601, .busy = true }, HOPE_IDLE },
		{ { 100, .age = 601, .busy = true, FINITE }, HOPE_BUSY },
	};

	for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
		SCENE(s, PAUSE, cases[i].part, { 0 });

		assert_int_equal(scene_survey(s)->hope, cases[i].hope);
		assert_int_equal(s->survey.busy_at, cases[i].hope == HOPE_BUSY ? s->w->now : 0);
		s->w->now += SECONDS(3);
		assert_int_not_equal(scene_survey(s)->hope, HOPE_BUSY);
	}
}

TEST(and_perhaps_in_an_eighth_of_the_limit_that_is_no_jobs)
{
	SCENE(s, PAUSE, { 100, SERVICE });
	SCENE(idle, PAUSE, { 100 });

	scene_use(s, 225);
	assert_int_equal(scene_survey(s)->hope, HOPE_NONE);
	scene_use(s, 226);
	assert_int_equal(scene_survey(s)->hope, HOPE_UNKNOWN);
	scene_use(idle, 500);
	assert_int_equal(scene_survey(idle)->hope, HOPE_IDLE);
}

TEST(room_is_promised_for_a_size_and_a_usual_range_but_not_for_a_guess)
{
	SCENE(s, PAUSE, { 100, .size = 300 }, { 100, .usual = 120 }, { 10 });
	Job *command = s->jobs[0];

	room_update(s->g, s->jobs[2], 50 * MIB, 10 * MIB);
	assert_mib(scene_survey(s)->promised_bytes, 220);
	s->w->now += SECONDS(61);
	assert_mib(scene_survey(s)->promised_bytes, 200);
	command->promised_bytes = 150 * MIB;
	assert_mib(scene_survey(s)->promised_bytes, 50);
	command->pausable = false;
	assert_mib(scene_survey(s)->promised_bytes, 50);
	/* Nothing tells how much of its guess a silent holder has used, and it cannot be paused. */
	command->reports = false;
	assert_mib(scene_survey(s)->promised_bytes, 200);
	command->pausable = true;
	assert_mib(scene_survey(s)->promised_bytes, 50);
	command->observed = true;
	assert_mib(scene_survey(s)->promised_bytes, 200);
}

TEST(a_job_wants_more_while_it_grows_past_its_size_or_is_held)
{
	WAYS(way, 8) {
		SCENE(s, PAUSE, { way == 1 ? 50 : 60, .size = 50, .rate = 7, .rested = way >= 5 },
		      { 30, .rate = 2, PAUSED(ROOM) });
		Job *job = s->jobs[0];

		job->stopped = way == 2 ? RESULT_KILLED : RESULT_UNKNOWN;
		job->stopped_at = s->w->now;
		job->borrower = way == 3 ? s->jobs[1] : NULL;
		job->wanting_since = way == 4 ? 1 : 0;
		job->moving = way == 6;
		if (way == 7)
			job_set_restraint(job, s->limit, RESTRAINT_CLAMP);
		scene_survey(s);
		assert_int_equal(list_is_linked(&job->in_order), way == 0 || way == 4 || way >= 6);
		assert_int_equal(job->wanting_since,
				 way == 4 ? 1 : list_is_linked(&job->in_order) * s->w->now);
		assert_mib(s->survey.rate, s->survey.n_wanting == 2 ? 9 : 2);
		assert_mib(s->survey.paused_bytes, 30);
	}
}

TEST(the_further_usage_is_past_the_brake_the_longer_a_job_may_be_asleep_there)
{
	static const uint64_t cases[][3] = {
		{ 500, 500, 0 }, { 501, 500, 733 }, { 551, 500, 2200 },
		{ 918, 900, 0 }, { 919, 900, 733 },
	};

	for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
		SCENE(s, PAUSE, { cases[i][0] });

		scene_survey(s);
		assert_false(limit_is_braked(s->g, s->limit));
		s->limit->brake_bytes = cases[i][1] * MIB;
		scene_survey(s);
		assert_int_equal(sub_sat(s->limit->braked_until, s->w->now) / 1000, cases[i][2]);
		assert_mib(s->limit->leap_bytes, cases[i][2] == 2200 ? 51 : 0);
	}
}

TEST(a_job_that_was_growing_when_the_brake_bit_still_wants_more)
{
	SCENE(s, PAUSE, { 300, .rate = 1 }, { 300, .rested = 1 });

	s->limit->brake_bytes = 500 * MIB;
	for (int second = 0; second <= 5; second++) {
		assert_int_equal(scene_survey(s)->n_wanting, second < 5);
		s->w->now += SECONDS(1);
	}
	s->jobs[0]->growth.grew_at = scene_ago(s, 3);
	s->limit->braked_at = scene_ago(s, 3);
	s->limit->brake_bytes = s->limit->braked_until = 0;
	assert_int_equal(scene_survey(s)->n_wanting, 0);
}

TEST(the_lines_leave_room_for_what_the_fastest_job_takes_before_it_stops)
{
	static const uint64_t cases[][4] = {
		/* The rate, where jobs stop, and the brink with a brake and without. */
		{ 10, 950, 980, 980 },
		{ 400, 950, 980, 960 },
		{ 700, 930, 980, 930 },
		{ 3000, 900, 980, 900 }
	};

	for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
		SCENE(s, PAUSE, { 300, .rate = cases[i][0] });

		assert_mib(scene_survey(s)->stop_bytes, cases[i][1]);
		assert_mib(s->survey.brink_bytes, cases[i][2]);
		s->sample->parkable_bytes = 1;
		assert_mib(scene_survey(s)->brink_bytes, cases[i][3]);
	}
}

TEST(without_a_brake_room_is_left_for_a_resting_job_to_wake_in)
{
	SCENE(s, PAUSE, { 300, .rate = 200 }, { 100 });

	assert_mib(scene_survey(s)->brink_bytes, 980);
	s->sample->parkable_bytes = 1;
	assert_mib(scene_survey(s)->brink_bytes, 960);
}

TEST(a_service_that_is_new_and_small_counts_towards_a_crowd)
{
	static const Part parts[] = {
		{ 62, .age = 2 }, { 63 }, { 1, .age = 3 }, { 1, .old = true }, { 1, .size = 1 }
	};
	SCENE(outer, PAUSE, { 1 }, { 1, .size = 1, .path = "/A/0.service" });

	for (size_t i = 0; i < ELEMENTSOF(parts); i++) {
		SCENE(s, PAUSE, parts[i]);

		assert_int_equal(scene_survey(s)->n_starting, i == 0);
	}
	assert_int_equal(scene_survey(outer)->n_starting, 0);
}

TEST(a_stopped_job_is_waited_for_and_in_time_is_a_job_again)
{
	SCENE(s, PAUSE, { 100 }, { 100, SERVICE });
	Job *job = s->jobs[0];

	assert_false(scene_survey(s)->pending);
	job->stopped = RESULT_KILLED;
	job->stopped_at = s->w->now;
	job->stuck = s->jobs[1]->stuck = true;
	assert_true(scene_survey(s)->pending && s->survey.hope == HOPE_NONE);
	assert_true(job->stuck && !s->jobs[1]->stuck);
	s->w->now += SECONDS(5);
	assert_true(!scene_survey(s)->pending && job->stopped);
	s->w->now += SECONDS(25);
	assert_true(scene_survey(s)->hope == HOPE_IDLE && !job->stopped);
	job->moving = true;
	assert_true(scene_survey(s)->pending);
	job->moving = false;
	job->stopped_at = s->w->now;
	assert_false(scene_survey(s)->pending);
}

TEST(where_jobs_can_be_parked_only_what_is_parked_makes_room)
{
	WAYS(parks, 2) {
		SCENE(s, parks ? "Enforce=park\n" : PAUSE, { 200, PARKED }, { 500, .rate = 1 });

		s->sample->swapped_bytes = 300 * MIB;
		s->sample->reread_bytes = 10 * MIB;
		s->limit->usage_bytes = 100 * MIB;
		assert_mib(scene_survey(s)->usage_bytes, parks ? 490 : 90);
	}
}

TEST(a_service_is_not_paused_whole_if_that_would_break_a_promise_to_a_job_in_it)
{
	WAYS(way, 4) {
		SCENE(s, PAUSE, { 10 }, { way == 1 ? 5 : 20, .size = 10, .path = "/A/0.service" });

		s->jobs[1]->pausable = way == 0 || way == 3;
		s->jobs[1]->kind = way == 3 ? JOB_PERMIT : JOB_COMMAND;
		assert_int_equal(job_means(s->g, s->jobs[0]), way >= 2 ? ENFORCE_PAUSE : 0);
	}
}

TEST(nothing_is_done_to_a_job_that_is_exempt_just_now)
{
	WAYS(way, 9) {
		SCENE(s, way == 1 ? "Throttle=no\n" : "", { 10, .size = 1 }, { 10, .size = 1 });
		Job *job = s->jobs[0];

		s->g->bypass = way == 2;
		job->catch_up = way == 3;
		job->stopped = way == 4 ? RESULT_KILLED : RESULT_UNKNOWN;
		job->node->sample_failed = way == 5;
		job->left_alone_until = s->w->now + (way == 6);
		job->backoff.until = s->w->now + (way == 7);
		job->traits.forbidden = way == 8 ? ENFORCE_PAUSE : 0;
		assert_int_equal(job_means(s->g, job), way == 0 ? ENFORCE_PAUSE | ENFORCE_PARK : 0);
	}
}

RUN_TESTS(T(a_limit_is_watched_from_a_quarter_full_or_while_a_job_is_held),
	  T(only_a_limit_above_jobs_that_policy_pauses_has_a_brake),
	  T(protection_has_to_hold_on_every_level_below_the_limit),
	  T(there_is_hope_in_a_job_that_may_end),
	  T(and_perhaps_in_an_eighth_of_the_limit_that_is_no_jobs),
	  T(room_is_promised_for_a_size_and_a_usual_range_but_not_for_a_guess),
	  T(a_job_wants_more_while_it_grows_past_its_size_or_is_held),
	  T(the_further_usage_is_past_the_brake_the_longer_a_job_may_be_asleep_there),
	  T(a_job_that_was_growing_when_the_brake_bit_still_wants_more),
	  T(the_lines_leave_room_for_what_the_fastest_job_takes_before_it_stops),
	  T(without_a_brake_room_is_left_for_a_resting_job_to_wake_in),
	  T(a_service_that_is_new_and_small_counts_towards_a_crowd),
	  T(a_stopped_job_is_waited_for_and_in_time_is_a_job_again),
	  T(where_jobs_can_be_parked_only_what_is_parked_makes_room),
	  T(a_service_is_not_paused_whole_if_that_would_break_a_promise_to_a_job_in_it),
	  T(nothing_is_done_to_a_job_that_is_exempt_just_now))

/* What holds between two reviews of a limit: reclaim, the brake, and when the next one comes. */
#include "tests/sim/scene.h"

static void note_reclaim(const Event *event, void *userdata)
{
	if (event->kind == EVENT_RECLAIM)
		event->node->sample.current_bytes = event->number;
}

TEST(the_excess_over_resume_at_is_taken_from_the_last_in_line_first)
{
	WAYS(way, 8) {
		SCENE(s, way == 1 ? "Enforce=reclaim park\n" : "Enforce=reclaim pause\n",
		      { 300, .rate = 1, .timeout = 99 }, { 300, .rate = 1 });
		Sample *first = &s->jobs[0]->node->sample, *last = &s->jobs[1]->node->sample;
		static const uint64_t taken[][2] = { { 20, 30 }, { 30, 20 }, { 0, 0 },  { 0, 0 },
						     { 50, 0 },  { 50, 0 },  { 0, 50 }, { 0, 50 } };

		s->w->also = note_reclaim;
		first->current_bytes = 400 * MIB;
		last->current_bytes = 320 * MIB;
		last->swappable_bytes = (way >= 6 ? 90 : 10) * MIB;
		s->sample->current_bytes = 950 * MIB - (way == 2);
		s->limit->reclaimed_at = scene_ago(s, way == 3 ? 1.9 : 2);
		last->protected_bytes = way == 4 ? GIB : 0;
		s->jobs[1]->traits.forbidden = way == 5 ? ENFORCE_RECLAIM : 0;
		if (way == 7)
			last->swappable_bytes = 30 * MIB - 1;
		watch_reclaim(scene_survey(s));
		assert_mib(400 * MIB - first->current_bytes, taken[way][0]);
		assert_mib(320 * MIB - last->current_bytes + 1, taken[way][1]);
		assert_int_equal(s->w->events[EVENT_RECLAIM], !!taken[way][0] + !!taken[way][1]);
	}
}

static uint64_t brake(Scene *s, uint64_t set_mib, bool advancing)
{
	s->limit->brake_bytes = set_mib * MIB;
	scene_survey(s)->advancing = advancing;
	watch_plan(&s->survey);
	return s->limit->brake_bytes;
}

TEST(the_brake_leads_by_an_eighth_and_by_less_in_a_crowd)
{
	SCENE(low, PAUSE, { 100, .old = true });
	SCENE(few, PAUSE, { 400, .rate = 1 }, { 100, PAUSED(ROOM), .held = 1 }, { 0 }, { 0 },
	      { 0 });
	SCENE(crowd, PAUSE, { 400, .rate = 1 }, { 100, .rate = 1 }, { 0 }, { 0 }, { 0 });

	assert_mib(brake(low, 0, false), 333);
	assert_mib(brake(few, 0, false), 625);
	assert_mib(brake(crowd, 0, false), 562);
}

TEST(once_it_is_reached_it_gives_way_slowly_unless_only_one_job_runs)
{
	SCENE(two, PAUSE, { 400, .rate = 1 }, { 100 });
	SCENE(one, PAUSE, { 400, .rate = 1 }, { 100, PAUSED(ROOM), .held = 1 });
	SCENE(unknown, PAUSE, { 300, .rate = 1 });

	assert_mib(brake(two, 515, false), 531);
	assert_mib(brake(two, 516, false), 625);
	assert_mib(brake(one, 515, false), 625);
	scene_use(unknown, 500);
	assert_mib(brake(unknown, 515, false), 531);
}

TEST(it_is_not_moved_for_a_little)
{
	SCENE(s, PAUSE, { 500 });

	assert_mib(brake(s, 594, false), 594);
	assert_mib(brake(s, 656, false), 656);
	assert_int_equal(s->w->events[EVENT_BRAKE], 0);
	assert_mib(brake(s, 593, false), 625);
	assert_mib(brake(s, 657, false), 625);
	s->g->bypass = true;
	assert_int_equal(brake(s, 1, false) + brake(s, 0, false), 0);
	assert_int_equal(s->w->events[EVENT_BRAKE], 3);
}

TEST(it_stays_until_a_pause_has_bitten_and_goes_for_a_job_that_is_let_go)
{
	WAYS(way, 6) {
		SCENE(s, PAUSE,
		      { 500, .restraint = way == 1 ? RESTRAINT_CLAMP : RESTRAINT_PAUSE,
			.held = way == 2 ? 0.25 : 0.2,
			.denial = way == 3 || way == 4 ? DENIAL_ROOM : DENIAL_FULL,
			.spared = way == 5 ? DENIAL_FULL : DENIAL_NONE });

		s->limit->braked_until = s->w->now + (way == 4);
		assert_mib(brake(s, 800, false), way == 5 ? 0 : way == 0 || way == 4 ? 800 : 625);
		assert_mib(brake(s, 0, false), way == 5 ? 0 : 625);
	}
}

TEST(it_stays_below_the_brink_while_there_is_anybody_to_protect)
{
	SCENE(s, PAUSE, { 800 }, { 90 });
	SCENE(alone, PAUSE, { 890, SERVICE });

	assert_mib(brake(s, 0, true), 970);
	assert_int_equal(brake(s, 0, false), 0);
	scene_use(s, 900);
	assert_mib(brake(s, 0, false), 970);
	scene_use(s, 990);
	assert_mib(brake(s, 0, false), 980);
	assert_int_equal(brake(alone, 0, true), 0);
	alone->jobs[0]->used_bytes = 500 * MIB;
	assert_mib(brake(alone, 0, true), 970);
}

TEST(and_lower_while_several_grow_or_have_only_just_been_paused)
{
	SCENE(s, PAUSE, { 800, PAUSED(ROOM) }, { 90, PAUSED(ROOM) });

	assert_mib(brake(s, 0, false), 970);
	s->limit->stirred_at = s->w->now;
	assert_mib(brake(s, 0, false), 940);
	scene_use(s, 970);
	assert_mib(brake(s, 0, false), 960);
}

static uint64_t budget(Scene *s)
{
	scene_review(s);
	return s->limit->budget_bytes;
}

TEST(the_next_look_comes_when_half_the_room_has_been_charged)
{
	SCENE(empty, "", { 10, .size = 10 });
	SCENE(braked, PAUSE, { 10 });
	SCENE(one, PAUSE, { 500, .rate = 1 }, { 400, .size = 440 });
	SCENE(two, PAUSE, { 500, .rate = 1 }, { 410, .rate = 1 });
	static const int64_t slacks[][2] = { { 100, 20 }, { 10, 5 }, { 0, 2 }, { 1, 1 } };

	assert_mib(budget(empty), 240);
	assert_mib(budget(braked), 107);
	assert_mib(budget(one), 20);
	for (size_t i = 0; i < ELEMENTSOF(slacks); i++) {
		scene_survey(two)->slack_bytes = slacks[i][0] * (int64_t)MIB;
		watch_plan(&two->survey);
		assert_mib(two->limit->budget_bytes, slacks[i][1]);
	}
	governor_end_job(empty->g, empty->jobs[0], NULL, empty->w->now);
	assert_true(budget(empty) == BYTES_UNLIMITED);
}

TEST(or_in_time_while_a_job_grows_or_is_held)
{
	WAYS(way, 5) {
		SCENE(s, PAUSE,
		      { 500, .rate = way == 1,
			.restraint = way == 3 ? RESTRAINT_PAUSE : RESTRAINT_NONE });

		s->limit->has_victim = way == 2;
		scene_survey(s)->pending = way == 4;
		watch_plan(&s->survey);
		assert_int_equal(s->limit->interval, way == 0   ? USEC_INFINITY
						     : way <= 2 ? SECONDS(1)
								: SECONDS(0.1));
	}
}

RUN_TESTS(T(the_excess_over_resume_at_is_taken_from_the_last_in_line_first),
	  T(the_brake_leads_by_an_eighth_and_by_less_in_a_crowd),
	  T(once_it_is_reached_it_gives_way_slowly_unless_only_one_job_runs),
	  T(it_is_not_moved_for_a_little),
	  T(it_stays_until_a_pause_has_bitten_and_goes_for_a_job_that_is_let_go),
	  T(it_stays_below_the_brink_while_there_is_anybody_to_protect),
	  T(and_lower_while_several_grow_or_have_only_just_been_paused),
	  T(the_next_look_comes_when_half_the_room_has_been_charged),
	  T(or_in_time_while_a_job_grows_or_is_held))

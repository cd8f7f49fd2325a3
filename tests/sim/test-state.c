/* The workings that one core hands to the next. */
#include "core/internal.h"
#include "recording/format.h"
#include "recording/workings.h"
#include "tests/sim/growers.h"

typedef struct Failing {
	int n_left;
	bool failed;
} Failing;

static int put_until_full(void *userdata, const char *name, int64_t value)
{
	Failing *failing = userdata;

	assert_false(failing->failed);
	failing->failed = failing->n_left-- == 0;
	return failing->failed ? -ENOSPC : 0;
}

static int visit_until_full(const Turn *turn, void *userdata)
{
	return put_until_full(userdata, turn->lane, 0);
}

static Job *holder_of(World *w, uint64_t mib, bool paused)
{
	Job *job = grow(w, COMMAND(w, STATED(mib * MIB)), 100);

	if (paused)
		job_set_restraint(job, job->node->limit, RESTRAINT_PAUSE);
	return job;
}

static int save(const World *w, const Job *running, int part, Failing *failing)
{
	Figures figures = { .put = put_until_full, .userdata = failing };

	if (part == 0)
		return job_save(running, figures);
	if (part == 1)
		return limit_save(running->node->limit, figures);
	if (part == 2)
		return node_save(running->node, figures);
	return governor_turns_each(w->g, visit_until_full, failing);
}

TEST(saving_stops_at_the_first_failure)
{
	WORLD(w, POLICY("none"));
	Job *running = holder_of(w, 50, true);

	REQUEST(w, .node = running->node, .lane = "silent", STATED(MIB));
	running->node->group->barrier_order = UINT64_MAX;
	WAYS(part, 4) {
		Failing failing = { 0 };
		int count = 0;

		do {
			int r;

			failing = (Failing){ count++, false };
			r = save(w, running, part, &failing);
			assert_int_equal(r, failing.failed ? -ENOSPC : 0);
		} while (failing.failed);
		assert_true(count > 1);
	}
}

TEST(only_what_applies_is_saved)
{
	WORLD(w, POLICY("none"));
	Job *running = holder_of(w, 900, false);
	json_auto_t *waiter = json_object(), *inner = json_object(), *holder = json_object();

	job_save(REQUEST(w, .node = running->node, STATED(500 * MIB)), figures_in(waiter));
	job_save(running, figures_in(holder));
	node_save(world_cgroup(w, "/A/b.slice"), figures_in(inner));
	assert_true(json_object_get(holder, "reserved_bytes") &&
		    json_object_get(holder, "granted_at"));
	assert_false(json_object_get(waiter, "reserved_bytes") ||
		     json_object_get(waiter, "earlier") || json_object_get(holder, "restraint"));
	assert_int_equal(json_object_size(inner), 0);
}

TEST(a_pause_is_loaded_only_for_a_running_job_under_that_limit)
{
	WAYS(way, 5) {
		WORLD(w, POLICY("none"));
		Job *running = holder_of(w, 900, true);
		json_auto_t *record = json_object();
		Job *job = running;
		Limit *heap = NULL;

		job_save(job, figures_in(record));
		job_set_restraint(job, NULL, RESTRAINT_NONE);
		governor_report_heap(w->g, job->node, 777, 0, 0, GIB, w->now, &heap);
		if (way == 1)
			job = REQUEST(w, .node = job->node, STATED(500 * MIB));
		if (way == 2 || way == 3)
			json_object_set_new(record, "held_for", json_integer(way == 2 ? 777 : 778));
		if (way == 4)
			json_object_del(record, "restraint");
		governor_load_job(w->g, job, figures_in(record), w->now);
		assert_ptr_equal(job->held_for, way == 0 ? running->node->limit : NULL);
		assert_int_equal(running->node->limit->n_paused, way == 0);
		assert_mib(job->bytes, way == 1 ? 500 : 900);
	}
}

TEST(a_record_of_the_first_release_changes_no_reservation)
{
	WORLD(w, POLICY("none"));
	Job *running = holder_of(w, 900, false);
	json_auto_t *record = json_object();
	usec_t granted_at = running->granted_at;

	governor_load_job(w->g, running, figures_in(record), w->now);
	assert_true(running->bytes == 900 * MIB && running->granted_at == granted_at);
}

TEST(a_waiter_from_before_a_drain_still_passes_its_cordon)
{
	WAYS(way, 4) {
		WORLD(w, POLICY("none"));
		Job *running = holder_of(w, 900, false);
		json_auto_t *record = json_pack("{s:i}", "earlier", way != 1);
		Job *job =
			way == 3 ? running : REQUEST(w, .node = running->node, STATED(500 * MIB));

		if (way != 2)
			governor_restore_cordon(w->g, running->node, w->now);
		governor_load_job(w->g, job, figures_in(record), w->now);
		assert_int_equal(job->node->group->barrier_order, way == 0 ? job->order : 0);
	}
}

TEST(a_ceiling_is_loaded_only_for_the_same_silent_holders)
{
	static const int cases[][3] = {
		{ 500, 100, 500 }, { 500, 0, 500 }, { 500, 99, 100 }, { 0, 100, 100 }
	};

	for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
		WORLD(w, "");
		Node *node = REQUEST(w, .node = world_cgroup(w, "/A/b"), STATED(100))->node;
		json_auto_t *record =
			json_pack("{s:i s:i}", "bytes", cases[i][0], "silent_bytes", cases[i][1]);

		governor_load_node(w->g, node, figures_in(record), w->now);
		assert_int_equal(node->ceiling_bytes, cases[i][2]);
	}
}

TEST(a_turn_is_loaded_unless_its_figures_are_absurd)
{
	WORLD(w, "");
	Turn turn = { world_cgroup(w, "/A"), "parser", "", CREDIT_MAX_USEC + 1, SECONDS(0.1) };
	const Pool *pool = pool_find_active(w->g, "parser");

	assert_int_equal(governor_load_turn(w->g, &turn), -EBADMSG);
	turn.credit_usec = -turn.credit_usec;
	assert_int_equal(governor_load_turn(w->g, &turn), -EBADMSG);
	turn.credit_usec = -5;
	assert_int_equal(governor_load_turn(w->g, &turn), 0);
	assert_int_equal(LIST_FIRST_ITEM(&pool->line, Queue, in_line)->credit_usec, -5);
	assert_int_equal(pool->brief_usec, SECONDS(0.1));
	turn.brief_usec = SECONDS(9);
	assert_true(governor_load_turn(w->g, &turn) == 0 && pool->brief_usec == 0);
}

TEST(only_an_admitted_cgroup_without_a_size_is_sized_anew)
{
	WAYS(way, 3) {
		WORLD(w, "");
		JobSpec spec = { .node = world_cgroup(w, "/A"),
				 .pool = "parser",
				 .first_bytes = 70 * MIB,
				 .bytes = 20 * MIB,
				 .kind = way == 1 ? JOB_COMMAND : JOB_CGROUP,
				 .sizing = way == 2 ? SIZING_POOL : SIZING_LEARNED };
		Job *job;

		require(governor_restore_job(w->g, &spec, false, w->now, w->now, &job) >= 0);
		assert_mib(job->bytes, way == 0 ? 70 : 20);
	}
}

TEST(a_nested_job_comes_back_borrowing_only_if_it_did_and_still_can)
{
	WORLD(w, "");
	JobSpec spec = { .node = world_cgroup(w, "/A"), .pool = "parser" };
	Job *job;

	spec.outer = world_job(w, spec);
	WAYS(way, 3) {
		require(governor_restore_job(w->g, &spec, way > 0, w->now, w->now, &job) >= 0);
		assert_int_equal(job->borrowed, way == 1);
	}
}

TEST(only_a_waiter_that_has_a_place_is_one_of_those_expected)
{
	WORLD(w, "");
	Node *node = world_cgroup(w, "/A");

	governor_loaded(w->g, 1, w->now);
	assert_false(REQUEST(w, .node = node)->unopposed);
	assert_int_equal(w->events[EVENT_GRANTED], 0);
	REQUEST(w, .node = node, .place = 1);
	assert_int_equal(w->events[EVENT_GRANTED], 1);
	REQUEST(w, .node = node, .place = 1);
	assert_int_equal(w->g->n_expected, 0);
}

RUN_TESTS(T(saving_stops_at_the_first_failure), T(only_what_applies_is_saved),
	  T(a_pause_is_loaded_only_for_a_running_job_under_that_limit),
	  T(a_record_of_the_first_release_changes_no_reservation),
	  T(a_waiter_from_before_a_drain_still_passes_its_cordon),
	  T(a_ceiling_is_loaded_only_for_the_same_silent_holders),
	  T(a_turn_is_loaded_unless_its_figures_are_absurd),
	  T(only_an_admitted_cgroup_without_a_size_is_sized_anew),
	  T(a_nested_job_comes_back_borrowing_only_if_it_did_and_still_can),
	  T(only_a_waiter_that_has_a_place_is_one_of_those_expected))

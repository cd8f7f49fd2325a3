/* The store of learned sizes, and which of them a job goes by. */
#include "core/internal.h"
#include "tests/sim/growers.h"

static void note(World *w, const char *path, const char *name, const char *digest, uint64_t bytes,
		 bool whole)
{
	sizes_note(&w->g->sizes, path, name, digest, (Size){ bytes, bytes, whole });
}

static int list_one(const LearnedSize *size, void *userdata)
{
	char *text = userdata;

	snprintf(text + strlen(text), 64, "%s %s %s %ju;", size->group, size->name,
		 size->digest ?: "-", (uintmax_t)size->peak_bytes);
	return streq(size->name, "last") ? -ECANCELED : 0;
}

TEST(those_with_a_finished_run_are_listed_and_can_be_forgotten)
{
	WORLD(w, "");
	char text[512] = "";

	note(w, "/A", "x", NULL, 1, true);
	note(w, "/A", "x", "d", 2, true);
	note(w, "/A", "x", "running", 3, false);
	note(w, "/B", "x", NULL, 4, true);
	note(w, "/B", "last", NULL, 5, true);
	note(w, "/B", "unseen", NULL, 6, true);
	assert_int_equal(governor_sizes_each(w->g, list_one, text), -ECANCELED);
	assert_string_equal(text, "/A x - 1;/A x d 2;/B x - 4;/B last - 5;");
	assert_int_equal(governor_sizes_forget(w->g, "/A", "x"), 2);
	assert_int_equal(governor_sizes_forget(w->g, "/A", "last"), 0);
	assert_int_equal(governor_sizes_forget(w->g, NULL, "x"), 1);
	assert_int_equal(w->g->sizes.count, 2);
}

TEST(there_is_something_to_store_after_a_run_or_a_new_peak)
{
	static const int notes[][3] = { { 5, false, 0 }, { 6, false, 0 }, { 4, true, 1 },
					{ 6, false, 1 }, { 7, false, 2 }, { 1, true, 3 } };
	WORLD(w, "");

	for (size_t i = 0; i < ELEMENTSOF(notes); i++) {
		note(w, "/A", "x", NULL, (uint64_t)notes[i][0], notes[i][1]);
		assert_int_equal(governor_sizes_generation(w->g), notes[i][2]);
	}
}

TEST(the_longest_names_are_kept_apart)
{
	char name[LABEL_MAX + 1] = "", digest[LABEL_MAX + 1] = "";
	WORLD(w, "");

	memset(name, 'n', LABEL_MAX);
	memset(digest, 'd', LABEL_MAX);
	note(w, "/A", name, digest, 10, true);
	note(w, "/A", name, digest, 30, true);
	assert_int_equal(sizes_find(&w->g->sizes, "/A", name, digest).typical_bytes, 20);
	digest[LABEL_MAX - 1] = 'e';
	assert_int_equal(sizes_find(&w->g->sizes, "/A", name, digest).n_runs, 0);
}

TEST(when_the_store_is_full_the_group_with_the_most_forgets)
{
	WORLD(w, "");
	char path[16], name[16];

	note(w, "/small", "x", NULL, 1, true);
	for (unsigned i = 0; i < 33000; i++) {
		snprintf(path, sizeof(path), "/%u", i % 9);
		snprintf(name, sizeof(name), "%u", i);
		note(w, path, name, NULL, 1, true);
	}
	assert_int_equal(w->g->sizes.count, 32768);
	assert_int_equal(sizes_find(&w->g->sizes, "/small", "x", NULL).n_runs, 1);
}

static void teach(World *w, const char *scope, const char *name, const char *digest,
		  uint64_t peak_mib, uint64_t typical_mib)
{
	LearnedSize size = { scope, name, peak_mib * MIB, 8, digest, typical_mib * MIB };

	require(governor_sizes_load(w->g, &size) >= 0);
}

static uint64_t known(World *w, JobSpec spec)
{
	Job *job;
	uint64_t bytes;

	spec.node = spec.node ?: world_cgroup(w, "/A");
	spec.sizing = SIZING_LEARNED;
	job = world_job(w, spec);
	bytes = job_estimate(w->g, job).size_bytes;
	world_end(w, job);
	return bytes;
}

#define KNOWN(w, ...) known(w, (JobSpec){ __VA_ARGS__ })

TEST(a_job_goes_by_what_is_nearest_to_it)
{
	WORLD(w, "");

	teach(w, "/A", "x", NULL, 320, 160);
	teach(w, "/A", "x", "own", 32, 32);
	teach(w, "/scope", "y", NULL, 64, 64);
	assert_mib(KNOWN(w, .name = "x"), 340);
	assert_mib(KNOWN(w, .name = "x", .scope = "/scope"), 340);
	assert_mib(KNOWN(w, .name = "y", .scope = "/scope"), 68);
	assert_mib(KNOWN(w, .name = "x", .digest = "new"), 340);
	assert_mib(KNOWN(w, .name = "x", .digest = "new", .pausable = true), 340);
	assert_mib(KNOWN(w, .name = "x", .digest = "own"), 34);
	teach(w, "/A", "x", "own", 320, 32);
	assert_mib(KNOWN(w, .name = "x", .digest = "own", .pausable = true), 340);
}

TEST(a_unit_shares_sizes_with_its_slice_only_if_its_group_is_built_in)
{
	WORLD(w, "");

	teach(w, "/", "x", NULL, 320, 320);
	teach(w, "/A", "x", NULL, 160, 160);
	assert_mib(KNOWN(w, .name = "x", .kind = JOB_CGROUP), 170);
	w->g->root->group->rules.builtin = true;
	assert_mib(KNOWN(w, .name = "x", .kind = JOB_CGROUP, .node = w->g->root), 340);
}

TEST(a_cgroup_teaches_its_size_only_if_it_was_seen_whole)
{
	WAYS(way, 4) {
		WORLD(w, POLICY("pause"));
		Job *job = grow(w, service(w, "/A/0.service"), 100);
		uint64_t cgroup_id = job->node->id;

		job->young = way != 1;
		job->stopped = way >= 2 ? RESULT_KILLED : RESULT_UNKNOWN;
		job->rehearsed = way == 3;
		governor_end_job(w->g, job, NULL, w->now);
		governor_report_result(w->g, cgroup_id, RESULT_SUCCESS, w->now);
		assert_int_equal(sizes_find(&w->g->sizes, "/A", "0.service", NULL).n_runs,
				 way == 0 || way == 3);
	}
}

TEST(nor_if_its_name_is_random_or_it_has_only_now_asked)
{
	WORLD(w, POLICY("pause"));
	Job *random = grow(w, service(w, "/A/run-r0123456789abcdef0123456789abcdef.scope"), 100);
	Node *asking = grow(w, service(w, "/A/1.service"), 100)->node;

	governor_end_job(w->g, random, NULL, w->now);
	assert_int_equal(w->g->sizes.count, 0);
	REQUEST(w, .node = asking, .kind = JOB_CGROUP);
	governor_report_result(w->g, asking->id, RESULT_SUCCESS, w->now);
	assert_int_equal(sizes_find(&w->g->sizes, "/A", "1.service", NULL).n_runs, 0);
}

TEST(the_typical_use_is_the_mean_over_the_time_that_a_job_ran)
{
	WORLD(w, POLICY("none"));
	Job *job = COMMAND(w, .name = "x", .sizing = SIZING_LEARNED);
	Size size;

	governor_report_use(w->g, job, 100 * MIB, w->now);
	governor_report_use(w->g, job, 100 * MIB, w->now + SECONDS(9));
	governor_report_use(w->g, job, 400 * MIB, w->now + SECONDS(9));
	governor_end_job(w->g, job, &(Outcome){ 400 * MIB, RESULT_SUCCESS }, w->now + SECONDS(10));
	size = sizes_find(&w->g->sizes, "/A", "x", NULL);
	assert_mib(size.peak_bytes, 400);
	assert_mib(size.typical_bytes, 130);
}

RUN_TESTS(T(those_with_a_finished_run_are_listed_and_can_be_forgotten),
	  T(there_is_something_to_store_after_a_run_or_a_new_peak),
	  T(the_longest_names_are_kept_apart),
	  T(when_the_store_is_full_the_group_with_the_most_forgets),
	  T(a_job_goes_by_what_is_nearest_to_it),
	  T(a_unit_shares_sizes_with_its_slice_only_if_its_group_is_built_in),
	  T(a_cgroup_teaches_its_size_only_if_it_was_seen_whole),
	  T(nor_if_its_name_is_random_or_it_has_only_now_asked),
	  T(the_typical_use_is_the_mean_over_the_time_that_a_job_ran))

/* A restart of the daemon, as the core sees it. */
#include "base/random.h"
#include "recording/workings.h"
#include "tests/sim/world.h"

static int copy_size(const LearnedSize *size, void *userdata)
{
	return governor_sizes_load(userdata, size);
}

static void copy_tree(World *w, const Governor *old)
{
	NODE_FOREACH(before, old->root) {
		Node *parent = before->parent ? map_get(&w->g->nodes, before->parent->id) : NULL,
		     *node;

		require(governor_add_node(w->g, parent, before->id, before->path, w->now, &node) >=
			0);
		node->userdata = before->userdata;
		governor_set_populated(w->g, node, before->populated, w->now);
	}
	NODE_FOREACH(before, old->root)
		if (before->sampled_at)
			governor_sample(w->g, map_get(&w->g->nodes, before->id), &before->sample,
					w->now);
}

static JobSpec spec_of(const World *w, const Job *job)
{
	return (JobSpec){
		.id = job->id,
		.node = map_get(&w->g->nodes, job->node->id),
		.kind = job->kind,
		.pool = job->pool->name,
		.lane = job->lane,
		.name = job->name,
		.digest = job->digest,
		.owner = job->owner,
		.user = job->user,
		.pausable = job->pausable,
		.repeatable = job->repeatable,
		.place = job->arrived_at,
		.sizing = job->sizing,
		.bytes = job->granted ? job->bytes : job->asked_bytes,
		.catch_up = job->catch_up,
		.outer = job->outer ? world_find_id(w, job->outer->id) : NULL,
		.userdata = job->userdata,
	};
}

static void copy_holder(World *w, const Job *before)
{
	json_auto_t *record = json_object();
	JobSpec spec = spec_of(w, before);
	Job *job;

	require(job_save(before, figures_in(record)) >= 0);
	require(governor_restore_job(w->g, &spec, before->borrowed, before->granted_at, w->now,
				     &job) >= 0);
	governor_load_job(w->g, job, figures_in(record), w->now);
}

static void ask_again(World *w, const Governor *old, uint64_t seed)
{
	_cleanup_free_ const Job **waiters = calloc(old->root->n_waiting_below + 1, sizeof(Job *));
	size_t count = 0;

	require(waiters);
	LIST_FOREACH(Job, job, &old->jobs, in_governor)
		if (job_is_waiting(job))
			waiters[count++] = job;
	while (count > 0) {
		size_t pick = random_between(&seed, 0, --count);
		JobSpec spec = spec_of(w, waiters[pick]);
		Job *job;

		require(governor_add_job(w->g, &spec, w->now, &job) >= 0);
		waiters[pick] = waiters[count];
		if (count > 0)
			world_dispatch(w);
	}
}

void world_restart(World *w, uint64_t seed)
{
	_cleanup_(governor_freep) Governor *old = w->g;
	json_auto_t *entries = json_array();

	require(workings_add_turns(entries, old, w->now) >= 0);
	require(workings_add_rest(entries, old, true, w->now) >= 0);
	require(governor_new(policy_rules(w->policy), world_on_event, w, &w->g) >= 0);
	require(governor_sizes_each(old, copy_size, w->g) >= 0);
	copy_tree(w, old);
	LIST_FOREACH(Job, job, &old->jobs, in_governor)
		if (job->granted && job->pool)
			copy_holder(w, job);
	governor_find_jobs(w->g, w->now);
	for (size_t i = 0; i < json_array_size(entries); i++) {
		const json_t *entry = json_array_get(entries, i);

		require(workings_load(w->g, entry_text(entry, "e"), entry, w->now) > 0);
	}
	governor_loaded(w->g, old->root->n_waiting_below, w->now);
	ask_again(w, old, seed);
}

/* The jobs arrive while the limit is empty, and are then given their state with no dispatch. */
#include "tests/sim/scene.h"

usec_t scene_ago(const Scene *s, double seconds)
{
	return s->w->now - SECONDS(seconds);
}

static Job *arrive(Scene *s, const Part *part, size_t number)
{
	char path[32];
	Node *node;

	if (part->size > 0)
		return REQUEST(s->w, .node = world_cgroup(s->w, part->path ?: "/A"),
			       .kind = JOB_COMMAND, .pausable = true,
			       .repeatable = part->repeatable, STATED(part->size * MIB));
	snprintf(path, sizeof(path), "/A/%zu.service", number);
	node = world_cgroup(s->w, part->path ?: path);
	world_dispatch(s->w);
	return node->job;
}

static void set_growth(const Scene *s, Job *job, const Part *part)
{
	job->growth = (Growth){ .mark_bytes = part->mib * MIB, .marked_at = s->w->now };
	if (part->rate > 0 || part->rested > 0) {
		job->growth.rate = max_u64(part->rate, 1) * MIB;
		job->growth.grew_at = scene_ago(s, part->rested);
		job->step_number = part->rested > 0 ? 0 : ++s->g->n_steps;
	}
	if (part->usual > 0) {
		job->growth.top_bytes = part->usual * MIB;
		job->growth.n_breaths = 2;
		job->growth.breathed_at = s->w->now;
	}
}

static void set_state(const Scene *s, Job *job, const Part *part)
{
	room_update(s->g, job, job->bytes, part->mib * MIB);
	set_growth(s, job, part);
	job->node->sample.usage_bytes = job->peak_bytes = job->used_bytes;
	job->node->sample.current_bytes = job->used_bytes;
	job->young = !part->old;
	job->arrived_at = job->granted_at = scene_ago(s, part->age + part->held);
	job->busy_at = part->busy ? s->w->now : 0;
	job->traits = (Traits){ .nature = part->size > 0 ? NATURE_FINITE : part->nature };
	if (part->timeout > 0)
		job->traits.deadline = job->granted_at + SECONDS(part->timeout);
	job->denial = part->denial;
	job->spared = part->spared;
	job->spared_at = s->w->now;
	if (part->restraint != RESTRAINT_NONE) {
		job_set_restraint(job, s->limit, part->restraint);
		job->restrained_at = scene_ago(s, part->held);
	}
}

Scene *scene_new(const char *keys, const Part *parts, size_t n_parts)
{
	Scene *s = calloc(1, sizeof(Scene));
	uint64_t mib = 0;
	char policy[256];

	require(s && n_parts <= ELEMENTSOF(s->jobs));
	snprintf(policy, sizeof(policy), "[Pool parser]\nMax=unlimited\n[Group a]\nMatch=A\n%s",
		 keys);
	s->w = world_new(policy);
	s->w->now = SECONDS(100000);
	s->g = s->w->g;
	s->limit = world_limit(s->w, "/A", 1000 * MIB)->limit;
	s->sample = &s->limit->node->sample;
	for (size_t i = 0; i < n_parts; i++) {
		s->jobs[i] = arrive(s, &parts[i], i);
		require(s->jobs[i] && s->jobs[i]->granted);
	}
	for (size_t i = 0; i < n_parts; i++) {
		set_state(s, s->jobs[i], &parts[i]);
		mib += parts[i].mib;
	}
	s->limit->brake_bytes = 0;
	scene_use(s, mib);
	memset(s->w->events, 0, sizeof(s->w->events));
	return s;
}

void scene_free(Scene *s)
{
	world_free(s->w);
	free(s);
}

void scene_use(Scene *s, uint64_t mib)
{
	s->limit->usage_bytes = s->sample->usage_bytes = s->sample->current_bytes = mib * MIB;
}

Survey *scene_survey(Scene *s)
{
	survey_done(&s->survey);
	s->g->now = s->w->now;
	s->survey = (Survey){ .g = s->g, .limit = s->limit };
	survey_take(&s->survey);
	order_allot(&s->survey);
	return &s->survey;
}

void scene_review(Scene *s)
{
	survey_done(&s->survey);
	s->g->now = s->w->now;
	ledger_review(s->g, s->limit);
}

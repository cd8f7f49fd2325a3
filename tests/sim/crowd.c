/* Each job has a service of its own, in /work.slice or in a team's slice there. */
#include "tests/sim/crowd.h"

#include "base/random.h"

#define TICK_USEC (5 * USEC_PER_MSEC)
#define REPORT_USEC (100 * USEC_PER_MSEC)
/* What all jobs together can fault in, in a second. */
#define MACHINE_RATE (800 * MIB)
#define SWAP_RATE (60 * MIB)
/* How much more slowly jobs go while those that run do not fit. */
#define THRASH_DIVISOR 50

Crowd crowd_new(uint64_t limit_bytes, const char *enforce)
{
	return (Crowd){ .limit_bytes = limit_bytes,
			.enforce = enforce,
			.policy = "",
			.freeze_delay = 15 * USEC_PER_MSEC };
}

SimJob *crowd_add(Crowd *crowd, SimJob job)
{
	require(crowd->n_jobs < CROWD_MAX);
	job.grain = job.grain ?: 256 * KIB;
	job.usage = job.progress = job.resident;
	job.size = max_u64(job.size, job.resident);
	crowd->jobs[crowd->n_jobs] = job;
	return &crowd->jobs[crowd->n_jobs++];
}

#define RUNNING_SIM_FOREACH(job, crowd)                                                            \
	FOREACH_ARRAY(job, (crowd)->jobs, (crowd)->n_jobs)                                         \
		if ((job)->fate == FATE_RUNNING)

static Node *node_of(const Crowd *crowd, const SimJob *job)
{
	return map_get(&crowd->world->g->nodes, job->node_id);
}

static Node *top_of(const Crowd *crowd)
{
	return world_cgroup(crowd->world, "/work.slice");
}

Job *crowd_job(const Crowd *crowd, const SimJob *job)
{
	const Node *node = node_of(crowd, job);

	if (node && job->asks)
		LIST_FOREACH(Job, each, &node->jobs, in_node)
			if (each->pool)
				return each;
	return node && !job->asks ? node->job : NULL;
}

static SimJob *sim_job_at(Crowd *crowd, const Node *node)
{
	FOREACH_ARRAY(job, crowd->jobs, crowd->n_jobs)
		if (job->node_id == node->id)
			return job;
	abort();
}

static void on_event(const Event *event, void *userdata)
{
	Crowd *crowd = userdata;
	SimJob *job = event->job ? sim_job_at(crowd, event->node) : NULL;

	crowd->n_reclaims += event->kind == EVENT_RECLAIM;
	if (!job)
		return;
	job->n_pauses += event->kind == EVENT_PAUSE;
	job->n_parks += event->kind == EVENT_PARK;
	job->was_stuck |= event->kind == EVENT_JOB_STUCK;
	if (event->word || event->kind == EVENT_GRANTED)
		crowd->decisions = (crowd->decisions * 31 + event->kind) * 31 + (job - crowd->jobs);
}

static void ask(Crowd *crowd, SimJob *job)
{
	World *w = crowd->world;
	JobSpec spec = { .id = ++w->last_id,
			 .node = node_of(crowd, job),
			 .kind = JOB_COMMAND,
			 .pool = "parser",
			 .name = job->name,
			 .digest = job->digest,
			 .owner = job->node_id,
			 .pausable = job->pausable,
			 .repeatable = job->repeatable,
			 .place = job->place,
			 .sizing = job->stated ? SIZING_STATED : SIZING_LEARNED,
			 .bytes = job->stated };
	Job *asked;

	require(governor_add_job(w->g, &spec, w->now, &asked) >= 0);
	job->place = asked->arrived_at;
	job->fate = FATE_WAITING;
}

static void begin(Crowd *crowd, SimJob *job)
{
	char path[128], team[32] = "";

	if (job->team)
		snprintf(team, sizeof(team), "/team%u.slice", job->team);
	snprintf(path, sizeof(path), "/work.slice%s/job%td.service", team, job - crowd->jobs);
	job->node_id = world_cgroup(crowd->world, path)->id;
	sim(node_of(crowd, job))->own_bytes = job->usage;
	job->fate = FATE_RUNNING;
	job->granted_at = crowd->now;
	if (job->asks)
		ask(crowd, job);
}

static void end(Crowd *crowd, SimJob *job, Fate fate, Result result)
{
	World *w = crowd->world;
	Node *node = node_of(crowd, job);
	uint64_t cgroup_id = node->id;

	sim(node)->own_bytes = 0;
	sim(node)->oom_kills += fate == FATE_OOM_KILLED;
	if (job->asks)
		governor_end_job(w->g, crowd_job(crowd, job), &(Outcome){ job->usage, result },
				 w->now);
	else if (fate == FATE_OOM_KILLED)
		world_sample(w, node);
	governor_remove_node(w->g, node, w->now);
	governor_report_result(w->g, cgroup_id, result, w->now);
	job->fate = fate;
	job->ended_at = crowd->now;
	job->usage = job->progress = job->rested = job->worked = job->stops_at = 0;
	job->in_swap = false;
	crowd->n_finished += fate == FATE_FINISHED;
	crowd->n_lost += fate > FATE_FINISHED;
}

static uint64_t demand_of(const Crowd *crowd, bool running_only)
{
	uint64_t bytes = 0;

	RUNNING_SIM_FOREACH(job, crowd)
		if (!running_only || !(job->stops_at || job->in_swap))
			bytes += job->usage;
	return bytes;
}

/* Tells the sampler's stand-in what the kernel would. */
static void account(Crowd *crowd)
{
	SimCgroup *top = sim(top_of(crowd));
	uint64_t held = 0, total = demand_of(crowd, false);

	RUNNING_SIM_FOREACH(job, crowd) {
		sim(node_of(crowd, job))->own_bytes = job->in_swap ? 0 : job->usage;
		sim(node_of(crowd, job))->swappable_bytes = min_u64(job->usage, crowd->swap_bytes);
		held += job->in_swap ? 0 : job->usage;
	}
	top->swapped_out_bytes = sub_sat(held, crowd->limit_bytes);
	held -= top->swapped_out_bytes;
	top->swappable_bytes = min_u64(held, sub_sat(crowd->swap_bytes, total - held));
}

static void measure(Crowd *crowd, bool all)
{
	World *w = crowd->world;

	RUNNING_SIM_FOREACH(job, crowd) {
		Job *core = crowd_job(crowd, job);
		bool idle =
			job->sleeps && (job->progress == job->size || job->progress == job->first);

		if (!core || !(all || (job->asks && crowd->now % REPORT_USEC == 0)))
			continue;
		if (job->asks)
			governor_report_use(w->g, core, job->usage, w->now);
		if (all && core->node->job)
			world_sample(w, core->node);
		if (all && !idle && !job->stops_at && !job->resident)
			governor_report_job(w->g, core, REPORT_BUSY, 0, w->now);
	}
}

static void follow_swap(Crowd *crowd, SimJob *job, Job *core)
{
	if (job->in_swap == (core->restraint == RESTRAINT_PARK)) {
		job->moved_at = 0;
	} else if (!job->moved_at) {
		job->moved_at = crowd->now + mul_div(job->usage, USEC_PER_SEC, SWAP_RATE) + 1;
	} else if (crowd->now >= job->moved_at) {
		job->in_swap = !job->in_swap;
		governor_report_job(crowd->world->g, core, REPORT_MOVED, 0, crowd->world->now);
	}
}

static void obey(Crowd *crowd, SimJob *job)
{
	Job *core = crowd_job(crowd, job);
	Traits traits = job->traits;

	if (!core || !core->granted)
		return;
	if (job->fate == FATE_WAITING || (!job->asks && !job->job_id)) {
		job->fate = FATE_RUNNING;
		job->granted_at = crowd->now;
		job->job_id = core->id;
		traits.nature = job->asks ? NATURE_FINITE : traits.nature;
		traits.deadline = job->timeout ? crowd->world->now + job->timeout : 0;
		governor_set_traits(crowd->world->g, core, &traits, crowd->world->now);
	}
	if (core->restraint == RESTRAINT_NONE || core->rehearsed)
		job->stops_at = 0;
	else if (!job->stops_at)
		job->stops_at = crowd->now + crowd->freeze_delay;
	job->clamped_above = core->rehearsed                      ? 0
			     : core->restraint == RESTRAINT_CLAMP ? job->clamped_above ?: job->usage
								  : 0;
	if (core->rehearsed)
		return;
	follow_swap(crowd, job, core);
	if (core->stopped == RESULT_KILLED) {
		end(crowd, job, FATE_KILLED, RESULT_KILLED);
	} else if (core->stopped == RESULT_REQUEUED) {
		end(crowd, job, FATE_NEW, RESULT_REQUEUED);
		job->n_requeues++;
		job->job_id = 0;
	}
}

/* The kernel sleeps for 64 s times the square of the excess, for each 256 KiB, but not for 10 ms.
 */
static uint64_t throttled_rate(uint64_t usage, uint64_t high)
{
	uint64_t free = sub_sat(high + high / 80, usage), ppm;

	if (high == 0)
		return UINT64_MAX;
	ppm = mul_div(sub_sat(usage + free, high), PPM_WHOLE, high);
	return mul_div(free, USEC_PER_SEC, TICK_USEC) +
	       mul_div(256 * KIB, USEC_PER_SEC,
		       clamp_u64(mul_div(ppm * 64, ppm, PPM_WHOLE), 1, 2 * USEC_PER_SEC));
}

static void work(Crowd *crowd, SimJob *job, uint64_t rate, usec_t usec)
{
	uint64_t goal = job->first && job->rested < job->rest ? job->first : job->size;
	const SimJob *other = job->waits_for;

	if (job->progress < goal)
		job->progress = min_u64(job->progress + mul_div(rate, usec, USEC_PER_SEC), goal);
	else if (goal < job->size)
		job->rested += usec;
	else if (!other || other->fate > FATE_RUNNING || other->progress == other->size)
		job->worked += usec;
	job->usage = (job->progress + job->grain - 1) / job->grain * job->grain;
	if (job->worked / (100 * USEC_PER_MSEC) % 2 == 1)
		job->usage += job->breath;
	if (job->worked >= job->hold && job->progress == job->size)
		end(crowd, job, FATE_FINISHED, RESULT_SUCCESS);
}

static bool is_still(const Crowd *crowd, const SimJob *job)
{
	return job->in_swap ||
	       (job->stops_at && crowd->now >= job->stops_at && !job->clamped_above);
}

static uint64_t starved_rate(const Crowd *crowd, const SimJob *job, uint64_t rate)
{
	static const uint64_t tenths[] = { 0, 0, 1, 3, 10 };
	uint64_t dice = crowd->now / SECONDS(0.2) * CROWD_MAX + (uint64_t)(job - crowd->jobs);

	if (job->progress < 3 * MIB)
		rate = min_u64(rate, 16 * MIB);
	return rate * tenths[random_between(&dice, 0, ELEMENTSOF(tenths) - 1)] / 10;
}

/* Returns the bytes charged. */
static uint64_t advance(Crowd *crowd)
{
	uint64_t high = top_of(crowd)->limit->brake_bytes;
	bool thrashing = demand_of(crowd, true) > crowd->limit_bytes;
	uint64_t charged = 0, n_growing = 0;

	RUNNING_SIM_FOREACH(job, crowd)
		n_growing += job->progress < job->size && !is_still(crowd, job);
	RUNNING_SIM_FOREACH(job, crowd) {
		uint64_t rate = min_u64(job->rate, MACHINE_RATE / max_u64(n_growing, 1));
		uint64_t before = job->usage;
		uint64_t braked = high ? throttled_rate(demand_of(crowd, false), high) : rate;

		rate = min_u64(rate,
			       min_u64(braked, throttled_rate(job->usage, job->clamped_above)));
		if (crowd->starved)
			rate = starved_rate(crowd, job, rate);
		if (job->stops_at) {
			job->restrained_for += TICK_USEC;
			job->longest_restraint =
				max_u64(job->longest_restraint, sub_sat(crowd->now, job->stops_at));
		}
		if (job->timeout && crowd->now - job->granted_at > job->timeout)
			end(crowd, job, FATE_KILLED, RESULT_KILLED);
		else if (!is_still(crowd, job))
			work(crowd, job, rate, thrashing ? TICK_USEC / THRASH_DIVISOR : TICK_USEC);
		charged += sub_sat(job->usage, before);
	}
	return charged;
}

/* As the kernel does, with oom_score_adj at 1000 for a victim and a command over its stated size.
 */
static void kill_one(Crowd *crowd)
{
	SimJob *chosen = NULL;
	uint64_t most = 0;

	RUNNING_SIM_FOREACH(job, crowd) {
		const Job *core = crowd_job(crowd, job);
		bool marked = (core && core->victim_of && !core->node->group->rules.gate.observe) ||
			      (job->stated && job->usage > job->stated);
		uint64_t score = job->usage + marked * (crowd->limit_bytes + crowd->swap_bytes);

		if (score > most) {
			most = score;
			chosen = job;
		}
	}
	require(chosen);
	end(crowd, chosen, FATE_OOM_KILLED, RESULT_OOM_KILLED);
}

static void start_jobs(Crowd *crowd, bool resident)
{
	size_t n_running = 0;

	RUNNING_SIM_FOREACH(job, crowd)
		n_running++;
	FOREACH_ARRAY(job, crowd->jobs, crowd->n_jobs)
		if (job->fate == FATE_NEW && job->start <= crowd->now &&
		    resident == !!job->resident &&
		    (!crowd->most_at_once || n_running++ < crowd->most_at_once))
			begin(crowd, job);
}

static bool has_work(const Crowd *crowd)
{
	FOREACH_ARRAY(job, crowd->jobs, crowd->n_jobs)
		if (job->fate <= FATE_RUNNING &&
		    (job->hold != FOREVER || job->progress < job->size))
			return true;
	return false;
}

static bool is_look_due(const Crowd *crowd, uint64_t charged)
{
	const Node *top = top_of(crowd);
	const Limit *limit = top->limit;
	usec_t since = crowd->world->now - top->sampled_at;
	uint64_t to_gate = max_u64(sub_sat(limit->throttle_bytes, limit->usage_bytes), MIB);

	return charged >= min_u64(limit->budget_bytes, limit->gate.closed ? UINT64_MAX : to_gate) ||
	       since >= min_u64(min_u64(limit->interval, node_sample_interval(top)), USEC_PER_SEC);
}

static void decide(Crowd *crowd, uint64_t *charged)
{
	World *w = crowd->world;
	bool looks = crowd->attentive || is_look_due(crowd, *charged);

	account(crowd);
	if (looks) {
		world_sample(w, top_of(crowd));
		*charged = 0;
	}
	measure(crowd, (looks && limit_is_watched(top_of(crowd)->limit)) ||
			       crowd->now % USEC_PER_SEC == 0);
	world_dispatch(w);
	FOREACH_ARRAY(job, crowd->jobs, crowd->n_jobs)
		if (job->fate == FATE_WAITING || job->fate == FATE_RUNNING)
			obey(crowd, job);
}

static World *open_world(Crowd *crowd)
{
	char policy[1024];

	snprintf(policy, sizeof(policy),
		 "[Pool parser]\nMax=unlimited\n[Group work]\nMatch=work.slice work.slice/*.slice\n"
		 "Enforce=%s\n%s",
		 crowd->enforce, crowd->policy);
	crowd->world = world_new(policy);
	crowd->world->also = on_event;
	crowd->world->userdata = crowd;
	start_jobs(crowd, true);
	world_limit(crowd->world, "/work.slice", crowd->limit_bytes);
	return crowd->world;
}

static void restart(Crowd *crowd)
{
	NODE_FOREACH(node, crowd->world->g->root)
		if (node->sampled_at)
			world_sample(crowd->world, node);
	world_dispatch(crowd->world);
	if (!crowd->only_samples)
		world_restart(crowd->world, crowd->now);
	world_dispatch(crowd->world);
}

void crowd_run(Crowd *crowd, usec_t longest)
{
	_cleanup_(world_freep) World *w = open_world(crowd);
	uint64_t charged = 0;

	for (; crowd->now < longest && has_work(crowd); crowd->now += TICK_USEC) {
		w->now += TICK_USEC;
		start_jobs(crowd, false);
		charged += advance(crowd);
		while (demand_of(crowd, false) > crowd->limit_bytes + crowd->swap_bytes)
			kill_one(crowd);
		if (!crowd->lag || crowd->now % crowd->lag == 0)
			decide(crowd, &charged);
		if (crowd->restart_at && crowd->now == crowd->restart_at)
			restart(crowd);
		if (crowd->watch)
			crowd->watch(crowd, crowd->userdata);
	}
	crowd->world = NULL;
}

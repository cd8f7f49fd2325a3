/* Seeded random runs of the scheduler, checked after each step against counts kept apart from it.
 */
#include "base/random.h"
#include "tests/sim/world.h"

#define SEEDS 150
#define STEPS 400
#define LIMIT (1000 * MIB)

static const char *const paths[] = { "/A/x", "/A/y", "/A/y/inner", "/A/z", "/B", "/C/deep/er" };
static const char *const lanes[] = { NULL, "p", "q" };
static const char *const policies[] = {
	"[Pool parser]\nMax=3\n[Pool job]\nMax=5\n[Group a]\nMatch=A/*\nMaxPermits=3\n",
	"[Pool parser]\nMax=6\nPerLane=2\n[Group y]\nMatch=A/y\nWeight=4\nMaxReserved=400M\n",
	"[Pool parser]\nMax=1\n[Pool job]\nMax=2\n[Group a]\nMatch=A/**\nWeight=2\n",
};

typedef struct Tally {
	unsigned pool, group, lane;
	uint64_t reserved, claimed_under_a;
} Tally;

static bool same_lane(const Job *a, const Job *b)
{
	return a->pool == b->pool && a->lane && b->lane && streq(a->lane, b->lane);
}

static bool is_under_a(const Job *job)
{
	return startswith(job->node->path, "/A");
}

static Tally tally(const Governor *g, const Job *about)
{
	Tally t = { 0 };

	LIST_FOREACH(Job, other, &g->jobs, in_governor) {
		bool same_group = other->node->group == about->node->group;

		if (!other->granted || !other->pool || other == about)
			continue;
		t.pool += other->pool == about->pool;
		t.group += same_group;
		t.lane += same_group && same_lane(other, about);
		t.reserved += same_group ? other->bytes : 0;
		t.claimed_under_a += is_under_a(other) ? other->bytes : 0;
	}
	return t;
}

static bool counts_allow(const Job *job, Tally t)
{
	const GroupRules *rules = &job->node->group->rules;

	return t.pool < job->pool->max && t.group < rules->max_permits &&
	       t.lane < job->pool->per_lane && t.reserved + job->bytes <= rules->max_reserved_bytes;
}

static void check_grant(const Event *event, void *userdata)
{
	const World *w = userdata;
	Tally t;

	if (event->kind != EVENT_GRANTED)
		return;
	t = tally(w->g, event->job);
	assert_true(counts_allow(event->job, t));
	if (is_under_a(event->job))
		assert_true(t.claimed_under_a + event->job->bytes < LIMIT * 95 / 100);
}

/* A waiter that the counts and the room allow may be held only to keep room for another. */
static void check_no_lost_wake_up(const World *w)
{
	const Job *next = world_cgroup((World *)w, "/A")->limit->next;

	LIST_FOREACH(Job, job, &w->g->jobs, in_governor) {
		Tally t = tally(w->g, job);
		uint64_t kept = next && next != job ? next->bytes : 0;

		if (!job->granted && counts_allow(job, t))
			assert_true(is_under_a(job) &&
				    t.claimed_under_a + job->bytes + kept > LIMIT * 90 / 100);
	}
}

static Job *pick(const World *w, uint64_t *seed, bool granted)
{
	Job *chosen = NULL;
	uint64_t count = 0;

	LIST_FOREACH(Job, job, &w->g->jobs, in_governor)
		if (job->granted == granted && random_between(seed, 0, count++) == 0)
			chosen = job;
	return chosen;
}

static void end(World *w, Job *job)
{
	if (!job)
		return;
	sim(job->node)->own_bytes -= job->used_bytes;
	world_end(w, job);
}

static void step(World *w, uint64_t *seed)
{
	uint64_t dice = random_between(seed, 0, 99);
	Node *node = world_cgroup(w, paths[random_between(seed, 0, ELEMENTSOF(paths) - 1)]);
	Job *holder = pick(w, seed, true);

	if (dice < 42) {
		REQUEST(w, .node = node, .pool = dice % 2 ? "job" : "parser",
			.lane = lanes[random_between(seed, 0, 2)],
			STATED(random_between(seed, 1, dice < 8 ? 400 : 120) * MIB));
	} else if (dice < 72) {
		end(w, holder);
	} else if (dice < 78) {
		end(w, pick(w, seed, false));
	} else if (dice < 94 && holder) {
		uint64_t bytes = random_between(seed, holder->used_bytes, holder->bytes);

		sim(holder->node)->own_bytes += bytes - holder->used_bytes;
		governor_report_use(w->g, holder, bytes, w->now);
	} else if (dice < 97) {
		assert_int_equal(world_set_policy(w, policies[dice % ELEMENTSOF(policies)]), 0);
	} else if (!startswith(node->path, "/A") && sim(node)->own_bytes == 0) {
		governor_remove_node(w->g, node, w->now);
	}
	world_advance(w, SECONDS(0.25));
}

static void check_nothing_is_left(const World *w)
{
	assert_true(list_is_empty(&w->g->jobs));
	LIST_FOREACH(Pool, pool, &w->g->pools, in_governor)
		assert_true(pool->n_granted + pool->n_waiting == 0 && list_is_empty(&pool->line));
	LIST_FOREACH(Group, group, &w->g->groups, in_governor)
		assert_int_equal(group->n_granted + group->n_waiting + group->reserved_bytes +
					 group->n_lanes + group->n_working,
				 0);
	NODE_FOREACH(node, w->g->root)
		assert_memory_equal(&node->below, &(Holdings){ 0 }, sizeof(Holdings));
}

TEST(no_limit_is_exceeded_no_wake_up_lost_and_no_permit_leaked)
{
	for (uint64_t number = 1; number <= SEEDS; number++) {
		WORLD(w, policies[number % ELEMENTSOF(policies)]);
		uint64_t seed = number;

		w->also = check_grant;
		w->userdata = w;
		world_limit(w, "/A", LIMIT);
		for (int i = 0; i < STEPS; i++) {
			step(w, &seed);
			check_no_lost_wake_up(w);
		}
		assert_true(w->events[EVENT_GRANTED] > STEPS / 10);
		for (Job *holder; (holder = pick(w, &seed, true));) {
			end(w, holder);
			world_advance(w, SECONDS(0.2));
		}
		check_nothing_is_left(w);
	}
}

TEST(nobody_starves_under_a_steady_stream_of_small_requests)
{
	for (uint64_t number = 1; number <= SEEDS; number++) {
		WORLD(w, "[Pool parser]\nMax=12\n[Group a]\nMatch=A/*\n[Group "
			 "x]\nMatch=A/x\nWeight=8\n");
		uint64_t seed = number;
		Job *large = NULL;
		int turns = 0;

		world_limit(w, "/A", LIMIT);
		for (; !large || !large->granted; turns++) {
			require(turns < 100);
			while (world_cgroup(w, "/A/x")->group->n_waiting < 3)
				REQUEST(w, .node = world_cgroup(w, "/A/x"),
					STATED(random_between(&seed, 40, 150) * MIB));
			if (turns == 10)
				large = REQUEST(
					w, .node = world_cgroup(w, number % 2 ? "/A/x" : "/A/y"),
					STATED(random_between(&seed, 300, 900) * MIB));
			if (!large || !large->granted)
				end(w, pick(w, &seed, true));
			world_advance(w, SECONDS(0.2));
		}
	}
}

/* Three groups with endless queues. Returns the Jain index of permit time over weight. */
static double jain_index(const char *policy, const usec_t lengths[3])
{
	WORLD(w, policy);
	double sum = 0, squares = 0, held[3] = { 0 };
	Node *nodes[] = { world_cgroup(w, "/A"), world_cgroup(w, "/B"), world_cgroup(w, "/C") };

	for (int tick = 0; tick < 2000; tick++) {
		for (size_t i = 0; i < 3; i++) {
			while (nodes[i]->group->n_waiting < 10)
				REQUEST(w, .node = nodes[i]);
			held[i] +=
				(double)nodes[i]->group->n_granted / nodes[i]->group->rules.weight;
		}
		w->now += lengths[2];
		for (size_t i = 0; i < 3; i++)
			LIST_FOREACH(Job, job, &nodes[i]->jobs, in_node)
				if (job->granted && w->now - job->granted_at >= lengths[i])
					world_end(w, job);
	}
	for (size_t i = 0; i < 3; i++) {
		sum += held[i];
		squares += held[i] * held[i];
	}
	return sum * sum / (3 * squares);
}

TEST(permit_time_is_shared_by_weight_whatever_the_length_of_jobs)
{
	static const usec_t even[] = { SECONDS(1), SECONDS(1), SECONDS(1) };
	static const usec_t uneven[] = { SECONDS(20), SECONDS(1), SECONDS(1) };
	static const usec_t brief[] = { SECONDS(2), SECONDS(0.1), SECONDS(0.1) };
	static const usec_t all_brief[] = { SECONDS(0.9), SECONDS(0.3), SECONDS(0.05) };

	for (int max = 1; max <= 8; max++) {
		char plain[64], weighted[160];

		snprintf(plain, sizeof(plain), "[Pool parser]\nMax=%d\n", max);
		snprintf(weighted, sizeof(weighted),
			 "%s[Group b]\nMatch=B\nWeight=2\n[Group c]\nMatch=C\nWeight=4\n", plain);
		assert_true(jain_index(weighted, even) >= 0.96);
		assert_true(jain_index(plain, uneven) >= 0.96);
		assert_true(jain_index(plain, brief) >= 0.96);
		assert_true(jain_index(plain, all_brief) >= 0.96);
	}
}

RUN_TESTS(T(no_limit_is_exceeded_no_wake_up_lost_and_no_permit_leaked),
	  T(nobody_starves_under_a_steady_stream_of_small_requests),
	  T(permit_time_is_shared_by_weight_whatever_the_length_of_jobs))

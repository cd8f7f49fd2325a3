/* What a grant, a cancellation and a review cost the core, with few jobs and with many. */
#include <math.h>

#include "base/clock.h"
#include "tests/sim/world.h"

#define OPERATIONS 20000
#define REVIEWS 1000
#define REPEATS 5

typedef struct Queueing {
	const char *title;
	bool learned, cancels;
	unsigned n_groups;
} Queueing;

static void ask(World *w, const Queueing *load, Node *const *nodes, uint64_t number)
{
	REQUEST(w, .node = nodes[number % load->n_groups], .name = format_u64(number).text,
		.sizing = load->learned ? SIZING_LEARNED : SIZING_STATED,
		.bytes = 500 * MIB + number * 7919 % 1000 * KIB);
}

/* Microseconds for one job's end and another's arrival, as time passes at 10,000 a second. */
static double cost(const Queueing *load, unsigned n_waiting)
{
	WORLD(w, "[Pool parser]\nMax=unlimited\n[Group teams]\nMatch=A/*\n");
	Node *nodes[10];
	usec_t started;

	world_limit(w, "/A", 1000 * MIB);
	for (unsigned i = 0; i < load->n_groups; i++) {
		char path[16];

		snprintf(path, sizeof(path), "/A/%u", i);
		nodes[i] = world_cgroup(w, path);
	}
	for (unsigned i = 0; i <= n_waiting; i++)
		ask(w, load, nodes, i);
	started = clock_now();
	for (unsigned i = 0; i < OPERATIONS; i++) {
		Job *holder = job_walk_next(w->g->root, NULL);

		w->now += 100;
		world_end(w, load->cancels ? LIST_NEXT_ITEM(&w->g->jobs, holder, Job, in_governor)
					   : holder);
		ask(w, load, nodes, n_waiting + 1 + i);
	}
	return (double)(clock_now() - started) / OPERATIONS;
}

/* Microseconds to judge the jobs under a limit that is 70% full, as each in turn grows past its
 * size. */
static double review_cost(unsigned n_running)
{
	WORLD(w, "");
	Node *node = world_limit(w, "/A", 100 * MIB * n_running);
	_cleanup_free_ Job **jobs = calloc(n_running, sizeof(Job *));
	uint64_t used = 70 * MIB * n_running;
	usec_t started;

	require(jobs);
	/* The host is as empty for many jobs as for few, or it would have to be judged too. */
	world_limit(w, "/", 10 * used);
	/* Once a job has kept to its size, the rest start together. */
	world_end(w, REQUEST(w, .node = node, STATED(MIB)));
	for (unsigned i = 0; i < n_running; i++) {
		jobs[i] = REQUEST(w, .node = node, .kind = JOB_COMMAND, .pool = "job",
				  .pausable = true, STATED((40 + i * 7919 % 29) * MIB));
		require(jobs[i]->granted);
	}
	FOREACH_ARRAY(job, jobs, n_running) {
		governor_set_traits(w->g, *job, &(Traits){ 0 }, w->now);
		governor_report_use(w->g, *job, 70 * MIB, w->now);
	}
	started = clock_now();
	for (unsigned i = 0; i < REVIEWS; i++) {
		Job *job = jobs[i * 7919 % n_running];

		w->now += USEC_PER_MSEC;
		governor_report_use(w->g, job, job->used_bytes + 256 * KIB, w->now);
		world_use(w, node, used += 256 * KIB);
	}
	return (double)(clock_now() - started) / REVIEWS;
}

static void compare_reviews(void)
{
	double few = 1e9, many = 1e9;

	for (int i = 0; i < REPEATS; i++) {
		few = fmin(few, review_cost(100));
		many = fmin(many, review_cost(1000));
	}
	printf("| A decision among 1,000 running jobs, to 100 | %.2f; %.1f against %.1f µs | at "
	       "most 15: %s |\n",
	       many / few, many, few, many <= 15 * few ? "met" : "MISSED");
}

int main(void)
{
	static const Queueing loads[] = {
		{ "A grant, stated sizes", false, false, 1 },
		{ "A grant, learned sizes", true, false, 1 },
		{ "A grant, ten groups", false, false, 10 },
		{ "A cancellation, learned sizes", true, true, 1 },
	};

	FOREACH_ARRAY(load, loads, ELEMENTSOF(loads)) {
		double few = 1e9, many = 1e9;

		/* The least of each, since a busy machine only ever adds. */
		for (int i = 0; i < REPEATS; i++) {
			few = fmin(few, cost(load, 100));
			many = fmin(many, cost(load, 10000));
		}
		printf("| %s, 10,000 waiting for room, to 100 | %.2f; %.1f against %.1f µs | at "
		       "most 2: "
		       "%s |\n",
		       load->title, many / few, many, few, many <= 2 * few ? "met" : "MISSED");
	}
	compare_reviews();
	return EXIT_SUCCESS;
}

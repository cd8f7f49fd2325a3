/* What a grant and a cancellation cost the core, with few jobs waiting for room and with many. */
#include "base/clock.h"
#include "tests/sim/world.h"

#define OPERATIONS 20000
#define REPEATS 5

typedef struct Load {
	const char *title;
	bool learned, cancels;
	unsigned n_groups;
} Load;

static void ask(World *w, const Load *load, Node *const *nodes, uint64_t number)
{
	REQUEST(w, .node = nodes[number % load->n_groups], .name = format_u64(number).text,
		.sizing = load->learned ? SIZING_LEARNED : SIZING_STATED,
		.bytes = 500 * MIB + number * 7919 % 1000 * KIB);
}

/* Microseconds for one job's end and another's arrival, as time passes at 10,000 a second. */
static double cost(const Load *load, unsigned n_waiting)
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

int main(void)
{
	static const Load loads[] = {
		{ "A grant, stated sizes", false, false, 1 },
		{ "A grant, learned sizes", true, false, 1 },
		{ "A grant, ten groups", false, false, 10 },
		{ "A cancellation, learned sizes", true, true, 1 },
	};

	FOREACH_ARRAY(load, loads, ELEMENTSOF(loads)) {
		double few = 1e9, many = 1e9;

		/* The least of each, since a busy machine only ever adds. */
		for (int i = 0; i < REPEATS; i++) {
			double with_few = cost(load, 100), with_many = cost(load, 10000);

			few = with_few < few ? with_few : few;
			many = with_many < many ? with_many : many;
		}
		printf("| %s, 10,000 waiting for room, to 100 | %.2f; %.1f against %.1f µs | at "
		       "most 2: "
		       "%s |\n",
		       load->title, many / few, many, few, many <= 2 * few ? "met" : "MISSED");
	}
	return EXIT_SUCCESS;
}

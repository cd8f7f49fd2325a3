/* Sweeps the starts and ends of runs in the order of time. */
#include "daemon/history/query/overlap.h"

struct Edge {
	usec_t time;
	uint64_t bytes, limit_bytes;
	bool start, held;
};

int overlap_add(Overlap *o, const UnheldRun *run)
{
	Edge edge = { run->start, run->peak_bytes, run->limit_bytes, true, run->held };

	if (o->n_edges == o->capacity) {
		size_t capacity = max_u64(2 * o->capacity, 2);
		Edge *edges = reallocarray(o->edges, capacity, sizeof(Edge));

		if (!edges)
			return -ENOMEM;
		o->edges = edges;
		o->capacity = capacity;
	}
	o->edges[o->n_edges++] = edge;
	edge.time = add_sat(run->start, max_u64(run->duration, 1));
	edge.start = false;
	o->edges[o->n_edges++] = edge;
	o->n_held += run->held;
	return 0;
}

static int compare_edges(const void *a, const void *b)
{
	const Edge *left = a, *right = b;

	if (left->time != right->time)
		return left->time < right->time ? -1 : 1;
	return left->start - right->start;
}

Overruns overlap_estimate(Overlap *o)
{
	uint64_t bytes = 0, n_held = 0;
	Overruns estimate = { 0 };
	bool counted = false;

	if (o->n_held == 0)
		return estimate;
	qsort(o->edges, o->n_edges, sizeof(Edge), compare_edges);
	FOREACH_ARRAY(edge, o->edges, o->n_edges) {
		bytes = edge->start ? bytes + edge->bytes : bytes - edge->bytes;
		n_held = edge->start ? n_held + edge->held : n_held - edge->held;
		if (bytes <= edge->limit_bytes) {
			counted = false;
		} else if (n_held > 0) {
			estimate.n_overruns += !counted;
			estimate.peak_bytes = max_u64(estimate.peak_bytes, bytes);
			counted = true;
		}
	}
	return estimate;
}

void overlap_clear(Overlap *o)
{
	free(o->edges);
	*o = (Overlap){ 0 };
}

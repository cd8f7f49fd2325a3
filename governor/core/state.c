/* The workings that no input can set, and that decisions depend on. */
#include "core/state.h"

#include "core/internal.h"

/* Clients that have lost the daemon try again more often than this. */
#define EXPECTED_USEC (1500 * USEC_PER_MSEC)

typedef struct Field {
	const char *name;
	size_t offset, size;
	uint64_t most; /* or PAST, for what can be no greater than the time now */
} Field;

#define PAST (USEC_INFINITY - 1)
#define FIELD(type, member, most)                                                                  \
	{                                                                                          \
#member, offsetof(type, member), sizeof(((type *)NULL)->member), most              \
	}
#define JOB(member, most) FIELD(Job, member, most)
#define LIMIT(member, most) FIELD(Limit, member, most)

static const Field job_fields[] = {
	JOB(asked_bytes, BYTES_MAX),
	{ "promised_bytes", offsetof(Job, owned_bytes), sizeof(uint64_t), BYTES_MAX },
	JOB(size_bytes, BYTES_MAX),
	JOB(size_unproven, 1),
	JOB(first_reserved_bytes, BYTES_MAX),
	JOB(mean_bytes, BYTES_MAX),
	JOB(mean_usec, PAST),
	JOB(used_bytes, BYTES_MAX),
	JOB(peak_bytes, BYTES_MAX),
	JOB(arrived_at, PAST),
	JOB(charged, 1),
	JOB(reports, 1),
	JOB(observed, 1),
	JOB(young, 1),
	JOB(oom_kills, INT64_MAX),
	JOB(traits.forbidden, UINT32_MAX),
	JOB(traits.nature, NATURE_SERVICE),
	JOB(traits.started_at, PAST),
	JOB(traits.deadline, INT64_MAX),
	JOB(growth.low_bytes, BYTES_MAX),
	JOB(growth.step_bytes, BYTES_MAX),
	JOB(growth.overshoot_bytes, BYTES_MAX),
	{ "growth.mark_bytes", offsetof(Job, growth.high_bytes), sizeof(uint64_t), BYTES_MAX },
	JOB(growth.base_bytes, BYTES_MAX),
	JOB(growth.stepped_at, PAST),
	JOB(growth.grew_at, PAST),
	JOB(growth.rose_at, PAST),
	JOB(growth.rest_usec, INT32_MAX),
	JOB(growth.rested, 1),
	JOB(growth.span_bytes, BYTES_MAX),
	JOB(growth.earlier_span_bytes, BYTES_MAX),
	JOB(growth.span_at, PAST),
	JOB(restrained_at, PAST),
	JOB(paused_usec, PAST),
	{ "denial", offsetof(Job, shortage), sizeof(Shortage), SHORTAGE_FULL },
	JOB(spared, SHORTAGE_FULL),
	JOB(stuck, 1),
	JOB(busy_at, PAST),
	JOB(left_alone_until, INT64_MAX),
	JOB(visited_until, INT64_MAX),
	{ 0 },
};

static const Field limit_fields[] = {
	LIMIT(gate.closed, 1),
	LIMIT(gate.stuck, 1),
	LIMIT(gate.lowest_bytes, INT64_MAX),
	LIMIT(gate.progress_at, PAST),
	LIMIT(stall_ppm, PPM_WHOLE),
	LIMIT(stall_total, INT64_MAX),
	LIMIT(stall_at, PAST),
	LIMIT(roomy_at, PAST),
	LIMIT(unseen_bytes, BYTES_MAX),
	LIMIT(others.steady, 2 * BYTES_MAX),
	LIMIT(others.low, 2 * BYTES_MAX),
	LIMIT(others.high, 2 * BYTES_MAX),
	LIMIT(others.since, PAST),
	LIMIT(lately.typical_bytes, BYTES_MAX),
	LIMIT(lately.longest_usec, PAST),
	LIMIT(lately.count, UINT16_MAX),
	LIMIT(lately.ended_at, PAST),
	LIMIT(lately.kept_to_size, 1),
	LIMIT(passers[0], PAST),
	LIMIT(passers[1], PAST),
	LIMIT(passers[2], PAST),
	LIMIT(passers[3], PAST),
	LIMIT(passers[4], PAST),
	LIMIT(passers[5], PAST),
	LIMIT(passers[6], PAST),
	LIMIT(passers[7], PAST),
	LIMIT(level, UINT64_MAX),
	LIMIT(started_at, PAST),
	LIMIT(held_bytes, BYTES_MAX),
	LIMIT(rise_bytes, BYTES_MAX),
	LIMIT(held_at, PAST),
	LIMIT(filling_at, PAST),
	LIMIT(reclaimed_at, PAST),
	{ 0 },
};

static const Field group_fields[] = {
	FIELD(Group, served, UINT64_MAX),
	FIELD(Group, served_at, PAST),
	{ 0 },
};

/* Zero is what a missing figure reads as, so it is left out. */
static int put(Figures figures, const char *name, uint64_t value)
{
	return value == 0 ? 0 : figures.put(figures.userdata, name, (int64_t)value);
}

static uint64_t get(Figures figures, const char *name, uint64_t most)
{
	return min_u64((uint64_t)figures.get(figures.userdata, name), most);
}

static int save(const void *structure, const Field *field, Figures figures)
{
	int r = 0;

	for (; r >= 0 && field->name; field++) {
		const void *member = (const char *)structure + field->offset;

		if (field->size == sizeof(bool))
			r = put(figures, field->name, *(const bool *)member);
		else if (field->size == sizeof(uint32_t))
			r = put(figures, field->name, *(const uint32_t *)member);
		else
			r = put(figures, field->name, *(const uint64_t *)member);
	}
	return r;
}

static void load(void *structure, const Field *field, Figures figures, usec_t now)
{
	for (; field->name; field++) {
		uint64_t value = get(figures, field->name, field->most == PAST ? now : field->most);
		void *member = (char *)structure + field->offset;

		if (field->size == sizeof(bool))
			*(bool *)member = value != 0;
		else if (field->size == sizeof(uint32_t))
			*(uint32_t *)member = (uint32_t)value;
		else
			*(uint64_t *)member = value;
	}
}

int job_save(const Job *job, Figures figures)
{
	int r = save(job, job_fields, figures);

	if (r >= 0)
		r = put(figures, "earlier", job->order <= job->node->group->barrier_order);
	if (r >= 0 && job->granted)
		r = put(figures, "reserved_bytes", job->bytes);
	if (r >= 0 && job->granted)
		r = put(figures, "granted_at", job->granted_at);
	if (r >= 0 && job->held_for)
		r = put(figures, "restraint", job->restraint);
	if (r >= 0 && job->held_for)
		r = put(figures, "held_for", job->held_for->id);
	return r;
}

static void load_restraint(Job *job, Figures figures)
{
	Restraint restraint = (Restraint)get(figures, "restraint", RESTRAINT_PARK);
	uint64_t limit_id = get(figures, "held_for", UINT64_MAX);

	job_set_restraint(job, NULL, RESTRAINT_NONE);
	LIMIT_FOREACH_ABOVE(limit, job->node)
		if (limit->id == limit_id && limit->kind != LIMIT_HEAP && job->granted &&
		    restraint != RESTRAINT_NONE)
			job_set_restraint(job, limit, restraint);
}

void governor_load_job(Governor *g, Job *job, Figures figures, usec_t now)
{
	usec_t arrived_at = job->arrived_at;

	g->now = now;
	job_detach(g, job);
	load(job, job_fields, figures, now);
	job->arrived_at = job->arrived_at ?: arrived_at;
	job->observed &= job->granted;
	if (job->granted && get(figures, "granted_at", now) > 0) {
		job->granted_at = get(figures, "granted_at", now);
		job->bytes = get(figures, "reserved_bytes", BYTES_MAX);
	}
	/* A record of 0.1 has none of these. */
	if (job->growth.rest_usec == 0) {
		job->first_reserved_bytes = job->bytes;
		job->size_bytes = job->owned_bytes;
		job->growth.rest_usec = REST_USEC;
		job->growth.span_at = job->granted ? now : 0;
		job->growth.low_bytes = job->growth.span_bytes = job->used_bytes;
	}
	if (get(figures, "earlier", 1) && job->node->group->cordoned && !job->granted)
		job->node->group->barrier_order = job->order;
	job_attach(g, job);
	load_restraint(job, figures);
	job_review_later(g, job);
}

int node_save(const Node *node, Figures figures)
{
	int r = put(figures, "bytes", node->ceiling_bytes);

	if (r >= 0)
		r = put(figures, "silent_bytes", node->silent_bytes);
	return r >= 0 && node_is_group(node) ? save(node->group, group_fields, figures) : r;
}

void governor_load_node(Governor *g, Node *node, Figures figures, usec_t now)
{
	uint64_t silent = get(figures, "silent_bytes", UINT64_MAX);

	g->now = now;
	if (node_is_group(node))
		load(node->group, group_fields, figures, now);
	/* The ceiling is of no use if it was for other holders than there are now. */
	if (get(figures, "bytes", BYTES_MAX) == 0 || (silent > 0 && silent != node->silent_bytes))
		return;
	node->ceiling_bytes = get(figures, "bytes", BYTES_MAX);
	room_note_sample(g, node);
}

int limit_save(const Limit *limit, Figures figures)
{
	return save(limit, limit_fields, figures);
}

void governor_load_limit(Governor *g, Limit *limit, Figures figures, usec_t now)
{
	g->now = now;
	load(limit, limit_fields, figures, now);
	gate_judge(g, limit);
}

int governor_turns_each(const Governor *g, int (*visit)(const Turn *turn, void *userdata),
			void *userdata)
{
	LIST_FOREACH(Pool, pool, &g->pools, in_governor)
		LIST_FOREACH(Queue, queue, &pool->line, in_line)
			LIST_FOREACH(Lane, lane, &queue->lanes, in_queue) {
				Turn turn = { queue->group->node, pool->name, lane->name,
					      queue->credit_usec, pool->brief_usec };
				int r = visit(&turn, userdata);

				if (r < 0)
					return r;
			}
	return 0;
}

int governor_load_turn(Governor *g, const Turn *turn)
{
	Pool *pool = pool_find_active(g, turn->pool);
	Queue *queue;
	Lane *lane;
	int r;

	if (turn->credit_usec > CREDIT_MAX_USEC || turn->credit_usec < -CREDIT_MAX_USEC)
		return -EBADMSG;
	if (!pool)
		return 0;
	r = lane_ensure(g, turn->node->group, pool, turn->lane, false, &lane);
	if (r < 0)
		return r;
	/* A holder may have put them in line already. */
	queue = lane->queue;
	queue_set_ready(queue, false);
	queue->credit_usec = turn->credit_usec;
	pool->brief_usec = turn->brief_usec < USEC_PER_SEC ? turn->brief_usec : 0;
	queue->place = ++g->counter;
	list_append(&pool->line, &queue->in_line);
	list_append(&queue->lanes, &lane->in_queue);
	return 0;
}

void governor_find_jobs(Governor *g, usec_t now)
{
	g->now = now;
	while (workloads_place(g))
		;
}

void governor_loaded(Governor *g, uint32_t n_waiting, usec_t now)
{
	g->now = now;
	g->started = true;
	g->dispatched_order = g->counter;
	g->n_expected = n_waiting;
	g->expected_until = now + EXPECTED_USEC;
	/* Nobody saw what jobs did meanwhile, so those that others wait for get the benefit of it.
	 */
	LIST_FOREACH(Limit, limit, &g->limits, in_governor)
		if (limit->n_paused > 0)
			RUNNING_FOREACH(job, limit->node)
				if (!job->restraint && job->growth.grew_at > 0)
					job->growth.grew_at = now + SETTLE_USEC;
	heaps_expire(g);
	hold_review_subtree(g, g->root);
	LIST_FOREACH(Group, group, &g->groups, in_governor)
		group_review(g, group);
}

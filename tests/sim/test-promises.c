/* Sharing room fairly, over seeded streams of jobs. */
#include "base/random.h"
#include "tests/sim/world.h"

#define SEEDS UINT64_C(40)

/* Each group keeps jobs of one size and length waiting, from a certain time on. */
typedef struct Stream {
	const char *path;
	uint64_t bytes;
	usec_t length, from;
	Job *jobs[24];
	uint64_t served; /* MiB times steps, since the measuring began */
} Stream;

#define STEP_USEC SECONDS(0.1)

static void stream_step(World *w, Stream *s, bool measures)
{
	FOREACH_ARRAY(slot, s->jobs, ELEMENTSOF(s->jobs)) {
		if (*slot && (*slot)->granted && w->now - (*slot)->granted_at >= s->length)
			world_end(w, TAKE_PTR(*slot));
		if (!*slot && w->now >= s->from)
			*slot = REQUEST(w, .node = world_cgroup(w, s->path), STATED(s->bytes));
	}
	FOREACH_ARRAY(slot, s->jobs, ELEMENTSOF(s->jobs))
		if (measures && *slot && (*slot)->granted)
			s->served += s->bytes / MIB;
}

#define TEAMS "[Pool parser]\nMax=unlimited\n[Group teams]\nMatch=top/*\n"

TEST(shares_converge_from_two_job_lengths_on)
{
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		uint64_t dice = seed * 977, weight = seed % 4 == 0 ? 2 : 1, percent;
		WORLD(w, weight == 1 ? TEAMS : TEAMS "[Group b]\nMatch=top/b\nWeight=2\n");
		usec_t length = SECONDS(random_between(&dice, 2, 8));
		Stream a = { "/top/a", random_between(&dice, 45, 100) * MIB, length, 0, { 0 }, 0 };
		Stream b = { "/top/b", random_between(&dice, 100, 400) * MIB, length, 0, { 0 }, 0 };

		world_limit(w, "/top", 1000 * MIB);
		b.from = w->now + random_between(&dice, length, 20 * length);
		while (w->now < b.from + 12 * length) {
			stream_step(w, &a, w->now >= b.from + 2 * length);
			stream_step(w, &b, w->now >= b.from + 2 * length);
			world_advance(w, STEP_USEC);
		}
		percent = 100 * b.served / max_u64(a.served + b.served, 1);
		assert_in_range(percent, weight == 1 ? 40 : 57, weight == 1 ? 60 : 77);
	}
}

TEST(every_waiter_that_fits_runs_within_a_few_job_lengths)
{
	static const char *const paths[] = { "/top/a", "/top/b", "/top/c" };

	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		uint64_t dice = seed * 977, lasting = random_between(&dice, 0, 500) * MIB;
		WORLD(w, TEAMS);
		Stream streams[2];
		JobSpec spec = { .node = world_cgroup(w, paths[seed % 3]) };
		const Job *waiter = NULL;

		world_limit(w, "/top", 1000 * MIB);
		REQUEST(w, .node = world_cgroup(w, "/top/lasting"), STATED(lasting));
		for (size_t i = 0; i < ELEMENTSOF(streams); i++)
			streams[i] = (Stream){ .path = paths[i],
					       .bytes = random_between(&dice, 5, 80) * MIB,
					       .length = SECONDS(random_between(&dice, 1, 4)) };
		spec.sizing = seed % 2 ? SIZING_STATED : SIZING_LEARNED;
		spec.bytes = seed % 2 ? random_between(&dice, 100 * MIB, 890 * MIB - lasting) : 0;
		for (usec_t since = w->now + SECONDS(seed * 2); !waiter || !waiter->granted;) {
			stream_step(w, &streams[0], false);
			stream_step(w, &streams[1], false);
			if (!waiter && w->now >= since)
				waiter = world_job(w, spec);
			world_advance(w, STEP_USEC);
			assert_true(w->now < since + SECONDS(seed % 3 == 2 ? 8 : 90));
		}
	}
}

RUN_TESTS(T(shares_converge_from_two_job_lengths_on),
	  T(every_waiter_that_fits_runs_within_a_few_job_lengths))

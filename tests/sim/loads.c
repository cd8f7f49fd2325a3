/* Every figure of a load comes from its seed. */
#include "tests/sim/loads.h"

#include "base/random.h"

Crowd load_burst(const char *enforce, uint64_t seed, SimJob model)
{
	static const char *const digests[] = { "", "40", "80", "120", "", "200" };
	unsigned sizes[] = { 40,  200, 40, 80, 40,  120, 40, 80,  200, 40, 80, 40,
			     120, 40,  80, 40, 200, 40,  80, 120, 40,  80, 40, 40 };
	Crowd crowd = crowd_new(512 * MIB, enforce);

	for (size_t left = ELEMENTSOF(sizes); left > 0; left--) {
		size_t pick = random_between(&seed, 0, left - 1);
		SimJob *job = crowd_add(&crowd, model);

		job->size = sizes[pick] * MIB;
		job->stated = model.stated ? job->size : 0;
		job->name = "hog";
		job->digest = digests[sizes[pick] / 40];
		job->hold = SECONDS(3);
		job->sleeps = true;
		job->start = crowd.n_jobs * 20 * USEC_PER_MSEC;
		sizes[pick] = sizes[left - 1];
	}
	return crowd;
}

Crowd load_services(const char *enforce, uint64_t seed)
{
	uint64_t limit = random_between(&seed, 400, 4000) * MIB,
		 n_jobs = random_between(&seed, 8, 40);
	uint64_t fastest = random_between(&seed, 20, 400) * MIB;
	uint64_t largest = limit / random_between(&seed, 3, 8);
	usec_t spread = SECONDS(random_between(&seed, 0, 10));
	bool huge_pages = random_between(&seed, 0, 2) == 0;
	Crowd crowd = crowd_new(limit, enforce);

	crowd.freeze_delay = random_between(&seed, 1, 20) * USEC_PER_MSEC;
	for (uint64_t n = random_between(&seed, 0, 3); n > 0; n--)
		crowd_add(&crowd, (SimJob){ .resident = limit / random_between(&seed, 10, 30),
					    .hold = FOREVER });
	while (n_jobs-- > 0) {
		SimJob *job = crowd_add(&crowd, (SimJob){ .grain = huge_pages ? 2 * MIB : 0 });

		job->size = random_between(&seed, largest / 8, largest);
		job->rate = random_between(&seed, fastest / 3, fastest);
		job->hold = random_between(&seed, 500, 8000) * USEC_PER_MSEC;
		job->start = random_between(&seed, 0, spread);
		job->sleeps = random_between(&seed, 0, 1);
	}
	return crowd;
}

Crowd load_wrong_sizes(uint64_t seed, Net net)
{
	static const char *const names[] = { "a", "b", "c" };
	uint64_t limit = random_between(&seed, 400, 2000) * MIB,
		 n_jobs = random_between(&seed, 8, 24);
	Crowd crowd = crowd_new(limit, "none");

	crowd.swap_bytes = net == NET_SWAP ? 8 * limit : 0;
	while (n_jobs-- > 0) {
		SimJob *job = crowd_add(&crowd, (SimJob){ .asks = true, .pausable = true });
		uint64_t kind = random_between(&seed, 0, 3);

		job->repeatable = net == NET_REPEAT;
		job->size = random_between(&seed, limit / 30, limit / random_between(&seed, 2, 6));
		job->rate = random_between(&seed, 40, 400) * MIB;
		job->hold = random_between(&seed, 500, 6000) * USEC_PER_MSEC;
		job->start = random_between(&seed, 0, SECONDS(10));
		job->sleeps = random_between(&seed, 0, 1);
		/* Namesakes of other sizes make what is learned stale. */
		job->name = names[random_between(&seed, 0, 2)];
		job->digest = names[random_between(&seed, 0, 2)];
		if (kind == 0)
			job->stated = job->size + job->grain;
		else if (kind == 1)
			job->stated = job->size / random_between(&seed, 2, 10);
		if (random_between(&seed, 0, 2) == 0) {
			job->first = job->size / 8;
			job->rest = SECONDS(random_between(&seed, 1, 12));
		}
	}
	return crowd;
}

Crowd load_ungoverned(Crowd crowd)
{
	crowd.enforce = "none";
	FOREACH_ARRAY(job, crowd.jobs, crowd.n_jobs) {
		job->asks = false;
		job->stated = 0;
	}
	return crowd;
}

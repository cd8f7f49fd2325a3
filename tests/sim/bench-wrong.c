/* The simulator's part of the benchmark of wrong sizes. It prints rows of a table. */
#include "tests/sim/loads.h"

#define MIXES 30

int main(void)
{
	static const char *const nets[] = { "no swap", "swap", "repeatable" };

	for (Net net = NET_NONE; net <= NET_REPEAT; net++) {
		unsigned total = 0, finished = 0, finished_alone = 0, wronged = 0;

		for (uint64_t seed = 1; seed <= MIXES; seed++) {
			Crowd crowd = load_wrong_sizes(seed, net), alone = load_ungoverned(crowd);

			crowd_run(&crowd, HOUR);
			crowd_run(&alone, crowd.now * 10);
			total += crowd.n_jobs;
			finished += crowd.n_finished;
			finished_alone += alone.n_finished;
			FOREACH_ARRAY(job, crowd.jobs, crowd.n_jobs)
				wronged += job->stated >= job->size && job->fate != FATE_FINISHED;
		}
		printf("| %d simulated mixes, %s | %u of %u finish, and %u without memgov; %u lost "
		       "within "
		       "their size | %s |\n",
		       MIXES, nets[net], finished, total, finished_alone, wronged,
		       wronged == 0 && (net == NET_NONE || finished == total) ? "met" : "MISSED");
	}
	return EXIT_SUCCESS;
}

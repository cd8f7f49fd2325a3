/* A workload for tests and benchmarks: touches memory, holds it, and exits. */

#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macro.h"
#include "base/units.h"

#define HUGE_PAGE_BYTES (2 * MIB)
#define LEAK_MIB (64 * KIB)
#define EXIT_USAGE 2

static const char usage[] =
	"usage: hog [OPTIONS] MIB\n"
	"       hog [OPTIONS] --leak\n"
	"Prints \"holding MIB\" once the memory is touched, and \"done MIB\" at the end.\n"
	"  --rate MIB    touch at most this much a second\n"
	"  --hold TIME   keep the memory this long, or \"forever\" (default: 0)\n"
	"  --repeat N    free it and start again, N times in all\n"
	"  --huge        use transparent huge pages (default: never)\n"
	"  --leak        grow until killed";

typedef struct Options {
	uint64_t mib, mib_per_second, repeat;
	usec_t hold;
	bool huge;
} Options;

static uint64_t count_argument(const char *text)
{
	uint64_t count;

	if (parse_u64(text, &count) < 0 || count > UINT32_MAX)
		errx(EXIT_USAGE, "not a count: %s", text);
	return count;
}

static Options parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "rate", required_argument, NULL, 'r' },
		{ "hold", required_argument, NULL, 't' },
		{ "repeat", required_argument, NULL, 'n' },
		{ "huge", no_argument, NULL, 'H' },
		{ "leak", no_argument, NULL, 'l' },
		{ 0 },
	};
	Options options = { .repeat = 1 };
	int option;

	while ((option = getopt_long(argc, argv, "", known, NULL)) >= 0) {
		if (option == 'r')
			options.mib_per_second = count_argument(optarg);
		else if (option == 'n')
			options.repeat = count_argument(optarg);
		else if (option == 'H')
			options.huge = true;
		else if (option == 'l')
			options.mib = LEAK_MIB;
		else if (option == 't' && streq(optarg, "forever"))
			options.hold = USEC_INFINITY;
		else if (option != 't' || parse_duration(optarg, &options.hold) < 0)
			errx(EXIT_USAGE, "%s", usage);
	}
	if (argc - optind != (options.mib ? 0 : 1))
		errx(EXIT_USAGE, "%s", usage);
	if (!options.mib)
		options.mib = count_argument(argv[optind]);
	return options;
}

/*
 * In slices, so that time spent frozen does not count: a job that is paused does no work, and a
 * single sleep would let it finish the moment that it was thawed.
 */
static void work_for(usec_t duration)
{
	const usec_t slice = 100 * USEC_PER_MSEC;

	while (duration > 0) {
		usec_t start = clock_now(), step = min_u64(duration, slice);

		usleep((useconds_t)step);
		duration = sub_sat(duration, min_u64(clock_now() - start, 2 * slice));
	}
}

static void touch(volatile char *memory, const Options *options)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);

	for (uint64_t mib = 0; mib < options->mib; mib++) {
		usec_t start = clock_now();

		for (size_t offset = 0; offset < MIB; offset += page)
			memory[mib * MIB + offset] = 1;
		if (options->mib_per_second > 0)
			work_for(sub_sat(start + USEC_PER_SEC / options->mib_per_second,
					 clock_now()));
	}
}

static void hog(const Options *options)
{
	size_t size = options->mib * MIB + HUGE_PAGE_BYTES;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	if (madvise(memory, size, options->huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE) < 0 &&
	    options->huge)
		err(EXIT_FAILURE, "madvise");

	touch(memory + (-(uintptr_t)memory % HUGE_PAGE_BYTES), options);
	printf("holding %" PRIu64 "\n", options->mib);
	fflush(stdout);
	work_for(options->hold);
	munmap(memory, size);
}

int main(int argc, char **argv)
{
	Options options = parse_options(argc, argv);

	for (uint64_t round = 0; round < options.repeat; round++)
		hog(&options);
	printf("done %" PRIu64 "\n", options.mib);
	return EXIT_SUCCESS;
}

/* The simulator's half of tests/prove. */
#include <err.h>
#include <getopt.h>
#include <math.h>

#include "tests/sim/families.h"
#include "tests/sim/judge.h"

#define EXIT_USAGE 2

static const char usage[] = "usage: tests/prove [OPTIONS] FAMILY... | all | FILE.jsonl[.gz]\n"
			    "  --seed N     the first load's seed (1)\n"
			    "  --loads N    how many loads; 1 if a seed is given\n"
			    "  --summary    leave out the line for each load\n"
			    "  --faults     only the lines of loads with a fault\n"
			    "  --trace      print every decision\n"
			    "  --no-bpf     only the mark guides the kernel's choice\n"
			    "  --cpus N     how many tasks can take memory at full speed (2)\n"
			    "  --guest      also play each load in a guest on the counted clock\n"
			    "For a file of recorded curves:\n"
			    "  --jobs N     the size of the sample (1500)\n"
			    "  --width N    at most this many at once (32)\n"
			    "  --limit MIB  the limit, before it is divided (32768)\n"
			    "  --smaller N  divide sizes by this (32)\n"
			    "  --faster N   divide times by this (10)\n"
			    "Families:";

typedef struct Options {
	uint64_t seed, n_loads, n_cpus;
	int summary, faults, trace, no_bpf, json;
	Scale scale;
} Options;

static const char *const fault_names[N_FAULTS] = { "touched", "harmed", "lost", "slower", "slow" };

static void exit_with_usage(void)
{
	fprintf(stderr, "%s\n", usage);
	for (const Family *family = families; family->name; family++)
		fprintf(stderr, "  %-14s %s\n", family->name, family->description);
	exit(EXIT_USAGE);
}

static void parse_options(int argc, char **argv, Options *o)
{
	const struct option known[] = {
		{ "seed", required_argument, NULL, 's' },
		{ "loads", required_argument, NULL, 'n' },
		{ "cpus", required_argument, NULL, 'c' },
		{ "jobs", required_argument, NULL, 'j' },
		{ "width", required_argument, NULL, 'w' },
		{ "limit", required_argument, NULL, 'l' },
		{ "smaller", required_argument, NULL, 'm' },
		{ "faster", required_argument, NULL, 'f' },
		{ "summary", no_argument, &o->summary, 1 },
		{ "faults", no_argument, &o->faults, 1 },
		{ "trace", no_argument, &o->trace, 1 },
		{ "no-bpf", no_argument, &o->no_bpf, 1 },
		{ "json", no_argument, &o->json, 1 },
		{ 0 },
	};
	uint64_t n = 0;

	for (int option; (option = getopt_long(argc, argv, "", known, NULL)) >= 0;) {
		if (option == '?' ||
		    (option && (parse_u64(optarg, &n) < 0 || n == 0 || n > UINT32_MAX)))
			exit_with_usage();
		if (option == 's')
			o->seed = n;
		else if (option == 'n')
			o->n_loads = n;
		else if (option == 'c')
			o->n_cpus = n;
		else if (option == 'j')
			o->scale.n_jobs = (unsigned)n;
		else if (option == 'w')
			o->scale.width = (unsigned)n;
		else if (option == 'l')
			o->scale.limit_bytes = n * MIB;
		else if (option == 'm')
			o->scale.size_divisor = n;
		else if (option == 'f')
			o->scale.time_divisor = n;
	}
	if (optind == argc)
		exit_with_usage();
}

static double seconds(usec_t usec)
{
	return (double)usec / USEC_PER_SEC;
}

static void print_faults(const char *run, unsigned faults)
{
	for (int i = 0; i < N_FAULTS; i++)
		if (faults & 1U << i)
			printf(" %s:%s", run, fault_names[i]);
}

static void print_load(uint64_t seed, const Load *load, const Verdict *v)
{
	printf("%5ju %5zu %7.1f | %4u %7.1f | %3u %7.1f | %4u %7.1f", (uintmax_t)seed,
	       load->n_tasks, seconds(load_bound(load)), v->alone.n_lost, seconds(v->alone.took),
	       v->best_count, v->best_count ? seconds(v->fixed.took) : NAN, v->peaks.n_lost,
	       seconds(v->peaks.took));
	printf(" | %4u %7.1f %5.0f%% | %4u %7.1f %5.0f%% |", v->first.n_lost,
	       seconds(v->first.took), 100 * v->first.paused_share, v->learned.n_lost,
	       seconds(v->learned.took), 100 * v->learned.paused_share);
	print_faults("first", v->first.faults);
	print_faults("learned", v->learned.faults);
	putchar('\n');
}

static void print_json(uint64_t seed, const Load *load, const Verdict *v)
{
	const Score *scores[] = { &v->alone, &v->fixed, &v->peaks, &v->first, &v->learned };
	static const char *const names[] = { "alone", "fixed", "peaks", "first", "learned" };

	printf("{\"seed\":%ju,\"best_count\":%u,\"bound\":%.3f,", (uintmax_t)seed, v->best_count,
	       seconds(load_bound(load)));
	for (size_t i = 0; i < ELEMENTSOF(scores); i++)
		printf("\"%s\":{\"lost\":%u,\"seconds\":%.3f,\"paused\":%.3f},", names[i],
		       scores[i]->n_lost, seconds(scores[i]->took), scores[i]->paused_share);
	printf("\"load\":");
	load_print(load, stdout);
	puts("}");
}

static int compare_doubles(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* The median and the worst. A run that lost a job did less work, so its time does not count. */
static void print_ratios(const Verdict *verdicts, size_t n, size_t run, size_t peer)
{
	_cleanup_free_ double *ratios = calloc(n, sizeof(double));
	size_t count = 0;

	require(ratios);
	FOREACH_ARRAY(v, verdicts, n) {
		const Score *runs[] = { &v->first, &v->learned },
			    *peers[] = { &v->alone, &v->fixed, &v->peaks };

		if (peers[peer]->took > 0 &&
		    peers[peer]->n_lost + runs[run]->n_lost <= v->n_tasks / 100)
			ratios[count++] = (double)runs[run]->took / peers[peer]->took;
	}
	qsort(ratios, count, sizeof(double), compare_doubles);
	if (count > 0)
		printf(" | %5.2f %5.2f", ratios[count / 2], ratios[count - 1]);
	else
		printf(" | %5s %5s", "-", "-");
}

static void print_summary(const char *name, const Verdict *verdicts, size_t n)
{
	for (size_t run = 0; run < 2; run++) {
		unsigned n_tasks = 0, n_lost = 0, n_lost_alone = 0, n_faults[N_FAULTS] = { 0 };
		double paused = 0;

		FOREACH_ARRAY(v, verdicts, n) {
			const Score *score = run ? &v->learned : &v->first;

			n_tasks += v->n_tasks;
			n_lost += score->n_lost;
			n_lost_alone += v->alone.n_lost;
			paused += score->paused_share / n;
			for (int i = 0; i < N_FAULTS; i++)
				n_faults[i] += score->faults >> i & 1;
		}
		printf("%-14.14s %-7s %5zu %5u | %5u %6u | %5.0f%%", name,
		       run ? "learned" : "first", n, n_tasks, n_lost, n_lost_alone, 100 * paused);
		for (size_t peer = 0; peer < 3; peer++)
			print_ratios(verdicts, n, run, peer);
		printf(" |");
		for (int i = 0; i < N_FAULTS; i++)
			if (n_faults[i] > 0)
				printf(" %s %u", fault_names[i], n_faults[i]);
		putchar('\n');
	}
	fflush(stdout);
}

static void print_summary_head(void)
{
	puts("                                   | jobs lost    |        | median and worst time, "
	     "to that of       |\n"
	     "family         run     loads  jobs |  with  alone | paused | no governor | best "
	     "count  | true peaks  | loads with a fault");
}

/* family is NULL for a recorded file. */
static void prove(const Options *o, const char *name, const Family *family, FILE *file)
{
	uint64_t n = o->n_loads ?: o->seed || !family ? 1 : family->n_loads;
	_cleanup_free_ Verdict *verdicts = calloc(n, sizeof(Verdict));

	require(verdicts);
	if (!o->summary && !o->json)
		printf("%-19.19s | no governor  | best count  | true peaks   | first run           "
		       "| learned             |\n"
		       " seed  jobs   bound | lost seconds |   n seconds | lost seconds | lost "
		       "seconds paused | lost seconds paused | faults\n",
		       name);
	for (uint64_t i = 0, seed = o->seed ?: 1; i < n; i++, seed++) {
		_cleanup_(load_done) Load load = { 0 };
		Verdict *v = &verdicts[i];

		if (family)
			load = family_load(family, seed);
		else if (recorded_load(file, o->scale, seed, &load) < 0)
			errx(EXIT_FAILURE, "%s: each line must be JSON with name, seconds and mib",
			     name);
		load.n_cpus = (unsigned)o->n_cpus ?: load.n_cpus;
		*v = judge_load((Machine){
			.load = &load, .no_bpf = o->no_bpf, .trace = o->trace ? stdout : NULL });
		judge_peers(&load, v);
		if (o->json)
			print_json(seed, &load, v);
		else if (!o->summary && (!o->faults || v->first.faults || v->learned.faults))
			print_load(seed, &load, v);
	}
	if (o->json)
		return;
	if (!o->summary)
		print_summary_head();
	print_summary(name, verdicts, n);
}

int main(int argc, char **argv)
{
	Options o = { .scale = { 1500, 32, 32 * GIB, 32, 10 } };

	parse_options(argc, argv, &o);
	o.summary |= streq(argv[optind], "all") && !o.faults;
	if (o.summary)
		print_summary_head();
	for (int i = optind; i < argc; i++) {
		FILE *file;

		if (streq(argv[i], "all")) {
			for (const Family *family = families; family->name; family++)
				prove(&o, family->name, family, NULL);
		} else if (family_find(argv[i])) {
			prove(&o, argv[i], family_find(argv[i]), NULL);
		} else if ((file = fopen(argv[i], "re"))) {
			prove(&o, basename(argv[i]), NULL, file);
			fclose(file);
		} else {
			warn("%s is no family, and cannot be opened", argv[i]);
			exit_with_usage();
		}
	}
	return EXIT_SUCCESS;
}

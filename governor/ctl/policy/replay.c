/* memgovctl replay: what another policy would have decided. */
#include <limits.h>

#include "base/file.h"
#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/command.h"
#include "ctl/policy/comparison.h"
#include "ctl/policy/paths.h"
#include "ctl/table.h"

/* Under another policy, decisions are taken at each input instead of when the daemon took them. */
#define TOLERANCE_USEC (50 * USEC_PER_MSEC)

#define CAVEAT                                                                                     \
	"A replay cannot know how workloads would have answered. Memory use is as recorded,\n"     \
	"even where a job would have been held or started sooner, and each permit is held for\n"   \
	"as long as it was. The kernel's kills are not shown. A service's pauses can be\n"         \
	"replayed only if it was under Enforce= then, if only with Observe=yes.\n"

static const char help[] =
	"Usage: memgovctl replay FILE [POLICY...] [--svg PICTURE] [--json]\n\n"
	"Runs a recording through the rules again, and shows what would have differed.\n"
	"Each POLICY is a file or a directory, and together they replace the recorded\n"
	"policy. With none, that is used. It needs no daemon.\n\n" CAVEAT "\n"
	"Example:\n"
	"  memgovctl replay nightly.memgov /etc/memgov.conf.d stricter.conf --svg nightly.svg\n";

static json_t *describe_track(const Comparison *c, const Track *track)
{
	const Toggles *sides = track->sides;

	return json_pack("{s:s s:b s:{s:I s:I} s:{s:I s:I}}", "name", track->name, "differs",
			 track_differs(c, track), "recorded", "times",
			 (json_int_t)(sides[0].count + 1) / 2, "usec",
			 (json_int_t)toggles_total(c, &sides[0]), "replayed", "times",
			 (json_int_t)(sides[1].count + 1) / 2, "usec",
			 (json_int_t)toggles_total(c, &sides[1]));
}

static json_t *describe_side(const Waits *w, Side side)
{
	return json_pack("{s:I s:I s:I}", "granted", (json_int_t)w->n_granted[side],
			 "mean_wait_usec", (json_int_t)(w->total[side] / w->n_requests),
			 "longest_wait_usec", (json_int_t)w->longest[side]);
}

static json_t *summarize(const Comparison *c)
{
	_cleanup_json_ json_t *gates = json_array(), *groups = json_array(), *jobs = json_array(),
			      *stops = json_array(), *requests = json_array();
	json_t *const sections[] = { [TRACK_GATE] = gates,
				     [TRACK_GROUP] = groups,
				     [TRACK_JOB] = jobs,
				     [TRACK_STOP] = stops };
	json_int_t n_differences = 0;
	int r = 0;

	LIST_FOREACH(Track, track, &c->tracks, in_comparison) {
		n_differences += track_differs(c, track);
		if (!track_is_empty(track))
			r |= json_array_append_new(sections[track->kind], describe_track(c, track));
	}
	LIST_FOREACH(Waits, w, &c->waits, in_comparison) {
		n_differences += (json_int_t)w->n_different;
		r |= json_array_append_new(
			requests,
			json_pack("{s:s% s:s s:I s:I s:I s:o s:o}", "cgroup", w->cgroup,
				  (size_t)(w->pool - w->cgroup - 1), "pool", w->pool, "requests",
				  (json_int_t)w->n_requests, "different",
				  (json_int_t)w->n_different, "refused", (json_int_t)w->n_refused,
				  "recorded", describe_side(w, SIDE_RECORDED), "replayed",
				  describe_side(w, SIDE_REPLAYED)));
	}
	return r < 0 ? NULL
		     : json_pack("{s:I s:I s:O s:O s:O s:O s:O}", "duration_usec",
				 (json_int_t)(c->end - c->start), "differences", n_differences,
				 "gates", gates, "held", groups, "paused", jobs, "stopped", stops,
				 "requests", requests);
}

static const char *const sides[] = { "recorded", "replayed" };

static int print_tracks(const json_t *tracks, const char *heading)
{
	_cleanup_table_ Table table = TABLE_INIT(heading, "RECORDED", "REPLAYED", "");

	REPLY_FOREACH(track, tracks) {
		table_add(&table, "%s", reply_string(track, "name"));
		FOREACH_ARRAY(name, sides, 2) {
			const json_t *side = json_object_get(track, *name);

			table_add(&table, "%jux, %s", reply_u64(side, "times"),
				  format_duration(reply_u64(side, "usec")).text);
		}
		table_add(&table, "%s", reply_bool(track, "differs") ? "differs" : "");
	}
	return table_print_section(&table);
}

/* A job stays ended, so the time for which that held says when it began. */
static int print_stops(const json_t *summary)
{
	_cleanup_table_ Table table = TABLE_INIT("ENDED OR REQUEUED", "RECORDED", "REPLAYED", "");

	REPLY_FOREACH(track, json_object_get(summary, "stopped")) {
		table_add(&table, "%s", reply_string(track, "name"));
		FOREACH_ARRAY(name, sides, 2) {
			const json_t *side = json_object_get(track, *name);
			usec_t at = reply_u64(summary, "duration_usec") - reply_u64(side, "usec");

			if (reply_u64(side, "times") > 0)
				table_add(&table, "after %s", format_duration(at).text);
			else
				table_add(&table, "no");
		}
		table_add(&table, "%s", reply_bool(track, "differs") ? "differs" : "");
	}
	return table_print_section(&table);
}

static void add_waits(Table *table, const json_t *side, uint64_t n_requests)
{
	uint64_t granted = reply_u64(side, "granted");
	char never[48] = "";

	if (granted < n_requests)
		snprintf(never, sizeof(never), ", %ju never", n_requests - granted);
	table_add(table, "%ju granted%s, mean wait %s, longest %s", granted, never,
		  format_duration(reply_u64(side, "mean_wait_usec")).text,
		  format_duration(reply_u64(side, "longest_wait_usec")).text);
}

static int print_requests(const json_t *requests)
{
	_cleanup_table_ Table table = TABLE_INIT("REQUESTS OF", "POOL", ">COUNT", ">DIFFER",
						 ">REFUSED", "RECORDED", "REPLAYED");

	REPLY_FOREACH(row, requests) {
		table_add(&table, "%s", reply_string(row, "cgroup"));
		table_add(&table, "%s", reply_string(row, "pool"));
		table_add(&table, "%ju", reply_u64(row, "requests"));
		table_add(&table, "%ju", reply_u64(row, "different"));
		table_add(&table, "%s",
			  reply_u64(row, "refused") ? format_u64(reply_u64(row, "refused")).text
						    : "");
		FOREACH_ARRAY(name, sides, 2)
			add_waits(&table, json_object_get(row, *name), reply_u64(row, "requests"));
	}
	return table_print_section(&table);
}

static int print_summary(const json_t *summary, bool own_policy)
{
	Formatted duration = format_duration(reply_u64(summary, "duration_usec"));
	uint64_t count = reply_u64(summary, "differences");

	if (count == 0)
		cli_printf("In %s, every decision is as recorded.\n", duration.text);
	else
		cli_printf("In %s, %ju of the gates, groups, jobs and queues would have fared "
			   "differently.\n",
			   duration.text, count);
	if (print_tracks(json_object_get(summary, "gates"), "GATE CLOSED") ||
	    print_tracks(json_object_get(summary, "held"), "GROUP HELD") ||
	    print_tracks(json_object_get(summary, "paused"), "JOB PAUSED IN") ||
	    print_stops(summary) || print_requests(json_object_get(summary, "requests")))
		return EXIT_FAILURE;
	if (!own_policy)
		fputs("\n" CAVEAT, stdout);
	return EXIT_SUCCESS;
}

static int draw(const Comparison *comparison, const char *path)
{
	_cleanup_(fclosep) FILE *svg = fopen(path, "we");

	if (svg)
		comparison_draw(comparison, svg);
	return !svg || fflush(svg) != 0 ? cli_error_errno(errno, "cannot write %s", path)
					: EXIT_SUCCESS;
}

static int compare(const char *path, char *const policy_paths[], Comparison *comparison)
{
	_cleanup_(problems_clear) Problems problems = { 0 };
	_cleanup_(policy_files_freep) PolicyFiles *files = NULL;
	_cleanup_(fclosep) FILE *file = fopen(path, "re");
	Audience audience = comparison_audience(comparison);
	size_t line = 0;
	int r;

	if (!file)
		return cli_error_errno(errno, "cannot read %s", path);
	r = *policy_paths ? policy_paths_read(policy_paths, &problems, &files) : 0;
	if (r < 0 && r != -EINVAL)
		return EXIT_FAILURE;
	comparison->tolerance = *policy_paths ? TOLERANCE_USEC : 0;
	if (r >= 0)
		r = recording_play(file, files, &audience, &problems, &line);
	problems_print(&problems);
	if (r == -EBADMSG)
		return cli_error("%s:%zu: this is not part of a recording by memgovctl record",
				 path, line);
	if (r == -EPROTONOSUPPORT)
		return cli_error("%s was recorded by a later release", path);
	return r < 0 && problems.count == 0 ? cli_error_errno(r, "cannot replay %s", path) : r < 0;
}

static int run(int argc, char *argv[])
{
	static const struct option options[] = {
		{ "svg", required_argument, NULL, 's' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	_cleanup_(comparison_done) Comparison comparison = { 0 };
	_cleanup_json_ json_t *summary = NULL;
	const char *svg = NULL;
	bool json = false;
	int r;

	for (int option; (option = cli_next_option(argc, argv, options)) >= 0;) {
		if (option != 's' && option != 'j')
			return cli_help_or_usage(option, help);
		svg = option == 's' ? optarg : svg;
		json |= option == 'j';
	}
	r = cli_check_arguments(argc, argv, 1, INT_MAX);
	if (r != CLI_GO_ON)
		return r;
	if (compare(argv[optind], argv + optind + 1, &comparison) ||
	    (svg && draw(&comparison, svg)))
		return EXIT_FAILURE;
	summary = summarize(&comparison);
	if (!summary)
		return cli_error_errno(ENOMEM, "cannot compare");
	return json ? cli_print_json(summary) : print_summary(summary, !argv[optind + 1]);
}

const Command command_replay = { "replay", "see what another policy would have decided", run };

/* The history answers these, so a daemon that keeps none has nothing to say. */
#include "ctl/past/endings.h"

#include "base/clock.h"
#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/past/selection.h"
#include "ctl/past/timestamp.h"
#include "ctl/past/wording.h"

/* A disk that hangs must not hold up the rest of the answer. */
#define PATIENCE_USEC (5 * USEC_PER_SEC)
#define KILLS_SHOWN_MAX 3

#define SIZE(object, field) format_size(reply_u64(object, field)).text
#define DURATION(object, field) format_duration(reply_u64(object, field)).text

/* Takes over parameters. Returns a new array, which is empty after a failure. */
static json_t *fetch(const char *method, json_t *parameters, const char *field)
{
	_cleanup_admin_ Admin admin = ADMIN_INIT;
	_cleanup_json_ json_t *reply = NULL;

	if (admin_send(&admin, method, parameters, false) < 0 ||
	    admin_receive(&admin, PATIENCE_USEC, &reply) < 0)
		return json_array();
	return json_incref(json_object_get(reply, field));
}

static json_t *fetch_kills_since(const char *subject, usec_t since)
{
	uint64_t pid = 0;
	bool is_pid = subject && parse_u64(subject, &pid) >= 0 && pid > 0;
	Selection selection = { since, INT64_MAX, is_pid ? NULL : subject };
	json_t *parameters = selection_to_json(&selection);

	json_object_set_new(parameters, "pid", json_integer(json_count(pid)));
	return fetch(VIEW("ListKills"), parameters, "kills");
}

json_t *endings_fetch_kills(const char *subject, usec_t span)
{
	return fetch_kills_since(subject, sub_sat(wall_clock_now(), span));
}

json_t *endings_fetch(const char *subject)
{
	_cleanup_json_ json_t *runs = NULL, *kills = NULL;
	json_t *run;
	uint64_t pid;

	if (parse_u64(subject, &pid) < 0)
		runs = fetch(VIEW("ListRuns"),
			     json_pack("{s:o s:i}", "subject", admin_name(subject), "count", 1),
			     "jobs");
	run = json_array_get(runs, 0);
	kills = fetch_kills_since(subject, reply_u64(run, "started_usec"));
	if (!run && json_array_size(kills) == 0)
		return NULL;
	return json_pack("{s:[] s:O* s:O}", "findings", "last_run", run, "kills", kills);
}

static void print_last_run(const json_t *run)
{
	usec_t ended = reply_u64(run, "ended_usec");

	cli_printf("%s is not running. Its last run ended at %s, with the result %s.\n",
		   reply_string(run, "name"), format_time(ended, TIME_FULL).text, run_result(run));
	cli_printf("  It waited %s, ran for %s, and was paused for %s of that.\n",
		   DURATION(run, "waited_usec"),
		   format_duration(sub_sat(ended, reply_u64(run, "started_usec"))).text,
		   DURATION(run, "paused_usec"));
	cli_printf("  Its peak was %s.\n", SIZE(run, "peak_bytes"));
	if (reply_u64(run, "reserved_bytes") > 0)
		cli_printf("  It had reserved %s.\n", SIZE(run, "reserved_bytes"));
	if (reply_has(run, "limit_bytes"))
		cli_printf("  Its own limit was %s.\n", SIZE(run, "limit_bytes"));
}

static void print_kill(const json_t *kill)
{
	cli_printf("OOM kill by %s at %s: %s, at the limit: %s.\n", kill_author(kill),
		   format_time(reply_u64(kill, "time_usec"), TIME_FULL).text,
		   kill_victim(kill).text, kill_limit(kill).text);
	if (reply_has(kill, "usage_bytes"))
		cli_printf("  It held %s.\n", SIZE(kill, "usage_bytes"));
	if (reply_has(kill, "growth_bytes_per_second"))
		cli_printf("  It was growing by %s a second.\n",
			   SIZE(kill, "growth_bytes_per_second"));
	if (reply_has(kill, "spared"))
		cli_printf("  %s held more, and was spared.\n", reply_string(kill, "spared"));
	if (*kill_holders(kill).text)
		cli_printf("  The memory was held by %s.\n", kill_holders(kill).text);
}

void endings_print(const json_t *answer)
{
	const json_t *kills = json_object_get(answer, "kills");

	if (reply_has(answer, "last_run"))
		print_last_run(json_object_get(answer, "last_run"));
	REPLY_FOREACH(kill, kills)
		if (kill_index < KILLS_SHOWN_MAX)
			print_kill(kill);
	if (json_array_size(kills) > KILLS_SHOWN_MAX)
		cli_printf("memgovctl report lists the earlier kills.\n");
}

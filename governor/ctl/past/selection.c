/* The daemon gives runs a page at a time, newest first. */
#include "ctl/past/selection.h"

#include "base/clock.h"
#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/past/timestamp.h"
#include "wire/protocol.h"

int selection_set_time(Selection *selection, int option, const char *text)
{
	bool since = option == 'S';

	if (parse_timestamp(text, wall_clock_now(), since ? AMBIGUITY_EARLIER : AMBIGUITY_LATER,
			    since ? &selection->since : &selection->until) < 0) {
		cli_error("%s: '%s' is not a time, such as \"2026-03-01 02:00\", yesterday or -8h",
			  since ? "--since" : "--until", text);
		return -EINVAL;
	}
	if (selection->since > selection->until) {
		cli_error("--since must be before --until");
		return -EINVAL;
	}
	return 0;
}

json_t *selection_to_json(const Selection *selection)
{
	return json_pack("{s:I s:I s:o*}", "since_usec", (json_int_t)selection->since, "until_usec",
			 (json_int_t)selection->until, "subject",
			 selection->subject ? admin_name(selection->subject) : NULL);
}

static int fetch_page(const Selection *selection, uint64_t count, json_t *runs)
{
	json_t *parameters = selection_to_json(selection);
	_cleanup_json_ json_t *page = NULL;
	int r;

	json_object_set_new(parameters, "count", json_integer((json_int_t)count));
	r = admin_call(VIEW("ListRuns"), parameters, &page);
	if (r < 0)
		return r;
	if (json_array_extend(runs, json_object_get(page, "jobs")) < 0)
		return -cli_error_errno(ENOMEM, "cannot list the runs");
	return 0;
}

int selection_fetch_runs(Selection selection, uint64_t count, json_t **ret, bool *ret_truncated)
{
	_cleanup_json_ json_t *runs = json_array(), *oldest_first = json_array();
	/* One more than is wanted shows whether there are more. */
	uint64_t wanted = add_sat(count, 1);
	size_t have = 0;

	while (have < wanted) {
		uint64_t page = min_u64(wanted - have, VIEW_PAGE_MAX), before = have;
		int r = fetch_page(&selection, page, runs);

		if (r < 0)
			return r;
		have = json_array_size(runs);
		if (have - before < page)
			break;
		selection.until = reply_u64(json_array_get(runs, have - 1), "ended_usec") - 1;
	}
	for (size_t i = min_u64(have, count); i > 0; i--)
		if (json_array_append(oldest_first, json_array_get(runs, i - 1)) < 0)
			return -cli_error_errno(ENOMEM, "cannot list the runs");
	*ret = TAKE_PTR(oldest_first);
	*ret_truncated = have > count;
	return 0;
}

const char *run_result(const json_t *run)
{
	if (reply_u64(run, "count") == 0)
		return "gave up";
	return reply_bool(run, "ongoing") ? "running" : reply_string(run, "result");
}

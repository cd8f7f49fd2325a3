/* Plain text: whoever prints it escapes it. */
#include "ctl/past/wording.h"

#include <stdarg.h>
#include <stdio.h>

#include "ctl/admin.h"
#include "ctl/cli.h"
#include "ctl/past/timestamp.h"

#define SIZE(object, field) format_size(reply_u64(object, field)).text

_printf_(3, 4) static void add(Sentence *s, const char *separator, const char *format, ...)
{
	size_t length = strlen(s->text);
	va_list arguments;

	if (length > 0)
		snprintf(s->text + length, sizeof(s->text) - length, "%s", separator);
	length = strlen(s->text);
	va_start(arguments, format);
	vsnprintf(s->text + length, sizeof(s->text) - length, format, arguments);
	va_end(arguments);
}

Formatted format_advice(uint64_t bytes)
{
	Formatted out = { "" };

	if (bytes % GIB != 0)
		snprintf(out.text, sizeof(out.text), "%juM", (uintmax_t)(bytes / MIB));
	else if (bytes > 0)
		snprintf(out.text, sizeof(out.text), "%juG", (uintmax_t)(bytes / GIB));
	return out;
}

const char *limit_label(const char *cgroup)
{
	return streq(cgroup, "/") ? "the host" : cgroup;
}

bool job_has_finding(const json_t *job, const char *name)
{
	REPLY_FOREACH(finding, json_object_get(job, "findings"))
		if (streq(json_string_value(finding) ?: "", name))
			return true;
	return false;
}

Sentence job_notes(const json_t *job)
{
	Sentence s = { "" };

	if (job_has_finding(job, "oom-killed"))
		add(&s, ", ", "%ju OOM-killed", reply_u64(job, "oom_killed"));
	if (job_has_finding(job, "runaway"))
		add(&s, ", ", "ran away");
	if (job_has_finding(job, "leaking"))
		add(&s, ", ", "leaks");
	if (job_has_finding(job, "near-limit"))
		add(&s, ", ", "near its limit");
	if (job_has_finding(job, "growing"))
		add(&s, ", ", "grows by %s a run", SIZE(job, "growth_bytes"));
	if (job_has_finding(job, "limit-too-high"))
		add(&s, ", ", "limit far above use");
	if (job_has_finding(job, "size-too-high"))
		add(&s, ", ", "stated size of %s far above use", SIZE(job, "stated_bytes"));
	if (reply_u64(job, "failed") > 0)
		add(&s, ", ", "%ju failed", reply_u64(job, "failed"));
	if (reply_has(job, "heap_bytes"))
		add(&s, ", ", "needs its %s heap set to %s", reply_string(job, "runtime"),
		    format_advice(reply_u64(job, "heap_bytes")).text);
	if (!reply_has(job, "advised_bytes") && reply_u64(job, "peak_bytes") > 0)
		add(&s, ", ", "no good run yet");
	return s;
}

Sentence report_summary(const json_t *report)
{
	size_t n_jobs = json_array_size(json_object_get(report, "jobs"));
	size_t n_kills = json_array_size(json_object_get(report, "kills"));
	uint64_t n_runs = reply_u64(report, "runs");
	Sentence s = { "" };

	if (n_runs == 0)
		add(&s, "", "No such job has ended");
	else
		add(&s, "", "%ju run%s of %zu job%s, from %s to %s", n_runs, plural(n_runs), n_jobs,
		    plural(n_jobs), format_time(reply_u64(report, "since_usec"), TIME_FULL).text,
		    format_time(reply_u64(report, "until_usec"), TIME_FULL).text);
	add(&s, "; ", "%zu OOM kill%s.", n_kills, plural(n_kills));
	if (reply_bool(report, "truncated"))
		add(&s, " ", "Only the latest jobs are listed; name a shorter time or a cgroup.");
	return s;
}

Sentence limit_estimate(const json_t *limit)
{
	uint64_t count = reply_u64(limit, "estimated_overruns"), held = reply_u64(limit, "held");
	Sentence s = { "" };

	if (count > 0)
		add(&s, "",
		    "Estimate: had %ju run%s not been held, %s would have passed its %s on %ju "
		    "occasion%s, wanting up to %s.",
		    held, plural(held), limit_label(reply_string(limit, "cgroup_name")),
		    SIZE(limit, "limit_bytes"), count, plural(count),
		    SIZE(limit, "estimated_peak_bytes"));
	return s;
}

const char *kill_author(const json_t *kill)
{
	return streq(reply_string(kill, "by"), "memgov") ? "memgov" : "the kernel";
}

Sentence kill_victim(const json_t *kill)
{
	Sentence s = { "" };

	add(&s, "", "%s", reply_string(kill, "name"));
	if (reply_has(kill, "job"))
		add(&s, ", ", "job %s", reply_string(kill, "job"));
	if (reply_has(kill, "process"))
		add(&s, ", ", "process %ju (%s)", reply_u64(kill, "pid"),
		    reply_string(kill, "process"));
	if (reply_u64(kill, "processes") > 1)
		add(&s, " ", "and %ju more", reply_u64(kill, "processes") - 1);
	return s;
}

Sentence kill_limit(const json_t *kill)
{
	Sentence s = { "" };

	if (reply_u64(kill, "limit_bytes") == 0)
		return (Sentence){ "unknown" };
	add(&s, "", "%s of", SIZE(kill, "limit_bytes"));
	if (streq(reply_string(kill, "limit_cgroup"), reply_string(kill, "cgroup")) &&
	    !streq(reply_string(kill, "cgroup"), "/"))
		add(&s, " ", "its own");
	else
		add(&s, " ", "%s", limit_label(reply_string(kill, "limit_cgroup")));
	return s;
}

Sentence kill_holders(const json_t *kill)
{
	Sentence s = { "" };

	REPLY_FOREACH(holder, json_object_get(kill, "holders"))
		add(&s, ", ", "%s (%s)", reply_string(holder, "name"), SIZE(holder, "usage_bytes"));
	return s;
}

/* The page's sections, in the order in which an operator asks the questions. */
#include "ctl/past/page.h"

#include "ctl/admin.h"
#include "ctl/look/growing.h"
#include "ctl/past/charts.h"
#include "ctl/past/html.h"
#include "ctl/past/timestamp.h"
#include "ctl/past/wording.h"

/* The colours are Okabe and Ito's, which people with any colour vision can tell apart. */
static const char head[] =
	"<!doctype html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
	"<meta http-equiv='Content-Security-Policy'"
	" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
	"<meta name='viewport' content='width=device-width'>\n"
	"<title>memgov report</title>\n<style>\n"
	":root { color-scheme: light dark }\n"
	"body { font: 14px/1.45 system-ui, sans-serif; max-width: 1100px; margin: 1.5em auto;"
	" padding: 0 1em; overflow-wrap: anywhere }\n"
	"h1 { font-size: 22px } h2 { font-size: 17px; margin: 1.5em 0 .4em } p { margin: .4em 0 }\n"
	"table { border-collapse: collapse; width: 100% }\n"
	"th, td { padding: 3px 10px; text-align: left; border-bottom: 1px solid #8884 }\n"
	"th, .n { white-space: nowrap } .n { text-align: right; font-variant-numeric: tabular-nums "
	"}\n"
	"svg { display: block } text { font-size: 11px; fill: currentColor }\n"
	".tick { text-anchor: middle } .label { text-anchor: end } .grid { stroke: #8883 }\n"
	".use { fill: #56b4e9; shape-rendering: crispEdges }\n"
	".limit { fill: none; stroke: currentColor; stroke-dasharray: 5 3 "
	"}\n"
	".waited { fill: #bbb; background: #bbb } .ran { fill: #0072b2; background: #0072b2 }\n"
	".paused { fill: #f0e442; background: #f0e442 } .kill { fill: #d55e00; background: #d55e00 "
	"}\n"
	".failed { fill: #cc79a7; background: #cc79a7 } .run:hover { opacity: .6 }\n"
	"i { display: inline-block; width: 1.6em; height: .8em; margin: 0 .4em 0 1.2em }\n"
	"</style>\n<h1>memgov report</h1>\n";

static void paragraph(FILE *file, const char *text)
{
	if (!*text)
		return;
	fputs("<p>", file);
	html_text(file, "%s", text);
	fputs("</p>\n", file);
}

/* As in a Table, a heading that starts with '>' is flush right. The list ends with NULL. */
static void open_table(FILE *file, const char *title, const char *id, const char *const *headings)
{
	fprintf(file, "<h2>%s</h2>\n<table id='%s'>\n<tr>", title, id);
	for (; *headings; headings++)
		fprintf(file, **headings == '>' ? "<th class='n'%s" : "<th>%s", *headings);
}

static void cell(FILE *file, const char *text)
{
	fputs("<td>", file);
	html_text(file, "%s", text);
}

static void number_cell(FILE *file, Formatted (*format)(uint64_t), const json_t *entry,
			const char *field)
{
	uint64_t value = reply_u64(entry, field);

	fprintf(file, "<td class='n'>%s", value > 0 ? format(value).text : "");
}

static void write_limits(const Chart *chart, const json_t *report)
{
	fputs("<h2>Memory against each limit</h2>\n", chart->file);
	REPLY_FOREACH(limit, json_object_get(report, "limits")) {
		if (json_array_size(json_object_get(limit, "series")) == 0)
			continue;
		fputs("<p><b>", chart->file);
		html_text(chart->file, "%s", limit_label(reply_string(limit, "cgroup_name")));
		fprintf(chart->file, "</b>: at most %s of %s, and full for %s.</p>\n",
			format_size(reply_u64(limit, "peak_bytes")).text,
			format_size(reply_u64(limit, "limit_bytes")).text,
			format_duration(reply_u64(limit, "full_usec")).text);
		chart_limit(chart, limit, json_object_get(report, "kills"));
	}
}

static int write_runs(const Chart *chart, const json_t *runs, bool truncated)
{
	if (json_array_size(runs) == 0)
		return 0;
	fputs("<h2>Runs</h2>\n<p>", chart->file);
	if (truncated)
		fprintf(chart->file, "The latest %zu. ", json_array_size(runs));
	fputs("Point at a bar for its figures.<i class='waited'></i>waited<i class='ran'></i>ran"
	      "<i class='paused'></i>paused<i class='failed'></i>failed or stopped"
	      "<i class='kill'></i>OOM-killed</p>\n",
	      chart->file);
	return chart_runs(chart, runs);
}

static void write_kills(FILE *file, const json_t *kills)
{
	if (json_array_size(kills) == 0)
		return;
	open_table(file, "OOM kills", "kills",
		   (const char *[]){ "Time", "Victim", "At the limit", "Memory held by", NULL });
	REPLY_FOREACH(kill, kills) {
		fputs("\n<tr>", file);
		cell(file, format_time(reply_u64(kill, "time_usec"), TIME_FULL).text);
		cell(file, kill_victim(kill).text);
		cell(file, kill_limit(kill).text);
		cell(file, kill_holders(kill).text);
	}
	fputs("\n</table>\n", file);
}

static void write_advice(FILE *file, const json_t *jobs)
{
	if (json_array_size(jobs) == 0)
		return;
	open_table(file, "Limits to set", "advice",
		   (const char *[]){ "Job", "Kind", ">Runs", ">Median", ">Peak", ">Limit",
				     ">Advised", "Confidence", "Notes", NULL });
	REPLY_FOREACH(job, jobs) {
		fputs("\n<tr>", file);
		cell(file, reply_string(job, "name"));
		cell(file, reply_string(job, "kind"));
		number_cell(file, format_u64, job, "runs");
		number_cell(file, format_size, job, "median_bytes");
		number_cell(file, format_size, job, "peak_bytes");
		number_cell(file, format_size, job, "limit_bytes");
		number_cell(file, format_advice, job, "advised_bytes");
		cell(file, reply_string(job, "confidence"));
		cell(file, job_notes(job).text);
	}
	fputs("\n</table>\n", file);
}

static void write_waits(FILE *file, const json_t *groups)
{
	size_t count = 0;

	REPLY_FOREACH(group, groups) {
		if (reply_u64(group, "held") == 0)
			continue;
		if (count++ == 0)
			open_table(file, "Waits", "waits",
				   (const char *[]){ "Group", ">Runs", ">Held", ">Waited",
						     ">Longest", ">Paused", NULL });
		fputs("\n<tr>", file);
		cell(file, reply_string(group, "cgroup_name"));
		number_cell(file, format_u64, group, "runs");
		number_cell(file, format_u64, group, "held");
		number_cell(file, format_duration, group, "waited_usec");
		number_cell(file, format_duration, group, "longest_wait_usec");
		number_cell(file, format_duration, group, "paused_usec");
	}
	if (count > 0)
		fputs("\n</table>\n", file);
}

int page_write(FILE *file, const json_t *report, const json_t *runs, bool truncated)
{
	Chart chart = { file, reply_u64(report, "since_usec"), reply_u64(report, "until_usec") };
	int r;

	chart.end = max_u64(chart.end, chart.start + USEC_PER_SEC);
	fputs(head, file);
	paragraph(file, report_summary(report).text);
	REPLY_FOREACH(service, json_object_get(report, "growing"))
		paragraph(file, growing_describe(service).text);
	REPLY_FOREACH(limit, json_object_get(report, "limits"))
		paragraph(file, limit_estimate(limit).text);
	write_limits(&chart, report);
	r = write_runs(&chart, runs, truncated);
	write_kills(file, json_object_get(report, "kills"));
	write_advice(file, json_object_get(report, "jobs"));
	write_waits(file, json_object_get(report, "groups"));
	fputs("</html>\n", file);
	return r;
}

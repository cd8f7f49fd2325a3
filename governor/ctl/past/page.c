/* The page's sections, in the order in which an operator asks the questions. */
#include "ctl/past/page.h"

#include "ctl/admin.h"
#include "ctl/look/growing.h"
#include "ctl/past/charts.h"
#include "ctl/past/html.h"
#include "ctl/past/sections.h"
#include "ctl/past/wording.h"

#define URGENT_JOBS_MAX 5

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
	"th { font-size: 11px } th, .n { white-space: nowrap } .n { text-align: right; "
	"font-variant-numeric: tabular-nums "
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

static void write_row(FILE *file, const Table *table, const char *tag, const char *const *cells)
{
	fputs("<tr>", file);
	for (size_t i = 0; i < table->n_columns; i++) {
		bool is_number = *table->headings[i] == '>';

		fprintf(file, "<%s%s>", tag, is_number ? " class='n'" : "");
		html_text(file, "%s", cells[i] + (is_number && cells == table->headings));
	}
	fputc('\n', file);
}

/* Takes over the section. */
static int write_section(FILE *file, ReportSection section)
{
	_cleanup_table_ Table table = section.table;

	if (table.failed || table.n_cells == 0)
		return table.failed ? -ENOMEM : 0;
	fprintf(file, "<h2>%s</h2>\n<table id='%s'>\n", section.title, section.id);
	write_row(file, &table, "th", table.headings);
	for (size_t i = 0; i < table.n_cells; i += table.n_columns)
		write_row(file, &table, "td", (const char *const *)table.cells + i);
	fputs("</table>\n", file);
	return 0;
}

static void write_urgent_jobs(FILE *file, const json_t *report)
{
	_cleanup_json_ json_t *jobs = report_rank_jobs(report);

	REPLY_FOREACH(job, jobs)
		if (job_index < URGENT_JOBS_MAX && job_is_urgent(job)) {
			fputs("<p><b>", file);
			html_text(file, "%s", reply_string(job, "name"));
			fputs("</b>: ", file);
			html_text(file, "%s.", job_notes(job).text);
			fputs("</p>\n", file);
		}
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

int page_write(FILE *file, const json_t *report, const json_t *runs, bool truncated)
{
	Chart chart = { file, reply_u64(report, "since_usec"), reply_u64(report, "until_usec") };
	int r;

	chart.end = max_u64(chart.end, chart.start + USEC_PER_SEC);
	fputs(head, file);
	paragraph(file, report_summary(report).text);
	write_urgent_jobs(file, report);
	REPLY_FOREACH(service, json_object_get(report, "growing"))
		paragraph(file, growing_describe(service).text);
	REPLY_FOREACH(limit, json_object_get(report, "limits"))
		paragraph(file, limit_estimate(limit).text);
	write_limits(&chart, report);
	r = write_runs(&chart, runs, truncated);
	if (r >= 0)
		r = write_section(file, section_kills(report, SIZE_MAX));
	if (r >= 0)
		r = write_section(file, section_jobs(report, SIZE_MAX));
	if (r >= 0)
		r = write_section(file, section_waits(report, SIZE_MAX));
	fputs("</html>\n", file);
	return r;
}

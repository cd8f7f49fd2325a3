/*
 * Ten runs and ten thousand get the same layout: a band for each name, and in it as few rows as
 * keep its bars apart. Lanes get thinner as they get many.
 */
#include "ctl/past/charts.h"

#include <time.h>

#include "ctl/admin.h"
#include "ctl/past/html.h"
#include "ctl/past/selection.h"
#include "ctl/past/timestamp.h"

#define WIDTH 1100
#define LEFT 170
#define PLOT_WIDTH (WIDTH - LEFT - 30)
#define AXIS_HEIGHT 20
#define TICKS_MAX 10
#define LIMIT_HEIGHT 110

#define BANDS_MAX 48 /* the last takes every other name */
#define ROWS_MAX 32
#define BAND_HEIGHT_MIN 14
#define BAND_GAP 4
#define ROWS_HEIGHT 900
#define LABEL_BYTES_MAX 24

typedef struct Band {
	const char *name;
	usec_t free_at[ROWS_MAX];
	unsigned n_rows;
	uint64_t top;
} Band;

typedef struct Bar {
	const json_t *run;
	Band *band;
	unsigned row;
} Bar;

typedef struct Layout {
	Band bands[BANDS_MAX];
	size_t n_bands;
	uint64_t row_height, height;
} Layout;

static double x_of(const Chart *c, usec_t time)
{
	return LEFT + (double)(clamp_u64(time, c->start, c->end) - c->start) * PLOT_WIDTH /
			      (double)(c->end - c->start);
}

static usec_t tick_step(const Chart *c)
{
	static const unsigned seconds[] = { 1,   2,   5,    10,   30,    60,    120,  300,
					    600, 900, 1800, 3600, 10800, 21600, 43200 };
	usec_t least = (c->end - c->start) / TICKS_MAX, day = 86400 * USEC_PER_SEC;

	FOREACH_ARRAY(step, seconds, ELEMENTSOF(seconds))
		if (*step * USEC_PER_SEC >= least)
			return *step * USEC_PER_SEC;
	return (least / day + 1) * day;
}

static void open_chart(const Chart *c, uint64_t height)
{
	time_t seconds = (time_t)(c->start / USEC_PER_SEC);
	usec_t step = tick_step(c), first;
	const char *format = "%T";
	struct tm local = { 0 };

	if (step >= 60 * USEC_PER_SEC)
		format = step >= 10800 * USEC_PER_SEC ? "%b %e %R" : "%R";
	localtime_r(&seconds, &local);
	first = c->start + step - (c->start + (usec_t)local.tm_gmtoff * USEC_PER_SEC) % step;
	fprintf(c->file, "<svg viewBox='0 0 %d %ju'>\n", WIDTH, height + AXIS_HEIGHT);
	for (usec_t time = first; time <= c->end; time += step)
		fprintf(c->file,
			"<path class='grid' d='M%.1f 0V%ju'/>"
			"<text class='tick' x='%.1f' y='%ju'>%s</text>\n",
			x_of(c, time), height + 3, x_of(c, time), height + 15,
			format_time(time, format).text);
}

static double y_of(uint64_t bytes, uint64_t top_bytes)
{
	return LIMIT_HEIGHT - (double)bytes * (LIMIT_HEIGHT - 12) / (double)top_bytes;
}

/* A level is written when it changes, so each holds until just before the next. */
static void draw_levels(const Chart *c, const json_t *points, uint64_t top)
{
	usec_t since = sub_sat(reply_u64(json_array_get(points, 0), "time_usec"), USEC_PER_SEC);
	double first = x_of(c, since), x = first;
	double step = x_of(c, c->start + USEC_PER_SEC) - LEFT;

	fprintf(c->file, "<path class='use' d='M%.1f %d", first, LIMIT_HEIGHT);
	REPLY_FOREACH(point, points) {
		double before = x;

		x = x_of(c, reply_u64(point, "time_usec"));
		fprintf(c->file, "H%.1fV%.1fH%.1fV%.1f", x - step > before ? x - step : before,
			y_of(reply_u64(point, "peak_bytes"), top), x,
			y_of(reply_u64(point, "usage_bytes"), top));
	}
	fprintf(c->file, "H%dV%dZ'/>\n<path class='limit' d='", LEFT + PLOT_WIDTH, LIMIT_HEIGHT);
	REPLY_FOREACH(point, points)
		fprintf(c->file, point_index == 0 ? "M%.1f %.1f" : "H%.1fV%.1f",
			point_index == 0 ? first : x_of(c, reply_u64(point, "time_usec")),
			y_of(reply_u64(point, "limit_bytes"), top));
	fprintf(c->file, "H%d'/>\n", LEFT + PLOT_WIDTH);
}

void chart_limit(const Chart *c, const json_t *limit, const json_t *kills)
{
	const json_t *points = json_object_get(limit, "series");
	uint64_t top = 1;

	REPLY_FOREACH(point, points)
		top = max_u64(top, max_u64(reply_u64(point, "peak_bytes"),
					   reply_u64(point, "limit_bytes")));
	open_chart(c, LIMIT_HEIGHT);
	for (uint64_t half = 0; half <= 2; half++)
		fprintf(c->file, "<text class='label' x='%d' y='%.1f'>%s</text>\n", LEFT - 8,
			y_of(top / 2 * half, top) + 4, format_size(top / 2 * half).text);
	draw_levels(c, points, top);
	REPLY_FOREACH(kill, kills) {
		if (!streq(reply_string(kill, "limit_cgroup"), reply_string(limit, "cgroup")))
			continue;
		fprintf(c->file, "<path class='kill' d='M%.1f 12l-6 -11h12z'><title>",
			x_of(c, reply_u64(kill, "time_usec")));
		html_text(c->file, "OOM kill: %s", reply_string(kill, "name"));
		fputs("</title></path>\n", c->file);
	}
	fputs("</svg>\n", c->file);
}

usec_t run_asked_at(const json_t *run)
{
	/* The waits of a build's steps lie within the time that the build ran. */
	usec_t waited = reply_u64(run, "count") > 1 ? 0 : reply_u64(run, "waited_usec");

	return sub_sat(reply_u64(run, "started_usec"), waited);
}

static Band *find_band(Layout *layout, const char *name)
{
	FOREACH_ARRAY(band, layout->bands, layout->n_bands)
		if (streq(band->name, name))
			return band;
	if (layout->n_bands < BANDS_MAX)
		layout->bands[layout->n_bands++].name = name;
	else
		layout->bands[BANDS_MAX - 1].name = "(others)";
	return &layout->bands[layout->n_bands - 1];
}

/* The first row that is free. When all are taken, bars share the one that is free soonest. */
static unsigned take_row(Band *band, usec_t from, usec_t until)
{
	unsigned row = 0;

	for (unsigned i = 1; i < ROWS_MAX && band->free_at[row] > from; i++)
		if (band->free_at[i] < band->free_at[row])
			row = i;
	band->free_at[row] = max_u64(band->free_at[row], until);
	band->n_rows = (unsigned)max_u64(band->n_rows, row + 1);
	return row;
}

static int compare_bars(const void *a, const void *b)
{
	usec_t left = run_asked_at(((const Bar *)a)->run),
	       right = run_asked_at(((const Bar *)b)->run);

	return (left > right) - (left < right);
}

static uint64_t band_height(const Layout *layout, const Band *band)
{
	return max_u64(band->n_rows * layout->row_height, BAND_HEIGHT_MIN);
}

static void lay_out(Layout *layout, Bar *bars, size_t count)
{
	uint64_t n_rows = 1;

	qsort(bars, count, sizeof(Bar), compare_bars);
	FOREACH_ARRAY(bar, bars, count) {
		bar->band = find_band(layout, reply_string(bar->run, "name"));
		bar->row = take_row(bar->band, run_asked_at(bar->run),
				    reply_u64(bar->run, "ended_usec"));
	}
	FOREACH_ARRAY(band, layout->bands, layout->n_bands)
		n_rows += band->n_rows;
	layout->row_height = clamp_u64(ROWS_HEIGHT / n_rows, 3, BAND_HEIGHT_MIN);
	FOREACH_ARRAY(band, layout->bands, layout->n_bands) {
		band->top = layout->height + BAND_GAP / 2;
		layout->height += band_height(layout, band) + BAND_GAP;
	}
}

static void draw_band(const Chart *c, const Layout *layout, const Band *band)
{
	size_t length = strlen(band->name), shown = min_u64(length, LABEL_BYTES_MAX);
	uint64_t height = band_height(layout, band);

	while ((band->name[shown] & 0xc0) == 0x80)
		shown--;
	fprintf(c->file, "<path class='grid' d='M0 %juH%d'/><text class='label' x='%d' y='%ju'>",
		band->top + height + BAND_GAP / 2, LEFT + PLOT_WIDTH, LEFT - 8,
		band->top + height / 2 + 4);
	html_text(c->file, "%.*s%s", (int)shown, band->name, shown < length ? "…" : "");
	fputs("</text>\n", c->file);
}

typedef struct ChartRow {
	uint64_t y, height;
} ChartRow;

static void draw_span(const Chart *c, ChartRow row, const char *class, usec_t from, usec_t until)
{
	double x = x_of(c, from), width = x_of(c, until) - x;

	/* Every run can be seen, but a short wait or pause must not look longer than it was. */
	if (!streq(class, "waited") && !streq(class, "paused") && width < 1)
		width = 1;
	if (width < 0.1)
		return;
	fprintf(c->file, "<rect class='%s' x='%.1f' y='%ju' width='%.1f' height='%ju'/>", class, x,
		row.y, width, row.height);
}

static const char *class_of(const json_t *run)
{
	const char *result = reply_string(run, "result");

	if (streq(result, "oom-killed"))
		return "kill";
	return streq(result, "success") || streq(result, "unknown") ? "ran" : "failed";
}

static void draw_bar(const Chart *c, const Layout *layout, const Bar *bar)
{
	const json_t *run = bar->run;
	usec_t started = reply_u64(run, "started_usec"), ended = reply_u64(run, "ended_usec");
	uint64_t height = band_height(layout, bar->band) / bar->band->n_rows;
	ChartRow row = { bar->band->top + bar->row * height, height - 1 };

	fputs("<g class='run'><title>", c->file);
	html_text(c->file, "%s: %s, peak %s, waited %s, ran %s, paused %s",
		  reply_string(run, "name"), run_result(run),
		  format_size(reply_u64(run, "peak_bytes")).text,
		  format_duration(reply_u64(run, "waited_usec")).text,
		  format_duration(sub_sat(ended, started)).text,
		  format_duration(reply_u64(run, "paused_usec")).text);
	fputs("</title>", c->file);
	draw_span(c, row, "waited", run_asked_at(run), started);
	draw_span(c, row, class_of(run), started, ended);
	REPLY_FOREACH(pause, json_object_get(run, "pauses"))
		draw_span(c, row, "paused", reply_u64(pause, "from_usec"),
			  reply_u64(pause, "until_usec"));
	fputs("</g>\n", c->file);
}

int chart_runs(const Chart *c, const json_t *runs)
{
	size_t count = json_array_size(runs);
	_cleanup_free_ Bar *bars = calloc(count + 1, sizeof(Bar));
	Layout layout = { .n_bands = 0 };

	if (!bars)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		bars[i].run = json_array_get(runs, i);
	lay_out(&layout, bars, count);
	open_chart(c, layout.height);
	FOREACH_ARRAY(band, layout.bands, layout.n_bands)
		draw_band(c, &layout, band);
	/* Kills go on top, where no neighbour can hide them. */
	for (int killed = 0; killed <= 1; killed++)
		FOREACH_ARRAY(bar, bars, count)
			if (streq(class_of(bar->run), "kill") == killed)
				draw_bar(c, &layout, bar);
	fputs("</svg>\n", c->file);
	return 0;
}

/* A comparison as SVG: for each gate its usage, and when it was closed on each side. */
#include "ctl/policy/comparison.h"

#define ROWS_MAX 24
#define LEFT 90
#define WIDTH (2 * TIMELINE_COLUMNS)
#define TOP 20
#define ROW 110
#define PLOT 50
#define BAND 12
#define TICKS 8

static void write_text(FILE *svg, const char *text)
{
	for (; *text; text++)
		if (strchr("<>&\"'", *text))
			fprintf(svg, "&#%d;", *text);
		else
			fputc(*text, svg);
}

static int x_of(const Comparison *c, usec_t time)
{
	return LEFT + (int)mul_div(sub_sat(time, c->start), (uint64_t)WIDTH, c->end - c->start);
}

static void draw_band(const Comparison *c, const Toggles *toggles, Side side, int y, FILE *svg)
{
	int drawn = 0;

	fprintf(svg, "<text x='%d' y='%d' text-anchor='end'>%s</text>\n", LEFT - 6, y + BAND - 2,
		side == SIDE_RECORDED ? "recorded" : "replayed");
	fprintf(svg, "<rect x='%d' y='%d' width='%d' height='%d' fill='#eee'/>\n", LEFT, y, WIDTH,
		BAND - 1);
	for (size_t i = 0; i < toggles->count; i += 2) {
		int from = x_of(c, toggles->times[i]);
		int to = x_of(c, i + 1 < toggles->count ? toggles->times[i + 1] : c->end) + 1;

		if (to > drawn && to > from)
			fprintf(svg, "<rect x='%d' y='%d' width='%d' height='%d' fill='%s'/>\n",
				from, y, to - from, BAND - 1,
				side == SIDE_RECORDED ? "#555" : "#d55e00");
		drawn = to;
	}
}

static void draw_track(const Comparison *c, const Track *track, int y, FILE *svg)
{
	int level = -1;

	fprintf(svg, "<text x='%d' y='%d' font-weight='bold'>", LEFT, y + 10);
	write_text(svg, track->name);
	fprintf(svg, ": usage, and when its gate was closed</text>\n");
	y += 16;
	fprintf(svg,
		"<text x='%d' y='%d' text-anchor='end'>100%%</text><text x='%d' y='%d' "
		"text-anchor='end'>0</text>\n"
		"<rect x='%d' y='%d' width='%d' height='%d' fill='none' stroke='#ccc'/>\n"
		"<polyline fill='none' stroke='#0072b2' points='",
		LEFT - 6, y + 8, LEFT - 6, y + PLOT, LEFT, y, WIDTH, PLOT);
	for (int column = 0; track->percent && column < TIMELINE_COLUMNS; column++) {
		level = track->percent[column] ? track->percent[column] - 1 : level;
		if (level >= 0)
			fprintf(svg, "%d,%d ", LEFT + 2 * column, y + PLOT - level * PLOT / 100);
	}
	fputs("'/>\n", svg);
	draw_band(c, &track->sides[SIDE_RECORDED], SIDE_RECORDED, y + PLOT + 4, svg);
	draw_band(c, &track->sides[SIDE_REPLAYED], SIDE_REPLAYED, y + PLOT + 4 + BAND, svg);
}

/* Gates that differ come first, then those that closed at all, then the rest. */
static int interest(const Comparison *c, const Track *track)
{
	return track_differs(c, track) ? 2 : !track_is_empty(track);
}

void comparison_draw(const Comparison *comparison, FILE *svg)
{
	const Comparison *c = comparison;
	int n_rows = (int)min_u64(c->tracks_by_id[TRACK_GATE].count, ROWS_MAX), row = 0,
	    bottom = TOP + n_rows * ROW;

	fprintf(svg,
		"<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "
		"font-family='sans-serif' "
		"font-size='11'>\n<rect width='100%%' height='100%%' fill='white'/>\n",
		LEFT + WIDTH + 40, bottom + 20);
	for (int wanted = 2; wanted >= 0; wanted--)
		LIST_FOREACH(Track, track, &c->tracks, in_comparison)
			if (track->kind == TRACK_GATE && interest(c, track) == wanted &&
			    row < n_rows)
				draw_track(c, track, TOP + ROW * row++, svg);
	for (int tick = 0; tick <= TICKS; tick++)
		fprintf(svg, "<text x='%d' y='%d' text-anchor='middle'>%s</text>\n",
			LEFT + WIDTH * tick / TICKS, bottom,
			format_duration(mul_div(c->end - c->start, (uint64_t)tick, TICKS)).text);
	fputs("</svg>\n", svg);
}

/* The layout follows the width: history goes first, then rates, and names are cut from the left. */
#include "ctl/look/screen.h"

#include <curses.h>
#include <langinfo.h>

#include "ctl/admin.h"
#include "ctl/cli.h"

#define HISTORY_LENGTH 20
#define BAR_WIDTH 22
#define HEADER_LINES 2
/* From the end of a row's name to its reason. */
#define WORK_COLUMNS_WIDTH 58
#define REASON_INDENT 4

enum {
	PLAIN,
	GREEN,
	YELLOW,
	RED,
	CYAN
};

typedef struct Screen {
	const json_t *status, *history;
	int line;           /* of the scrolling part; may be above or below the terminal */
	int name_width;     /* of the table that is being drawn */
	const char *reason; /* of the row above */
} Screen;

static bool colours, unicode;

void screen_init(void)
{
	const char *no_colour = getenv("NO_COLOR");

	unicode = streq(nl_langinfo(CODESET), "UTF-8");
	colours = has_colors() && !(no_colour && *no_colour);
	if (!colours)
		return;
	start_color();
	use_default_colors();
	init_pair(GREEN, COLOR_GREEN, -1);
	init_pair(YELLOW, COLOR_YELLOW, -1);
	init_pair(RED, COLOR_RED, -1);
	init_pair(CYAN, COLOR_CYAN, -1);
}

static uint64_t scaled(const json_t *limit, const char *field, uint64_t whole)
{
	return min_u64(mul_div(reply_u64(limit, field), whole,
			       max_u64(reply_u64(limit, "limit_bytes"), 1)),
		       whole);
}

void history_update(json_t **history, const json_t *status)
{
	json_t *next = json_object();

	REPLY_FOREACH(limit, json_object_get(status, "limits")) {
		Formatted id = format_u64(reply_u64(limit, "id"));
		json_t *levels = json_incref(json_object_get(*history, id.text)) ?: json_array();

		if (json_array_size(levels) == HISTORY_LENGTH)
			json_array_remove(levels, 0);
		json_array_append_new(levels,
				      json_integer((json_int_t)scaled(limit, "usage_bytes", 8)));
		json_object_set_new(next, id.text, levels);
	}
	json_decref(*history);
	*history = next;
}

/* Never into the last column, from which curses would go on in the next line. */
_printf_(2, 3) static void put(int colour, const char *format, ...)
{
	char text[1024];
	va_list arguments;
	int length;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	color_set((short)(colours ? colour : PLAIN), NULL);
	for (const char *p = text; *p && getcurx(stdscr) < COLS - 2; p += length) {
		length = mblen(p, MB_CUR_MAX);
		addnstr(length > 0 ? p : "?", length > 0 ? length : 1);
		length = length > 0 ? length : 1;
	}
}

static void put_name(const char *name, int indent, int width)
{
	int room = width - indent, start = getcurx(stdscr);
	const char *tail = name + sub_sat(strlen(name), (uint64_t)(room > 2 ? room - 2 : 0));

	while ((*tail & 0xc0) == 0x80)
		tail++;
	if ((int)strlen(name) <= room)
		put(PLAIN, "%*s%s", indent, "", name);
	else
		put(PLAIN, "%*s..%s", indent, "", tail);
	put(PLAIN, "%*s",
	    (int)sub_sat((uint64_t)start + (uint64_t)width, (uint64_t)getcurx(stdscr)) + 1, "");
}

static bool next_line(Screen *s)
{
	return s->line++ >= HEADER_LINES && s->line <= LINES && move(s->line - 1, 0) == OK;
}

static bool heading(Screen *s)
{
	s->line++;
	if (!next_line(s))
		return false;
	attrset(A_REVERSE);
	hline(' ' | A_REVERSE, COLS);
	return true;
}

static void put_bar(const json_t *limit, int colour)
{
	uint64_t used = scaled(limit, "usage_bytes", BAR_WIDTH);
	uint64_t reserved = used + scaled(limit, "reserved_bytes", BAR_WIDTH);
	uint64_t throttle = scaled(limit, "throttle_bytes", BAR_WIDTH),
		 resume = scaled(limit, "resume_bytes", BAR_WIDTH);

	put(PLAIN, "[");
	for (uint64_t i = 0; i < BAR_WIDTH; i++) {
		if (i == throttle || i == resume)
			put(i == throttle ? RED : YELLOW, i == throttle ? "|" : ":");
		else if (i < used)
			put(colour, "%s", unicode ? "■" : "#");
		else
			put(CYAN, i < reserved ? "+" : " ");
	}
	put(PLAIN, "] ");
}

static void put_history(const json_t *levels)
{
	static const char *const blocks[] = { "▁", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };

	put(PLAIN, "%*s", HISTORY_LENGTH + 1 - (int)json_array_size(levels), "");
	REPLY_FOREACH(level, levels) {
		if (unicode)
			put(CYAN, "%s", blocks[json_integer_value(level)]);
		else
			put(CYAN, "%c", "__..--==#"[json_integer_value(level)]);
	}
}

static const char *rate_text(const json_t *entry, Formatted *storage)
{
	*storage = format_size(reply_u64(entry, "allocation_bytes_per_second"));
	return reply_has(entry, "allocation_bytes_per_second") ? storage->text : "-";
}

/* Returns the cgroup's path from the nearest limit above it, and counts the limits above it. */
static const char *place_in_tree(const Screen *s, const char *path, int *depth)
{
	size_t longest = 0;

	REPLY_FOREACH(above, json_object_get(s->status, "limits")) {
		const char *prefix = reply_string(above, "cgroup");
		size_t length = streq(prefix, "/") ? 0 : strlen(prefix);

		if (!streq(reply_string(above, "kind"), "heap") && !strncmp(path, prefix, length) &&
		    path[length] == '/' && path[length + 1]) {
			longest = max_u64(longest, length);
			++*depth;
		}
	}
	return path + longest + (path[longest] == '/');
}

static void draw_limit(const Screen *s, const json_t *limit)
{
	const char *kind = reply_string(limit, "kind");
	bool closed = streq(reply_string(limit, "gate"), "closed"), heap = streq(kind, "heap");
	int colour = closed                                                               ? RED
		     : reply_u64(limit, "usage_bytes") > reply_u64(limit, "resume_bytes") ? YELLOW
											  : GREEN;
	char name[512];
	int depth = 0;
	const char *path = place_in_tree(s, reply_string(limit, "cgroup"), &depth);
	Formatted rate;

	if (!streq(reply_cgroup(limit), reply_string(limit, "cgroup")))
		path = reply_cgroup(limit);
	snprintf(name, sizeof(name), "%s%s", streq(kind, "host") ? "(host)" : path,
		 heap ? " (heap)" : "");
	put_name(name, (int)min_u64(2 * (uint64_t)depth + heap, 8), s->name_width);
	put(colour, "%-7s", reply_bool(limit, "stuck") ? "STUCK" : closed ? "closed" : "open");
	put_bar(limit, colour);
	put(PLAIN, "%7s %7s %7s", format_size(reply_u64(limit, "usage_bytes")).text,
	    format_size(reply_u64(limit, "limit_bytes")).text, rate_text(limit, &rate));
	put_history(json_object_get(s->history, format_u64(reply_u64(limit, "id")).text));
}

static void draw_limits(Screen *s)
{
	if (heading(s))
		put(PLAIN, "%-*s GATE   %-*s %7s %7s %7s HISTORY", s->name_width, "LIMIT",
		    BAR_WIDTH + 2, "+RESERVED :OPENS |SHUTS", "USED", "OF", "ALLOC/S");
	attrset(A_NORMAL);
	REPLY_FOREACH(limit, json_object_get(s->status, "limits"))
		if (next_line(s))
			draw_limit(s, limit);
}

static void draw_groups(Screen *s)
{
	Formatted rate;

	if (heading(s))
		put(PLAIN, "%-*s GATE     WEIGHT HOLDING WAITING RESERVED ALLOC/S", s->name_width,
		    "GROUP");
	attrset(A_NORMAL);
	REPLY_FOREACH(group, json_object_get(s->status, "groups")) {
		uint64_t granted = reply_u64(group, "granted"),
			 waiting = reply_u64(group, "waiting");
		bool held = streq(reply_string(group, "gate"), "closed");

		if ((granted + waiting == 0 && !reply_bool(group, "cordoned") &&
		     reply_u64(group, "allocation_bytes_per_second") < MIB) ||
		    !next_line(s))
			continue;
		put_name(reply_cgroup(group), 0, s->name_width);
		put(held ? RED : GREEN, "%-8s ",
		    reply_bool(group, "cordoned") ? "cordoned" : reply_string(group, "gate"));
		put(PLAIN, "%6ju %7ju %7ju %8s %7s", reply_u64(group, "weight"), granted, waiting,
		    format_size(reply_u64(group, "reserved_bytes")).text, rate_text(group, &rate));
	}
}

/* How much of the text fits in width columns, up to a blank if there is one. */
static int fitting_length(const char *text, int width)
{
	const char *blank;

	if ((int)strlen(text) <= width)
		return (int)strlen(text);
	blank = memrchr(text, ' ', (size_t)width + 1);
	if (blank && blank > text)
		return (int)(blank - text);
	while (width > 1 && (text[width] & 0xc0) == 0x80)
		width--;
	return width;
}

/*
 * A reason that does not fit beside its row goes on lines of its own. Those are counted even when
 * they are scrolled out of sight. One that only repeats the row above gets a ditto.
 */
static void put_reason(Screen *s, bool row_is_shown, const char *reason)
{
	int width = COLS - 2 - REASON_INDENT;
	bool repeats = streq(reason, s->reason);

	s->reason = reason;
	if ((int)strlen(reason) <= COLS - 2 - s->name_width - WORK_COLUMNS_WIDTH || repeats) {
		if (row_is_shown && *reason)
			put(PLAIN, "%s", repeats ? "as above" : reason);
		return;
	}
	for (int length; *reason && width > 0; reason += length + (reason[length] == ' ')) {
		length = fitting_length(reason, width);
		if (next_line(s))
			put(PLAIN, "%*s%.*s", REASON_INDENT, "", length, reason);
	}
}

static void draw_restraint(const Screen *s, const json_t *r)
{
	put_name(reply_cgroup(r), 0, s->name_width);
	put(RED, "%-7s%c", reply_string(r, "kind"), reply_bool(r, "observed") ? '?' : ' ');
	put(PLAIN, "%48s ", format_duration(reply_u64(r, "age_usec")).text);
}

static void draw_permit(const Screen *s, const json_t *p)
{
	bool granted = reply_bool(p, "granted");
	uint64_t pid = reply_u64(p, "pid");

	put_name(reply_cgroup(p), 0, s->name_width);
	if (reply_has(p, "restraint"))
		put(RED, "%-7s", reply_string(p, "restraint"));
	else
		put(granted ? GREEN : YELLOW, "%-7s", granted ? "holds" : "waits");
	put(PLAIN, "%7s ", pid > 0 ? format_u64(pid).text : "");
	put_name(reply_string(p, reply_has(p, "name") ? "name" : "lane"), 0, 10);
	put(PLAIN, "%6s %6s %6s %9s ", format_size(reply_u64(p, "owned_bytes")).text,
	    format_size(reply_u64(p, "claim_bytes")).text,
	    granted ? format_size(reply_u64(p, "used_bytes")).text : "",
	    format_duration(reply_u64(p, "age_usec")).text);
}

static void draw_others(Screen *s, const json_t *others)
{
	if (others && next_line(s))
		put(PLAIN,
		    "Others hold %ju permit%s, with %s reserved; %ju of their requests wait.",
		    reply_u64(others, "granted"), plural(reply_u64(others, "granted")),
		    format_size(reply_u64(others, "reserved_bytes")).text,
		    reply_u64(others, "waiting"));
}

static void draw_work(Screen *s)
{
	bool shown;

	s->name_width = (int)clamp_u64(sub_sat((uint64_t)COLS, 120), 20, 44);
	if (heading(s))
		put(PLAIN, "%-*s STATE  %7s %-10s %6s %6s %6s %9s WHY", s->name_width, "WORK",
		    "PID", "NAME", "OWNS", "CLAIMS", "USED", "FOR");
	attrset(A_NORMAL);
	REPLY_FOREACH(r, json_object_get(s->status, "restraints")) {
		/* Its permit's row says the same. */
		if (reply_has(r, "permit") && !reply_bool(r, "observed"))
			continue;
		shown = next_line(s);
		if (shown)
			draw_restraint(s, r);
		put_reason(s, shown, reply_string(r, "reason"));
	}
	for (int granted = 1; granted >= 0; granted--)
		REPLY_FOREACH(p, json_object_get(s->status, "permits")) {
			if (reply_bool(p, "granted") != granted)
				continue;
			shown = next_line(s);
			if (shown)
				draw_permit(s, p);
			put_reason(s, shown, reply_string(p, "reason"));
		}
	draw_others(s, json_object_get(s->status, "others"));
}

static void draw_header(const json_t *status, const char *trouble)
{
	const char *degraded =
		json_string_value(json_array_get(json_object_get(status, "degraded"), 0));

	move(0, 0);
	attrset(A_BOLD);
	put(PLAIN, "memgov");
	attrset(A_NORMAL);
	put(PLAIN, "  q quits, arrows scroll | sensing: %s", reply_string(status, "sensing"));
	REPLY_FOREACH(pool, json_object_get(status, "pools")) {
		bool capped = reply_has(pool, "max");

		if (reply_u64(pool, "granted") + reply_u64(pool, "waiting") > 0)
			put(PLAIN, " | pool %s: %ju%s%s held, %ju waiting",
			    reply_string(pool, "name"), reply_u64(pool, "granted"),
			    capped ? " of " : "",
			    capped ? format_u64(reply_u64(pool, "max")).text : "",
			    reply_u64(pool, "waiting"));
	}
	if (move(1, 0) == OK)
		put(RED, "%s",
		    trouble                        ? trouble
		    : degraded                     ? degraded
		    : reply_bool(status, "bypass") ? "Bypass is on."
						   : "");
}

int screen_draw(const json_t *status, const json_t *history, const char *trouble, int offset)
{
	Screen s = { status, history, 1 - offset,
		     (int)clamp_u64(sub_sat((uint64_t)COLS, 80), 20, 44), "" };
	int most;

	erase();
	draw_header(status, trouble);
	draw_limits(&s);
	draw_groups(&s);
	draw_work(&s);
	most = (int)sub_sat((uint64_t)s.line + (uint64_t)offset, (uint64_t)LINES);
	if (offset > most)
		return screen_draw(status, history, trouble, most);
	refresh();
	return offset;
}

/* libsystemd keeps its own parser private, so this one follows its manual. */
#include "ctl/past/timestamp.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

#include "base/macro.h"

#define TEXT_MAX 128
#define UNIX_TIME_DIGITS 10

/* A date and a time of day that no zone has been applied to. */
typedef struct Civil {
	struct tm tm;
	usec_t fraction;
	int weekday; /* or -1 */
} Civil;

static const char *skip_blanks(const char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

static void trim_end(char *text)
{
	for (size_t n = strlen(text); n > 0 && isspace((unsigned char)text[n - 1]); n--)
		text[n - 1] = '\0';
}

static bool cut_suffix(char *text, const char *suffix)
{
	size_t length = strlen(text), n = strlen(suffix);

	if (length <= n || strcasecmp(text + length - n, suffix) != 0)
		return false;
	text[length - n] = '\0';
	trim_end(text);
	return true;
}

static int offset_from(usec_t origin, const char *duration, bool forward, usec_t *ret)
{
	char spelled[5 * TEXT_MAX], *end = spelled;
	usec_t usec;

	/* To systemd a lone "M" is a month, where parse_duration() ignores case. */
	for (const char *p = duration; *p; p++) {
		if (*p == 'M' && !isalpha((unsigned char)p[1]))
			end = stpcpy(end, "month");
		else
			*end++ = *p;
	}
	*end = '\0';
	if (parse_duration(spelled, &usec) < 0)
		return -EINVAL;
	*ret = forward ? min_u64(add_sat(origin, usec), INT64_MAX) : sub_sat(origin, usec);
	return 0;
}

static const char *parse_day_word(const char *text, struct tm *tm)
{
	static const char *const words[] = { "yesterday", "today", "tomorrow" };

	for (int i = 0; i < (int)ELEMENTSOF(words); i++)
		if (strncasecmp(text, words[i], strlen(words[i])) == 0) {
			time_t day;

			tm->tm_mday += i - 1;
			day = timegm(tm);
			gmtime_r(&day, tm);
			return text + strlen(words[i]);
		}
	return NULL;
}

/* Takes the first of the formats that fits, and otherwise leaves tm alone. They end with NULL. */
static const char *parse_one_of(const char *text, const char *const *formats, struct tm *tm)
{
	for (; *formats; formats++) {
		struct tm attempt = *tm;
		const char *rest = strptime(text, *formats, &attempt);

		if (rest) {
			*tm = attempt;
			return rest;
		}
	}
	return NULL;
}

static const char *parse_date(const char *text, struct tm *tm)
{
	static const char *const formats[] = { "%y-%m-%d", "%Y-%m-%d", "%b %d", NULL };
	const struct tm today = *tm;
	const char *rest = parse_day_word(text, tm) ?: parse_one_of(text, formats, tm);
	bool is_ahead = tm->tm_mon != today.tm_mon ? tm->tm_mon > today.tm_mon
						   : tm->tm_mday > today.tm_mday + 1;

	/* The journal prints no year, and a date in it is never later than tomorrow's. */
	if (rest && is_ahead && strptime(text, "%b", &(struct tm){ 0 }))
		tm->tm_year--;
	return rest;
}

/* Returns what follows, or NULL. civil->tm comes in as today's midnight. */
static const char *parse_civil(const char *text, Civil *civil)
{
	static const char *const formats[] = { "%H:%M:%S", "%H:%M", NULL };
	struct tm weekday = { .tm_wday = -1 };
	const char *date, *time;

	text = skip_blanks(strptime(text, "%a", &weekday) ?: text);
	civil->weekday = weekday.tm_wday;
	date = parse_date(text, &civil->tm);
	if (date)
		text = toupper((unsigned char)*date) == 'T' ? date + 1 : date;
	time = parse_one_of(text, formats, &civil->tm);
	if (!time)
		return date;
	if (*time == '.' && isdigit((unsigned char)time[1]))
		for (usec_t unit = USEC_PER_SEC / 10; isdigit((unsigned char)*++time); unit /= 10)
			civil->fraction += unit * (usec_t)(*time - '0');
	return time;
}

static bool is_real_date(const Civil *civil)
{
	struct tm tm = civil->tm;

	timegm(&tm);
	return tm.tm_mday == civil->tm.tm_mday &&
	       (civil->weekday < 0 || civil->weekday == tm.tm_wday);
}

/* When the clocks go back, an hour happens twice: once in summer time, and once not. */
static time_t local_seconds(struct tm tm, Ambiguity ambiguity)
{
	struct tm summer = tm, winter = tm;
	time_t first, second;

	summer.tm_isdst = 1;
	winter.tm_isdst = 0;
	first = mktime(&summer);
	second = mktime(&winter);
	if (summer.tm_isdst > 0 && winter.tm_isdst == 0)
		return (first < second) == (ambiguity == AMBIGUITY_EARLIER) ? first : second;
	tm.tm_isdst = -1;
	return mktime(&tm);
}

/* zone is what follows the time: nothing, an offset, or an abbreviation of the zone in TZ. */
static int apply_zone(struct tm tm, const char *zone, Ambiguity ambiguity, time_t *ret)
{
	struct tm offset = { 0 };
	const char *rest = strptime(zone, "%z", &offset);

	if (!*zone) {
		*ret = local_seconds(tm, ambiguity);
		return 0;
	}
	if (rest && !*rest) {
		*ret = timegm(&tm) - offset.tm_gmtoff;
		return 0;
	}
	for (tm.tm_isdst = 0; tm.tm_isdst <= 1; tm.tm_isdst++)
		if (strcasecmp(zone, tzname[tm.tm_isdst]) == 0) {
			*ret = mktime(&tm);
			return 0;
		}
	return -EINVAL;
}

static int parse_absolute(const char *text, usec_t now, Ambiguity ambiguity, usec_t *ret)
{
	time_t seconds = (time_t)(now / USEC_PER_SEC);
	Civil civil = { 0 };
	const char *rest;

	tzset();
	localtime_r(&seconds, &civil.tm);
	civil.tm.tm_hour = civil.tm.tm_min = civil.tm.tm_sec = 0;
	rest = parse_civil(text, &civil);
	if (!rest || !is_real_date(&civil) ||
	    apply_zone(civil.tm, skip_blanks(rest), ambiguity, &seconds) < 0)
		return -EINVAL;
	*ret = seconds < 0 ? 0 : (usec_t)seconds * USEC_PER_SEC + civil.fraction;
	return 0;
}

static int parse_in_zone(const char *text, const char *zone, usec_t now, Ambiguity ambiguity,
			 usec_t *ret)
{
	const char *own = getenv("TZ");
	_cleanup_free_ char *saved = own ? strdup(own) : NULL;
	int r;

	if ((own && !saved) || setenv("TZ", zone, true) < 0)
		return -ENOMEM;
	r = parse_absolute(text, now, ambiguity, ret);
	if (saved)
		setenv("TZ", saved, true);
	else
		unsetenv("TZ");
	tzset();
	return r;
}

static bool is_zone(const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/usr/share/zoneinfo/%s", name);
	return isalpha((unsigned char)*name) && access(path, R_OK) == 0;
}

static int parse_with_zone(char *text, usec_t now, Ambiguity ambiguity, usec_t *ret)
{
	char *last = strrchr(text, ' ');

	if (cut_suffix(text, " UTC"))
		return parse_in_zone(text, "UTC", now, ambiguity, ret);
	if (parse_absolute(text, now, ambiguity, ret) >= 0)
		return 0;
	if (!last || !is_zone(last + 1))
		return -EINVAL;
	/* A zone such as CET is named after its winter time, which is then what is meant. */
	if (parse_in_zone(text, last + 1, now, ambiguity, ret) >= 0)
		return 0;
	*last = '\0';
	return parse_in_zone(text, last + 1, now, ambiguity, ret);
}

int parse_timestamp(const char *original, usec_t now, Ambiguity ambiguity, usec_t *ret)
{
	char text[TEXT_MAX];

	if (snprintf(text, sizeof(text), "%s", skip_blanks(original)) >= TEXT_MAX)
		return -EINVAL;
	trim_end(text);
	if (strcasecmp(text, "now") == 0)
		return offset_from(now, "0", true, ret);
	if (*text == '@')
		return offset_from(0, text + 1, true, ret);
	/* As journalctl -o short-unix prints it. */
	if (strspn(text, "0123456789") >= UNIX_TIME_DIGITS && !text[strspn(text, "0123456789.")])
		return offset_from(0, text, true, ret);
	if (*text == '+' || *text == '-')
		return offset_from(now, text + 1, *text == '+', ret);
	if (cut_suffix(text, " left"))
		return offset_from(now, text, true, ret);
	/* "8h" can only mean the past. A bare number could be a year, or an hour of the day. */
	cut_suffix(text, " ago");
	if (text[strspn(text, "0123456789")] && offset_from(now, text, false, ret) >= 0)
		return 0;
	return parse_with_zone(text, now, ambiguity, ret);
}

#pragma GCC diagnostic ignored "-Wformat-nonliteral"
Formatted format_time(usec_t time, const char *format)
{
	time_t seconds = (time_t)(time / USEC_PER_SEC);
	Formatted out = { "" };
	struct tm local;

	if (localtime_r(&seconds, &local))
		strftime(out.text, sizeof(out.text), format, &local);
	return out;
}

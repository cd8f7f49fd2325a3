/* Parsing and formatting of sizes, durations and shares. */
#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/macro.h"

#define USEC_PER_MINUTE (60 * USEC_PER_SEC)
#define USEC_PER_HOUR (60 * USEC_PER_MINUTE)
#define USEC_PER_DAY (24 * USEC_PER_HOUR)

/* A table of these ends with a zero factor. The name "" stands for a bare number. */
typedef struct Suffix {
	uint64_t factor;
	const char *names[6];
} Suffix;

static const Suffix size_units[] = {
	{ 1, { "", "B" } },
	{ KIB, { "K", "KB", "KiB", "Ki" } },
	{ MIB, { "M", "MB", "MiB", "Mi" } },
	{ GIB, { "G", "GB", "GiB", "Gi" } },
	{ GIB * KIB, { "T", "TB", "TiB", "Ti" } },
	{ GIB * MIB, { "P", "PB", "PiB", "Pi" } },
	{ 0 },
};

static const Suffix duration_units[] = {
	{ 1, { "us", "usec" } },
	{ USEC_PER_MSEC, { "ms", "msec" } },
	{ USEC_PER_SEC, { "", "s", "sec", "secs", "second", "seconds" } },
	{ USEC_PER_MINUTE, { "m", "min", "mins", "minute", "minutes" } },
	{ USEC_PER_HOUR, { "h", "hr", "hour", "hours" } },
	{ USEC_PER_DAY, { "d", "day", "days" } },
	{ 7 * USEC_PER_DAY, { "w", "week", "weeks" } },
	{ 2629800 * USEC_PER_SEC, { "month", "months" } },
	{ 31557600 * USEC_PER_SEC, { "y", "year", "years" } },
	{ 0 },
};

static const Suffix percent_units[] = { { PPM_PER_PERCENT, { "%" } }, { 0 } };

static const char *skip_blanks(const char *p)
{
	return p + strspn(p, " \t\r\n");
}

static int take_digits(const char **cursor, uint64_t *ret)
{
	const char *p = *cursor;
	uint64_t value = 0;

	if (!isdigit((unsigned char)*p))
		return -EINVAL;
	for (; isdigit((unsigned char)*p); p++) {
		uint64_t digit = (uint64_t)(*p - '0');

		if (value > (INT64_MAX - digit) / 10)
			return -ERANGE;
		value = value * 10 + digit;
	}
	*cursor = p;
	*ret = value;
	return 0;
}

static uint64_t unit_factor(const Suffix *units, const char *name, size_t length)
{
	for (; units->factor; units++)
		for (size_t i = 0; i < ELEMENTSOF(units->names) && units->names[i]; i++)
			if (strlen(units->names[i]) == length &&
			    strncasecmp(units->names[i], name, length) == 0)
				return units->factor;
	return 0;
}

/* Reads one decimal number with its unit. Returns 1 if the unit was written, 0 if implied. */
static int take_quantity(const char **cursor, const Suffix *units, uint64_t *ret)
{
	const char *p = skip_blanks(*cursor);
	uint64_t whole, fraction = 0, scale = 1, factor, value;
	size_t length;
	int r;

	r = take_digits(&p, &whole);
	if (r < 0)
		return r;
	if (*p == '.') {
		if (!isdigit((unsigned char)*++p))
			return -EINVAL;
		for (; isdigit((unsigned char)*p); p++)
			if (scale < UINT64_C(1000000000000)) {
				fraction = fraction * 10 + (uint64_t)(*p - '0');
				scale *= 10;
			}
	}

	p = skip_blanks(p);
	length = strcspn(p, " \t\r\n0123456789");
	factor = unit_factor(units, p, length);
	if (factor == 0)
		return -EINVAL;
	value = add_sat(mul_div(whole, factor, 1), mul_div(fraction, factor, scale));
	if (value > INT64_MAX)
		return -ERANGE;

	*cursor = skip_blanks(p + length);
	*ret = value;
	return length > 0;
}

static int parse_quantity(const char *text, const Suffix *units, uint64_t *ret)
{
	uint64_t value;
	int r;

	r = take_quantity(&text, units, &value);
	if (r < 0)
		return r;
	if (*text)
		return -EINVAL;
	*ret = value;
	return 0;
}

int parse_u64(const char *text, uint64_t *ret)
{
	uint64_t value;
	int r;

	text = skip_blanks(text);
	r = take_digits(&text, &value);
	if (r < 0)
		return r;
	if (*skip_blanks(text))
		return -EINVAL;
	*ret = value;
	return 0;
}

int parse_size(const char *text, uint64_t *ret_bytes)
{
	return parse_quantity(text, size_units, ret_bytes);
}

int parse_duration(const char *text, usec_t *ret)
{
	usec_t total = 0;

	for (bool first = true; first || *text; first = false) {
		usec_t part;
		int r;

		r = take_quantity(&text, duration_units, &part);
		if (r < 0)
			return r;
		/* Only a number that stands alone may leave its unit out: "1h 30" is ambiguous. */
		if (r == 0 && (!first || *text))
			return -EINVAL;
		total += part;
		if (total > INT64_MAX)
			return -ERANGE;
	}
	*ret = total;
	return 0;
}

int parse_percent(const char *text, uint32_t *ret_ppm)
{
	uint64_t value;
	int r;

	r = parse_quantity(text, percent_units, &value);
	if (r < 0)
		return r;
	if (value > UINT32_MAX)
		return -ERANGE;
	*ret_ppm = (uint32_t)value;
	return 0;
}

/* value / unit, cut to the given number of decimals, without trailing zeros. */
static Formatted format_scaled(uint64_t value, uint64_t unit, unsigned decimals, const char *suffix)
{
	char fraction[8] = ".";
	uint64_t rest = value % unit;
	size_t end = 0;
	Formatted out;

	for (unsigned i = 1; i <= decimals; i++) {
		rest *= 10;
		fraction[i] = (char)('0' + rest / unit);
		rest %= unit;
		if (fraction[i] != '0')
			end = i + 1;
	}
	fraction[end] = '\0';
	snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s%s", value / unit, fraction, suffix);
	return out;
}

Formatted format_u64(uint64_t number)
{
	Formatted decimal;

	snprintf(decimal.text, sizeof(decimal.text), "%ju", (uintmax_t)number);
	return decimal;
}

Formatted format_size(uint64_t bytes)
{
	const Suffix *unit = size_units;

	if (bytes == BYTES_UNLIMITED)
		return (Formatted){ "unlimited" };
	while (unit[1].factor && bytes >= unit[1].factor)
		unit++;
	return format_scaled(bytes, unit->factor, 1, unit->factor == 1 ? "B" : unit->names[0]);
}

static Formatted format_pair(usec_t usec, usec_t major, const char *major_name, usec_t minor,
			     const char *minor_name)
{
	unsigned first = (unsigned)(usec / major), second = (unsigned)(usec % major / minor);
	Formatted out;

	if (second == 0)
		return format_scaled(usec, major, 0, major_name);
	snprintf(out.text, sizeof(out.text), "%u%s %u%s", first, major_name, second, minor_name);
	return out;
}

Formatted format_duration(usec_t usec)
{
	if (usec == USEC_INFINITY)
		return (Formatted){ "infinity" };
	if (usec >= USEC_PER_DAY)
		return format_pair(usec, USEC_PER_DAY, "d", USEC_PER_HOUR, "h");
	if (usec >= USEC_PER_HOUR)
		return format_pair(usec, USEC_PER_HOUR, "h", USEC_PER_MINUTE, "min");
	if (usec >= USEC_PER_MINUTE)
		return format_pair(usec, USEC_PER_MINUTE, "min", USEC_PER_SEC, "s");
	if (usec >= USEC_PER_SEC || usec == 0)
		return format_scaled(usec, USEC_PER_SEC, 1, "s");
	if (usec >= USEC_PER_MSEC)
		return format_scaled(usec, USEC_PER_MSEC, 0, "ms");
	return format_scaled(usec, 1, 0, "us");
}

Formatted format_percent(uint32_t ppm)
{
	unsigned decimals = (ppm < 10 * PPM_PER_PERCENT) + (ppm < PPM_PER_PERCENT);

	return format_scaled(ppm, PPM_PER_PERCENT, decimals, "%");
}

/* Points in time on the wall clock, as people write and read them. */
#pragma once

#include "base/units.h"

/* Which is meant by a local time that happens twice. */
typedef enum Ambiguity {
	AMBIGUITY_EARLIER,
	AMBIGUITY_LATER,
} Ambiguity;

/*
 * The forms of systemd.time(7): "2026-03-01 02:00", "02:00", "yesterday", "-8h", "8h ago",
 * "@1772330400", with an optional weekday and zone. Also the times that journalctl prints, such
 * as "May 24 01:53:48". -EINVAL for anything else.
 */
int parse_timestamp(const char *original, usec_t now, Ambiguity ambiguity, usec_t *ret);

/* In local time, by a format of strftime(). */
Formatted format_time(usec_t time, const char *format);
#define TIME_FULL "%F %T"

/* Sizes, durations and shares: their units, and how people write and read them. */
#pragma once

#include <stdint.h>

#define KIB UINT64_C(1024)
#define MIB (KIB * 1024)
#define GIB (MIB * 1024)
#define BYTES_UNLIMITED UINT64_MAX

/* Microseconds: a duration, or a point on the monotonic clock. */
typedef uint64_t usec_t;
#define USEC_PER_MSEC UINT64_C(1000)
#define USEC_PER_SEC UINT64_C(1000000)
#define USEC_INFINITY UINT64_MAX

/* Shares are parts per million, so that rules compare integers. */
#define PPM_WHOLE UINT32_C(1000000)
#define PPM_PER_PERCENT UINT32_C(10000)

/*
 * The parsers ignore letter case and blanks around the number. They return -EINVAL for text that
 * is not of their kind, and -ERANGE for a value past INT64_MAX, the largest that JSON carries.
 */
int parse_u64(const char *text, uint64_t *ret);
/* "4096", "512M", "512MB", "1.5 GiB". Every suffix is a power of 1024, as in systemd. */
int parse_size(const char *text, uint64_t *ret_bytes);
/* "30" (seconds), "100ms", "1.5s", "1min 30s", "2 hours". */
int parse_duration(const char *text, usec_t *ret);
/* "95%", "99.5 %". The sign is required, and the share may exceed 100%. */
int parse_percent(const char *text, uint32_t *ret_ppm);

/* Returned by value, so that format_size(n).text can be an argument of printf(). */
typedef struct Formatted {
	char text[32];
} Formatted;

Formatted format_u64(uint64_t number);
/* For people, and so rounded: "1.5G", "2min 5s", "94%", "0.25%". */
Formatted format_size(uint64_t bytes);
Formatted format_duration(usec_t usec);
Formatted format_percent(uint32_t ppm);

/* Scope cleanup, saturating arithmetic and the other small idioms that every layer uses. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define _cleanup_(function) __attribute__((cleanup(function)))
#define _printf_(string, first) __attribute__((format(printf, string, first)))
#define _unused_ __attribute__((unused))

#define ELEMENTSOF(array) (sizeof(array) / sizeof((array)[0]))
#define FOREACH_ARRAY(item, array, count)                                                          \
	for (__typeof__((array)[0]) *(item) = (array); (item) && (item) < (array) + (count);       \
	     (item)++)
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Moves ownership out of a variable that has a cleanup handler. */
#define TAKE_PTR(variable)                                                                         \
	({                                                                                         \
		__typeof__(variable) _taken = (variable);                                          \
		(variable) = NULL;                                                                 \
		_taken;                                                                            \
	})

/* Defines function##p, for use as _cleanup_(function##p). */
#define DEFINE_CLEANUP(type, function)                                                             \
	static inline void function##p(__typeof__(type) *p)                                        \
	{                                                                                          \
		if (*p)                                                                            \
			function(*p);                                                              \
	}

static inline void freep(void *p)
{
	free(*(void **)p);
}
#define _cleanup_free_ _cleanup_(freep)

/* What a failed library call left in errno, as a result: always negative. */
static inline int negative_errno(void)
{
	int error = errno;

	return error > 0 ? -error : -EIO;
}

static inline bool streq(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

/* What follows prefix in text, or NULL if text does not start with it. */
static inline const char *startswith(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);

	return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

static inline bool endswith(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);

	return length >= suffix_length && streq(text + length - suffix_length, suffix);
}

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static inline uint64_t clamp_u64(uint64_t value, uint64_t low, uint64_t high)
{
	return min_u64(max_u64(value, low), high);
}

static inline uint64_t add_sat(uint64_t a, uint64_t b)
{
	return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

static inline uint64_t sub_sat(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

/* value * numerator / denominator, rounded down and saturating. */
static inline uint64_t mul_div(uint64_t value, uint64_t numerator, uint64_t denominator)
{
	unsigned __int128 result = (unsigned __int128)value * numerator / denominator;

	return result > UINT64_MAX ? UINT64_MAX : (uint64_t)result;
}

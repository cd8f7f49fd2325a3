/* Tells growth from jitter, from breathing and from rest. */
#include "core/enforce/growth.h"

#include "base/macro.h"

/* A busy host can keep a process off the CPU for about this long. */
#define LULL_MIN_USEC (300 * USEC_PER_MSEC)
#define LULL_MAX_USEC (10 * USEC_PER_SEC)
#define LULL_PACES 4
#define BREATHS_MIN 2
#define TOP_KEPT_USEC (600 * USEC_PER_SEC)

void growth_start(Growth *growth, usec_t now)
{
	*growth = (Growth){ .marked_at = now };
}

static void note_breath(Growth *growth, uint64_t bytes, usec_t now)
{
	if (growth->mark_bytes >= growth->top_bytes || now - growth->top_at > TOP_KEPT_USEC) {
		growth->top_bytes = growth->mark_bytes;
		growth->top_at = now;
	}
	/* A long fall is one breath, however often it is seen. */
	if (growth->grew_at > growth->breathed_at)
		growth->n_breaths++;
	/* A job that goes from one stage to the next gives back most of what it has. */
	if (bytes >= growth->mark_bytes / 3 * 2)
		growth->n_breaths = BREATHS_MIN;
	growth->mark_bytes = bytes;
	growth->marked_at = growth->breathed_at = now;
	growth->pace = 0;
}

bool growth_observe(Growth *growth, uint64_t bytes, uint64_t step_bytes, usec_t now)
{
	usec_t elapsed;

	if (growth->marked_at == 0)
		*growth = (Growth){ .mark_bytes = bytes, .base_bytes = bytes, .marked_at = now };
	growth->base_bytes = min_u64(growth->base_bytes, bytes);
	if (sub_sat(growth->mark_bytes, bytes) >= max_u64(2 * step_bytes, growth->mark_bytes / 16))
		note_breath(growth, bytes, now);
	if (sub_sat(bytes, growth->mark_bytes) < step_bytes)
		return false;

	elapsed = max_u64(sub_sat(now, growth->marked_at), 1);
	growth->rate = mul_div(bytes - growth->mark_bytes, USEC_PER_SEC, elapsed);
	/* The end of a fast rise is often seen late, and is no sign of a slow one. */
	growth->pace = min_u64(elapsed, LULL_PACES * max_u64(growth->pace, LULL_MIN_USEC / 16));
	growth->mark_bytes = bytes;
	growth->grew_at = growth->marked_at = now;
	growth->asleep = false;
	return true;
}

void growth_resume(Growth *growth, usec_t now)
{
	growth->grew_at = growth->marked_at = now;
	growth->pace = min_u64(growth->pace, LULL_MIN_USEC / 2);
	growth->asleep = false;
}

bool growth_is_under_way(const Growth *growth, usec_t now)
{
	usec_t least = growth->asleep ? GROWTH_NAP_USEC : LULL_MIN_USEC;
	usec_t lull = clamp_u64(LULL_PACES * growth->pace, least, LULL_MAX_USEC);

	return growth->grew_at != 0 && sub_sat(now, growth->grew_at) <= lull;
}

uint64_t growth_usual_bytes(const Growth *growth)
{
	return growth->n_breaths >= BREATHS_MIN ? growth->top_bytes : 0;
}

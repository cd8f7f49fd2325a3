/* Tells growth from jitter and from rest. */
#include "core/enforce/growth.h"

#include "base/macro.h"

/* A busy host can keep a process off the CPU for about this long. */
#define LULL_MIN_USEC (300 * USEC_PER_MSEC)
#define LULL_PACES 4

void growth_rebase(Growth *growth, uint64_t bytes, usec_t now)
{
	growth->mark_bytes = bytes;
	growth->peak_bytes = max_u64(growth->peak_bytes, bytes);
	growth->rate = 0;
	growth->pace = 0;
	growth->marked_at = now;
}

bool growth_observe(Growth *growth, uint64_t bytes, uint64_t step_bytes, uint64_t fall_bytes,
		    usec_t now)
{
	growth->peak_bytes = max_u64(growth->peak_bytes, bytes);
	growth->base_bytes = min_u64(growth->base_bytes, bytes);
	if (sub_sat(growth->mark_bytes, bytes) >= fall_bytes)
		growth_rebase(growth, bytes, now);
	if (sub_sat(bytes, growth->mark_bytes) < step_bytes)
		return false;

	growth->pace = max_u64(now - growth->marked_at, 1);
	growth->rate = mul_div(bytes - growth->mark_bytes, USEC_PER_SEC, growth->pace);
	growth->mark_bytes = bytes;
	growth->grew_at = growth->marked_at = now;
	return true;
}

void growth_resume(Growth *growth, usec_t now)
{
	growth->grew_at = growth->marked_at = now;
}

bool growth_is_within(const Growth *growth, usec_t span, usec_t now)
{
	return growth->grew_at != 0 && now - growth->grew_at <= span;
}

bool growth_is_under_way(const Growth *growth, usec_t now)
{
	return growth_is_within(growth, max_u64(LULL_PACES * growth->pace, LULL_MIN_USEC), now);
}

/* Tells growth from jitter and from rest. */
#include "core/enforce/growth.h"

#include "core/tuning.h"

void growth_start(Growth *growth, uint64_t bytes, usec_t rest_usec, usec_t now)
{
	*growth = (Growth){
		.low_bytes = bytes,
		.high_bytes = bytes,
		.base_bytes = bytes,
		.earlier_span_bytes = bytes,
		.rest_usec = rest_usec,
		.span_at = now,
	};
	if (bytes == 0)
		growth->stepped_at = growth->grew_at = now;
}

static void begin_span(Growth *growth, usec_t now)
{
	growth->high_bytes = min_u64(growth->high_bytes, growth->span_bytes);
	if (growth->span_bytes <= growth->earlier_span_bytes)
		growth->base_bytes = growth->span_bytes;
	growth->earlier_span_bytes = growth->span_bytes;
	growth->span_bytes = 0;
	growth->span_at = now;
}

void growth_observe(Growth *growth, uint64_t bytes, uint64_t step_bytes, usec_t span, usec_t now)
{
	if (sub_sat(now, growth->span_at) >= span)
		begin_span(growth, now);
	growth->span_bytes = max_u64(growth->span_bytes, bytes);
	growth->low_bytes = min_u64(growth->low_bytes, bytes);
	if (bytes - growth->low_bytes < step_bytes)
		return;
	growth->step_bytes = bytes - growth->low_bytes;
	/* Two readings that come close together say little of a pace. */
	growth->overshoot_bytes =
		max_u64(growth_is_under_way(growth, now) ? growth->overshoot_bytes : 0,
			mul_div(growth->step_bytes, OVERSHOOT_USEC,
				max_u64(sub_sat(now, growth->stepped_at), OVERSHOOT_USEC / 6)));
	growth->low_bytes = bytes;
	growth->stepped_at = now;

	if (sub_sat(bytes, growth->high_bytes) < step_bytes)
		return;
	if (growth->grew_at > 0 && !growth_is_under_way(growth, now)) {
		growth->rest_usec = min_u64(REST_FACTOR * growth->rest_usec, span);
		growth->rested = true;
	}
	growth->high_bytes = bytes;
	growth->grew_at = now;
}

void growth_rebase(Growth *growth, uint64_t bytes, uint64_t grown_bytes)
{
	growth->low_bytes = growth->high_bytes = growth->span_bytes = bytes;
	growth->base_bytes = sub_sat(bytes, grown_bytes);
}

void growth_excuse(Growth *growth, usec_t duration)
{
	if (growth->grew_at > 0)
		growth->grew_at += duration;
	growth->stepped_at += duration;
	growth->span_at += duration;
}

bool growth_is_under_way(const Growth *growth, usec_t now)
{
	return growth->grew_at > 0 && sub_sat(now, growth->grew_at) <= growth->rest_usec;
}

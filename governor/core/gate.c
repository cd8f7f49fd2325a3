/* One limit's gate: thresholds, hysteresis, stall, requests to trim, and noticing it is stuck. */
#include "core/internal.h"

/* For a limit that the rules do not fit, as "2G free" does not fit 512M. */
#define FALLBACK_THROTTLE_PPM (UINT64_C(95) * PPM_PER_PERCENT)
#define FALLBACK_RESUME_PPM (UINT64_C(90) * PPM_PER_PERCENT)

/* Stall must last to close a gate, since one pass over a large file also stalls for a while. */
#define STALL_RISE_USEC (10 * USEC_PER_SEC)
#define STALL_FALL_USEC (2 * USEC_PER_SEC)
#define STALL_STEP_MIN_USEC (100 * USEC_PER_MSEC)
#define STALL_NOISE_PPM 1000

/* Usage has to fall by this part of the limit to count as progress. */
#define PROGRESS_DIVISOR 100

void gate_note_stall(Limit *limit, usec_t total, usec_t now)
{
	usec_t elapsed = now - limit->stall_at;

	if (limit->stall_at && elapsed < STALL_STEP_MIN_USEC)
		return;
	if (limit->stall_at) {
		uint64_t ppm = min_u64(
			mul_div(sub_sat(total, limit->stall_total), PPM_WHOLE, elapsed), PPM_WHOLE);
		usec_t horizon = ppm > limit->stall_ppm ? STALL_RISE_USEC : STALL_FALL_USEC;
		usec_t weight = min_u64(elapsed, horizon);

		ppm = (ppm * weight + limit->stall_ppm * (horizon - weight)) / horizon;
		limit->stall_ppm = ppm < STALL_NOISE_PPM ? 0 : (uint32_t)ppm;
	}
	limit->stall_total = total;
	limit->stall_at = now;
}

static uint64_t share_rounded_up(uint64_t bytes, uint64_t ppm)
{
	return bytes - mul_div(bytes, PPM_WHOLE - ppm, PPM_WHOLE);
}

static void set_thresholds(Limit *limit, const GateRules *rules)
{
	Threshold throttle = rules->throttle_at, resume = rules->resume_at;
	uint64_t bytes = limit->limit_bytes;

	limit->throttle_bytes = throttle.kind == THRESHOLD_FREE
					? sub_sat(bytes, throttle.value)
					: share_rounded_up(bytes, throttle.value);
	limit->resume_bytes = resume.kind == THRESHOLD_FREE
				      ? sub_sat(bytes, resume.value)
				      : mul_div(bytes, resume.value, PPM_WHOLE);
	if (limit->resume_bytes == 0 || limit->resume_bytes >= limit->throttle_bytes) {
		limit->throttle_bytes = share_rounded_up(bytes, FALLBACK_THROTTLE_PPM);
		limit->resume_bytes = mul_div(bytes, FALLBACK_RESUME_PPM, PPM_WHOLE);
	}
}

static void set_stuck(Governor *g, Limit *limit, bool stuck)
{
	if (limit->gate.stuck == stuck)
		return;
	limit->gate.stuck = stuck;
	EMIT(g, .kind = EVENT_GATE_STUCK, .limit = limit);
}

static void note_progress(const Governor *g, Limit *limit)
{
	limit->gate.lowest_bytes = limit->usage_bytes;
	limit->gate.progress_at = g->now;
}

static void set_closed(Governor *g, Limit *limit, bool closed)
{
	limit->gate.closed = closed;
	limit->gate.changed_at = g->now;
	note_progress(g, limit);
	/* Workloads first: announcing the change may take time. */
	if (limit->kind == LIMIT_HEAP)
		hold_review(g, limit->node);
	else
		hold_review_subtree(g, limit->node);
	set_stuck(g, limit, false);
	EMIT(g, .kind = EVENT_GATE_CHANGED, .limit = limit);
}

void gate_open(Governor *g, Limit *limit)
{
	if (limit->gate.closed)
		set_closed(g, limit, false);
}

static void judge_progress(Governor *g, Limit *limit, const GateRules *rules, bool measured)
{
	Gate *gate = &limit->gate;

	if (sub_sat(gate->lowest_bytes, limit->usage_bytes) >
	    limit->limit_bytes / PROGRESS_DIVISOR) {
		note_progress(g, limit);
		set_stuck(g, limit, false);
	} else if (g->now - gate->progress_at < rules->stuck_after) {
		return;
	} else if (measured && limit->usage_bytes < limit->throttle_bytes) {
		/* Or else old stall would close it again before anyone had been let through. */
		limit->stall_ppm = 0;
		gate_open(g, limit);
	} else {
		set_stuck(g, limit, true);
	}
}

static void ask_to_trim(Governor *g, Limit *limit, const GateRules *rules)
{
	Gate *gate = &limit->gate;

	if (g->bypass || rules->trim_interval == USEC_INFINITY ||
	    (gate->trimmed_at && g->now - gate->trimmed_at < rules->trim_interval))
		return;
	gate->trimmed_at = g->now;
	EMIT(g, .kind = EVENT_TRIM, .limit = limit);
}

void gate_judge(Governor *g, Limit *limit)
{
	const GateRules *rules = &limit->node->group->rules.gate;
	bool measured = limit->kind == LIMIT_HEAP || !limit->node->sample_failed;
	uint32_t stall_ppm = rules->stall_throttle_ppm > 0 ? limit->stall_ppm : 0;
	bool full, stalled = stall_ppm > 0 && stall_ppm >= rules->stall_throttle_ppm;

	set_thresholds(limit, rules);
	if (limit->stale)
		return;
	limit->gate.stalled_since = stalled ? limit->gate.stalled_since ?: g->now : 0;
	full = limit->usage_bytes >= limit->throttle_bytes;
	if (measured && (full || stalled)) {
		limit->gate.cause = full ? GATE_CAUSE_USAGE : GATE_CAUSE_STALL;
		if (!limit->gate.closed)
			set_closed(g, limit, true);
	} else if (measured && limit->usage_bytes <= limit->resume_bytes &&
		   stall_ppm <= rules->stall_resume_ppm) {
		gate_open(g, limit);
	}
	if (limit->gate.closed)
		judge_progress(g, limit, rules, measured);
	if (limit->gate.closed)
		ask_to_trim(g, limit, rules);
}

/*
 * A service above RestartAt= is asked to free memory, and restarted once it has stayed there for
 * StuckAfter=. If that comes round again too soon, restarting does not help, so each one waits
 * twice as long as the last. A service that is about to hit its limit waits for neither, since a
 * restart is better than a kill. But no two restarts are ever closer than StuckAfter=.
 */
#include "core/leaks/restart.h"

#include "base/macro.h"

/* How many readings ahead the limit counts as about to be hit. */
#define READINGS_AHEAD 10

uint64_t restart_at_bytes(const GroupRules *rules, uint64_t limit_bytes)
{
	if (rules->restart_at_ppm > 0 && limit_bytes != BYTES_UNLIMITED)
		return mul_div(limit_bytes, rules->restart_at_ppm, PPM_WHOLE);
	return rules->restart_at_bytes > 0 ? rules->restart_at_bytes : BYTES_UNLIMITED;
}

static bool is_about_to_hit_limit(const ServiceUse *use, uint64_t grown_bytes)
{
	return grown_bytes > 0 && use->bytes + grown_bytes >= use->full_bytes &&
	       use->bytes + READINGS_AHEAD * grown_bytes >= use->limit_bytes;
}

Remedy restarts_judge(Restarts *restarts, const GroupRules *rules, const ServiceUse *use,
		      usec_t now)
{
	usec_t since_restart =
		restarts->restarted_at ? now - restarts->restarted_at : USEC_INFINITY;
	uint64_t grown_bytes;

	if (use->bytes <= restart_at_bytes(rules, use->limit_bytes)) {
		restarts->above_since = 0;
		restarts->delayed = false;
		return REMEDY_NONE;
	}
	if (!restarts->above_since) {
		restarts->above_since = now;
		restarts->peak_bytes = use->bytes;
	}
	grown_bytes = sub_sat(use->bytes, restarts->peak_bytes);
	restarts->peak_bytes += grown_bytes;

	if (is_about_to_hit_limit(use, grown_bytes) && since_restart >= rules->gate.stuck_after)
		return REMEDY_RESTART;
	if (now - restarts->above_since < rules->gate.stuck_after)
		return REMEDY_TRIM;
	if (since_restart >= restarts->delay)
		return REMEDY_RESTART;
	restarts->delayed = true;
	return REMEDY_TRIM;
}

void restarts_count(Restarts *restarts, const GroupRules *rules, usec_t now)
{
	usec_t delay = restarts->delayed ? 2 * restarts->delay : 4 * rules->gate.stuck_after;

	*restarts =
		(Restarts){ .restarted_at = now, .delay = min_u64(delay, RESTART_DELAY_MAX_USEC) };
}

/* Every feature of the daemon. main.c lists them in the order in which they hear of events. */
#pragma once

#include "daemon/feature.h"

extern const Feature feature_slots, feature_permits, feature_watch, feature_heaps, feature_drain,
	feature_participants, feature_trim, feature_sizes, feature_config, feature_status,
	feature_journal, feature_introspection;
extern const Feature feature_reserve, feature_leaks;
extern const Feature feature_names, feature_admit, feature_active_cache;
extern const Feature feature_enforce, feature_guard, feature_turns, feature_places, feature_reclaim,
	feature_plans;
extern const Feature feature_history, feature_past, feature_kills;
extern const Feature feature_why, feature_events, feature_metrics, feature_recorder;

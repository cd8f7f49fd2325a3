/* The table of keys, and the reading of the names of sections and keys. */
#include "policy/keys.h"

#include <stdio.h>
#include <strings.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

#define GOVERNOR (1U << SECTION_GOVERNOR)
#define POOL (1U << SECTION_POOL)
#define GROUP (1U << SECTION_GROUP)

#define BOOLEAN value_parse_boolean, "yes or no"
#define THRESHOLD value_parse_threshold, "a share such as 95%, or room such as 2G free"
#define STALL value_parse_stall, "a share such as 40%, or off"
#define INTERVAL value_parse_interval, "a time from 10ms to 1d, such as 30s"
#define QUOTA value_parse_quota, "a count from 1 to 1000000, or unlimited"

const PolicyKey policy_keys[N_KEYS] = {
	[KEY_MATCH] = { "Match", GROUP, NULL, NULL, NULL },
	[KEY_MODE] = { "Mode", GOVERNOR, "all", value_parse_mode, "all, stateful or off" },
	[KEY_THROTTLE_AT] = { "ThrottleAt", GOVERNOR | GROUP, "95%", THRESHOLD },
	[KEY_RESUME_AT] = { "ResumeAt", GOVERNOR | GROUP, "90%", THRESHOLD },
	[KEY_STALL_THROTTLE_AT] = { "StallThrottleAt", GOVERNOR | GROUP, "40%", STALL },
	[KEY_STALL_RESUME_AT] = { "StallResumeAt", GOVERNOR | GROUP, "10%", STALL },
	[KEY_CHECK_INTERVAL] = { "CheckInterval", GOVERNOR | GROUP, "1s", INTERVAL },
	[KEY_TRIM_INTERVAL] = { "TrimInterval", GOVERNOR | GROUP, "30s",
				value_parse_interval_or_off,
				"a time from 10ms to 1d, such as 30s, or off" },
	[KEY_STUCK_AFTER] = { "StuckAfter", GOVERNOR | GROUP, "60s", INTERVAL },
	[KEY_COUNT_SWAP] = { "CountSwap", GOVERNOR | GROUP, "yes", BOOLEAN },
	[KEY_COUNT_ACTIVE_CACHE] = { "CountActiveCache", GOVERNOR | GROUP, "no", BOOLEAN },
	[KEY_GUARD] = { "Guard", GOVERNOR | GROUP, "auto", value_parse_guard, "yes, no or auto" },
	[KEY_OBSERVE] = { "Observe", GOVERNOR | GROUP, "no", BOOLEAN },
	[KEY_MAX_IN_FLIGHT] = { "MaxInFlight", GOVERNOR, "1", value_parse_in_flight,
				"a count from 0 to 64" },
	[KEY_MAX_PER_ROUND] = { "MaxPerRound", GOVERNOR, "0", value_parse_count,
				"a count from 0 to 1000000" },
	[KEY_METRICS_LISTEN] = { "MetricsListen", GOVERNOR, "off", value_parse_listen,
				 "PORT, IPV4:PORT, [IPV6]:PORT or off" },
	[KEY_MAX] = { "Max", POOL, "50%", value_parse_quota_or_share,
		      "a count from 1 to 1000000, a share of the CPUs such as 50%, or unlimited" },
	[KEY_PER_LANE] = { "PerLane", POOL, "1", QUOTA },
	[KEY_RESERVE] = { "Reserve", POOL, "17M", value_parse_size, "a size such as 512M" },
	[KEY_STATEFUL] = { "Stateful", GROUP, "no", BOOLEAN },
	[KEY_THROTTLE] = { "Throttle", GROUP, "auto", value_parse_throttle, "yes, no or auto" },
	[KEY_WEIGHT] = { "Weight", GROUP, "1", value_parse_weight, "a number from 1 to 10000" },
	[KEY_MAX_PERMITS] = { "MaxPermits", GROUP, "unlimited", QUOTA },
	[KEY_MAX_RESERVED] = { "MaxReserved", GROUP, "unlimited", value_parse_size_quota,
			       "a size above 0 such as 8G, or unlimited" },
	[KEY_USAGE] = { "Usage", GROUP, "cgroup", value_parse_usage, "cgroup or reported" },
	[KEY_ADMIT] = { "Admit", GROUP, "no", BOOLEAN },
	[KEY_SIZE] = { "Size", GROUP, "auto", value_parse_size_or_auto,
		       "a size above 0 such as 512M, or auto" },
	[KEY_ENFORCE] = { "Enforce", GROUP, "none", value_parse_enforce,
			  "none, or any of reclaim, clamp, pause, park, requeue and kill" },
	[KEY_MAX_PAUSE] = { "MaxPause", GROUP, "30s", INTERVAL },
	[KEY_TRIM_SIGNAL] = { "TrimSignal", GROUP, "none", value_parse_signal,
			      "a signal that can be caught, such as SIGUSR1, or none" },
	[KEY_TRIM_UNIT] = { "TrimUnit", GROUP, "none", value_parse_unit,
			    "a service such as app-gc.service, or none" },
	[KEY_RESTART_AT] = { "RestartAt", GROUP, "off", value_parse_restart_at,
			     "a size from 1M such as 2G, a share below 100% such as 80%, or off" },
};

const char *const section_kind_names[N_SECTION_KINDS] = {
	[SECTION_GOVERNOR] = "Governor",
	[SECTION_POOL] = "Pool",
	[SECTION_GROUP] = "Group",
};

int key_find(const char *name)
{
	for (int key = 0; key < N_KEYS; key++)
		if (strcasecmp(name, policy_keys[key].name) == 0)
			return key;
	return -ENOENT;
}

static const char *key_home(KeyId key)
{
	if (key_belongs_in(key, SECTION_POOL))
		return "[Pool NAME]";
	if (!key_belongs_in(key, SECTION_GROUP))
		return "[Governor]";
	return key_belongs_in(key, SECTION_GOVERNOR) ? "[Governor] or [Group NAME]"
						     : "[Group NAME]";
}

int key_resolve(const char *name, SectionKind kind, const char *origin, Problems *problems)
{
	Nearest nearest = { .word = name };
	int found = key_find(name);

	if (found >= 0 && key_belongs_in(found, kind))
		return found;
	for (KeyId key = 0; key < N_KEYS; key++)
		if (key_belongs_in(key, kind))
			nearest_offer(&nearest, policy_keys[key].name);
	if (found >= 0)
		return problems_add(problems, origin,
				    "%s belongs in %s; the nearest key of [%s] is %s",
				    policy_keys[found].name, key_home(found),
				    section_kind_names[kind], nearest.best);
	return problems_add(problems, origin, "unknown key '%.64s' in [%s]; the nearest is %s",
			    name, section_kind_names[kind], nearest.best);
}

static int name_check(SectionKind kind, const char *name, const char *origin, Problems *problems)
{
	if (kind == SECTION_GOVERNOR)
		return *name ? problems_add(problems, origin, "[Governor] takes no name") : 0;
	if (!*name)
		return problems_add(problems, origin, "a %s needs a name",
				    section_kind_names[kind]);
	if (strlen(name) > RULES_NAME_MAX)
		return problems_add(problems, origin, "the name '%.20s...' is longer than %d bytes",
				    name, RULES_NAME_MAX);
	if (name[strspn(name, NAME_CHARACTERS)])
		return problems_add(
			problems, origin,
			"the name '%s' may have only ASCII letters, digits, '-', '_' and '.'",
			name);
	return 0;
}

int section_resolve(const char *kind, const char *name, const char *origin, Problems *problems)
{
	Nearest nearest = { .word = kind };

	for (int i = 0; i < N_SECTION_KINDS; i++) {
		if (strcasecmp(kind, section_kind_names[i]) == 0)
			return name_check(i, name, origin, problems) ?: i;
		nearest_offer(&nearest, section_kind_names[i]);
	}
	return problems_add(problems, origin, "unknown section '%.64s'; the nearest is %s", kind,
			    nearest.best);
}

int key_path_parse(const char *text, const char *origin, Problems *problems, KeyPath *ret)
{
	_cleanup_free_ char *copy = strdup(text + strspn(text, " "));
	char *first_dot, *last_dot;
	const char *name;
	int kind, key;

	if (!copy)
		return -ENOMEM;
	for (size_t n = strlen(copy); n > 0 && copy[n - 1] == ' '; n--)
		copy[n - 1] = '\0';
	first_dot = strchr(copy, '.');
	last_dot = strrchr(copy, '.');
	if (!first_dot)
		return problems_add(problems, origin,
				    "expected Governor.KEY, Pool.NAME.KEY or Group.NAME.KEY");
	name = first_dot == last_dot ? "" : first_dot + 1;
	*first_dot = *last_dot = '\0';

	kind = section_resolve(copy, name, origin, problems);
	if (kind < 0)
		return kind;
	key = key_resolve(last_dot + 1, kind, origin, problems);
	if (key < 0)
		return key;
	*ret = (KeyPath){ .kind = kind, .key = key };
	snprintf(ret->name, sizeof(ret->name), "%s", name);
	return 0;
}

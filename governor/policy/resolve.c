/* Which sections match a cgroup, which value then wins for each key, and where it came from. */
#include "policy/resolve.h"

#include "policy/thresholds.h"

/* For each key, the section whose value counts. */
typedef struct Resolution {
	const Policy *policy;
	const Section *last; /* the last that matched */
	const Value *last_match;
	const Section *sources[N_KEYS]; /* NULL: [Governor], or the default */
	const Section *pair_sources[ELEMENTSOF(threshold_pairs)]; /* the last to set either key */
} Resolution;

/* The Match= line that names the path, or NULL. */
static const Value *section_match(const Section *section, const char *path, size_t length)
{
	for (const Value *line = section->values[KEY_MATCH]; line; line = line->earlier)
		for (size_t i = 0; i < line->n_patterns; i++)
			if (pattern_matches(line->patterns[i], path, length))
				return line;
	return NULL;
}

/*
 * Built-in groups do not nest: the containers of a pod, and whatever a user or a service starts
 * below itself, earn no turns of their own.
 */
static bool is_inside_built_in(const Policy *policy, const char *path)
{
	for (const char *end = strchr(path + 1, '/'); end; end = strchr(end + 1, '/'))
		LIST_FOREACH(Section, section, &policy->sections, in_policy) {
			if (!section->builtin)
				break;
			if (section_match(section, path, (size_t)(end - path)))
				return true;
		}
	return false;
}

static const Value *section_applies(const Policy *policy, const Section *section, const char *path,
				    size_t length)
{
	const Value *line;

	/* Every cgroup needs a group, whatever was done to this section's Match=. */
	if (section == policy->root_group && length == 1)
		return section->built_in_values[KEY_MATCH];
	line = section_match(section, path, length);
	return line && !(section->builtin && is_inside_built_in(policy, path)) ? line : NULL;
}

static const Value *resolution_value(const Resolution *resolution, KeyId key)
{
	return section_value(resolution->policy,
			     resolution->sources[key] ?: resolution->policy->governor, key);
}

static uint64_t resolution_number(const Resolution *resolution, KeyId key)
{
	return resolution_value(resolution, key)->parsed.number;
}

static void resolution_add(Resolution *resolution, const Section *section)
{
	resolution->last = section;
	for (KeyId key = 0; key < N_KEYS; key++)
		if (section->values[key])
			resolution->sources[key] = section;
	for (size_t i = 0; i < ELEMENTSOF(threshold_pairs); i++)
		if (section->values[threshold_pairs[i].throttle] ||
		    section->values[threshold_pairs[i].resume])
			resolution->pair_sources[i] = section;
}

/*
 * Two sections that are each valid may cross their thresholds on a cgroup that both match. The
 * later one then counts as if it matched alone, which is how it was checked.
 */
static void resolution_uncross(Resolution *resolution, const ThresholdPair *pair,
			       const Section *later)
{
	if (!later || !pair->fault(&resolution_value(resolution, pair->throttle)->parsed,
				   &resolution_value(resolution, pair->resume)->parsed))
		return;
	resolution->sources[pair->throttle] = later->values[pair->throttle] ? later : NULL;
	resolution->sources[pair->resume] = later->values[pair->resume] ? later : NULL;
}

static Resolution resolution_for(const Policy *policy, const char *path)
{
	Resolution resolution = { .policy = policy };
	size_t length = strlen(path);

	LIST_FOREACH(Section, section, &policy->sections, in_policy) {
		const Value *line = section_applies(policy, section, path, length);

		if (line) {
			resolution.last_match = line;
			resolution_add(&resolution, section);
		}
	}
	for (size_t i = 0; i < ELEMENTSOF(threshold_pairs); i++)
		resolution_uncross(&resolution, &threshold_pairs[i], resolution.pair_sources[i]);
	return resolution;
}

static Threshold resolution_threshold(const Resolution *resolution, KeyId key)
{
	const Parsed *parsed = &resolution_value(resolution, key)->parsed;

	return (Threshold){ parsed->is_share ? THRESHOLD_SHARE : THRESHOLD_FREE, parsed->number };
}

static GateRules resolution_gate(const Resolution *resolution)
{
	uint32_t stall_ppm = (uint32_t)resolution_number(resolution, KEY_STALL_THROTTLE_AT);

	return (GateRules){
		.throttle_at = resolution_threshold(resolution, KEY_THROTTLE_AT),
		.resume_at = resolution_threshold(resolution, KEY_RESUME_AT),
		.stall_throttle_ppm = stall_ppm,
		.stall_resume_ppm =
			stall_ppm > 0 ? (uint32_t)resolution_number(resolution, KEY_STALL_RESUME_AT)
				      : 0,
		.check_interval = resolution_number(resolution, KEY_CHECK_INTERVAL),
		.trim_interval = resolution_number(resolution, KEY_TRIM_INTERVAL),
		.stuck_after = resolution_number(resolution, KEY_STUCK_AFTER),
		.guard = (Guard)resolution_number(resolution, KEY_GUARD),
		.count_swap = resolution_number(resolution, KEY_COUNT_SWAP),
		.count_active_cache = resolution_number(resolution, KEY_COUNT_ACTIVE_CACHE),
		.observe = resolution_number(resolution, KEY_OBSERVE),
	};
}

static bool rules_match(const Rules *rules, const char *path, GroupRules *ret)
{
	Resolution resolution = resolution_for(CONTAINER_OF(rules, Policy, rules), path);
	const Value *trim_unit = resolution_value(&resolution, KEY_TRIM_UNIT);
	const Parsed *restart_at = &resolution_value(&resolution, KEY_RESTART_AT)->parsed;

	if (!resolution.last)
		return false;
	*ret = (GroupRules){
		.name = resolution.last->name,
		.builtin = resolution.last->builtin,
		.gate = resolution_gate(&resolution),
		.stateful = resolution_number(&resolution, KEY_STATEFUL),
		.throttle = (Throttle)resolution_number(&resolution, KEY_THROTTLE),
		.weight = (uint32_t)resolution_number(&resolution, KEY_WEIGHT),
		.max_permits = (uint32_t)resolution_number(&resolution, KEY_MAX_PERMITS),
		.max_reserved_bytes = resolution_number(&resolution, KEY_MAX_RESERVED),
		.usage_reported = resolution_number(&resolution, KEY_USAGE),
		.admit = resolution_number(&resolution, KEY_ADMIT),
		.size_bytes = resolution_number(&resolution, KEY_SIZE),
		.enforce = (unsigned)resolution_number(&resolution, KEY_ENFORCE),
		.max_pause = resolution_number(&resolution, KEY_MAX_PAUSE),
		.trim_signal = (int)resolution_number(&resolution, KEY_TRIM_SIGNAL),
		.trim_unit = trim_unit->parsed.number ? trim_unit->text : NULL,
		.restart_at_bytes = restart_at->is_share ? 0 : restart_at->number,
		.restart_at_ppm = restart_at->is_share ? (uint32_t)restart_at->number : 0,
	};
	return true;
}

static PoolRules pool_rules(const Policy *policy, const Section *section, unsigned n_cpus)
{
	const Parsed *max = &section_value(policy, section, KEY_MAX)->parsed;
	uint64_t share = clamp_u64(mul_div(n_cpus, max->number, PPM_WHOLE), 1, COUNT_UNLIMITED);

	return (PoolRules){
		.name = section->name,
		.max = (uint32_t)(max->is_share ? share : max->number),
		.per_lane = (uint32_t)section_value(policy, section, KEY_PER_LANE)->parsed.number,
		.reserve_bytes = section_value(policy, section, KEY_RESERVE)->parsed.number,
		.builtin_max = section->builtin &&
			       section->values[KEY_MAX] == section->built_in_values[KEY_MAX],
	};
}

int resolve_rules(Policy *policy, unsigned n_cpus)
{
	const Resolution governor = { .policy = policy };
	const Parsed *listen = &resolution_value(&governor, KEY_METRICS_LISTEN)->parsed;
	size_t n_pools = 0;

	policy->pools = calloc(policy->sections_by_title.count, sizeof(PoolRules));
	if (!policy->pools)
		return -ENOMEM;
	LIST_FOREACH(Section, section, &policy->sections, in_policy)
		if (section->kind == SECTION_POOL)
			policy->pools[n_pools++] = pool_rules(policy, section, n_cpus);

	policy->rules = (Rules){
		.mode = (Mode)resolution_number(&governor, KEY_MODE),
		.gate = resolution_gate(&governor),
		.max_in_flight = (uint32_t)resolution_number(&governor, KEY_MAX_IN_FLIGHT),
		.max_per_round = (uint32_t)resolution_number(&governor, KEY_MAX_PER_ROUND),
		.metrics_listen = listen->number ? listen->address : NULL,
		.pools = policy->pools,
		.n_pools = n_pools,
		.match = rules_match,
	};
	return 0;
}

int policy_each_match(const Policy *policy, const char *path,
		      int (*visit)(const char *name, void *userdata), void *userdata)
{
	size_t length = strlen(path);

	LIST_FOREACH(Section, section, &policy->sections, in_policy) {
		int r = section_applies(policy, section, path, length)
				? visit(section->name, userdata)
				: 0;

		if (r < 0)
			return r;
	}
	return 0;
}

static Setting setting_of(const Section *section, KeyId key, const Value *value)
{
	return (Setting){
		.section = section->title,
		.key = policy_keys[key].name,
		.value = value->text,
		.origin = value->override_key ? ORIGIN_OVERRIDE : value->origin,
		.override_key = value->override_key,
	};
}

int policy_group_setting(const Policy *policy, const char *path, const char *key, Setting *ret)
{
	Resolution resolution = resolution_for(policy, path);
	const Section *source;
	const Value *value;
	int id = key_find(key);

	if (id < 0 || key_belongs_in(id, SECTION_POOL))
		return -ENOENT;
	source = resolution.sources[id];
	if (!source)
		source = key_belongs_in(id, SECTION_GOVERNOR) ? policy->governor : resolution.last;
	value = id == KEY_MATCH ? resolution.last_match : resolution_value(&resolution, id);
	if (!source || !value)
		return -ENOENT;
	*ret = setting_of(source, id, value);
	return 0;
}

int policy_pool_setting(const Policy *policy, const char *pool, const char *key, Setting *ret)
{
	const Section *section = section_find(policy, SECTION_POOL, pool);
	int id = key_find(key);

	if (!section || id < 0 || !key_belongs_in(id, SECTION_POOL))
		return -ENOENT;
	*ret = setting_of(section, id, section_value(policy, section, id));
	return 0;
}

/* Oldest line first. The depth is bounded by POLICY_PATTERNS_MAX. */
static int visit_lines(const Section *section, KeyId key, const Value *value,
		       int (*visit)(const Setting *setting, void *userdata), void *userdata)
{
	Setting setting = setting_of(section, key, value);
	int r = value->earlier ? visit_lines(section, key, value->earlier, visit, userdata) : 0;

	return r < 0 ? r : visit(&setting, userdata);
}

/* A group lists only what it sets, since the rest depends on which other sections match. */
static int visit_section(const Policy *policy, const Section *section,
			 int (*visit)(const Setting *setting, void *userdata), void *userdata)
{
	for (KeyId key = 0; key < N_KEYS; key++) {
		int r;

		if (section->kind == SECTION_GROUP ? !section->values[key]
						   : !key_belongs_in(key, section->kind))
			continue;
		r = visit_lines(section, key, section_value(policy, section, key), visit, userdata);
		if (r < 0)
			return r;
	}
	return 0;
}

int policy_each_setting(const Policy *policy, int (*visit)(const Setting *setting, void *userdata),
			void *userdata)
{
	for (SectionKind kind = 0; kind < N_SECTION_KINDS; kind++)
		LIST_FOREACH(Section, section, &policy->sections, in_policy) {
			int r = section->kind == kind
					? visit_section(policy, section, visit, userdata)
					: 0;

			if (r < 0)
				return r;
		}
	return 0;
}

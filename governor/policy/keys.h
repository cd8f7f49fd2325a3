/* The kinds of section, their keys, and what each key takes. */
#pragma once

#include "policy/problems.h"
#include "policy/values.h"

typedef enum SectionKind {
	SECTION_GOVERNOR,
	SECTION_POOL,
	SECTION_GROUP,
	N_SECTION_KINDS,
} SectionKind;

/* In the order in which they are listed. */
typedef enum KeyId {
	KEY_MATCH,
	KEY_MODE,
	KEY_THROTTLE_AT,
	KEY_RESUME_AT,
	KEY_STALL_THROTTLE_AT,
	KEY_STALL_RESUME_AT,
	KEY_CHECK_INTERVAL,
	KEY_TRIM_INTERVAL,
	KEY_STUCK_AFTER,
	KEY_COUNT_SWAP,
	KEY_COUNT_ACTIVE_CACHE,
	KEY_GUARD,
	KEY_OBSERVE,
	KEY_MAX_IN_FLIGHT,
	KEY_MAX_PER_ROUND,
	KEY_METRICS_LISTEN,
	KEY_MAX,
	KEY_PER_LANE,
	KEY_RESERVE,
	KEY_STATEFUL,
	KEY_THROTTLE,
	KEY_WEIGHT,
	KEY_MAX_PERMITS,
	KEY_MAX_RESERVED,
	KEY_USAGE,
	KEY_ADMIT,
	KEY_SIZE,
	KEY_ENFORCE,
	KEY_MAX_PAUSE,
	KEY_TRIM_SIGNAL,
	KEY_TRIM_UNIT,
	KEY_RESTART_AT,
	N_KEYS,
} KeyId;

typedef struct PolicyKey {
	const char *name;
	unsigned sections;    /* bit n: SectionKind n takes it */
	const char *fallback; /* the built-in value */
	/* Both NULL for Match=, which is a list. */
	bool (*parse)(const char *text, Parsed *ret);
	const char *expected;
} PolicyKey;

extern const PolicyKey policy_keys[N_KEYS];
extern const char *const section_kind_names[N_SECTION_KINDS];

static inline bool key_belongs_in(KeyId key, SectionKind kind)
{
	return policy_keys[key].sections & 1U << kind;
}

/* Names are compared without regard to case. A KeyId, or -ENOENT. */
int key_find(const char *name);
/* A KeyId, or -EINVAL with a problem that says what may have been meant. */
int key_resolve(const char *name, SectionKind kind, const char *origin, Problems *problems);
/* The same for a SectionKind. name is what follows the kind, and is checked too. */
int section_resolve(const char *kind, const char *name, const char *origin, Problems *problems);

/* Which key of which section an override names. */
typedef struct KeyPath {
	SectionKind kind;
	char name[RULES_NAME_MAX + 1];
	KeyId key;
} KeyPath;

int key_path_parse(const char *text, const char *origin, Problems *problems, KeyPath *ret);

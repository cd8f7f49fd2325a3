/* From the merged sections to the Rules that the core sees, and to where each value came from. */
#pragma once

#include "core/rules.h"

typedef struct Policy Policy;

/* Fills in policy->rules. */
int resolve_rules(Policy *policy, unsigned n_cpus);

/* One key in force. The strings belong to the Policy. */
typedef struct Setting {
	const char *section; /* "Governor", "Pool parser", "Group ingest" */
	const char *key, *value;
	const char *origin;       /* "FILE:LINE", "built-in" or "override" */
	const char *override_key; /* the override's key, or NULL */
} Setting;

/* Section by section. Stops at, and returns, the first negative result. */
int policy_each_setting(const Policy *policy, int (*visit)(const Setting *setting, void *userdata),
			void *userdata);
/* The setting that decides key for the group at this path, [Governor]'s included. Or -ENOENT. */
int policy_group_setting(const Policy *policy, const char *path, const char *key, Setting *ret);
int policy_pool_setting(const Policy *policy, const char *pool, const char *key, Setting *ret);

/* The name of each [Group] section that matches the cgroup, in the order in which they apply. */
int policy_each_match(const Policy *policy, const char *path,
		      int (*visit)(const char *name, void *userdata), void *userdata);

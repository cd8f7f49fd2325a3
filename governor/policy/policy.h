/*
 * Policy: built-in defaults, then drop-in files, then runtime overrides, merged and checked into
 * Rules. Reading the files and building from them are separate steps, so that an override can be
 * tried against the files as they were when last loaded, whatever is on disk now.
 */
#pragma once

#include "base/macro.h"
#include "core/rules.h"

/* Limits of size. A policy past one of them is refused. */
#define POLICY_BYTES_MAX (1024 * KIB) /* of all files together */
#define POLICY_FILES_MAX 256
#define POLICY_LINE_MAX 4096
#define POLICY_SECTIONS_MAX 1024
#define POLICY_PATTERNS_MAX 4096
#define POLICY_PROBLEMS_MAX 50 /* one more line then says that there are others */

/* What is wrong with a policy: one printable line each, as "FILE:LINE: cause". Starts zeroed. */
typedef struct Problems {
	char **lines;
	size_t count;
} Problems;

void problems_clear(Problems *problems);

/* The text of each drop-in, in the order in which they apply. */
typedef struct PolicyFiles PolicyFiles;

/*
 * Reads *.conf from the directories, given from lowest precedence to highest and ending with NULL.
 * NULL for dirs means the standard three, and an empty list gives no files. A missing directory is
 * an empty one, and a file in the list counts as a drop-in. -EINVAL comes with problems.
 */
int policy_files_read(const char *const *dirs, Problems *problems, PolicyFiles **ret);
void policy_files_free(PolicyFiles *files);
DEFINE_CLEANUP(PolicyFiles *, policy_files_free)

/*
 * In order. Stops at, and returns, the first negative result. files may be NULL. However a file was
 * saved, its path and text are valid UTF-8 here, terminated and without NUL, so JSON can carry
 * them.
 */
int policy_files_each(const PolicyFiles *files,
		      int (*visit)(const char *path, const char *text, size_t size, void *userdata),
		      void *userdata);
/* Makes *files if it is NULL, and appends a copy. -EFBIG or -E2BIG past the limits. */
int policy_files_add(PolicyFiles **files, const char *path, const char *text, size_t size);

typedef struct Override {
	const char *key; /* SECTION.KEY, as policy_key_normalize() spells it */
	const char *value;
} Override;

/* "governor.throttleat" becomes "Governor.ThrottleAt". -EINVAL comes with problems. */
int policy_key_normalize(const char *key, Problems *problems, char **ret);

typedef struct Policy Policy;

/* Keeps nothing of its arguments. files may be NULL. -EINVAL comes with problems. */
int policy_build(const PolicyFiles *files, const Override *overrides, size_t n_overrides,
		 unsigned n_cpus, Problems *problems, Policy **ret);
void policy_free(Policy *policy);
DEFINE_CLEANUP(Policy *, policy_free)

const Rules *policy_rules(const Policy *policy);

/* One key in force. The strings belong to the Policy. */
typedef struct Setting {
	const char *section; /* "Governor", "Pool parser", "Group ingest" */
	const char *key, *value;
	const char *origin;       /* "FILE:LINE", "built-in" or "override" */
	const char *override_key; /* the Override's key, or NULL */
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

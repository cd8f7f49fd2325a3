/* The drop-in files of a policy. */
#pragma once

#include <jansson.h>

#include "base/units.h"
#include "policy/problems.h"

#define POLICY_BYTES_MAX (1024 * KIB) /* of all files together */
#define POLICY_FILES_MAX 256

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

/* Makes *files if it is NULL, and appends a copy. -EFBIG or -E2BIG past the limits. */
int policy_files_add(PolicyFiles **files, const char *path, const char *data, size_t size);

/*
 * A reference to [{"path": ..., "text": ...}], which must not be changed. However a file was saved,
 * its text is clean here. files may be NULL.
 */
json_t *policy_files_to_json(const PolicyFiles *files);
/* *ret is NULL for an empty array. */
int policy_files_from_json(const json_t *array, PolicyFiles **ret);

/* The built-in pools and groups. The defaults of single keys are in the table of keys. */
#pragma once

#define BUILT_IN_ROOT_GROUP "builtin-root"

extern const char policy_built_in_text[];

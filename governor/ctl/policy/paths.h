/* Policy files named on the command line. */
#pragma once

#include "policy/policy.h"

/*
 * Reads files and directories, later ones taking precedence, or the standard directories if paths
 * is empty. Unlike the daemon, it takes a path that is missing for a mistake. -EINVAL comes with
 * problems; any other failure has been reported.
 */
int policy_paths_read(char *const paths[], Problems *problems, PolicyFiles **ret);
void problems_print(const Problems *problems);

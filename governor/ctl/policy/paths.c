/* Reading policy for check and replay. */
#include "ctl/policy/paths.h"

#include <unistd.h>

#include "ctl/cli.h"

int policy_paths_read(char *const paths[], Problems *problems, PolicyFiles **ret)
{
	int r;

	for (char *const *path = paths; *path; path++)
		if (access(*path, F_OK) < 0) {
			cli_error_errno(errno, "cannot read %s", *path);
			return -ENOENT;
		}
	r = policy_files_read(*paths ? (const char *const *)paths : NULL, problems, ret);
	if (r < 0 && r != -EINVAL)
		cli_error_errno(r, "cannot read the policy");
	return r;
}

void problems_print(const Problems *problems)
{
	FOREACH_ARRAY(line, problems->lines, problems->count)
		cli_error("%s", *line);
}

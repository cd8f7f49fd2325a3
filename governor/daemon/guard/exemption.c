/* What operators write to keep a workload alive. */
#include <sys/stat.h>
#include <sys/xattr.h>

#include "daemon/guard/guard.h"

static bool has_attribute(int dir_fd, const char *name)
{
	char value[8];

	return fgetxattr(dir_fd, name, value, sizeof(value)) == 1 && value[0] == '1';
}

bool cgroup_is_exempt(const Cgroup *cgroup)
{
	struct stat own;

	return fstat(cgroup->fd, &own) == 0 && own.st_uid == 0 &&
	       (has_attribute(cgroup->fd, "user.oomd_omit") ||
		has_attribute(cgroup->fd, "user.oomd_avoid"));
}

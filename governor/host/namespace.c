/* mountinfo gives the root of each cgroup mount relative to the reader's namespace. */
#include "host/namespace.h"

#include "base/file.h"

bool namespace_differs_from_mount(void)
{
	_cleanup_(fclosep) FILE *file = fopen("/proc/self/mountinfo", "re");
	_cleanup_free_ char *line = NULL;
	bool differs = false;
	size_t size = 0;

	/* The last one hides any others. */
	while (file && getline(&line, &size, file) > 0) {
		char *rest = line, *root = NULL;

		for (int field = 0; field < 4; field++)
			root = strsep(&rest, " ");
		if (root && rest && startswith(rest, "/sys/fs/cgroup "))
			differs = !streq(root, "/");
	}
	return differs;
}

/* Read each time that it matters, since nothing announces a change. */
#include "daemon/guard/exemption.h"

#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "host/activity.h"
#include "host/freezer.h"

bool process_is_exempt(pid_t pid, int score)
{
	return score < 0 || pid == 1 || pid == getpid();
}

uid_t cgroup_uid(const Cgroup *cgroup)
{
	struct stat status;

	return fstat(cgroup->fd, &status) < 0 ? (uid_t)-1 : status.st_uid;
}

static bool has_attribute(const Cgroup *cgroup, const char *name)
{
	char value[8];

	return fgetxattr(cgroup->fd, name, value, sizeof(value)) > 0 && value[0] == '1';
}

bool cgroup_asks_to_be_spared(const Cgroup *cgroup, const Limit *limit)
{
	if (!has_attribute(cgroup, "user.oomd_omit") && !has_attribute(cgroup, "user.oomd_avoid"))
		return false;
	return cgroup_uid(cgroup) == 0 ||
	       (limit && cgroup_uid(cgroup) == cgroup_uid(cgroup_of(limit->node)));
}

typedef struct Census {
	bool wants_all;
	unsigned n_exempt, n_others;
} Census;

static int count_process(pid_t pid, void *userdata)
{
	Census *census = userdata;
	int score;

	if (process_read_oom_score(pid, &score) < 0)
		return 0;
	if (process_is_exempt(pid, score))
		census->n_exempt++;
	else
		census->n_others++;
	return census->n_others > 0 && !census->wants_all ? -ECANCELED : 0;
}

unsigned cgroup_exemptions(const Cgroup *cgroup)
{
	Census census = { .wants_all = cgroup->node->group->rules.enforce & ENFORCE_REQUEUE };

	if (cgroup_asks_to_be_spared(cgroup, NULL))
		return ENFORCE_KILL | ENFORCE_REQUEUE;
	cgroup_each_process_below(cgroup->fd, count_process, &census);
	if (census.n_exempt == 0)
		return 0;
	return census.n_others > 0 ? ENFORCE_REQUEUE : ENFORCE_KILL | ENFORCE_REQUEUE;
}

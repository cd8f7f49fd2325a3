/* Tenants and their quotas. */
#include "daemon/sense/quota.h"

#include <sys/stat.h>

#include "base/clock.h"

/* A tenant may have a fifth of the daemon's time, and this much at a stretch. */
#define TIME_DIVISOR 5
#define STRETCH_USEC (50 * USEC_PER_MSEC)

static bool is_below_delegated(const Cgroup *cgroup)
{
	return cgroup->counted_in && cgroup->counted_in->quota.delegated;
}

void quota_check_owner(Cgroup *cgroup)
{
	struct stat st;

	if (cgroup->depth > 0 && !cgroup->quota.delegated && !is_below_delegated(cgroup))
		cgroup->quota.delegated = fstat(cgroup->fd, &st) == 0 && st.st_uid != 0;
}

Cgroup *tenant_of(Cgroup *cgroup)
{
	const Node *top = cgroup->node->group->node;

	if (cgroup->quota.delegated)
		return cgroup;
	if (is_below_delegated(cgroup))
		return cgroup->counted_in;
	while (top->parent && top->parent->group->node->parent)
		top = top->parent->group->node;
	return cgroup_of(top);
}

/* None may take more than it leaves, so the first gets half at most, and the next a quarter. */
bool tenant_has_room(const Cgroup *tenant, uint64_t n_free)
{
	uint64_t most = tenant->quota.delegated ? DELEGATED_CGROUPS_MAX : TENANT_CGROUPS_MAX;

	return tenant->depth == 0 ||
	       tenant->quota.n_cgroups < clamp_u64(n_free, TENANT_CGROUPS_MIN, most);
}

bool tenant_has_time(const Cgroup *tenant, usec_t now)
{
	return tenant->depth == 0 || tenant->quota.owes_until < now + STRETCH_USEC * TIME_DIVISOR;
}

/* By the CPU's clock, since time that the daemon spends preempted is no tenant's doing. */
usec_t tenant_start_work(void)
{
	return cpu_clock_now();
}

void tenant_end_work(Cgroup *tenant, usec_t started)
{
	usec_t spent = cpu_clock_now() - started;

	tenant->quota.owes_until =
		max_u64(tenant->quota.owes_until, clock_now() - spent) + spent * TIME_DIVISOR;
}

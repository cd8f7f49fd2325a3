/* Each tenant has a list of its own, so passing over one that is out of time costs one step. */
#include "daemon/sense/backlog.h"

#include "base/clock.h"
#include "daemon/sense/quota.h"

#define WORK_USEC (10 * USEC_PER_MSEC)
#define HURRY_USEC (50 * USEC_PER_MSEC)
#define REST_USEC (10 * USEC_PER_MSEC)

static int on_timer(sd_event_source *source, uint64_t usec, void *userdata)
{
	backlog_work(userdata);
	return 0;
}

/* The tick stands in for a timer that cannot be made. */
static void work_soon(Backlog *backlog)
{
	manager_set_timer(backlog->manager, &backlog->timer, clock_now() + REST_USEC, on_timer,
			  backlog);
}

void backlog_add(Backlog *backlog, Cgroup *cgroup)
{
	Cgroup *tenant = tenant_of(cgroup);

	if (list_is_empty(&backlog->tenants))
		work_soon(backlog);
	if (!list_is_linked(&cgroup->in_backlog))
		list_append(&tenant->backlog, &cgroup->in_backlog);
	if (!list_is_linked(&tenant->in_tenants))
		list_append(&backlog->tenants, &tenant->in_tenants);
}

void backlog_forget(Cgroup *cgroup)
{
	list_remove(&cgroup->in_backlog);
	list_remove(&cgroup->in_tenants);
}

static Cgroup *next_tenant(Backlog *backlog, bool any, usec_t now)
{
	LIST_FOREACH(Cgroup, tenant, &backlog->tenants, in_tenants) {
		if (list_is_empty(&tenant->backlog))
			list_remove(&tenant->in_tenants);
		else if (any || tenant_has_time(tenant, now))
			return tenant;
	}
	return NULL;
}

static void work_for(Backlog *backlog, usec_t duration, bool for_any)
{
	usec_t start = clock_now();

	for (usec_t now = start; now - start < duration; now = clock_now()) {
		Cgroup *tenant = next_tenant(backlog, for_any, now), *cgroup;
		usec_t started;

		if (!tenant)
			break;
		cgroup = LIST_FIRST_ITEM(&tenant->backlog, Cgroup, in_backlog);
		list_remove(&cgroup->in_backlog);
		list_append(&backlog->tenants, &tenant->in_tenants);
		started = tenant_start_work();
		backlog->work(cgroup);
		tenant_end_work(tenant, started);
	}
	if (!list_is_empty(&backlog->tenants))
		work_soon(backlog);
}

void backlog_work(Backlog *backlog)
{
	work_for(backlog, WORK_USEC, false);
}

void backlog_hurry(Backlog *backlog)
{
	work_for(backlog, HURRY_USEC, true);
}

void backlog_done(Backlog *backlog)
{
	backlog->timer = sd_event_source_disable_unref(backlog->timer);
}

/* Cgroups that are to be read again when there is time. Tenants take turns. */
#pragma once

#include "daemon/manager.h"

typedef struct Backlog {
	Manager *manager;
	void (*work)(Cgroup *cgroup);
	List tenants;
	sd_event_source *timer;
} Backlog;

void backlog_add(Backlog *backlog, Cgroup *cgroup);
/* For a cgroup that is about to be freed. */
void backlog_forget(Cgroup *cgroup);
/* Works for a few milliseconds, and sets a timer for the rest. */
void backlog_work(Backlog *backlog);
/* Works for somewhat longer, even for tenants that have had their time. */
void backlog_hurry(Backlog *backlog);
void backlog_done(Backlog *backlog);

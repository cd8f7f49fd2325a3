/* Which earlier jobs a cgroup's size is learned from. */
#pragma once

#include "core/governor.h"
#include "daemon/sense/tree.h"
#include "host/program.h"

typedef struct JobName {
	char name[LABEL_MAX + 1], digest[LABEL_MAX + 1];
} JobName;

/* program is the first that runs there, or NULL. */
JobName cgroup_job_name(const Cgroup *cgroup, const Program *program);

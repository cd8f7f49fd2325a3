/* Parts of the model as the types of io.memgov.Admin. Each is NULL when out of memory. */
#pragma once

#include "daemon/manager.h"

/* Only the fields that a workload is shown. */
json_t *limit_describe_public(const Limit *limit);
json_t *limit_describe(const Limit *limit);
json_t *job_describe(const Governor *g, const Job *job);
json_t *setting_describe(const Manager *m, const Setting *setting);
/* null without BPF. */
json_t *allocation_rate_describe(const Node *node);

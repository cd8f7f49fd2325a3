/* Follows the cgroup tree as it changes, and keeps the core's nodes in step with it. */
#pragma once

#include "daemon/sense/cgroup-state.h"

/* Cgroups deeper than this, or past their tenant's quota, count as their nearest ancestor. */
#define TREE_DEPTH_MAX 32

int tree_new(Manager *m, Tree **ret);
/* Adopts every cgroup. */
int tree_scan(Tree *tree);
void tree_free(Tree *tree);
void tree_event(Tree *tree, const Event *event);
void tree_tick(Tree *tree);
void tree_report(const Tree *tree, json_t *notes, json_t *degraded);

/* Takes in what has happened so far. This may remove cgroups, so look them up afterwards. */
void tree_refresh(Tree *tree);
/* The same for an operator, who is also to see what tenants did when they were out of time. */
void tree_catch_up(Tree *tree);
/* Why the group at this cgroup is not drained, or NULL. Looks again before saying that it is. */
const char *cgroup_undrained_reason(Cgroup *cgroup);

/* The cgroup whose id a record has for its name, or NULL. */
Cgroup *tree_find_record_name(const Manager *m, const char *name);
/* The cgroup at this kernel path, or else its nearest ancestor that is followed. Refreshes. */
Cgroup *tree_find_nearest(Tree *tree, const char *path);
/* What an operator means by a path or a unit's name; NULL if none, or several. Refreshes. */
Cgroup *tree_resolve(Tree *tree, const char *name);

/* The ids of the cgroups on its path, its own first. NULL when out of memory. */
json_t *cgroup_ids_to_json(const Node *node);

/* The name of the system unit that this cgroup is, or NULL. A delegated subtree names none. */
const char *cgroup_system_unit(const Cgroup *cgroup);

/* One record for each group that is cordoned or has participants. */
#include "daemon/workloads/drain-record.h"

#include "base/clock.h"
#include "daemon/connection.h"
#include "daemon/record.h"
#include "daemon/tree.h"

typedef struct Restoring {
	Manager *manager;
	int dir_fd;
} Restoring;

int drain_records_open(const Manager *m)
{
	return records_open(m->runtime_fd, "drains");
}

void drain_record_remove(int dir_fd, const Group *group)
{
	record_remove(dir_fd, format_u64(group->node->id).text);
}

int drain_record_write(int dir_fd, const Group *group, bool cordoned)
{
	uint32_t count = group->n_participants + group->n_expected;

	if (!cordoned && count == 0 && group->n_lost == 0) {
		drain_record_remove(dir_fd, group);
		return 0;
	}
	return record_write(dir_fd, format_u64(group->node->id).text,
			    json_pack("{s:b s:I s:I}", "cordoned", cordoned, "participants",
				      json_count(count), "lost", json_count(group->n_lost)));
}

static int restore_one(const char *name, json_t *record, void *userdata)
{
	const Restoring *restoring = userdata;
	const Cgroup *cgroup = tree_find_record_name(restoring->manager, name);
	Governor *g = restoring->manager->governor;
	int cordoned = false, count = 0, lost = 0;
	Group *group;

	if (!cgroup) {
		record_remove(restoring->dir_fd, name);
		return 0;
	}
	group = cgroup->node->group;
	/* A record that cannot be read may have named participants. */
	if (json_unpack(record, "{s:b s:i s:i}", "cordoned", &cordoned, "participants", &count,
			"lost", &lost) < 0 ||
	    count < 0 || lost < 0) {
		count = 0;
		lost = 1;
	}
	governor_restore_participants(g, group, group->n_expected + (uint32_t)count,
				      group->n_lost + (uint32_t)lost, clock_now());
	if (cordoned && node_is_group(cgroup->node))
		governor_restore_cordon(g, group, clock_now());
	return 0;
}

int drain_records_restore(Manager *m, int dir_fd)
{
	return records_each(dir_fd, restore_one, &(Restoring){ m, dir_fd });
}

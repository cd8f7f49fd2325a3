/* One record for each group that is cordoned or has participants. */
#include "daemon/workloads/drain-record.h"

#include "base/clock.h"
#include "daemon/record.h"
#include "daemon/sense/tree.h"
#include "daemon/serve/connection.h"
#include "host/family.h"

typedef struct Restoring {
	const Manager *manager;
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

void identity_make(Identity *identity, const Token *token, pid_t pid, const char *name)
{
	Process process = { 0 };

	process_read(pid, &process);
	snprintf(identity->text, sizeof(identity->text), "%s %d %ju %s", token->text, process.pid,
		 (uintmax_t)process.started_ticks, name);
}

static bool is_same(const char *known, const Identity *identity, const char *previous)
{
	const char *process = strchr(identity->text, ' '), *known_process = strchr(known, ' ');

	if (previous)
		return startswith(known, previous) == known_process;
	return !startswith(process, " 0 ") && streq(known_process, process);
}

bool drain_record_take_expected(const Group *group, const Identity *identity, const char *previous)
{
	json_t *expected = cgroup_of(group->node)->expected;

	for (size_t i = 0; i < json_array_size(expected); i++) {
		const char *known = json_string_value(json_array_get(expected, i));

		if (known && strchr(known, ' ') && is_same(known, identity, previous))
			return json_array_remove(expected, i) == 0;
	}
	return false;
}

static json_t *describe_participants(const Group *group)
{
	json_t **expected = &cgroup_of(group->node)->expected;
	_cleanup_json_ json_t *all = NULL;

	/* A resume has forgotten them. */
	if (group->n_expected == 0)
		json_decref(TAKE_PTR(*expected));
	all = *expected ? json_copy(*expected) : json_array();
	LIST_FOREACH(Participant, participant, &group->participants, in_group) {
		const Identity *identity = participant->userdata;

		if (json_array_append_new(all, json_string(identity->text)) < 0)
			return NULL;
	}
	return TAKE_PTR(all);
}

int drain_record_write(int dir_fd, const Group *group, bool cordoned)
{
	uint32_t count = group->n_participants + group->n_expected;

	if (!cordoned && count == 0 && group->n_lost == 0) {
		drain_record_remove(dir_fd, group);
		return 0;
	}
	return record_write(dir_fd, format_u64(group->node->id).text,
			    json_pack("{s:o s:b s:I s:I}", "identities",
				      describe_participants(group), "cordoned", cordoned,
				      "participants", json_count(count), "lost",
				      json_count(group->n_lost)));
}

static int drop_lifted_cordon(const char *name, json_t *record, void *userdata)
{
	const Restoring *restoring = userdata;
	const Cgroup *cgroup = tree_find_record_name(restoring->manager, name);

	if (!cgroup || (!node_is_group(cgroup->node) && !cgroup->node->cordon_kept))
		record_remove(restoring->dir_fd, name);
	return 0;
}

int drain_records_keep_cordons(const Manager *m, int dir_fd)
{
	int r = records_each(dir_fd, drop_lifted_cordon, &(Restoring){ m, dir_fd });

	NODE_FOREACH(node, m->governor->root)
		if (r >= 0 && node->cordon_kept && !node->parent->cordon_kept)
			r = record_write(dir_fd, format_u64(node->id).text,
					 json_pack("{s:b s:i s:i}", "cordoned", true,
						   "participants", 0, "lost", 0));
	return r;
}

static int restore_one(const char *name, json_t *record, void *userdata)
{
	const Restoring *restoring = userdata;
	const Cgroup *cgroup = tree_find_record_name(restoring->manager, name);
	Governor *g = restoring->manager->governor;
	int cordoned = false, count = 0, lost = 0;
	json_t **expected;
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
	if (cordoned)
		governor_restore_cordon(g, cgroup->node, clock_now());
	expected = &cgroup_of(group->node)->expected;
	*expected = *expected ?: json_array();
	json_array_extend(*expected, json_object_get(record, "identities"));
	return 0;
}

int drain_records_restore(Manager *m, int dir_fd)
{
	return records_each(dir_fd, restore_one, &(Restoring){ m, dir_fd });
}

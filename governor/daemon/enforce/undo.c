/* Undo records: one for each restrained cgroup, named by its id. */
#include "daemon/enforce/undo.h"

#include "base/file.h"
#include "daemon/connection.h"
#include "daemon/log.h"
#include "daemon/record.h"
#include "host/cgroup.h"

int undo_records_open(int runtime_fd)
{
	return records_open(runtime_fd, "undo");
}

int change_make(Change *change, int records_fd, const Cgroup *cgroup, Knob knob, uint64_t before,
		uint64_t after)
{
	int r = record_write(records_fd, format_u64(cgroup->id).text,
			     json_pack("{s:s s:o s:s s:o s:I}", "cgroup", cgroup->node->path,
				       "cgroups", cgroup_ids_to_json(cgroup->node), "file",
				       knob_file(knob), "before",
				       before == BYTES_UNLIMITED ? json_null()
								 : json_integer(json_count(before)),
				       "after", json_count(after)));

	if (r < 0)
		return r;
	*change = (Change){ true, knob, before, after };
	return knob_write(cgroup->fd, knob, after);
}

/* A cgroup that is gone has nothing left to undo. */
static int ignore_gone(int r)
{
	return cgroup_is_gone(r) ? 0 : r;
}

/* Returns whether it wrote. */
static int restore_value(int dir_fd, const Change *change)
{
	uint64_t value;
	int r = knob_read(dir_fd, change->knob, &value);

	if (r >= 0 && value != change->after)
		return 0;
	if (r >= 0)
		r = knob_write(dir_fd, change->knob, change->before);
	return r < 0 ? ignore_gone(r) : 1;
}

void change_forget(Change *change, int records_fd, const Cgroup *cgroup)
{
	if (change->recorded)
		record_remove(records_fd, format_u64(cgroup->id).text);
	change->recorded = false;
}

int change_undo(Change *change, int records_fd, const Cgroup *cgroup)
{
	int r = change->recorded ? restore_value(cgroup->fd, change) : 0;

	if (r >= 0)
		change_forget(change, records_fd, cgroup);
	return r;
}

typedef struct Descent {
	uint64_t id;
	int parent_fd, fd;
} Descent;

static int open_if_wanted(const char *name, uint64_t id, void *userdata)
{
	Descent *descent = userdata;

	if (id != descent->id)
		return 0;
	descent->fd = cgroup_open_at(descent->parent_fd, name, &id);
	if (descent->fd >= 0 && id != descent->id) {
		closep(&descent->fd);
		descent->fd = -ENOENT;
	}
	return -EALREADY;
}

/* By ids from the root down, since a name need not be text and may have passed to another. */
static int open_by_ids(const json_t *ids)
{
	bool has_memory;
	int fd = cgroup_mount_open(&has_memory);

	for (size_t i = json_array_size(ids) - 1; fd >= 0 && i-- > 0;) {
		Descent descent = { (uint64_t)json_integer_value(json_array_get(ids, i)), fd,
				    -ENOENT };
		int r = cgroup_each_child(fd, open_if_wanted, &descent);

		closep(&fd);
		fd = r < 0 && r != -EALREADY ? r : descent.fd;
	}
	return fd;
}

int undo_record_parse(json_t *record, UndoRecord *ret)
{
	const char *path, *file;
	json_t *ids, *before;
	json_int_t after;
	Change change = { .recorded = true, .before = BYTES_UNLIMITED };

	if (json_unpack(record, "{s:s s:o s:s s:o s:I}", "cgroup", &path, "cgroups", &ids, "file",
			&file, "before", &before, "after", &after) < 0 ||
	    json_array_size(ids) < 2 || after < 0)
		return -EBADMSG;

	change.after = (uint64_t)after;
	change.knob = streq(file, knob_file(KNOB_FREEZE)) ? KNOB_FREEZE : KNOB_HIGH;
	if (!streq(file, knob_file(change.knob)))
		return -EBADMSG;

	/* A guess at the old value could restrain the cgroup harder than the change did. */
	if (json_is_integer(before) && json_integer_value(before) >= 0)
		change.before = (uint64_t)json_integer_value(before);
	else if (!json_is_null(before))
		return -EBADMSG;

	*ret = (UndoRecord){ path, ids, change };
	return 0;
}

typedef struct Repair {
	int records_fd, error;
} Repair;

static int repair_one(const char *name, json_t *record, void *userdata)
{
	Repair *repair = userdata;
	_cleanup_close_ int fd = -1;
	UndoRecord undo;
	int r = 0;

	if (undo_record_parse(record, &undo) == 0) {
		const char *file = knob_file(undo.change.knob);

		fd = open_by_ids(undo.ids);
		r = fd < 0 ? ignore_gone(fd) : restore_value(fd, &undo.change);
		if (r > 0)
			log_notice("Restored %s of %s, which an earlier daemon had left changed",
				   file, undo.path);
		if (r < 0)
			repair->error =
				log_error_errno(r, "Cannot restore %s of %s", file, undo.path);
	} else if (record) {
		log_warning("Dropping the damaged undo record of cgroup %s", name);
	}
	if (r >= 0)
		record_remove(repair->records_fd, name);
	return 0;
}

int undo_leftovers(int runtime_fd)
{
	_cleanup_close_ int fd = undo_records_open(runtime_fd);
	Repair repair = { fd, 0 };
	int r = fd < 0 ? fd : records_each(fd, repair_one, &repair);

	return r < 0 ? log_error_errno(r, "Cannot read the undo records") : repair.error;
}

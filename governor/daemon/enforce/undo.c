/* Undo records: one for each change, named by its cgroup's id and by what it is. */
#include "daemon/enforce/undo.h"

#include "base/clock.h"
#include "base/file.h"
#include "daemon/enforce/hand-over.h"
#include "daemon/log.h"
#include "daemon/record.h"
#include "daemon/serve/connection.h"
#include "host/activity.h"
#include "host/freezer.h"
#include "host/writes.h"
#include "recording/format.h"

typedef struct RecordName {
	char text[48];
} RecordName;

const char *change_file(ChangeKind kind)
{
	static const char *const files[] = {
		[CHANGE_PAUSE] = "memgov-paused",
		[CHANGE_HIGH] = "memory.high",
		[CHANGE_SCORE] = "oom_score_adj",
		[CHANGE_FREEZE] = "cgroup.freeze",
	};

	return files[kind];
}

static RecordName name_of(const Change *change, const Cgroup *cgroup)
{
	RecordName name;
	size_t length =
		(size_t)snprintf(name.text, sizeof(name.text), "%ju", (uintmax_t)cgroup->id);

	if (change->kind == CHANGE_PAUSE)
		snprintf(name.text + length, sizeof(name.text) - length, ".%ju",
			 (uintmax_t)change->after);
	else if (change->kind == CHANGE_SCORE)
		snprintf(name.text + length, sizeof(name.text) - length, ".score");
	return name;
}

/* Tells this process's records from those that were left to it. */
static json_int_t own_stamp(void)
{
	static usec_t stamp;

	stamp = stamp ?: clock_now();
	return json_count(stamp);
}

int undo_records_open(int runtime_fd)
{
	return records_open(runtime_fd, "undo");
}

int change_make(Change *change, int records_fd, const Cgroup *cgroup, Change wanted)
{
	json_t *job = wanted.job ? json_object() : NULL;
	int r;

	hand_over_arrange(cgroup->manager->options.runtime_dir);
	if (wanted.job)
		job = entry_unless_failed(job, job_save(wanted.job, figures_in(job)));
	r = record_write(records_fd, name_of(&wanted, cgroup).text,
			 json_pack("{s:s s:o s:s s:o s:I s:I s:I s:o* s:I}", "cgroup",
				   cgroup->node->path, "cgroups", cgroup_ids_to_json(cgroup->node),
				   "file", change_file(wanted.kind), "before",
				   wanted.before == BYTES_UNLIMITED
					   ? json_null()
					   : json_integer(json_count(wanted.before)),
				   "after", json_count(wanted.after), "earlier",
				   json_count(wanted.earlier), "by", own_stamp(), "job", job,
				   "need_bytes",
				   json_count(wanted.job ? job_need_bytes(wanted.job) : 0)));
	if (r < 0)
		return r;
	*change = wanted;
	change->job = NULL;
	change->recorded = true;
	return 0;
}

static int restore_knob(int dir_fd, Knob knob, const Change *change)
{
	uint64_t value;
	int r = knob_read(dir_fd, knob, &value);

	if (r < 0 || !change_has_set(change, value))
		return r;
	r = knob_write(dir_fd, knob, change->before);
	return r < 0 ? r : 1;
}

static int restore_score(pid_t pid, void *userdata)
{
	const Change *change = userdata;
	int score;

	if (process_read_oom_score(pid, &score) >= 0 && (uint64_t)score == change->after)
		process_write_oom_score(pid, (int)min_u64(change->before, OOM_SCORE_FIRST));
	return 0;
}

/* Returns whether it changed anything. A cgroup that is gone has nothing left to undo. */
static int restore(int dir_fd, Change *change)
{
	int r;

	if (dir_fd < 0)
		r = dir_fd;
	else if (change->kind == CHANGE_PAUSE)
		r = freezer_empty((Freezer){ .dir_fd = dir_fd, .number = change->after });
	else if (change->kind == CHANGE_SCORE)
		r = cgroup_each_process_below(dir_fd, restore_score, change);
	else
		r = restore_knob(dir_fd, change->kind == CHANGE_HIGH ? KNOB_HIGH : KNOB_FREEZE,
				 change);
	return cgroup_is_gone(r) ? 0 : r;
}

void change_forget(Change *change, int records_fd, const Cgroup *cgroup)
{
	if (change->recorded)
		record_remove(records_fd, name_of(change, cgroup).text);
	change->recorded = false;
}

int change_undo(Change *change, int records_fd, const Cgroup *cgroup)
{
	int r = change->recorded ? restore(cgroup->fd, change) : 0;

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
	change.earlier = entry_number(record, "earlier");
	while (change.kind < CHANGE_FREEZE && !streq(file, change_file(change.kind)))
		change.kind++;
	if (!streq(file, change_file(change.kind)))
		return -EBADMSG;

	/* A guess at the old value could restrain the cgroup harder than the change did. */
	if (json_is_integer(before) && json_integer_value(before) >= 0)
		change.before = (uint64_t)json_integer_value(before);
	else if (!json_is_null(before))
		return -EBADMSG;

	*ret = (UndoRecord){ path, ids, json_object_get(record, "job"),
			     entry_number(record, "need_bytes"), change };
	return 0;
}

bool change_take_over(Change *change, int records_fd, const Cgroup *cgroup, Change wanted)
{
	_cleanup_json_ json_t *record = NULL;
	RecordName name = name_of(&wanted, cgroup);
	UndoRecord undo;

	if (record_read(records_fd, name.text, &record) < 0 ||
	    undo_record_parse(record, &undo) < 0 || undo.change.kind != wanted.kind)
		return false;
	hand_over_arrange(cgroup->manager->options.runtime_dir);
	if (json_object_set_new(record, "by", json_integer(own_stamp())) < 0 ||
	    record_write(records_fd, name.text, json_incref(record)) < 0)
		return false;
	*change = undo.change;
	return true;
}

typedef struct Repair {
	int records_fd, error;
	bool own_too;
	PauseKeeper keep;
	void *userdata;
} Repair;

static int repair_one(const char *name, json_t *record, void *userdata)
{
	bool is_own = json_integer_value(json_object_get(record, "by")) == own_stamp();
	Repair *repair = userdata;
	_cleanup_close_ int fd = -1;
	UndoRecord undo;
	int r = 0;

	if (is_own && !repair->own_too)
		return 0;
	if (undo_record_parse(record, &undo) == 0) {
		const char *file = change_file(undo.change.kind);

		if (undo.job && repair->keep && repair->keep(&undo, repair->userdata))
			return 0;
		fd = open_by_ids(undo.ids);
		r = restore(fd, &undo.change);
		if (r > 0 && !is_own)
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

static int repair_all(int runtime_fd, Repair repair)
{
	_cleanup_close_ int fd = repair.records_fd = undo_records_open(runtime_fd);
	int r = fd < 0 ? fd : records_each(fd, repair_one, &repair);

	return r < 0 ? log_error_errno(r, "Cannot read the undo records") : repair.error;
}

int undo_leftovers(int runtime_fd, PauseKeeper keep, void *userdata)
{
	return repair_all(runtime_fd, (Repair){ .keep = keep, .userdata = userdata });
}

typedef struct Census {
	uint64_t n_records, n_jobs, need_bytes;
} Census;

static int count_one(const char *name, json_t *record, void *userdata)
{
	Census *census = userdata;
	UndoRecord undo;

	census->n_records++;
	if (undo_record_parse(record, &undo) == 0 && undo.change.kind == CHANGE_PAUSE) {
		census->n_jobs++;
		census->need_bytes = add_sat(census->need_bytes, undo.need_bytes);
	}
	return 0;
}

static Census take_census(int runtime_fd)
{
	_cleanup_close_ int fd = undo_records_open(runtime_fd);
	Census census = { 0 };

	if (fd >= 0)
		records_each(fd, count_one, &census);
	return census;
}

bool undo_is_due(int runtime_fd)
{
	return take_census(runtime_fd).n_records > 0;
}

int undo_everything(int runtime_fd)
{
	Census census = take_census(runtime_fd);

	log_release(census.n_jobs, census.need_bytes);
	return repair_all(runtime_fd, (Repair){ .own_too = true });
}

void log_release(uint64_t n_jobs, uint64_t need_bytes)
{
	if (n_jobs > 0)
		log_warning("Releasing %ju waiting or paused job%s at once, with a need of %s",
			    (uintmax_t)n_jobs, n_jobs == 1 ? "" : "s",
			    format_size(need_bytes).text);
}

/* Without memory a run loses its place, and the store then counts it as dropped. */
#include "daemon/history/collect/run.h"

#include "base/clock.h"
#include "base/text.h"
#include "daemon/history/store/runtimes.h"
#include "daemon/names.h"
#include "daemon/observe/viewer.h"

#define PAUSES_KEPT_MAX 32
/* No runtime is smaller. */
#define RUNTIME_MIN_BYTES (8 * MIB)

RunName run_name_of(const Cgroup *cgroup)
{
	const char *last = strrchr(cgroup->node->path, '/') + 1;
	RunName name;

	text_escape_into(name.text, sizeof(name.text),
			 container_at(cgroup) ? cgroup_name(cgroup) : last);
	if (!container_at(cgroup) && endswith(name.text, ".service"))
		name.text[strlen(name.text) - strlen(".service")] = '\0';
	return name;
}

static const Limit *smallest_limit(const Node *node)
{
	const Limit *smallest = NULL;

	for (; node; node = node->parent)
		if (node->limit && (!smallest || node->limit->limit_bytes <= smallest->limit_bytes))
			smallest = node->limit;
	return smallest;
}

void run_locate(Run *run, const Node *node, const char *kind, const char *name, const char *unit,
		uid_t owner)
{
	/* A unit has the limit of its own cgroup to itself, and shares those above. */
	const Limit *shared = smallest_limit(unit ? node : node->parent);
	bool limited =
		node->limit && node->parent && (!unit || strstr(node->path, "/memgov-limit-"));

	json_decref(run->place);
	run->place = json_pack("{s:s s:s s:s s:I s:s s:s s:s s:I s:s? s:I}", "kind", kind, "name",
			       name, "unit", unit ?: "", "uid",
			       owner == OWNER_NONE ? (json_int_t)-1 : (json_int_t)owner, "cgroup",
			       node->path, "cgroup_name", cgroup_name(cgroup_of(node)), "group",
			       node->group->node->path, "limit_bytes",
			       json_count(limited ? node->limit->limit_bytes : 0), "under",
			       shared ? shared->node->path : NULL, "under_bytes",
			       json_count(shared ? shared->limit_bytes : 0));
}

void run_add_pause(Run *run, usec_t from, usec_t until)
{
	run->paused += sub_sat(until, from);
	if (!run->pauses)
		run->pauses = json_array();
	if (json_array_size(run->pauses) < PAUSES_KEPT_MAX)
		json_array_append_new(run->pauses,
				      json_pack("[I I]", json_count(wall_clock_at(from)),
						json_count(wall_clock_at(until))));
}

void run_write(const Run *run, HistoryStore *store, Write write, const char *key, usec_t until)
{
	/* The steps of a build wait while others of them run. */
	usec_t ran = sub_sat(until, run->since + (run->count > 1 ? 0 : run->waited));
	_cleanup_json_ json_t *row = json_pack(
		"{s:s? s:I s:s s:I s:I s:I s:I s:I s:I s:I s:I s:b s:b s:o?}", "key", key, "time",
		json_count(wall_clock_at(until)), "result", result_name(run->result), "ran_usec",
		json_count(ran), "waited_usec", json_count(run->waited), "paused_usec",
		json_count(run->paused), "peak_bytes", json_count(run->peak_bytes),
		"reserved_bytes", json_count(run->reserved_bytes), "stated_bytes",
		json_count(run->stated_bytes), "count", json_count(run->count), "oom_kills",
		json_count(run->oom_kills), "by_memgov", run->by_memgov, "leaked", run->leaked,
		"pauses", json_deep_copy(run->pauses));

	/* Copies, since the thread must share nothing with the loop. */
	if (json_object_update_new(row, json_deep_copy(run->place)) < 0 ||
	    (run->inside_another && field_set_u64(row, "under_bytes", 0) < 0))
		json_decref(TAKE_PTR(row));
	store_write(store, write, TAKE_PTR(row));
}

bool run_wants_search(Run *run, uint64_t bytes)
{
	if (bytes < max_u64(RUNTIME_MIN_BYTES, run->searched_bytes + run->searched_bytes / 2))
		return false;
	run->searched_bytes = bytes;
	return true;
}

void run_search_for_runtime(const Run *run, HistoryStore *store, json_t *processes)
{
	_cleanup_json_ json_t *fields = processes;

	if (json_object_update_new(fields, json_deep_copy(run->place)) >= 0 &&
	    field_set_u64(fields, "time", wall_clock_now()) >= 0)
		store_write(store, write_runtime, TAKE_PTR(fields));
}

void run_clear(Run *run)
{
	json_decref(TAKE_PTR(run->place));
	json_decref(TAKE_PTR(run->pauses));
}

Result result_worse(Result a, Result b)
{
	static const int rank[] = {
		[RESULT_UNKNOWN] = 0, [RESULT_REQUEUED] = 1, [RESULT_SUCCESS] = 2,
		[RESULT_FAILED] = 3,  [RESULT_KILLED] = 4,   [RESULT_OOM_KILLED] = 5,
	};

	return rank[a] > rank[b] ? a : b;
}

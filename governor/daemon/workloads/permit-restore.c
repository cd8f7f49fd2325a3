/* Taking permits back from their files after a restart. */
#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "daemon/enforce/enforcer.h"
#include "daemon/log.h"
#include "daemon/record.h"
#include "daemon/sense/sampler.h"
#include "daemon/workloads/holder.h"
#include "recording/format.h"

static Cgroup *nearest_cgroup(const Manager *m, const json_t *ids)
{
	for (size_t i = 0; i < json_array_size(ids); i++) {
		Cgroup *cgroup =
			tree_find_id(m, (uint64_t)json_integer_value(json_array_get(ids, i)));

		if (cgroup)
			return cgroup;
	}
	return cgroup_of(m->governor->root);
}

static int restore_permit(Permit *permit, json_t *record)
{
	Permits *permits = permit->permits;
	json_int_t id, bytes, granted_at;
	const char *text, *outer = "";
	int learn, catch_up, borrowed, r;
	JobSpec spec = { .userdata = permit };
	const Permit *lender;
	Cgroup *cgroup;
	json_t *ids;
	char scope[PATH_MAX];
	Token token;

	if (json_unpack(record, "{s:s s:I s:o s:i s:s s?s s?s s:b s:I s:b s?s s:b s:I}", "permit",
			&text, "id", &id, "cgroups", &ids, "pid", &permit->pid, "pool", &spec.pool,
			"lane", &spec.lane, "name", &spec.name, "learn", &learn, "bytes", &bytes,
			"catch_up", &catch_up, "outer", &outer, "borrowed", &borrowed, "granted_at",
			&granted_at) < 0 ||
	    !token_parse(text, &token) || map_get_string(&permits->by_token, text))
		return -EBADMSG;
	r = permit_open_fifo(permit);
	if (r < 0 || !permit_has_holder(permit))
		return r < 0 ? r : -ENOENT;
	permit->token = token;
	r = map_put_string(&permits->by_token, permit->token.text, permit);
	if (r < 0)
		return r;

	lender = map_get_string(&permits->by_token, outer);
	cgroup = nearest_cgroup(permits->manager, ids);
	if (!cgroup->node->sampled_at)
		cgroup_sample(cgroup, clock_now());
	spec.id = (uint64_t)id;
	spec.node = cgroup->node;
	spec.sizing = learn ? SIZING_LEARNED : SIZING_STATED;
	spec.bytes = (uint64_t)bytes;
	spec.catch_up = catch_up;
	spec.outer = lender ? lender->job : NULL;
	permit->uid = (uid_t)entry_number(record, "uid");
	spec.owner = (uint64_t)permit->pid;
	spec.user = permit->uid;
	spec.kind = (JobKind)min_u64(entry_number(record, "kind"), JOB_STEP);
	spec.digest = entry_text(record, "digest");
	spec.scope = learn ? permit_scope(permit, spec.node, scope) : NULL;
	spec.pausable = entry_flag(record, "pausable") && permits->manager->enforcer;
	spec.repeatable = entry_flag(record, "repeatable");
	permits->last_id = max_u64(permits->last_id, spec.id);
	r = governor_restore_job(permits->manager->governor, &spec, borrowed, (usec_t)granted_at,
				 clock_now(), &permit->job);
	/* Earlier releases kept only what was granted. */
	if (r >= 0 && json_object_get(record, "arrived_at"))
		governor_load_job(permits->manager->governor, permit->job, figures_in(record),
				  clock_now());
	/* It may have to be paused before its holder is back. */
	permit->command_pid = (pid_t)entry_number(record, "command_pid");
	if (r >= 0 && spec.pausable && permit->command_pid > 0)
		enforcer_report_use(permits->manager->enforcer, permit->job,
				    permit->job->used_bytes, permit->pid, permit->command_pid);
	return r;
}

typedef struct Found {
	Permits *permits;
	json_t *records;
} Found;

static int collect(const char *name, json_t *record, void *userdata)
{
	const Found *found = userdata;
	Token token;

	if (!record || !token_parse(name, &token)) {
		record_remove(found->permits->records_fd, name);
		return 0;
	}
	if (json_object_set_new(record, "file", json_string(name)) < 0 ||
	    json_array_append(found->records, record) < 0)
		return -ENOMEM;
	return 0;
}

static int compare_ids(const void *a, const void *b)
{
	json_int_t left = json_integer_value(json_object_get(*(json_t *const *)a, "id"));
	json_int_t right = json_integer_value(json_object_get(*(json_t *const *)b, "id"));

	return (left > right) - (left < right);
}

static int restore_ticket(Permits *permits, json_t *record)
{
	Permit *permit;
	int r = permit_new(permits, NULL, &permit);

	if (r < 0)
		return r;
	token_parse(json_string_value(json_object_get(record, "file")), &permit->file);
	r = restore_permit(permit, record);
	/* Better not to start than to forget a permit that is held. */
	if (r == -ENOMEM || r == -EMFILE || r == -ENFILE)
		return r;
	if (r < 0)
		permit_destroy(permit);
	else
		permit_follow_fifo(permit);
	return 0;
}

static bool has_record(const char *name, void *userdata)
{
	return faccessat(((const Permits *)userdata)->records_fd, name, F_OK, 0) == 0 ||
	       errno != ENOENT;
}

int permits_restore(Permits *permits)
{
	_cleanup_json_ json_t *records = json_array();
	_cleanup_free_ json_t **sorted = NULL;
	int r = records_each(permits->records_fd, collect, &(Found){ permits, records });
	size_t count = json_array_size(records);

	sorted = calloc(count + 1, sizeof(json_t *));
	if (r < 0 || !sorted)
		return r < 0 ? r : -ENOMEM;
	for (size_t i = 0; i < count; i++)
		sorted[i] = json_array_get(records, i);
	/* Oldest first, so that a lender comes before its borrower. */
	qsort(sorted, count, sizeof(json_t *), compare_ids);
	for (size_t i = 0; r >= 0 && i < count; i++)
		r = restore_ticket(permits, sorted[i]);
	if (r >= 0 && permits->by_token.count > 0)
		log_info("Permits that are still held from before the restart: %zu",
			 permits->by_token.count);
	return r < 0 ? r : dir_sweep(permits->fifos_fd, has_record, permits);
}

/* A permit's files, and taking permits back from them after a restart. */
#include "daemon/workloads/permit.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "daemon/log.h"
#include "daemon/record.h"
#include "daemon/sampler.h"

/* Enough to empty the largest pipe that an unprivileged holder can have filled. */
#define FIFO_READS_MAX 257

int permit_new(Permits *permits, Connection *connection, Permit **ret)
{
	Permit *permit = malloc(sizeof(Permit));

	if (!permit)
		return -ENOMEM;
	*permit = (Permit){
		.permits = permits,
		.connection = connection,
		.pid = connection ? connection->peer.pid : 0,
		.uid = connection ? connection->peer.uid : 0,
		.record_fd = -1,
		.fifo_fd = -1,
	};
	list_append(&permits->all, &permit->in_permits);
	*ret = permit;
	return 0;
}

static void remove_files(Permit *permit)
{
	if (!permit->file.text[0])
		return;
	permit->fifo_source = sd_event_source_disable_unref(permit->fifo_source);
	closep(&permit->fifo_fd);
	closep(&permit->record_fd);
	unlinkat(permit->permits->fifos_fd, permit->file.text, 0);
	record_remove(permit->permits->records_fd, permit->file.text);
	permit->file.text[0] = '\0';
}

void permit_free(Permit *permit)
{
	if (permit->connection)
		permit->connection->permit = NULL;
	sd_event_source_disable_unref(permit->fifo_source);
	closep(&permit->fifo_fd);
	closep(&permit->record_fd);
	list_remove(&permit->in_permits);
	list_remove(&permit->in_news);
	free(permit);
}

void permit_end_job(Permit *permit, const Outcome *outcome)
{
	if (permit->token.text[0]) {
		map_remove_string(&permit->permits->by_token, permit->token.text);
		permit->token.text[0] = '\0';
		if (permit->record_fd < 0 || record_clear(permit->record_fd) < 0)
			remove_files(permit);
	}
	list_remove(&permit->in_news);
	if (permit->job)
		governor_end_job(permit->permits->manager->governor, permit->job, outcome,
				 clock_now());
}

void permit_destroy(Permit *permit)
{
	remove_files(permit);
	permit_end_job(permit, NULL);
	permit_free(permit);
}

static int open_fifo(Permit *permit)
{
	permit->fifo_fd = openat(permit->permits->fifos_fd, permit->file.text,
				 O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
	return permit->fifo_fd < 0 ? negative_errno() : 0;
}

static int make_files(Permit *permit)
{
	const Permits *permits = permit->permits;
	int r = token_new(&permit->file);

	if (r < 0)
		return r;
	permit->record_fd = openat(permits->records_fd, permit->file.text,
				   O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (permit->record_fd < 0 || mkfifoat(permits->fifos_fd, permit->file.text, 0600) < 0)
		return negative_errno();
	r = open_fifo(permit);
	if (r < 0)
		return r;
	if (!manager_can_spare(permits->manager, permit->fifo_fd))
		return -EMFILE;
	return fchmod(permit->fifo_fd, 0622) < 0 ? negative_errno() : 0;
}

static json_t *describe(const Permit *permit)
{
	const Job *r = permit->job;
	const Permit *outer = r->outer ? r->outer->userdata : NULL;

	return json_pack("{s:s s:I s:o s:i s:s s:s* s:s* s:b s:I s:b s:s* s:b s:I}", "permit",
			 permit->token.text, "id", json_count(r->id), "cgroups",
			 cgroup_ids_to_json(r->node), "pid", permit->pid, "pool", r->pool->name,
			 "lane", r->lane, "name", r->name, "learn", r->sizing == SIZING_LEARNED,
			 "bytes", json_count(r->bytes), "catch_up", r->catch_up, "outer",
			 outer ? outer->token.text : NULL, "borrowed", r->borrowed, "granted_at",
			 json_count(r->granted_at));
}

int permit_issue(Permit *permit)
{
	int r = permit->fifo_fd < 0 ? make_files(permit) : 0;

	if (r >= 0)
		r = token_new(&permit->token);
	if (r >= 0)
		r = map_put_string(&permit->permits->by_token, permit->token.text, permit);
	if (r >= 0)
		r = record_overwrite(permit->record_fd, describe(permit));
	if (r < 0)
		remove_files(permit);
	return r;
}

/* By reading, since poll() misses a writer that went before the FIFO was opened. */
static bool fifo_has_writer(int fd)
{
	char discarded[4096];
	ssize_t n = 1;

	for (int i = 0; n > 0 && i < FIFO_READS_MAX; i++)
		n = read(fd, discarded, sizeof(discarded));
	return n != 0;
}

static int on_hang_up(sd_event_source *source, int fd, uint32_t revents, void *userdata)
{
	permit_destroy(userdata);
	return 0;
}

void permit_follow_fifo(Permit *permit)
{
	closep(&permit->record_fd);
	if (!permit->token.text[0] || !fifo_has_writer(permit->fifo_fd))
		permit_destroy(permit);
	/* If this fails, the tick tries again. */
	else if (!permit->fifo_source)
		sd_event_add_io(permit->permits->manager->event, &permit->fifo_source,
				permit->fifo_fd, 0, on_hang_up, permit);
}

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
	Token token;

	if (json_unpack(record, "{s:s s:I s:o s:i s:s s?s s?s s:b s:I s:b s?s s:b s:I}", "permit",
			&text, "id", &id, "cgroups", &ids, "pid", &permit->pid, "pool", &spec.pool,
			"lane", &spec.lane, "name", &spec.name, "learn", &learn, "bytes", &bytes,
			"catch_up", &catch_up, "outer", &outer, "borrowed", &borrowed, "granted_at",
			&granted_at) < 0 ||
	    !token_parse(text, &token) || map_get_string(&permits->by_token, text))
		return -EBADMSG;
	r = open_fifo(permit);
	if (r < 0 || !fifo_has_writer(permit->fifo_fd))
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
	permits->last_id = max_u64(permits->last_id, spec.id);
	return governor_restore_job(permits->manager->governor, &spec, borrowed, (usec_t)granted_at,
				    clock_now(), &permit->job);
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

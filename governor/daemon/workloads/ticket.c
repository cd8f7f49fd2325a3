/* A ticket's files, and taking permits back from them after a restart. */
#include "daemon/workloads/ticket.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "daemon/log.h"
#include "daemon/record.h"
#include "daemon/sampler.h"

/* Enough to empty the largest pipe that an unprivileged holder can have filled. */
#define FIFO_READS_MAX 257

int ticket_new(Permits *permits, Connection *connection, Ticket **ret)
{
	Ticket *ticket = malloc(sizeof(Ticket));

	if (!ticket)
		return -ENOMEM;
	*ticket = (Ticket){
		.permits = permits,
		.connection = connection,
		.pid = connection ? connection->peer.pid : 0,
		.record_fd = -1,
		.fifo_fd = -1,
	};
	list_append(&permits->tickets, &ticket->in_permits);
	*ret = ticket;
	return 0;
}

static void remove_files(Ticket *ticket)
{
	if (!ticket->file.text[0])
		return;
	ticket->fifo_source = sd_event_source_disable_unref(ticket->fifo_source);
	closep(&ticket->fifo_fd);
	closep(&ticket->record_fd);
	unlinkat(ticket->permits->fifos_fd, ticket->file.text, 0);
	record_remove(ticket->permits->records_fd, ticket->file.text);
	ticket->file.text[0] = '\0';
}

void ticket_free(Ticket *ticket)
{
	if (ticket->connection)
		ticket->connection->ticket = NULL;
	sd_event_source_disable_unref(ticket->fifo_source);
	closep(&ticket->fifo_fd);
	closep(&ticket->record_fd);
	list_remove(&ticket->in_permits);
	list_remove(&ticket->in_news);
	free(ticket);
}

void ticket_end_request(Ticket *ticket, const Outcome *outcome)
{
	if (ticket->permit.text[0]) {
		map_remove_string(&ticket->permits->by_permit, ticket->permit.text);
		ticket->permit.text[0] = '\0';
		if (ticket->record_fd < 0 || record_clear(ticket->record_fd) < 0)
			remove_files(ticket);
	}
	list_remove(&ticket->in_news);
	if (ticket->request)
		governor_end_request(ticket->permits->manager->governor, ticket->request, outcome,
				     clock_now());
}

void ticket_destroy(Ticket *ticket)
{
	remove_files(ticket);
	ticket_end_request(ticket, NULL);
	ticket_free(ticket);
}

static int open_fifo(Ticket *ticket)
{
	ticket->fifo_fd = openat(ticket->permits->fifos_fd, ticket->file.text,
				 O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
	return ticket->fifo_fd < 0 ? negative_errno() : 0;
}

static int make_files(Ticket *ticket)
{
	const Permits *permits = ticket->permits;
	int r = token_new(&ticket->file);

	if (r < 0)
		return r;
	ticket->record_fd = openat(permits->records_fd, ticket->file.text,
				   O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (ticket->record_fd < 0 || mkfifoat(permits->fifos_fd, ticket->file.text, 0600) < 0)
		return negative_errno();
	r = open_fifo(ticket);
	if (r < 0)
		return r;
	if (!manager_can_spare(permits->manager, ticket->fifo_fd))
		return -EMFILE;
	return fchmod(ticket->fifo_fd, 0622) < 0 ? negative_errno() : 0;
}

static json_t *describe(const Ticket *ticket)
{
	const Request *r = ticket->request;
	const Ticket *outer = r->outer ? r->outer->userdata : NULL;

	return json_pack("{s:s s:I s:o s:i s:s s:s* s:s* s:b s:I s:b s:s* s:b s:I}", "permit",
			 ticket->permit.text, "id", json_count(r->id), "cgroups",
			 cgroup_ids_to_json(r->node), "pid", ticket->pid, "pool", r->pool->name,
			 "lane", r->lane, "name", r->name, "learn", r->sizing == SIZING_LEARNED,
			 "bytes", json_count(r->bytes), "catch_up", r->catch_up, "outer",
			 outer ? outer->permit.text : NULL, "borrowed", r->borrowed, "granted_at",
			 json_count(r->granted_at));
}

int ticket_issue(Ticket *ticket)
{
	int r = ticket->fifo_fd < 0 ? make_files(ticket) : 0;

	if (r >= 0)
		r = token_new(&ticket->permit);
	if (r >= 0)
		r = map_put_string(&ticket->permits->by_permit, ticket->permit.text, ticket);
	if (r >= 0)
		r = record_overwrite(ticket->record_fd, describe(ticket));
	if (r < 0)
		remove_files(ticket);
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
	ticket_destroy(userdata);
	return 0;
}

void ticket_follow_fifo(Ticket *ticket)
{
	closep(&ticket->record_fd);
	if (!ticket->permit.text[0] || !fifo_has_writer(ticket->fifo_fd))
		ticket_destroy(ticket);
	/* If this fails, the tick tries again. */
	else if (!ticket->fifo_source)
		sd_event_add_io(ticket->permits->manager->event, &ticket->fifo_source,
				ticket->fifo_fd, 0, on_hang_up, ticket);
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

static int restore_permit(Ticket *ticket, json_t *record)
{
	Permits *permits = ticket->permits;
	json_int_t id, bytes, granted_at;
	const char *permit, *outer = "";
	int learn, catch_up, borrowed, r;
	RequestSpec spec = { .userdata = ticket };
	const Ticket *lender;
	Cgroup *cgroup;
	json_t *ids;
	Token token;

	if (json_unpack(record, "{s:s s:I s:o s:i s:s s?s s?s s:b s:I s:b s?s s:b s:I}", "permit",
			&permit, "id", &id, "cgroups", &ids, "pid", &ticket->pid, "pool",
			&spec.pool, "lane", &spec.lane, "name", &spec.name, "learn", &learn,
			"bytes", &bytes, "catch_up", &catch_up, "outer", &outer, "borrowed",
			&borrowed, "granted_at", &granted_at) < 0 ||
	    !token_parse(permit, &token) || map_get_string(&permits->by_permit, permit))
		return -EBADMSG;
	r = open_fifo(ticket);
	if (r < 0 || !fifo_has_writer(ticket->fifo_fd))
		return r < 0 ? r : -ENOENT;
	ticket->permit = token;
	r = map_put_string(&permits->by_permit, ticket->permit.text, ticket);
	if (r < 0)
		return r;

	lender = map_get_string(&permits->by_permit, outer);
	cgroup = nearest_cgroup(permits->manager, ids);
	if (!cgroup->node->sampled_at)
		cgroup_sample(cgroup, clock_now());
	spec.id = (uint64_t)id;
	spec.node = cgroup->node;
	spec.sizing = learn ? SIZING_LEARNED : SIZING_STATED;
	spec.bytes = (uint64_t)bytes;
	spec.catch_up = catch_up;
	spec.outer = lender ? lender->request : NULL;
	permits->last_id = max_u64(permits->last_id, spec.id);
	return governor_restore(permits->manager->governor, &spec, borrowed, (usec_t)granted_at,
				clock_now(), &ticket->request);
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
	Ticket *ticket;
	int r = ticket_new(permits, NULL, &ticket);

	if (r < 0)
		return r;
	token_parse(json_string_value(json_object_get(record, "file")), &ticket->file);
	r = restore_permit(ticket, record);
	/* Better not to start than to forget a permit that is held. */
	if (r == -ENOMEM || r == -EMFILE || r == -ENFILE)
		return r;
	if (r < 0)
		ticket_destroy(ticket);
	else
		ticket_follow_fifo(ticket);
	return 0;
}

static bool has_record(const char *name, void *userdata)
{
	return faccessat(((const Permits *)userdata)->records_fd, name, F_OK, 0) == 0 ||
	       errno != ENOENT;
}

int tickets_restore(Permits *permits)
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
	if (r >= 0 && permits->by_permit.count > 0)
		log_info("Permits that are still held from before the restart: %zu",
			 permits->by_permit.count);
	return r < 0 ? r : dir_sweep(permits->fifos_fd, has_record, permits);
}
